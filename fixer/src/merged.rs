//! Notices fixes that reach HEAD by a merge, a squash or a pull.

use std::collections::BTreeSet;

use anyhow::Result;
use toolmend_core::Status;
use toolmend_core::attempt::{Attempt, AttemptResult, Ending};
use toolmend_core::fix::{Fix, FixCommit};
use toolmend_core::history::Commit;
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::Swap;
use toolmend_core::tree::is_within;
use toolmend_languages::pack;
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::release::Releases;
use toolmend_runtime::served::ServedNow;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{Store, now};

use crate::lock::RepairLock;
use crate::{commits, newer_release};

/// An item whose fix is there but does not build is stalled until it does.
pub async fn resolve_merged(toolbox: &Toolbox, store: &Store) -> Result<()> {
    let lock = RepairLock::acquire(toolbox, store).await?;
    if let Err(error) = newer_release::settle(&lock).await {
        tracing::warn!("cannot check the held upgrades: {error:#}");
    }
    let waiting = store.unfinished().await?;
    let Some(since) = waiting.iter().map(|item| item.created_at).min() else { return Ok(()) };
    let standing = git::standing_fixes(&git::open(toolbox)?, git::head(toolbox)?, since)?;
    let branch = git::landing_branch(toolbox)?;
    for (item, commit) in waiting.iter().filter_map(|item| Some((item, standing.get(&item.uuid)?)))
    {
        let attempts = store.attempts(item.id).await?;
        let proved = attempts.iter().rfind(|attempt| attempt.receipt.is_some());
        let fix = fix_in(toolbox, item, commit, proved)?;
        let approach = proved.map(|proved| proved.approach.clone()).unwrap_or_default();
        let merged = |absence| {
            let (fix, approach) = (fix.clone(), approach.clone());
            Event::Merged { fix, written_at: commit.written_at, approach, absence }
        };
        // A person who checks out a held fix only tries it.
        let is_being_tried = match &branch {
            Ok(name) => name.strip_prefix("refs/heads/") == Some(&item.branch()),
            Err(_) => item.status == Status::NeedsReview,
        };
        if is_being_tried || fix.swaps.is_empty() || item.apply(merged(None), now()).is_err() {
            continue;
        }
        if let Err(fault) = build::rebuild(toolbox, |_| true, &Silent).await {
            tracing::warn!("cannot rebuild: {fault}");
        }
        let absence = ServedNow::read(toolbox, &waiting).absence(item, &fix);
        let reason = format!("its fix reached HEAD in commit {:.10}", commit.hash);
        let entry = AttemptResult {
            approach: approach.clone(),
            diff: proved.map(|proved| proved.diff.clone()).unwrap_or_default(),
            receipt: proved.and_then(|proved| proved.receipt.clone()),
            commit: Some(commit.hash.clone()),
            ..AttemptResult::new(Ending::Landed(fix.clone()), reason)
        };
        let item = store.apply_and_log(item, merged(absence), "git", &entry).await?;
        tracing::info!("{}: {}: {}", item.id, item.status, item.reason);
    }
    Ok(())
}

/// The packs that the commit touches, with the releases that its receipt names, if it has one here.
fn fix_in(
    toolbox: &Toolbox,
    item: &Item,
    commit: &Commit,
    proved: Option<&Attempt>,
) -> Result<Fix> {
    let (parent, tree) = commits::before(toolbox, commit.hash.parse()?)?;
    let (changed, live) = (parent.tree.changed_paths(&tree), Releases::of(toolbox).all_live());
    let is_touched = |folder: &String| changed.iter().any(|path| is_within(path, folder));
    let users = live.iter().filter(|release| release.folders.iter().any(is_touched));
    let edited = toolbox.pack_names().into_iter().filter(|name| is_touched(&pack::folder_of(name)));
    let packs: BTreeSet<_> = users.map(|release| release.pack.clone()).chain(edited).collect();

    let receipts = proved.iter().filter_map(|proved| proved.receipt.as_ref());
    let known: Vec<&Swap> = receipts.flat_map(|receipt| &receipt.binaries).collect();
    let swap = |pack: String| match known.iter().find(|swap| swap.pack == pack) {
        Some(&proved) => proved.clone(),
        None => Swap { pack, ..Swap::default() },
    };
    let commit = FixCommit { item: item.id, uuid: item.uuid.clone(), hash: commit.hash.clone() };
    let unconfirmed = proved.and_then(|proved| proved.receipt.as_ref()?.unconfirmed.clone());
    Ok(Fix { commit: Some(commit), swaps: packs.into_iter().map(swap).collect(), unconfirmed })
}
