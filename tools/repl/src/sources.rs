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

const SESSION: &[(&str, &str)] = embed![
    "__init__.py",
    "backend.py",
    "cells.py",
    "figures.py",
    "install.py",
    "keeper.py",
    "kernel.py",
    "namespace.py",
    "process.py",
    "protocol.py",
    "session.py",
    "transcript.py"
];

fn files() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    SESSION.iter().chain(library::python::FILES)
}

/// A folder for `sys.path`. It is named by its content, so a swap changes no file in use.
pub fn unpack() -> Result<PathBuf> {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        files().for_each(|file| file.hash(&mut hasher));
        format!("{:016x}", hasher.finish())
    });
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
