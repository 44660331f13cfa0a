//! Notices fixes that reach HEAD by a merge, a squash or a pull.

use std::collections::BTreeSet;

use anyhow::Result;
use git2::Repository;
use toolmend_core::Status;
use toolmend_core::attempt::{Attempt, AttemptResult, Ending};
use toolmend_core::case_files::report_files;
use toolmend_core::fix::{Fix, FixCommit};
use toolmend_core::history::{Commit, standing_fixes};
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::Swap;
use toolmend_core::tree::is_within;
use toolmend_languages::pack;
use toolmend_languages::registry::Origin;
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::release::Releases;
use toolmend_runtime::served::ServedNow;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{Error, Store, now};

use crate::lock::RepairLock;
use crate::{commits, follow, newer_release};

/// An item whose fix is there but does not build is stalled until it does.
pub async fn resolve_merged(toolbox: &Toolbox, store: &Store) -> Result<()> {
    let lock = RepairLock::acquire(toolbox, store).await?;
    // In a team that follows no branch, a pack that differs here may only be behind.
    if (!store.is_shared() || toolbox.config().settings.follow)
        && let Err(error) = newer_release::settle(&lock).await
    {
        tracing::warn!("cannot check the held upgrades: {error:#}");
    }
    resolve_among(&lock, &store.unfinished().await?).await
}

pub(crate) async fn resolve_among(lock: &RepairLock, waiting: &[Item]) -> Result<()> {
    let RepairLock { toolbox, store, .. } = lock;
    let Some(since) = waiting.iter().map(|item| item.created_at).min() else { return Ok(()) };
    let (repository, tip) = (git::open(toolbox)?, follow::truth(toolbox, store)?);
    let commits = git::commits_since(&repository, tip, since)?;
    let standing = standing_fixes(commits.clone());
    let branch = git::landing_branch(toolbox)?;
    for item in waiting {
        let by_case = || brought_case_of(toolbox, &repository, &commits, item);
        let Some(commit) = standing.get(&item.uuid).or_else(by_case) else { continue };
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
        // What one machine of a team serves is not the item's concern.
        let mut absence = None;
        if !store.is_shared() {
            if let Err(fault) = build::rebuild(toolbox, |_| true, &Silent).await {
                tracing::warn!("cannot rebuild: {fault}");
            }
            absence = ServedNow::read(toolbox, waiting).absence(item, &fix);
        }
        let reason = format!("its fix reached HEAD in commit {:.10}", commit.hash);
        let entry = AttemptResult {
            approach: approach.clone(),
            diff: proved.map(|proved| proved.diff.clone()).unwrap_or_default(),
            receipt: proved.and_then(|proved| proved.receipt.clone()),
            commit: Some(commit.hash.clone()),
            ..AttemptResult::new(Ending::Landed(fix.clone()), reason)
        };
        match store.apply_and_log(item, merged(absence), "git", &entry).await {
            Ok(item) => tracing::info!("{}: {}: {}", item.id, item.status, item.reason),
            // Another machine has seen the merge too.
            Err(Error::Denied(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// A squash may drop a held fix's trailers. The case that the host wrote for it still tells.
fn brought_case_of<'c>(
    toolbox: &Toolbox,
    repository: &Repository,
    newest_first: &'c [Commit],
    item: &Item,
) -> Option<&'c Commit> {
    let pack = item.pack().filter(|_| item.status == Status::NeedsReview)?;
    let cases = report_files(&pack::folder_of(pack), &item.slug());
    let cases = cases.map(|case| toolbox.folders().real(&case));
    let has_case = |commit: &&Commit| {
        let commit = commit.hash.parse();
        commit.is_ok_and(|it| cases.iter().any(|case| git::has_file(repository, it, case)))
    };
    // An upgrade keeps the cases that it cures, and is no fix.
    let has_new_origin = |commit: &Commit| {
        let changed = commit.hash.parse().ok().and_then(|it| commits::before(toolbox, it).ok());
        changed.is_none_or(|(before, tree)| {
            before.tree.changed_paths(&tree).contains(&Origin::path(pack))
        })
    };
    newest_first.iter().take_while(has_case).last().filter(|commit| !has_new_origin(commit))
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
