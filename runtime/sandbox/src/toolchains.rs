//! What the `{toolchains}` grant opens.

use std::fs;
use std::path::{Path, PathBuf};

/// In these paths, `*` is any name.
#[derive(Debug, Clone, Default)]
pub struct Toolchains {
    pub parts: Vec<PathBuf>,
    pub secrets: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Found {
    pub open: Vec<PathBuf>,
    pub closed: Vec<PathBuf>,
    /// Settings files that may hold a key.
    pub withheld: Vec<PathBuf>,
}

impl Toolchains {
    pub(super) fn find(&self) -> Found {
        let all =
            |patterns: &[PathBuf]| Vec::from_iter(patterns.iter().flat_map(|it| matching(it)));
        let has_key = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|it| may_hold_key(&it));
        let is_settings = |path: &PathBuf| path.extension().is_some_and(|it| it == "toml");
        let (withheld, open) =
            all(&self.parts).into_iter().partition(|it| is_settings(it) && has_key(it));
        Found { open, closed: all(&self.secrets), withheld }
    }
}

/// The real paths that a pattern names.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let step = |folders: Vec<PathBuf>, part| match part == "*" {
        true => {
            folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path()).collect()
        }
        false => folders.iter().map(|folder| folder.join(part)).collect(),
    };
    let found: Vec<PathBuf> = pattern.iter().fold(vec![PathBuf::new()], step);
    found.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn may_hold_key(settings: &str) -> bool {
    const WORDS: [&str; 6] = ["token", "secret", "passw", "key", "auth", "env"];
    let has_login = |line: &str| line.split_once("://").is_some_and(|(_, it)| it.contains('@'));
    settings
        .to_lowercase()
        .lines()
        .any(|line| has_login(line) || WORDS.iter().any(|it| line.contains(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_withheld_for_a_key_or_a_login() {
        for (settings, is_withheld) in [
            ("# me@example.com\n[build]\njobs = 2", false),
            ("index = 'sparse+https://packages.example/'", false),
            ("index = 'sparse+https://me:pw@packages.example/'", true),
            ("OPENAI_API_KEY = 'x'", true),
            ("env.DB = 'x'", true),
            ("[env]\nA = 'x'", true),
        ] {
            assert_eq!(may_hold_key(settings), is_withheld, "{settings}");
        }
    }
}
