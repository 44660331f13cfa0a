//! What a project consists of, what each part is built from, and so each pack's key.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolmend_core::digest;
use toolmend_core::tree::{File, Tree, is_within};

use crate::Conventions;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Lightest first.
    #[serde(rename = "packages")]
    pub units: Vec<Unit>,
    /// The lock file as it was resolved for these manifests.
    pub lock: String,
}

/// What is built and tested as one: a pack, or code that packs share.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    pub folder: String,
    /// Its folder and those of the local code that it is built from.
    pub folders: Vec<String>,
    /// Paths in those folders that its build does not read.
    pub unused: Vec<String>,
    /// Further folders that only its tests are built from.
    pub tested_with: Vec<String>,
    /// Every locked package below it, and the interpreter's version where there is one.
    #[serde(alias = "crates")]
    pub locked: Vec<String>,
    /// What running it reads on this machine, such as an interpreter.
    pub needs: Vec<PathBuf>,
    /// For its language alone.
    #[serde(flatten)]
    pub detail: Map<String, Value>,
}

impl Unit {
    /// A hash of all that goes into its release. Cases and integration tests do not.
    pub fn key(&self, tree: &Tree, conventions: &Conventions) -> String {
        let files = self.folders.iter().flat_map(|folder| tree.under(folder));
        self.hash(tree, conventions, files.filter(|(path, _)| self.builds_from(path)))[..16].into()
    }

    /// Whether this path goes into its release.
    pub fn builds_from(&self, path: &str) -> bool {
        let is_served =
            |inside: &str| !inside.starts_with("/cases/") && !inside.starts_with("/tests/");
        self.reads(path)
            && self
                .folders
                .iter()
                .any(|folder| is_within(path, folder) && is_served(&path[folder.len()..]))
    }

    /// A hash of all that its tests are built from or may read.
    pub fn test_key(&self, tree: &Tree, conventions: &Conventions) -> String {
        let folders = self.folders.iter().chain(&self.tested_with);
        let files = folders.flat_map(|folder| tree.under(folder));
        digest([&self.folder, &self.hash(tree, conventions, files)])
    }

    fn hash<'a>(
        &self,
        tree: &'a Tree,
        conventions: &Conventions,
        files: impl Iterator<Item = (&'a String, &'a File)>,
    ) -> String {
        let shared = conventions.shared_inputs.iter();
        let shared = shared.filter_map(|path| {
            let file = tree.files.get(*path)?;
            let essence = conventions.essence.filter(|_| *path == conventions.manifest);
            let essence = essence.and_then(|essence| essence(file, self));
            Some((*path, essence.map_or_else(|| without_room(file), Cow::Owned)))
        });
        let shared: Vec<_> = shared.collect();
        let mut parts: Vec<&[u8]> = self.locked.iter().map(String::as_bytes).collect();
        parts.extend(shared.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]));
        parts.extend(files.flat_map(|(path, file)| [path.as_bytes(), &file.bytes]));
        digest(parts)
    }

    /// Whether it is built from this path, or has it among its own tests.
    pub fn reads(&self, path: &str) -> bool {
        let is_in = |folders: &[String]| folders.iter().any(|folder| is_within(path, folder));
        is_in(&self.folders) && !is_in(&self.unused)
    }
}

/// Ends a line that [`crate::Language::make_room`] adds to a file.
pub(crate) const ROOM_MARK: &str = " # packs in other languages";

/// A file's content without that line, so that adopting a server builds no other pack again.
pub(crate) fn without_room(file: &File) -> Cow<'_, [u8]> {
    match str::from_utf8(&file.bytes).ok().filter(|text| text.contains(ROOM_MARK)) {
        Some(text) => {
            let kept = text.split_inclusive('\n').filter(|line| !line.contains(ROOM_MARK));
            kept.collect::<String>().into_bytes().into()
        }
        None => Cow::Borrowed(&file.bytes),
    }
}

/// Everything reachable from `starts`, sorted.
pub(crate) fn closure<T: Ord + Clone>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(&T) -> Vec<T>,
) -> Vec<T> {
    let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(item) = pending.pop() {
        if seen.insert(item.clone()) {
            pending.extend(next(&item));
        }
    }
    seen.into_iter().collect()
}
