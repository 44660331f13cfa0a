//! Takes over releases that were built elsewhere, so that a toolbox can serve with no toolchain.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::{Layout, pack};

use super::BuildDir;
use super::resolve::Project;
use crate::release::{DESCRIPTION, Releases};
use crate::{disk, files, working_tree};

/// `folder` holds the `releases/` and `build/layouts/` of a toolbox whose files were `built_from`.
pub struct Prebuilt {
    pub folder: PathBuf,
    pub built_from: Tree,
}

/// Finds what was shipped with the running binary.
pub type FindPrebuilt = fn() -> Result<Option<Prebuilt>>;

impl BuildDir {
    /// For the packs with no live release, as in a new clone.
    pub fn take_missing_prebuilt(&self) -> Result<()> {
        let (releases, config) = (Releases::of(&self.toolbox), self.toolbox.config());
        let is_missing =
            |pack: &str| config.settings.is_enabled(pack) && releases.live(pack).is_none();
        if self.toolbox.pack_names().iter().any(|pack| is_missing(pack)) {
            self.take_prebuilt(is_missing)?;
        }
        Ok(())
    }

    /// Makes live each wanted pack's prebuilt release, if its key is that of the toolbox's own
    /// sources, and returns those packs.
    pub fn take_prebuilt(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let Some(Prebuilt { folder, built_from }) = &(self.toolbox.find_prebuilt)()? else {
            return Ok(Vec::new());
        };
        let (tree, releases) = (working_tree::read(&self.toolbox), Releases::of(&self.toolbox));
        let packs = pack::in_tree(self.toolbox.languages(), built_from);
        let mut taken = Vec::new();
        for project in Project::all_of(&packs) {
            let Some(layout) = self.take_layout(folder, &project, built_from.clone(), &tree)?
            else {
                tracing::warn!("the packs in {} were built from other sources", folder.display());
                continue;
            };
            for unit in &layout.units {
                let Some(pack) = packs.iter().find(|pack| pack.folder == unit.folder) else {
                    continue;
                };
                let (pack, key) = (&pack.name, unit.key(&tree, project.language.conventions()));
                let from = folder.join("releases").join(pack).join(&key);
                if !wanted(pack)
                    || !from.is_dir()
                    || releases.state(pack).rolled_back.contains(&key)
                {
                    continue;
                }
                if releases.get(pack, &key).is_none() {
                    copy_release(&from, &releases.folder(pack).join(&key))?;
                    // Or a damaged one would be taken again each time that it is discarded.
                    let Some(copy) = releases.get(pack, &key) else { continue };
                    if releases.discard_if_damaged(&copy)? {
                        continue;
                    }
                }
                releases.publish(pack, Some(&key), None)?;
                taken.push(pack.clone());
            }
        }
        Ok(taken)
    }

    /// The shipped layout also describes a toolbox that merely has fewer packs.
    fn take_layout(
        &self,
        folder: &Path,
        project: &Project,
        mut built_from: Tree,
        tree: &Tree,
    ) -> Result<Option<Layout>> {
        let shipped = fs::read(folder.join("build/layouts").join(project.layout_key(&built_from)));
        let Ok(mut layout) = serde_json::from_slice::<Layout>(&shipped.unwrap_or_default()) else {
            return Ok(None);
        };
        for absent in layout.units.extract_if(.., |unit| tree.under(&unit.folder).next().is_none())
        {
            built_from.files.retain(|path, _| !is_within(path, &absent.folder));
        }
        if project.layout_key(tree) == project.layout_key(&built_from) {
            let cached = self.layout_path(project, tree);
            disk::write_atomically(&cached, &serde_json::to_vec(&layout)?, 0o644)?;
        }
        Ok(Some(layout))
    }
}

/// The description comes last, because it marks a release as complete.
fn copy_release(from: &Path, to: &Path) -> Result<()> {
    let mut own = files::read_all(from);
    let description = own.files.remove(DESCRIPTION);
    let description = description.with_context(|| format!("{} is no release", from.display()))?;
    files::write_read_only(&own, to)?;
    disk::write_atomically(&to.join(DESCRIPTION), &description.bytes, 0o644)
}
