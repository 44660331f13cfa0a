//! Which packages a workspace has, what each is built from, and so each pack's key.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use cargo_metadata::{DependencyKind, Metadata};
use serde::{Deserialize, Serialize};

use crate::disk::digest;
use crate::tree::Tree;

/// Files at the root that every build reads.
const SHARED_INPUTS: [&str; 4] =
    ["Cargo.toml", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub folder: String,
    /// Its folder and those of the local crates that it is built from.
    pub folders: Vec<String>,
    /// Every locked crate below it.
    pub crates: Vec<String>,
    pub binary: Option<String>,
    pub has_doctests: bool,
}

impl Package {
    /// The name of the pack that it is: a binary crate directly under `tools/`.
    pub fn pack(&self) -> Option<&str> {
        let name = self.folder.strip_prefix("tools/")?;
        (self.binary.is_some() && !name.contains('/')).then_some(name)
    }

    /// How cargo is told to select it, even if a dependency has the same name.
    pub fn spec(&self, root: &Path) -> [String; 2] {
        let manifest = root.join(&self.folder).join("Cargo.toml");
        ["--manifest-path".to_owned(), manifest.to_string_lossy().into_owned()]
    }

    /// A hash of all that goes into its binary. Cases and integration tests do not.
    pub fn key(&self, tree: &Tree) -> String {
        let mut parts: Vec<&[u8]> = self.crates.iter().map(String::as_bytes).collect();
        let shared = SHARED_INPUTS.iter().filter_map(|path| tree.files.get_key_value(*path));
        let sources = self.folders.iter().flat_map(|folder| {
            tree.under(folder).filter(|(path, _)| {
                let inside = &path[folder.len()..];
                !inside.starts_with("/cases/") && !inside.starts_with("/tests/")
            })
        });
        parts.extend(shared.chain(sources).flat_map(|(path, file)| [path.as_bytes(), &file.bytes]));
        digest(parts)[..16].to_owned()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Lightest first.
    pub packages: Vec<Package>,
    /// `Cargo.lock` as cargo resolved it for these manifests.
    pub lock: String,
}

impl Layout {
    /// A hash of all that a layout depends on: manifests, and which targets exist.
    pub(super) fn cache_key(tree: &Tree) -> String {
        let parts = tree.files.iter().flat_map(|(path, file)| match path.rsplit('/').next() {
            Some("Cargo.toml" | "Cargo.lock" | "config.toml") => vec![path.as_bytes(), &file.bytes],
            Some("main.rs" | "lib.rs") => vec![path.as_bytes()],
            _ if path.contains("/src/bin/") => vec![path.as_bytes()],
            _ => vec![],
        });
        digest(parts)[..16].to_owned()
    }

    pub(super) fn new(metadata: &Metadata, lock: String) -> Result<Self> {
        let locked: Lock = toml::from_str(&lock)?;
        let relative = |path: &cargo_metadata::camino::Utf8Path| {
            path.strip_prefix(&metadata.workspace_root)
                .map(|path| path.to_string())
                .unwrap_or_default()
        };
        let folder_of = |package: &cargo_metadata::Package| {
            package.manifest_path.parent().map(relative).unwrap_or_default()
        };
        let local_dependencies = |folder: &String| -> Vec<String> {
            let packages = metadata.packages.iter().filter(|package| folder_of(package) == *folder);
            let needed = packages.flat_map(|package| &package.dependencies);
            let needed = needed.filter(|dependency| dependency.kind != DependencyKind::Development);
            needed.filter_map(|dependency| dependency.path.as_deref().map(relative)).collect()
        };

        let mut packages = Vec::new();
        for package in &metadata.packages {
            let binaries = || package.targets.iter().filter(|target| target.is_bin());
            let main = binaries().find(|target| target.src_path.ends_with("src/main.rs"));
            packages.push(Package {
                name: package.name.to_string(),
                version: package.version.to_string(),
                folder: folder_of(package),
                folders: closure(folder_of(package), local_dependencies),
                crates: locked.below(&package.name),
                binary: main.or(binaries().next()).map(|target| target.name.clone()),
                has_doctests: package
                    .targets
                    .iter()
                    .any(|target| target.doctest && target.is_lib()),
            });
        }
        packages.sort_by_key(|package| (package.crates.len(), package.folder.clone()));
        Ok(Self { packages, lock })
    }

    pub fn packs(&self) -> impl Iterator<Item = (&str, &Package)> {
        self.packages.iter().filter_map(|package| Some((package.pack()?, package)))
    }

    pub fn pack(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.pack() == Some(name))
    }
}

/// Everything reachable from `start`, sorted.
fn closure<T: Ord + Clone>(start: T, next: impl Fn(&T) -> Vec<T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(item) = pending.pop() {
        if seen.insert(item.clone()) {
            pending.extend(next(&item));
        }
    }
    seen.into_iter().collect()
}

#[derive(Deserialize)]
struct Lock {
    #[serde(default)]
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    source: Option<String>,
    #[serde(default)]
    dependencies: Vec<String>,
}

impl Lock {
    fn below(&self, member: &str) -> Vec<String> {
        let is_member = |locked: &Locked| locked.name == member && locked.source.is_none();
        let Some(start) = self.package.iter().position(is_member) else { return Vec::new() };
        let reached = closure(start, |&index| {
            self.package[index].dependencies.iter().filter_map(|entry| self.find(entry)).collect()
        });
        let describe = |Locked { name, version, source, .. }: &Locked| {
            format!("{name} {version} {}", source.as_deref().unwrap_or_default())
        };
        reached.into_iter().map(|index| describe(&self.package[index])).collect()
    }

    /// An entry is a name, with a version only where the name alone is ambiguous.
    fn find(&self, entry: &str) -> Option<usize> {
        let mut words = entry.split(' ');
        let (name, version) = (words.next()?, words.next());
        let fits = |locked: &Locked| version.is_none_or(|version| locked.version == version);
        self.package.iter().position(|locked| locked.name == name && fits(locked))
    }
}
