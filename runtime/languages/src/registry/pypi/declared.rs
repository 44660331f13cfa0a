//! What a Python project declares outside a static `[project]` table, read as data.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};
use toolmend_core::tree::Tree;

use super::poetry;
use super::requirement::Requirement;
use crate::registry::resolve_path;

const DEEPEST_INCLUDE: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::registry) struct Declared {
    pub name: Option<String>,
    pub version: Option<String>,
    pub python: Option<String>,
    pub dependencies: Vec<String>,
    pub extras: BTreeMap<String, Vec<String>>,
    pub scripts: BTreeMap<String, String>,
    /// Each link's label and address.
    pub links: Vec<(String, String)>,
}

impl Declared {
    /// From a wheel's `METADATA` and `entry_points.txt`.
    pub(super) fn from_metadata(metadata: &str, entry_points: &str) -> Self {
        let mut declared = Self::default();
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        for (key, value) in headers.filter_map(|line| line.split_once(": ")) {
            match key {
                "Name" => declared.name = Some(value.to_owned()),
                "Version" => declared.version = Some(value.to_owned()),
                "Requires-Python" => declared.python = Some(value.to_owned()),
                "Home-page" => declared.links.push(("Homepage".into(), value.into())),
                "Project-URL" => {
                    let link = value.split_once(", ");
                    declared.links.extend(link.map(|(label, url)| (label.into(), url.into())));
                }
                "Requires-Dist" => {
                    let Some(mut needed) = Requirement::parse(value) else { continue };
                    match needed.take_extra() {
                        Some(extra) => declared.extras.entry(extra).or_default(),
                        None => &mut declared.dependencies,
                    }
                    .push(needed.to_string());
                }
                _ => {}
            }
        }
        declared.scripts = section(entry_points, "console_scripts");
        declared
    }

    /// From the first place that lists the dependencies as data. `None` if there is none.
    pub(super) fn from_files(files: &Tree, pyproject: &Table) -> Result<Option<Self>> {
        let at = |path: &str| {
            let (first, rest) = path.split_once('.')?;
            rest.split('.').try_fold(pyproject.get(first)?, |value, key| value.get(key))
        };
        let mut declared = Self::from_setup_cfg(files)?;
        let lists = (at("tool.setuptools.dynamic.dependencies.file"))
            .or(at("tool.hatch.metadata.hooks.requirements_txt.files"));
        if let Some(lists) = lists {
            let several = lists.as_array().map_or(std::slice::from_ref(lists), Vec::as_slice);
            for list in several.iter().filter_map(Value::as_str) {
                declared.dependencies.extend(requirements(files, list, 0)?);
            }
        } else if let Some(poetry) = at("tool.poetry").filter(|it| it.get("dependencies").is_some())
        {
            declared = poetry::read(poetry)?;
        } else if !declared.dependencies.is_empty() {
            return Ok(Some(declared));
        } else if files.files.contains_key("requirements.txt") {
            declared.dependencies = requirements(files, "requirements.txt", 0)?;
        } else {
            return Ok(None);
        }
        Ok(Some(declared))
    }

    fn from_setup_cfg(files: &Tree) -> Result<Self> {
        let text = files.text("setup.cfg").unwrap_or_default();
        let (mut about, mut options) = (section(text, "metadata"), section(text, "options"));
        let list = |value: String| match value.strip_prefix("file:") {
            Some(file) => requirements(files, file.trim(), 0),
            None => Ok(value.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()),
        };
        let extras = section(text, "options.extras_require").into_iter();
        let scripts = section(text, "options.entry_points").remove("console_scripts");
        Ok(Self {
            name: about.remove("name"),
            version: about.remove("version").filter(|version| !version.contains(':')),
            python: options.remove("python_requires"),
            dependencies: list(options.remove("install_requires").unwrap_or_default())?,
            extras: extras.map(|(name, value)| Ok((name, list(value)?))).collect::<Result<_>>()?,
            scripts: section(&format!("[all]\n{}", scripts.unwrap_or_default()), "all"),
            links: about.remove("url").map(|url| ("Homepage".into(), url)).into_iter().collect(),
        })
    }
}

/// One section of an INI file. An indented line continues the value before it.
fn section(text: &str, name: &str) -> BTreeMap<String, String> {
    let heading = format!("[{name}]");
    let lines = text.lines().skip_while(|line| line.trim() != heading).skip(1);
    let lines = lines.take_while(|line| !line.starts_with('['));
    let mut pairs = Vec::<(String, String)>::new();
    for line in lines.filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        match (pairs.last_mut(), line.split_once('=')) {
            (Some((_, value)), _) if line.starts_with([' ', '\t']) => {
                value.extend(["\n", without_comment(line)]);
            }
            (_, Some((key, value))) => pairs.push((key.trim().into(), value.trim().into())),
            _ => {}
        }
    }
    pairs.into_iter().collect()
}

fn without_comment(line: &str) -> &str {
    line.split(" #").next().unwrap_or_default().trim()
}

/// Options that name an index are left out, as they are from a `pyproject.toml`.
fn requirements(files: &Tree, path: &str, depth: usize) -> Result<Vec<String>> {
    ensure!(depth < DEEPEST_INCLUDE, "{path} includes itself");
    let text = resolve_path("", path).and_then(|path| files.text(&path));
    let text = text.with_context(|| format!("its dependencies are in {path}, which it lacks"))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", " ");
    let mut found = Vec::new();
    for line in text.lines().map(without_comment) {
        if let Some(other) = line.strip_prefix("-r ").or(line.strip_prefix("--requirement ")) {
            let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
            found.extend(requirements(files, &format!("{folder}/{}", other.trim()), depth + 1)?);
        } else if !line.is_empty() && !line.starts_with(['#', '-']) && line != "." {
            let line = line.split(" --").next().unwrap_or_default().trim();
            if Requirement::parse(line).is_none() {
                bail!("{path} takes {line:?} from no index. Name a published package there");
            }
            found.push(line.to_owned());
        }
    }
    Ok(found)
}
