//! Reads `package-lock.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::layout::closure;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LockFile {
    /// By folder. The pack's own is the empty one.
    packages: BTreeMap<String, Locked>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Locked {
    /// Only where it is installed under another.
    name: Option<String>,
    version: String,
    has_install_script: bool,
    dependencies: BTreeMap<String, String>,
    dev_dependencies: BTreeMap<String, String>,
    optional_dependencies: BTreeMap<String, String>,
    peer_dependencies: BTreeMap<String, String>,
}

impl LockFile {
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    pub fn has_install_scripts(&self) -> bool {
        self.packages.values().any(|locked| locked.has_install_script)
    }

    /// The packages that the pack reaches without the `asked` ones.
    pub fn packages(&self, asked: &[&str]) -> BTreeSet<String> {
        let reached = closure(self.packages.get_key_value("").map(|own| own.0), |folder| {
            let locked = &self.packages[*folder];
            let lists = [
                &locked.dependencies,
                &locked.dev_dependencies,
                &locked.optional_dependencies,
                &locked.peer_dependencies,
            ];
            let needed = lists.into_iter().flat_map(BTreeMap::keys);
            let needed = needed.filter(|name| !asked.contains(&name.as_str()));
            needed.filter_map(|name| self.find(folder, name)).collect()
        });
        let describe = |folder: &String| {
            let (Locked { name, version, .. }, (_, own)) =
                (&self.packages[folder], folder.rsplit_once("node_modules/")?);
            Some(format!("{} {version}", name.as_deref().unwrap_or(own)))
        };
        reached.into_iter().filter_map(describe).collect()
    }

    /// The nearest one, as Node looks for it.
    fn find(&self, from: &str, name: &str) -> Option<&String> {
        std::path::Path::new(from).ancestors().find_map(|above| {
            let folder = above.join("node_modules").join(name);
            Some(self.packages.get_key_value(folder.to_str()?)?.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asked_package_covers_what_only_it_brings_in() {
        let lock = r#"{"packages": {
            "": {"dependencies": {"asked": "1", "@a/sdk": "1"}, "devDependencies": {"alias": "npm:real@4"}},
            "node_modules/asked": {"version": "1", "dependencies": {"zod": "3"}},
            "node_modules/zod": {"version": "3"},
            "node_modules/alias": {"name": "real", "version": "4"},
            "node_modules/@a/sdk": {"version": "1", "peerDependencies": {"zod": "4", "absent": "1"}},
            "node_modules/@a/sdk/node_modules/zod": {"version": "4"}
        }}"#;
        let packages = LockFile::read(lock).packages(&["asked"]);
        assert_eq!(Vec::from_iter(packages), ["@a/sdk 1", "real 4", "zod 4"]);
    }
}
