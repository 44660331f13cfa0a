//! Undoes a fix: for a person, or because it failed its probation.

use anyhow::{Context, Result, bail, ensure};
use git2::Oid;
use toolmend_core::attempt::{AttemptResult, Ban, Ending, Starter};
use toolmend_core::case::Case;
use toolmend_core::fix::Fix;
use toolmend_core::item::{Denied, Event, Item, Why};
use toolmend_core::reply::Reply;
use toolmend_core::tree::Tree;
use toolmend_core::{ItemId, Outcome};
use toolmend_gate::{ban_for, resolve_change};
use toolmend_languages::pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{self, BuildDir, Rebuilt, Silent};
use toolmend_runtime::git::{self, Base};
use toolmend_runtime::release::Releases;
use toolmend_runtime::replay::{Reach, Replayer};
use toolmend_runtime::team::Following;
use toolmend_store::{Store, Suspect};

use crate::land::intent::{Advance, Intent};
use crate::lock::RepairLock;
use crate::remote::{self, Pushed};
use crate::{commits, dropped, follow, land, message};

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

/// Rolls a fix back if its release shows a defect on a call where its predecessor shows none.
pub async fn judge_probation(toolbox: &Toolbox, store: &Store, suspect: &Suspect) -> Result<()> {
    let lock = RepairLock::acquire(toolbox, store).await?;
    let crash = match new_crash(toolbox, suspect).await {
        Ok(crash) => crash,
        Err(error) => return store.defer(suspect).await.map_err(Into::into).and(Err(error)),
    };
    if let Some(reply) = &crash {
        let cause = Cause::Probation { call: &suspect.call, reply };
        if let Err(error) = undo(&lock, suspect.item, &cause).await {
            let reason = format!("{}. It could not be rolled back: {error:#}", cause.in_full());
            let reason = toolbox.config().secrets.mask(&reason);
            tracing::error!("{}: {reason}", suspect.item);
            store.apply(suspect.item, Event::RollbackFailed { reason }).await?;
        }
    }
    Ok(store.dismiss(suspect).await?)
}

/// The tool may be one that changes things, so the replays reach nothing outside their jail.
async fn new_crash(toolbox: &Toolbox, suspect: &Suspect) -> Result<Option<Reply>> {
    let (releases, call) = (Releases::of(toolbox), &suspect.call);
    let replayer = |key| {
        Replayer::new(toolbox, releases.get(&suspect.pack, key), toolbox.root())
            .with_reach(Reach::Bare)
    };
    let (mut new, mut old) = (replayer(&suspect.release), replayer(&suspect.predecessor));
    if !new.offers(&call.tool) {
        return Ok(None);
    }
    let reply = new.call(call).await?;
    let is_new = reply.is_defect() && !old.call(call).await?.is_defect();
    Ok(is_new.then_some(reply))
}

async fn undo(lock: &RepairLock, id: ItemId, cause: &Cause<'_>) -> Result<Item> {
    let lease = lock.store.hold(id).await?;
    let undone = undo_held(lock, id, cause).await;
    lease.release().await;
    undone
}

async fn undo_held(lock: &RepairLock, id: ItemId, cause: &Cause<'_>) -> Result<Item> {
    let RepairLock { toolbox, store, .. } = lock;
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
    let (before, fixed) = commits::before(toolbox, commit)?;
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
    let advance = match revert_everywhere(toolbox, &build_dir, &item, commit, &before, cause).await
    {
        Ok(advance) => Some(advance),
        Err(obstacle) => {
            let advice = format!("{obstacle:#}. Revert commit {commit:.10} by hand");
            let helps_here = !(publish.is_empty() || follows && by_person);
            ensure!(helps_here, "{id} cannot be rolled back: {advice}");
            reason += &format!(". The release before it is live, but {advice}");
            None
        }
    };
    let ban = ban_for(toolbox.languages(), &item, &before.tree, &fixed);
    let result = AttemptResult {
        approach: landed.approach.clone(),
        diff: landed.diff.clone(),
        commit: advance.as_ref().map(|advance| advance.to.clone()),
        ban: ban.map(|ban| Ban { scope: String::new(), ..ban }),
        ..AttemptResult::new(
            Ending::RolledBack { by_person, is_reverted: advance.is_some() },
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

/// With `follow`, the remote has the revert when this returns.
async fn revert_everywhere(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    item: &Item,
    commit: Oid,
    before: &Base,
    cause: &Cause<'_>,
) -> Result<Advance> {
    loop {
        follow::check_is_level(toolbox, Some(build_dir)).await?;
        let advance = revert(toolbox, build_dir, item, commit, before, cause).await?;
        if !toolbox.config().settings.follow {
            return Ok(advance);
        }
        match remote::push_commit(toolbox, advance.to.parse()?).await? {
            Pushed::Taken => return Ok(advance),
            Pushed::Overtaken => {}
            Pushed::Declined(fault) => bail!("{}", fault.problem),
        }
    }
}

async fn revert(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    item: &Item,
    commit: Oid,
    before: &Base,
    cause: &Cause<'_>,
) -> Result<Advance> {
    let head = Base::head(toolbox)?;
    let reverted = without_fix(toolbox, build_dir, &head, commit, &before.tree).await?;
    let changed = head.tree.changed_paths(&reverted);
    ensure!(!changed.is_empty(), "the current branch does not have the fix");
    let branch = land::check_way_is_clear(toolbox, &changed)?;
    let message = message::for_revert(item, commit, cause.summary());
    let to = commits::commit(toolbox, &head, &reverted, &message)?;
    Ok(Advance { branch, from: head.commit.to_string(), to: to.to_string() })
}

/// Lock files that do not merge are made anew, from the manifests that do.
async fn without_fix(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    head: &Base,
    fix: Oid,
    before: &Tree,
) -> Result<Tree> {
    let (fixed, mut before) = (Base::at(toolbox, fix)?, before.clone());
    if let Some(reverted) = commits::carry(toolbox, &fixed, &before, head)? {
        return Ok(reverted);
    }
    for pack in pack::in_tree(toolbox.languages(), &before) {
        before.copy_from(&fixed.tree, &pack.lock_path());
    }
    let reverted = commits::carry(toolbox, &fixed, &before, head)?;
    let mut reverted = reverted.context("later commits changed the same lines")?;
    resolve_change(build_dir, &head.tree, &mut reverted).await?;
    Ok(reverted)
}
