//! A server that comes with its TypeScript is served from that, since a fix must edit what runs.

use jsonc_parser::ParseOptions;
use serde_json::Value;
use toolmend_core::tree::{Tree, is_within};

use super::IGNORED;
use super::manifest::Manifest;
use crate::registry::files::{is_test, tidy};
use crate::registry::{Around, resolve_path};

pub(super) const CONFIG: &str = "tsconfig.json";

/// A copy of the configuration that it extends, where that lies outside its folder.
const INHERITED: &str = "tsconfig.inherited.json";

pub(super) fn is_source(path: &str) -> bool {
    let mut parts = path.rsplit('.');
    parts.next().is_some_and(|ending| ["ts", "mts", "cts", "tsx"].contains(&ending))
        && parts.next().is_some_and(|before| before != "d")
}

/// The files with no compiled output, if they have all that a build needs.
pub(super) fn as_source(files: &Tree, manifest: &Manifest, around: Around) -> Option<Tree> {
    let (mut files, mut manifest) = (files.clone(), manifest.clone());
    let is_program =
        |path: &String| is_source(path) && !is_test(path) && !path.contains(".config.");
    files.files.keys().find(|path| is_program(path))?;
    let text = files.text(CONFIG)?.to_owned();
    let config: Value = jsonc_parser::parse_to_serde_value(&text, &ParseOptions::default()).ok()?;

    if let Some(parent) = config["extends"].as_str().filter(|parent| parent.starts_with("..")) {
        let inherited = around(parent).or_else(|| around(&format!("{parent}.json")))?;
        files.files.insert(INHERITED.to_owned(), inherited);
        files.write(CONFIG, text.replacen(parent, &format!("./{INHERITED}"), 1));
    }
    // A repository of many packages names these once, at its top.
    for package in ["typescript", "@types/node"] {
        if !manifest.names(package) {
            manifest.set("devDependencies", package, "*");
        }
    }

    let declared = config["compilerOptions"]["outDir"].as_str().and_then(|to| resolve_path("", to));
    let usual = manifest.started_files().into_iter().filter_map(|file| file.split_once('/'));
    let usual = usual.map(|(top, _)| top.to_owned()).find(|top| top == "dist" || top == "build");
    let holds_sources = |folder: &String| files.under(folder).any(|(path, _)| is_source(path));
    let output = declared.or(usual).filter(|folder| !folder.is_empty() && !holds_sources(folder));
    let rule = output.as_ref().map(|folder| format!("/{folder}/"));
    files.files.retain(|path, _| output.as_ref().is_none_or(|folder| !is_within(path, folder)));
    tidy(&mut files, &Vec::from_iter([IGNORED].into_iter().chain(rule.as_deref())));
    manifest.write(&mut files);
    Some(files)
}
