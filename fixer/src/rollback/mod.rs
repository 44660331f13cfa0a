//! Undoes a fix: for a person, or because it failed its probation.

mod probation;
mod revert;

use anyhow::{Context, Result, bail, ensure};
use git2::Oid;
use toolmend_core::attempt::{AttemptResult, Ban, Ending, Starter};
use toolmend_core::case::Case;
use toolmend_core::fix::Fix;
use toolmend_core::item::{Denied, Item, Why};
use toolmend_core::reply::Reply;
use toolmend_core::{ItemId, Outcome};
use toolmend_gate::ban_for;
use toolmend_runtime::build::{self, BuildDir, Rebuilt, Silent};
use toolmend_runtime::release::Releases;
use toolmend_runtime::team::Following;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::Store;

pub use self::probation::judge_probation;
use self::revert::{Reverted, revert_everywhere};
use crate::land::intent::Intent;
use crate::lock::RepairLock;
use crate::{commits, dropped, follow};

enum Cause<'a> {
    Person,
    Probation { call: &'a Case, reply: &'a Reply },
}

impl Cause<'_> {
    /// For the commit, which the journalled call stays out of.
    fn summary(&self) -> &'static str {
        match self {
            Self::Person => "rolled back by a person",
            Self::Probation { .. } => "it failed probation",
        }
    }

    fn in_full(&self) -> String {
        match self {
            Self::Person => self.summary().to_owned(),
            Self::Probation { call, reply } => {
                format!("{}: {call} {reply}, which the release before it did not", self.summary())
            }
        }
    }
}

/// A person's rollback, of the fix that they were `shown` if they were. The item then waits for a
/// person too.
pub async fn roll_back(
    toolbox: &Toolbox,
    store: &Store,
    id: ItemId,
    shown: Option<&Fix>,
) -> Result<Item> {
    let lock = RepairLock::acquire(toolbox, store).await?;
    let is_other = shown.is_some() && store.item(id).await?.fix.as_ref() != shown;
    ensure!(!is_other, Denied { id, why: Why::ChangedWhileRead });
    undo(&lock, id, &Cause::Person).await
}

async fn undo(lock: &RepairLock, id: ItemId, cause: &Cause<'_>) -> Result<Item> {
    let lease = lock.store.hold(id).await?;
    let undone = undo_held(lock, id, cause).await;
    lease.release().await;
    undone
}

