//! A toolbox's files, in memory. Builds, keys and candidates all start from one of these,
//! so that what is hashed is exactly what is compiled.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileMode {
    Plain,
    Executable,
    Link,
    Submodule,
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    /// For a link, its target.
    pub bytes: Arc<[u8]>,
    pub mode: FileMode,
}

impl File {
    pub fn is_link(&self) -> bool {
        self.mode == FileMode::Link
    }

    pub fn permissions(&self) -> u32 {
        if self.mode == FileMode::Executable { 0o755 } else { 0o644 }
    }
}

/// Files by their path from the root, with `/` between folders.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tree {
    pub files: BTreeMap<String, File>,
}

/// What Python's and Node's tools, and their users, leave in a pack's folder.
const LITTER: [&str; 7] =
    [".env", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".venv", "__pycache__", "node_modules"];

/// False for secrets, run-time data, build output and editors' temporary files.
pub fn is_source(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or_default();
    let name = path.rsplit('/').next().unwrap_or_default();
    let temporary =
        [".swp", ".swx", "~"].iter().any(|ending| name.ends_with(ending)) || name.starts_with(".#");
    // A case may need a file of any name.
    let mut outside_cases = path.split('/').take_while(|part| *part != "cases");
    let is_litter = outside_cases.any(|part| LITTER.contains(&part));
    !temporary
        && !is_litter
        && ![".git", ".toolmend", "target", "settings.local.json"].contains(&top)
}

/// Whether `path` is `folder` or lies inside it.
pub fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

impl Tree {
    pub fn text(&self, path: &str) -> Option<&str> {
        str::from_utf8(&self.files.get(path)?.bytes).ok()
    }

    /// Creates or replaces a file, keeping its executable bit.
    pub fn write(&mut self, path: &str, content: impl AsRef<[u8]>) {
        let kept = self.files.get(path).filter(|file| !file.is_link()).map(|file| file.mode);
        let file = File { bytes: content.as_ref().into(), mode: kept.unwrap_or(FileMode::Plain) };
        self.files.insert(path.to_owned(), file);
    }

    /// Makes `path` what it is in `other`, which may be absent.
    pub fn copy_from(&mut self, other: &Self, path: &str) {
        match other.files.get(path) {
            Some(file) => self.files.insert(path.to_owned(), file.clone()),
            None => self.files.remove(path),
        };
    }

    /// This tree with the changes that led from `before` to `after`.
    pub fn with_changes(mut self, before: &Self, after: &Self) -> Self {
        before.changed_paths(after).iter().for_each(|path| self.copy_from(after, path));
        self
    }

    /// The files inside a folder, at any depth.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&String, &File)> + use<'_> {
        // '0' is the character after '/'.
        self.files.range(format!("{folder}/")..format!("{folder}0"))
    }

    /// The paths that were added, removed or changed on the way to `newer`.
    pub fn changed_paths(&self, newer: &Self) -> Vec<String> {
        let paths: std::collections::BTreeSet<_> =
            self.files.keys().chain(newer.files.keys()).collect();
        paths.into_iter().filter(|&p| self.files.get(p) != newer.files.get(p)).cloned().collect()
    }
}

impl<P: AsRef<str>, T: AsRef<[u8]>> FromIterator<(P, T)> for Tree {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(files: I) -> Self {
        let mut tree = Self::default();
        files.into_iter().for_each(|(path, content)| tree.write(path.as_ref(), content));
        tree
    }
}
