//! What a project consists of, what each part is built from, and so each pack's key.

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
    /// For its language alone.
    #[serde(flatten)]
    pub detail: Map<String, Value>,
}

impl Unit {
    /// A hash of all that goes into its release. Cases and integration tests do not.
    pub fn key(&self, tree: &Tree, conventions: &Conventions) -> String {
        let sources = self.folders.iter().flat_map(|folder| {
            tree.under(folder).filter(|(path, _)| {
                let inside = &path[folder.len()..];
                !inside.starts_with("/cases/") && !inside.starts_with("/tests/") && self.reads(path)
            })
        });
        self.hash(tree, conventions, sources)[..16].to_owned()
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
        let files = shared.filter_map(|path| tree.files.get_key_value(*path)).chain(files);
        let mut parts: Vec<&[u8]> = self.locked.iter().map(String::as_bytes).collect();
        parts.extend(files.flat_map(|(path, file)| [path.as_bytes(), &file.bytes]));
        digest(parts)
    }

    /// Whether it is built from this path, or has it among its own tests.
    pub fn reads(&self, path: &str) -> bool {
        let is_in = |folders: &[String]| folders.iter().any(|folder| is_within(path, folder));
        is_in(&self.folders) && !is_in(&self.unused)
    }
}
