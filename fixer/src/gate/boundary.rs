//! What no fix may touch. These checks run before anything is compiled, since a build script,
//! a proc macro or cargo's configuration would run with the build's rights.

use git2::FileMode;
use toolmend_runtime::secrets::{MASK, Secrets};
use toolmend_runtime::tree::{Tree, is_source};

use super::manifest::{self, Request};

const MAX_FILE_BYTES: usize = 2 << 20;

pub fn is_editable(path: &str) -> bool {
    matches!(path.split('/').next(), Some("tools" | "library"))
}

/// The rules that need only a path.
pub fn check_path(path: &str) -> Result<(), String> {
    // Lower case, because some file systems ignore it.
    let lower = path.to_lowercase();
    let parts: Vec<&str> = lower.split('/').collect();
    let odd = |part: &&str| {
        matches!(*part, "" | "." | "..") || part.contains(|c: char| c.is_control() || c == '\\')
    };
    let name = parts[parts.len() - 1];
    let problem = if !is_editable(path) || parts.len() < 2 || parts.iter().any(odd) {
        "is outside tools/ and library/"
    } else if parts.contains(&".cargo")
        || name.starts_with("rust-toolchain")
        || name == "cargo.lock"
    {
        "configures cargo or the toolchain"
    } else if parts.iter().any(|part| part.starts_with(".git")) {
        "configures git"
    } else if name == "build.rs" && !parts.contains(&"src") {
        "is a build script"
    } else if !is_source(path) || (name == "cargo.toml" && !path.ends_with("/Cargo.toml")) {
        "has a name that the build would not see as it is"
    } else {
        return Ok(());
    };
    Err(format!("{} {problem}", path.escape_debug()))
}

pub fn check_boundary(base: &Tree, candidate: &Tree, request: &Request) -> Result<(), String> {
    let run_at_build_time = manifest::build_time_sources(base);
    for path in base.changed_paths(candidate) {
        check_path(&path)?;
        for file in base.files.get(&path).into_iter().chain(candidate.files.get(&path)) {
            if matches!(file.mode, FileMode::Link | FileMode::Commit) {
                return Err(format!("{path} is a symlink or submodule"));
            }
        }
        if candidate.files.get(&path).is_some_and(|file| file.bytes.len() > MAX_FILE_BYTES) {
            return Err(format!("{path} is over {} MB", MAX_FILE_BYTES >> 20));
        }
        if run_at_build_time.iter().any(|source| std::path::Path::new(&path).starts_with(source)) {
            return Err(format!("{path} is part of a proc macro or build script"));
        }
        if path.ends_with("/Cargo.toml") {
            manifest::check(&path, base, candidate, request)
                .map_err(|problem| format!("{path} {problem}"))?;
        }
    }
    Ok(())
}

/// A secret must not reach a commit.
pub fn check_secrets(secrets: &Secrets, base: &Tree, candidate: &Tree) -> Result<(), String> {
    let count = |tree: &Tree, path: &str| {
        let text = tree.text(path).unwrap_or_default();
        secrets.mask(text).matches(MASK).count().saturating_sub(text.matches(MASK).count())
    };
    let leak = base
        .changed_paths(candidate)
        .into_iter()
        .find(|path| count(candidate, path) > count(base, path));
    leak.map_or(Ok(()), |path| Err(format!("{path} gains the value of a secret")))
}
