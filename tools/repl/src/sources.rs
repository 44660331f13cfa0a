//! The Python that this release carries: the session's own, and the library's helpers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use library::Result;

use crate::folders::{self, unusable};

macro_rules! embed {
    ($($name:literal),*) => {
        &[$((
            concat!("toolmend_repl/", $name),
            include_str!(concat!("../python/toolmend_repl/", $name)),
        )),*]
    };
}

/// What a session runs from its start to its end.
const RESIDENT: &[(&str, &str)] =
    embed!["backend.py", "keeper.py", "kernel.py", "process.py", "protocol.py", "renewal.py"];

/// What an open session takes from each new release.
const RENEWED: &[(&str, &str)] = embed![
    "__init__.py",
    "cells.py",
    "figures.py",
    "helpers.py",
    "install.py",
    "namespace.py",
    "runner.py",
    "session.py",
    "transcript.py"
];

/// A session can take this release's code if it started with the same resident files.
pub static RESIDENT_VERSION: LazyLock<String> = LazyLock::new(|| version_of(RESIDENT.iter()));

fn files() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    RESIDENT.iter().chain(RENEWED).chain(library::python::FILES)
}

fn version_of(files: impl Iterator<Item = impl Hash>) -> String {
    let mut hasher = DefaultHasher::new();
    files.for_each(|file| file.hash(&mut hasher));
    format!("{:016x}", hasher.finish())
}

/// A folder for `sys.path`. It is named by its content, so a swap changes no file in use.
pub fn unpack() -> Result<PathBuf> {
    static VERSION: LazyLock<String> = LazyLock::new(|| version_of(files()));
    let versions = folders::scratch("sources")?;
    let folder = versions.join(&*VERSION);
    let _lock = folders::lock(&versions)?;
    if !folder.exists() {
        write_files(&versions.join("draft"), &folder).map_err(unusable(&folder))?;
    }
    Ok(folder)
}

fn write_files(draft: &Path, folder: &Path) -> io::Result<()> {
    for (name, text) in files() {
        let path = draft.join(name);
        fs::create_dir_all(path.parent().unwrap_or(draft))?;
        fs::write(path, text)?;
    }
    fs::rename(draft, folder)
}
