//! The workspace's packages, from `cargo metadata`.

use std::collections::BTreeSet;

use anyhow::Result;
use cargo_metadata::camino::Utf8Path;
use cargo_metadata::{Dependency, DependencyKind, Metadata, MetadataCommand, Package};
use serde_json::Map;
use toolmend_core::digest;
use toolmend_core::tree::Tree;

use super::lock_file::LockFile;
use crate::layout::{closure, without_room};
use crate::{Layout, Unit};

/// A hash of the manifests, and of which targets exist.
pub fn key(tree: &Tree) -> String {
    let parts = tree.files.iter().flat_map(|(path, file)| match path.rsplit('/').next() {
        Some("Cargo.toml" | "Cargo.lock" | "config.toml") => {
            vec![path.as_bytes().into(), without_room(file)]
        }
        Some("main.rs" | "lib.rs") => vec![path.as_bytes().into()],
        _ if path.contains("/src/bin/") => vec![path.as_bytes().into()],
        _ => vec![],
    });
    digest(parts)[..16].to_owned()
}

pub fn binary(unit: &Unit) -> Option<&str> {
    unit.detail.get("binary")?.as_str()
}

pub fn package(unit: &Unit) -> Option<&str> {
    unit.detail.get("package")?.as_str()
}

pub fn has_doctests(unit: &Unit) -> bool {
    unit.detail.get("has_doctests").is_some_and(|flag| *flag == true)
}

pub fn read(described: &str, lock: String) -> Result<Layout> {
    let (workspace, locked) =
        (Workspace(MetadataCommand::parse(described)?), LockFile::read(&lock)?);
    let mut units: Vec<_> =
        workspace.0.packages.iter().map(|p| workspace.unit(p, &locked)).collect();
    units.sort_by_key(|unit| (unit.locked.len(), unit.folder.clone()));
    Ok(Layout { units, lock })
}

struct Workspace(Metadata);

impl Workspace {
    fn unit(&self, package: &Package, locked: &LockFile) -> Unit {
        let binaries = || package.targets.iter().filter(|target| target.is_bin());
        let main = binaries().find(|target| target.src_path.ends_with("src/main.rs"));
        let binary = main.or(binaries().next()).map(|target| target.name.clone());
        let has_doctests = package.targets.iter().any(|target| target.doctest && target.is_lib());

        let folder = self.folder_of(package);
        let folders = self.built_from(vec![folder.clone()]);
        let for_tests = package.dependencies.iter().filter_map(|needed| self.local_folder(needed));
        let mut tested_with = self.built_from(for_tests.collect());
        tested_with.retain(|other| !folders.contains(other));
        let shared = self.packages_in(&folders).filter(|other| other.id != package.id);
        let users: Vec<_> =
            self.packages_in(&folders).chain(self.packages_in(&tested_with)).collect();
        Unit {
            unused: shared.flat_map(|shared| self.unused_files(shared, &users)).collect(),
            locked: locked.below(&package.name),
            detail: Map::from_iter([
                ("package".into(), package.name.as_str().into()),
                ("binary".into(), binary.into()),
                ("has_doctests".into(), has_doctests.into()),
            ]),
            folder,
            folders,
            tested_with,
            needs: Vec::new(),
        }
    }

    /// These folders, and those of the local crates below them.
    fn built_from(&self, folders: Vec<String>) -> Vec<String> {
        closure(folders, |folder| {
            let packages = self.packages_in(std::slice::from_ref(folder));
            let needed = packages.flat_map(|package| &package.dependencies);
            let needed = needed.filter(|needed| needed.kind != DependencyKind::Development);
            needed.filter_map(|needed| self.local_folder(needed)).collect()
        })
    }

    /// `[package.metadata.toolmend.features]` lists the files that only a feature compiles. They
    /// do not count for `users` that leave it off.
    fn unused_files(&self, shared: &Package, users: &[&Package]) -> Vec<String> {
        let others = users.iter().filter(|user| user.id != shared.id);
        let mut asked = BTreeSet::from(["default".to_owned()]);
        for user in others {
            for needed in user.dependencies.iter().filter(|needed| *shared.name == needed.name) {
                asked.extend(needed.features.iter().cloned());
                // A feature of the user, such as `library/http`, may turn one on.
                let name = needed.rename.as_ref().unwrap_or(&needed.name);
                let passed_on = user.features.values().flatten().filter_map(|entry| {
                    let (dependency, feature) = entry.split_once('/')?;
                    (dependency.trim_end_matches('?') == name).then(|| feature.to_owned())
                });
                asked.extend(passed_on);
            }
        }
        let on = closure(asked, |name| shared.features.get(name).cloned().unwrap_or_default());
        let listed = shared.metadata["toolmend"]["features"].as_object().into_iter().flatten();
        let off = listed.filter(|(feature, _)| !on.contains(feature));
        let paths = off.filter_map(|(_, paths)| paths.as_array()).flatten();
        paths
            .filter_map(|path| Some(format!("{}/{}", self.folder_of(shared), path.as_str()?)))
            .collect()
    }

    fn packages_in<'a>(&'a self, folders: &'a [String]) -> impl Iterator<Item = &'a Package> {
        self.0.packages.iter().filter(|package| folders.contains(&self.folder_of(package)))
    }

    fn folder_of(&self, package: &Package) -> String {
        package.manifest_path.parent().map(|folder| self.relative(folder)).unwrap_or_default()
    }

    fn local_folder(&self, dependency: &Dependency) -> Option<String> {
        dependency.path.as_deref().map(|folder| self.relative(folder))
    }

    fn relative(&self, path: &Utf8Path) -> String {
        path.strip_prefix(&self.0.workspace_root).map(ToString::to_string).unwrap_or_default()
    }
}
