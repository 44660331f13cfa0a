//! Brings the live releases in line with the files in the user's tree.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use toolmend_core::fault::Fault;

use super::{BuildDir, Progress, ResolvedTree};
use crate::release::Releases;
use crate::{Toolbox, disk, git, working_tree};

/// git and some editors delete a file before they write it, so a pack can seem gone for a moment.
const TIME_TO_REAPPEAR: Duration = Duration::from_millis(500);

pub struct Rebuilt {
    pub pack: String,
    /// The key that went live, or why the old one still is.
    pub result: Result<String, Fault>,
}

/// Why no pack could be rebuilt last time, such as a broken manifest.
pub fn workspace_problem(toolbox: &Toolbox) -> Option<String> {
    fs::read_to_string(toolbox.data("build/problem")).ok()
}

/// Checks the wanted packs' live releases byte by byte, so that a rebuild replaces damaged ones.
pub fn discard_damaged(toolbox: &Toolbox, wanted: impl Fn(&str) -> bool) -> Result<()> {
    let releases = Releases::of(toolbox);
    let mut live = releases.all_live().into_iter().filter(|release| wanted(&release.pack));
    live.try_for_each(|release| releases.discard_if_damaged(&release).map(drop))
}

/// Builds and publishes each wanted pack whose sources have changed, lightest first. A pack
/// that fails keeps its live release.
pub async fn rebuild(
    toolbox: &Toolbox,
    wanted: impl Fn(&str) -> bool,
    progress: &dyn Progress,
) -> Result<Vec<Rebuilt>, Fault> {
    let releases = Releases::of(toolbox);
    let (mut tried, mut outcomes, mut last_read) = (BTreeSet::new(), Vec::new(), None);
    let mut has_waited = false;
    loop {
        // Entered anew for each pack, so that a repair need not wait for all of them.
        let build_dir = BuildDir::enter(toolbox).await?;
        check_tree_is_whole(toolbox)?;
        if last_read.is_none() {
            build_dir.take_missing_prebuilt()?;
        }
        let head = git::head(toolbox).ok().map(|commit| commit.to_string());
        let stamp = working_tree::stamp(toolbox);
        let (_, resolved) = match last_read.take().filter(|(known, _)| *known == stamp) {
            Some(unchanged) => last_read.insert(unchanged),
            None => last_read.insert((stamp, resolve_working_tree(toolbox, &build_dir).await?)),
        };
        let settings = &toolbox.config().settings;
        let mut stale = None;
        for (pack, part) in resolved.packs().filter(|(pack, _)| settings.is_enabled(pack)) {
            let key = part.key(&resolved.tree);
            if releases.live(pack).is_some_and(|live| live.key == key) {
                releases.publish(pack, Some(&key), head.as_deref())?;
            } else if stale.is_none()
                && wanted(pack)
                && tried.insert((pack.to_owned(), key.clone()))
            {
                stale = Some((pack, key));
            }
        }
        let Some((pack, key)) = stale else {
            let mut gone = releases.states();
            gone.retain(|pack, _| resolved.pack(pack).is_none());
            if !has_waited && gone.values().any(|state| state.live.is_some()) {
                has_waited = true;
                tokio::time::sleep(TIME_TO_REAPPEAR).await;
                continue;
            }
            for pack in gone.keys() {
                releases.publish(pack, None, None)?;
            }
            return Ok(outcomes);
        };

        let result = if releases.state(pack).rolled_back.contains(&key) {
            Err(Fault::patch(
                "these sources were rolled back, so they do not go live by themselves. Change them",
            ))
        } else {
            build_dir.release_saved(resolved, pack, progress).await.map(|built| built.key)
        };
        match &result {
            Ok(key) => releases.publish(pack, Some(key), head.as_deref())?,
            Err(fault) => releases.set_problem(pack, fault.to_string())?,
        }
        progress.finished(pack, &result);
        outcomes.push(Rebuilt { pack: pack.to_owned(), result });
    }
}

fn check_tree_is_whole(toolbox: &Toolbox) -> Result<(), Fault> {
    // Half of a fix may be in the tree until the next holder of the repair lock completes it.
    if toolbox.landing_path().exists() {
        return Err(Fault::setup(
            "a landing was cut short, and must be completed first",
            "`toolmend status` tries that, and `toolmend abort` gives it up",
        ));
    }
    // Conflict markers in a data file would compile.
    if git::has_conflicts(toolbox) {
        return Err(Fault::setup(
            "git has unresolved conflicts, so the live releases stay",
            "Resolve and `git add` them",
        ));
    }
    Ok(())
}

async fn resolve_working_tree(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
) -> Result<ResolvedTree, Fault> {
    let resolved = build_dir.resolve(working_tree::read(toolbox)).await;
    let problem = toolbox.data("build/problem");
    match &resolved {
        Ok(_) => disk::remove(&problem)?,
        Err(fault) => disk::write_atomically(&problem, fault.to_string().as_bytes(), 0o644)?,
    }
    resolved
}
