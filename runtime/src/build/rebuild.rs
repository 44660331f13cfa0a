//! Brings the live releases in line with the files in the user's tree.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use super::{Layout, Loaded, Workshop};
use crate::release::Releases;
use crate::tree::Tree;
use crate::{Toolbox, disk};

/// Hears how a build is going.
pub trait Progress: Sync {
    fn building(&self, _pack: &str) {}
    fn compiled(&self, _krate: &str) {}
    fn finished(&self, _outcome: &Rebuilt) {}
}

pub struct Silent;

impl Progress for Silent {}

pub struct Rebuilt {
    pub pack: String,
    /// The key that went live, or why the old one still is.
    pub result: Result<String, String>,
}

/// The folders under `tools/` that look like packs. It needs no cargo.
pub fn pack_folders(toolbox: &Toolbox) -> Vec<String> {
    let entries = fs::read_dir(toolbox.root().join("tools")).into_iter().flatten().flatten();
    let crates = entries.filter(|entry| entry.path().join("src/main.rs").is_file());
    let names: BTreeSet<_> =
        crates.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.into_iter().collect()
}

/// Why no pack could be rebuilt last time, such as a broken manifest.
pub fn workspace_problem(toolbox: &Toolbox) -> Option<String> {
    fs::read_to_string(toolbox.data("build/problem")).ok()
}

/// Builds and publishes each wanted pack whose sources have changed, lightest first. A pack
/// that fails keeps its live release.
pub async fn rebuild(
    toolbox: &Toolbox,
    wanted: impl Fn(&str) -> bool,
    progress: &dyn Progress,
) -> Result<Vec<Rebuilt>> {
    let releases = Releases::of(toolbox);
    let mut tried = BTreeSet::new();
    let mut outcomes = Vec::new();
    loop {
        // Entered anew for each pack, so that a repair need not wait for all of them.
        let workshop = Workshop::enter(toolbox).await?;
        // Half of a fix may be in the tree until the next holder of the repair lock completes it.
        ensure!(
            !toolbox.landing_path().exists(),
            "a landing was cut short, and must be completed first"
        );
        // Conflict markers in a data file would compile.
        ensure!(
            !has_conflicts(toolbox),
            "git has unresolved conflicts, so the live releases stay. Resolve and `git add` them"
        );
        let loaded = load_working_tree(toolbox, &workshop).await?;
        let settings = &toolbox.config().settings;
        let mut stale = None;
        for (pack, package) in loaded.layout.packs().filter(|(pack, _)| settings.is_enabled(pack)) {
            let key = package.key(&loaded.tree);
            if releases.live(pack).is_some_and(|live| live.key == key) {
                releases.publish(pack, Some(&key))?;
            } else if stale.is_none()
                && wanted(pack)
                && tried.insert((pack.to_owned(), key.clone()))
            {
                stale = Some((pack, key));
            }
        }
        let Some((pack, key)) = stale else {
            for gone in releases.states().keys().filter(|pack| loaded.layout.pack(pack).is_none()) {
                releases.publish(gone, None)?;
            }
            return Ok(outcomes);
        };

        let result = if releases.state(pack).rolled_back.contains(&key) {
            Err("these sources were rolled back, so they do not go live by themselves. Change them"
                .into())
        } else {
            let built = workshop.release(&loaded, pack, progress).await;
            built.map(|release| release.key).map_err(|error| format!("{error:#}"))
        };
        match &result {
            Ok(key) => releases.publish(pack, Some(key))?,
            Err(problem) => releases.set_problem(pack, problem.clone())?,
        }
        outcomes.push(Rebuilt { pack: pack.to_owned(), result });
        outcomes.last().inspect(|outcome| progress.finished(outcome));
    }
}

fn has_conflicts(toolbox: &Toolbox) -> bool {
    let index = toolbox.repository().and_then(|repository| Ok(repository.index()?));
    index.is_ok_and(|index| index.has_conflicts())
}

async fn load_working_tree(toolbox: &Toolbox, workshop: &Workshop) -> Result<Loaded> {
    let tree = Tree::read_folder(toolbox.root())?;
    // Cargo rejects a `tools/*` that matches nothing.
    let has_packs = tree.under("tools").any(|(path, _)| path.ends_with("/Cargo.toml"));
    let loaded = match has_packs {
        true => workshop.load(tree).await,
        false => Ok(Loaded { tree, layout: Layout::default() }),
    };
    let problem = toolbox.data("build/problem");
    match &loaded {
        Ok(_) => disk::remove(&problem)?,
        Err(error) => disk::write_atomically(&problem, format!("{error:#}").as_bytes(), 0o644)?,
    }
    loaded
}