async fn undo_held(lock: &RepairLock, id: ItemId, cause: &Cause<'_>) -> Result<Item> {
    let (toolbox, store) = (&lock.toolbox, &lock.store.patient());
    let by_person = matches!(cause, Cause::Person);
    // A release that fails its probation stops being served here, whatever the remote says.
    follow::check_is_level(toolbox, None)
        .await
        .or_else(|it| if by_person { Err(it) } else { Ok(()) })?;
    let (item, attempts) = (store.item(id).await?, store.attempts(id).await?);
    let commit: Oid = match item.fix.as_ref().map(|fix| &fix.commit) {
        None => bail!(Denied { id, why: Why::NothingToRollBack }),
        Some(None) => bail!(
            "an edit or an upgrade cured {id}, and not a fix. Find it with `git log`, and use `git revert`"
        ),
        Some(Some(fix)) if fix.item != id => {
            bail!("the fix of {0} cured {id}. Undo it with `toolmend rollback {0}`", fix.item)
        }
        Some(Some(fix)) => fix.hash.parse()?,
    };
    let history = git::commits_since(&git::open(toolbox)?, git::head(toolbox)?, item.created_at)?;
    if let Some(upgrade) = dropped::upgrade_that_dropped(&history, &item.uuid) {
        bail!(
            "there is no fix of {id} to roll back: an upgrade dropped it, since the new release \
             passes its case by itself. `git revert {:.10}` goes back to the release before",
            upgrade.hash
        );
    }
    let landed = attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Resolved));
    let landed = landed.context("this fix was not made here. Use `git revert`")?;
    let receipt = landed.receipt.clone().unwrap_or_default();

    let build_dir = BuildDir::enter(toolbox).await?;
    let (before, fixed) = commits::before(toolbox, commit).ok().with_context(|| {
        format!(
            "this clone lacks commit {commit:.10}, or the one before it. Get them with `git pull`, \
             or in a shallow clone with `git fetch --unshallow`"
        )
    })?;
    let (releases, mut publish, mut retire) = (Releases::of(toolbox), Vec::new(), Vec::new());
    for swap in receipt.binaries.iter().filter(|swap| swap.key != swap.predecessor) {
        retire.extend(swap.key.clone().map(|key| (swap.pack.clone(), key)));
        // A pack that has changed since is rebuilt from the reverted sources instead.
        let is_kept =
            swap.predecessor.as_ref().is_none_or(|key| releases.get(&swap.pack, key).is_some());
        if is_kept && releases.state(&swap.pack).live == swap.key {
            publish.push((swap.pack.clone(), swap.predecessor.clone()));
        }
    }
    let (mut reason, follows) = (cause.in_full(), toolbox.config().settings.follow);
    let ban = ban_for(toolbox.languages(), &item, &before.tree, &fixed);
    let ban = ban.map(|ban| Ban { scope: String::new(), ..ban });
    // The revert may reach the remote though this machine never gets to say so.
    let before_push = async || match &ban {
        Some(ban) => Ok(store.ban(id, ban, &cause.in_full()).await?),
        None => Ok(()),
    };
    let reverted =
        revert_everywhere(toolbox, &build_dir, &item, commit, &before, cause, before_push).await;
    let (advance, advice) = match reverted {
        Ok(Reverted::Now(advance)) => (Some(advance), None),
        Ok(Reverted::Already) => (None, None),
        Ok(Reverted::OnBranch { why, branch }) => {
            (None, Some(format!("{why}. The revert is on {branch}: merge that")))
        }
        Err(obstacle) => (None, Some(format!("{obstacle:#}. Revert commit {commit:.10} by hand"))),
    };
    if let Some(advice) = &advice {
        let helps_here = !(publish.is_empty() || follows && by_person);
        ensure!(helps_here, "{id} cannot be rolled back: {advice}");
        let place = if follows { " on one machine" } else { "" };
        reason += &format!(". The release before it is live{place}, but {advice}");
    }
    let result = AttemptResult {
        approach: landed.approach.clone(),
        diff: landed.diff.clone(),
        commit: advance.as_ref().map(|advance| advance.to.clone()),
        ban,
        ..AttemptResult::new(
            Ending::RolledBack { by_person, is_reverted: advice.is_none() },
            reason,
        )
    };

    // Teammates may have seen the revert already, and have stalled the item.
    let item = if follows { store.item(id).await? } else { item };
    let author = if by_person { "toolmend rollback" } else { "probation" };
    let ticket = store.begin_attempt(&item, Starter::Rollback, author).await?;
    // The receipt has what was granted on the machine that landed it.
    let own_grants = || Following::read(toolbox).granted.remove(&item.uuid).unwrap_or_default();
    let revoke = if store.is_shared() && follows { own_grants() } else { receipt.granted };
    let grant = Default::default();
    let restored: Vec<_> = publish.iter().map(|(pack, _)| pack.clone()).collect();
    let intent = Intent { ticket, result, advance, publish, retire, grant, revoke };
    let item = intent.carry_out(toolbox, store).await?;
    tracing::warn!("{id}: {}", item.reason);
    drop(build_dir);
    let was_fixed = |pack: &str| {
        receipt.binaries.iter().any(|swap| swap.pack == pack) || receipt.binaries.is_empty()
    };
    for Rebuilt { pack, result } in build::rebuild(toolbox, was_fixed, &Silent).await? {
        if let (Err(fault), false) = (result, restored.contains(&pack)) {
            bail!(
                "the {pack} pack still serves the fix, since it does not build without it: {fault}"
            );
        }
    }
    Ok(item)
}
