//! Keeps every path inside the workspace, and shows names so that each stays on its line.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use library::{Failure, Result, context};

pub fn root() -> Result<PathBuf> {
    let workspace = context::workspace();
    let readable = workspace.read_dir().and_then(|_| workspace.canonicalize());
    readable.map_err(|error| {
        Failure::upstream(format!(
            "Cannot read the workspace {}: {error}. Check that it exists and that the \
             settings grant this pack `read` on it.",
            workspace.display()
        ))
    })
}

/// The real path, with links and `..` resolved, of something that exists in the workspace.
pub fn resolve(path: &str) -> Result<PathBuf> {
    let root = root()?;
    let joined = root.join(path);
    // Judged by the nearest part that exists, so the answer never tells what exists outside.
    let nearest = joined.ancestors().find_map(|part| part.canonicalize().ok());
    if !nearest.is_some_and(|real| real.starts_with(&root)) {
        return Err(outside(path, &root));
    }
    joined.canonicalize().map_err(|error| unreadable(path, &error))
}

pub fn outside(path: &str, root: &Path) -> Failure {
    let root = root.display();
    Failure::bad_input(format!("`{path}` is outside the workspace. Give a path within {root}."))
}

pub fn unreadable(path: &str, error: &io::Error) -> Failure {
    Failure::bad_input(format!(
        "Cannot read `{path}`: {error}. Paths start at the workspace; find_files searches it."
    ))
}

/// Backslashes, control characters and bytes that are not UTF-8 are escaped.
pub fn escape(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character == '\\' || character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
