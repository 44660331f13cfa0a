//! Takes over releases that were built elsewhere, so that a toolbox can serve without cargo.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Layout, Workshop};
use crate::disk;
use crate::release::Releases;
use crate::tree::Tree;

/// The description comes last, because it marks a release as complete.
const DESCRIPTIONS: [&str; 2] = ["sources.json", "release.json"];

impl Workshop {
    /// Makes live each release in `folder` whose key is that of the toolbox's own sources, and
    /// returns their packs. `folder` holds the `releases/` and `build/layouts/` of a toolbox
    /// whose files were `built_from`.
    pub fn adopt(&self, folder: &Path, mut built_from: Tree) -> Result<Vec<String>> {
        let shipped = folder.join("build/layouts").join(Layout::cache_key(&built_from));
        let shipped = fs::read(shipped).unwrap_or_default();
        let Ok(mut layout) = serde_json::from_slice::<Layout>(&shipped) else {
            tracing::warn!("the packs in {} were built from other sources", folder.display());
            return Ok(Vec::new());
        };

        // The layout also describes a toolbox that merely has fewer packs.
        let tree = Tree::read_folder(self.toolbox.root())?;
        for absent in
            layout.packages.extract_if(.., |package| tree.under(&package.folder).next().is_none())
        {
            built_from.files.retain(|path, _| !Path::new(path).starts_with(&absent.folder));
        }
        let cache_key = Layout::cache_key(&tree);
        if cache_key == Layout::cache_key(&built_from) {
            let cached = self.toolbox.data("build/layouts").join(cache_key);
            disk::write_atomically(&cached, &serde_json::to_vec(&layout)?, 0o644)?;
        }

        let releases = Releases::of(&self.toolbox);
        let mut adopted = Vec::new();
        for (pack, package) in layout.packs() {
            let key = package.key(&tree);
            let from = folder.join("releases").join(pack).join(&key);
            if !from.is_dir() || releases.state(pack).rolled_back.contains(&key) {
                continue;
            }
            if releases.get(pack, &key).is_none() {
                let to = releases.folder(pack).join(&key);
                copy(&from, &to, pack, 0o555)?;
                DESCRIPTIONS.iter().try_for_each(|name| copy(&from, &to, name, 0o644))?;
            }
            releases.publish(pack, Some(&key))?;
            adopted.push(pack.to_owned());
        }
        Ok(adopted)
    }
}

fn copy(from: &Path, to: &Path, name: &str, mode: u32) -> Result<()> {
    let source = from.join(name);
    let bytes = fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?;
    disk::write_atomically(&to.join(name), &bytes, mode)
}
