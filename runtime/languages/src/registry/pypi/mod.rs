//! Servers from PyPI. uv finds and downloads them, so the user's settings apply.

mod declared;
mod poetry;
mod pyproject;
mod requirement;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toolmend_core::process::Command;
use toolmend_core::tree::Tree;

use self::declared::Declared;
pub(super) use self::pyproject::{
    MANIFEST, MARKS, declares_a_project, dependencies, lock_as_of, shape,
};
use self::requirement::Requirement;
use super::{Fetched, Form, Origin, Unrepairable, code};
use crate::{Python, Site};

/// For a release that this machine's Python is too old for. uv ignores upper bounds.
const LATE_PYTHON: &str = "3.14";

const REQUEST: &str = "wanted.in";

/// `NAME[EXTRAS]`, and then `==VERSION`, uvx's `@VERSION` or a range.
pub(super) fn parse_package(text: &str) -> Result<(String, Option<String>)> {
    let parsed = Requirement::parse(&text.trim_end_matches("@latest").replacen('@', "==", 1));
    let found = parsed.filter(|found| found.is_plain()).with_context(|| {
        format!("{text:?} names no PyPI package. Write NAME or NAME==VERSION, such as mcp==1.30.0")
    })?;
    let version = found.exact_version().unwrap_or(&found.range).to_owned();
    Ok((found.name_with_extras(), Some(version).filter(|version| !version.is_empty())))
}

/// Commands for an empty folder. They run none of the package's code.
pub struct Download {
    /// Write these first.
    pub files: Tree,
    uv: Command,
}

impl Download {
    pub fn plan(site: &Site, folder: &Path, name: &str, version: Option<&str>) -> Result<Self> {
        let is_exact = version.is_some_and(|given| given.starts_with(char::is_alphanumeric));
        let wanted = [name, if is_exact { "==" } else { "" }, version.unwrap_or("")].concat();
        let wanted = Requirement::parse(&wanted).filter(Requirement::is_plain);
        let Requirement { name, range, .. } = wanted.context("that is not a version")?;
        // With its metadata given, uv builds no source archive to learn it.
        let settings = format!("[[dependency-metadata]]\nname = \"{name}\"\n");
        let files = Tree::from_iter([("uv.toml", settings), (REQUEST, name + &range)]);
        Ok(Self { files, uv: Python::uv(site)?.cwd(folder) })
    }

    /// Ways to print the release for [`Published::read`], each with the Python that it is for.
    pub fn find(&self) -> [(Command, Option<&'static str>); 2] {
        let find = ["pip", "compile", REQUEST, "--no-deps", "--format=pylock.toml", "--quiet"];
        [None, Some(LATE_PYTHON)].map(|python| (self.uv_for(&find, python), python))
    }

    /// Unpacks the release's wheel.
    pub fn unpack(&self, release: &Published, python: Option<&str>, into: &Path) -> Command {
        let exact = format!("{}=={}", release.name, release.version);
        let install = ["pip", "install", &exact, "--no-deps", "--no-build", "--link-mode=copy"];
        self.uv_for(&install, python).args([Path::new("--target"), into])
    }

    fn uv_for(&self, arguments: &[&str], python: Option<&str>) -> Command {
        self.uv.clone().args(arguments).args(python.map(|it| format!("--python-version={it}")))
    }
}

/// One release in an index.
#[derive(Deserialize)]
pub struct Published {
    pub name: String,
    pub version: String,
    pub sdist: Option<Archive>,
    /// Those that fit this machine.
    #[serde(default)]
    pub wheels: Vec<Archive>,
}

#[derive(Deserialize)]
pub struct Archive {
    /// `None` for a file that uv names by its path.
    pub url: Option<String>,
    pub path: Option<String>,
    pub size: Option<u64>,
    #[serde(rename = "upload-time")]
    uploaded: Option<toml::value::Datetime>,
    #[serde(default)]
    pub hashes: Hashes,
}

#[derive(Default, Deserialize)]
pub struct Hashes {
    pub sha256: Option<String>,
}

impl Published {
    pub fn read(printed: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Lock {
            packages: Vec<Published>,
        }
        let lock: Lock = toml::from_str(printed).context("cannot read uv's answer. Update uv")?;
        lock.packages.into_iter().next().context("uv found no release")
    }

