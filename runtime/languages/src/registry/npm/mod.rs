//! Servers from npm. npm itself finds and downloads them, so the user's settings apply.

mod manifest;
mod typescript;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toolmend_core::fault::Fault;
use toolmend_core::process::Command;
use toolmend_core::tree::Tree;

use self::manifest::Manifest;
pub(super) use self::manifest::{MANIFEST, dependencies, lock_as_of};
use super::files::{is_test, tidy};
use super::{Around, Fetched, Form, Origin};
use crate::{Node, Site};

const IGNORED: &str = "node_modules/";

/// `NAME[@VERSION]`, where npm could take neither part for an option, a path or a URL.
pub(super) fn parse_package(text: &str) -> Result<(String, Option<String>)> {
    let at = text.rfind('@').filter(|&at| at > 0);
    let (name, version) = at.map_or((text, "latest"), |at| (&text[..at], &text[at + 1..]));
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let is_name = match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, own)) => is_word(scope) && is_word(own),
        None => is_word(name),
    };
    let is_version = version.starts_with(|c| c != '.')
        && version.chars().all(|c| c.is_ascii_alphanumeric() || "-.+^~<>=*| ".contains(c))
        && ![".tgz", ".tar", ".gz"].iter().any(|ending| version.to_lowercase().ends_with(ending));
    ensure!(
        is_name && is_version,
        "{text:?} names no npm package. Write NAME or NAME@VERSION, such as zod@3.25.0"
    );
    Ok((name.to_owned(), Some(version.to_owned()).filter(|version| version != "latest")))
}

/// Two commands for an empty folder. They run none of the package's code.
pub struct Download {
    /// Leaves the package's archive there.
    pub pack: Command,
    /// Prints when each version was released.
    pub times: Command,
    /// Write these first. They keep npm from reading a project's settings further up.
    pub files: Tree,
}

impl Download {
    pub fn plan(site: &Site, folder: &Path, name: &str, version: Option<&str>) -> Result<Self> {
        let package = format!("{name}@{}", version.unwrap_or("latest"));
        parse_package(&package)?;
        let npm = |arguments: &[&str]| -> Result<Command, Fault> {
            Ok(Node::npm(site)?.args(arguments).args(["--loglevel=error"]).cwd(folder))
        };
        Ok(Self {
            pack: npm(&["pack", &package, "--ignore-scripts", "--pack-destination=."])?,
            times: npm(&["view", &package, "time", "--json"])?,
            files: Tree::from_iter([(MANIFEST, "{}")]),
        })
    }
}

/// Shapes a published package. `times` is what [`Download::times`] printed.
pub fn from_archive(files: Tree, times: &str, mut origin: Origin) -> Result<Fetched> {
    let mut manifest = Manifest::read(&files)?;
    manifest.describe(&mut origin);
    // For a range, npm prints the table once for each version in it.
    let times: Value = serde_json::from_str(times).unwrap_or_default();
    origin.released = times.get(0).unwrap_or(&times)[&origin.version].as_str().map(str::to_owned);
    manifest.forget_overrides();
    let notes = manifest.adapt(&origin)?;

    let (plain, form) = as_shipped(files.clone(), &manifest);
    let has_tests = form == Form::Source && files.files.keys().any(|path| is_test(path));
    let source = typescript::as_source(&files, &manifest, &|_| None);
    let fetched = match source.or_else(|| has_tests.then(|| written(files, &manifest))) {
        Some(full) => Fetched {
            plainer: Some((plain, form)),
            ..Fetched::new(full, origin, manifest.programs())
        },
        None => Fetched::new(plain, Origin { form, ..origin }, manifest.programs()),
    };
    Ok(Fetched { notes, ..fetched })
}

pub(super) fn from_checkout(files: Tree, around: Around, mut origin: Origin) -> Result<Fetched> {
    let mut manifest = Manifest::read(&files)?;
    manifest.describe(&mut origin);
    let notes = manifest.adapt(&origin).context("its package.json cannot stand alone")?;
    let source = typescript::as_source(&files, &manifest, around);
    let is_ready = manifest.started_files().iter().all(|file| files.files.contains_key(*file));
    let plainer = match source.is_some() && (!is_ready || manifest.starts_typescript()) {
        // Its build may need another package manager, where the compiler alone does not.
        true => typescript::as_source(&files, &manifest.without_build(), around)
            .map(|files| (files, Form::Source)),
        false => Some(as_shipped(files.clone(), &manifest)),
    };
    let files = source.unwrap_or_else(|| written(files, &manifest));
    let plainer = plainer.filter(|(plainer, _)| *plainer != files);
    Ok(Fetched { notes, plainer, ..Fetched::new(files, origin, manifest.programs()) })
}

/// What runs with no build, and without what only its authors use.
fn as_shipped(mut files: Tree, manifest: &Manifest) -> (Tree, Form) {
    let is_javascript = !manifest.starts_typescript();
    if is_javascript {
        // They would be built, or edited to no effect.
        files.files.retain(|path, _| !typescript::is_source(path) && path != typescript::CONFIG);
    }
    let is_compiled = is_javascript && manifest.is_written_in_typescript();
    let form = if is_compiled { Form::Compiled } else { Form::Source };
    (written(files, &manifest.without_development()), form)
}

fn written(mut files: Tree, manifest: &Manifest) -> Tree {
    tidy(&mut files, &[IGNORED]);
    manifest.write(&mut files);
    files
}

#[cfg(test)]
mod tests;