    /// Makes a pack of its unpacked wheel, its source archive, or both.
    pub fn shape(
        &self,
        wheel: Option<Tree>,
        source: Option<Tree>,
        mut origin: Origin,
    ) -> Result<Fetched> {
        origin.identify(Some(&self.name), Some(&self.version));
        let times = self.wheels.iter().chain(&self.sdist).filter_map(|file| file.uploaded);
        origin.released = times.min().map(|time| time.to_string());
        let Some(wheel) = wheel else {
            let source = source.context("it has neither a wheel nor a source archive")?;
            let declared = source.text("PKG-INFO").map(|text| Declared::from_metadata(text, ""));
            // Older archives do not list their dependencies there.
            let declared = declared.filter(|declared| !declared.dependencies.is_empty());
            return shape(source, declared, origin);
        };

        let Wheel { declared, mut modules, licences, programs } = Wheel::read(wheel)?;
        if code::has_native_code(&modules) || code::has_native_code(&programs) {
            return native(declared, licences, &programs, origin);
        }
        if let Some(source) = source.and_then(|source| holding(source, &modules)) {
            return shape(source, Some(declared), origin);
        }
        modules.files.extend(licences.files);
        shape(modules, Some(declared), Origin { form: Form::Installed, ..origin })
    }
}

/// What uv unpacked, sorted.
struct Wheel {
    declared: Declared,
    modules: Tree,
    licences: Tree,
    programs: Tree,
}

impl Wheel {
    fn read(unpacked: Tree) -> Result<Self> {
        let [mut modules, mut licences, mut programs, mut about] =
            [(); 4].map(|()| Tree::default());
        for (path, file) in unpacked.files {
            let (top, rest) = path.split_once('/').unwrap_or(("", &path));
            let name = rest.rsplit('/').next().unwrap_or_default();
            let is_licence = ["licenses/", "LICEN", "COPYING", "NOTICE"];
            match top.ends_with(".dist-info") {
                true if is_licence.iter().any(|start| rest.starts_with(start)) => {
                    licences.files.insert(name.to_owned(), file)
                }
                true => about.files.insert(rest.to_owned(), file),
                false if top == "bin" => programs.files.insert(rest.to_owned(), file),
                false if path == ".lock" || path.contains("__pycache__/") => None,
                false => modules.files.insert(path, file),
            };
        }
        let mut record = about.text("RECORD").unwrap_or_default().lines();
        ensure!(
            !record.any(|line| line.starts_with('/') || line.split('/').any(|part| part == "..")),
            "its wheel has a path outside itself. Tell its authors, and try another version"
        );
        let metadata = about.text("METADATA").context("its wheel has no METADATA")?;
        let declared =
            Declared::from_metadata(metadata, about.text("entry_points.txt").unwrap_or(""));
        Ok(Self { declared, modules, licences, programs })
    }
}

/// The source archive, if it has the wheel's modules unchanged where a pack's are looked for.
/// What the build generated is added to it.
fn holding(mut source: Tree, modules: &Tree) -> Option<Tree> {
    let python: Vec<_> = modules.files.iter().filter(|(path, _)| path.ends_with(".py")).collect();
    let holds = |root: &&str| {
        let pairs = python.iter().filter_map(|(path, file)| {
            Some((&source.files.get(&format!("{root}{path}"))?.bytes, &file.bytes))
        });
        let same: Vec<_> = pairs.map(|(ours, theirs)| ours == theirs).collect();
        !same.is_empty() && same.len() * 2 >= python.len() && !same.contains(&false)
    };
    let root = ["src/", ""].into_iter().find(holds)?;
    for (path, file) in &modules.files {
        source.files.entry(format!("{root}{path}")).or_insert_with(|| file.clone());
    }
    Some(source)
}

/// Compiled code fits one kind of machine, so the pack depends on the package and holds none of it.
fn native(own: Declared, mut files: Tree, programs: &Tree, mut origin: Origin) -> Result<Fetched> {
    let name = match &origin.source {
        super::Source::Pypi { name } => name.clone(),
        _ => origin.package.clone(),
    };
    if own.scripts.is_empty() {
        let mut names = programs.files.keys();
        let program = names.clone().find(|name| **name == origin.package).or(names.next());
        let program = serde_json::to_string(program.context("it has no program to start")?)?;
        files.write("main.py", include_str!("native.py.in").replace("\"PROGRAM\"", &program));
    }
    let declared = Declared {
        name: Some(format!("{}-pack", origin.package)),
        dependencies: vec![format!("{name}=={}", origin.version)],
        extras: Default::default(),
        ..own
    };
    (origin.form, origin.unrepairable) = (Form::Installed, Some(Unrepairable::Native));
    shape(files, Some(declared), origin)
}

#[cfg(test)]
mod tests;
