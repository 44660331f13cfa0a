//! Undoes a fix: for a person, or because it failed its probation.

use anyhow::{Context, Result, ensure};
use git2::Oid;
use toolmend_runtime::build::{self, Silent, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Releases;
use toolmend_runtime::reply::Kind;
use toolmend_store::{Ban, Ending, Item, ItemId, Next, Outcome, Status, Suspect};

use super::{Advance, Intent, message};
use crate::gate::{self, Receipt, Runner};
use crate::git::{self, Base};
use crate::repairs::Repairs;

impl Repairs {
    /// A person's rollback. The item then waits for a person too.
    pub async fn roll_back(&self, id: ItemId) -> Result<Item> {
        self.undo(id, "toolmend rollback", "rolled back by a person", Next::Settle(Status::Stalled))
            .await
    }

    /// Rolls a fix back if its predecessor answers a call on which it showed a defect.
    pub async fn judge_probation(&self, suspect: &Suspect) -> Result<()> {
        let (case, probation): (Case, _) =
            (serde_json::from_value(suspect.call.clone())?, &suspect.probation);
        let releases = Releases::of(&self.toolbox);
        let runner = |key| {
            Runner::new(&self.toolbox, releases.get(&probation.pack, key), self.toolbox.root())
        };
        let (mut new, mut old) = (runner(&probation.release), runner(&probation.predecessor));
        // The call may have been a bystander of another call's crash.
        let now = new.call(&case).await?;
        if new.offers(&case.tool)
            && now.kind == Kind::Defect
            && old.call(&case).await?.kind != Kind::Defect
        {
            let reason =
                format!("it failed probation: {case} {now}, which the release before it did not");
            if let Err(error) = self.undo(probation.item, "probation", &reason, Next::Reopen).await
            {
                tracing::error!(
                    "{} failed probation, but could not be rolled back: {error:#}",
                    probation.item
                );
            }
        }
        Ok(self.store.dismiss(suspect).await?)
    }

    async fn undo(&self, id: ItemId, author: &str, reason: &str, next: Next) -> Result<Item> {
        let toolbox = &self.toolbox;
        let (item, attempts) = (self.store.item(id).await?, self.store.attempts(id).await?);
        let last = attempts.iter().rfind(|attempt| {
            matches!(attempt.outcome, Some(Outcome::Resolved | Outcome::RolledBack))
        });
        let fix = last.filter(|attempt| attempt.outcome == Some(Outcome::Resolved));
        let fix = fix.with_context(|| {
            format!("{id} has no fix that is live, so there is nothing to roll back")
        })?;
        let commit: Oid = fix
            .git_commit
            .as_deref()
            .context("this fix was not made here. Use `git revert`")?
            .parse()?;
        let receipt: Receipt =
            fix.receipt.clone().map(serde_json::from_value).transpose()?.unwrap_or_default();

        let workshop = Workshop::enter(toolbox).await?;
        let (before, fixed) = Base::before(toolbox, commit)?;
        let mut ending = Ending {
            next,
            approach: fix.approach.clone(),
            diff: fix.diff.clone(),
            ..Ending::new(Outcome::RolledBack, reason)
        };
        ending.ban = gate::ban_for(&item, &before.tree, &fixed)
            .map(|ban| Ban { scope: String::new(), ..ban });

        let releases = Releases::of(toolbox);
        let (mut publish, mut retire) = (Vec::new(), Vec::new());
        for binary in receipt.binaries.iter().filter(|binary| binary.key != binary.predecessor) {
            retire.extend(binary.key.clone().map(|key| (binary.pack.clone(), key)));
            // A pack that has changed since is rebuilt from the reverted sources instead.
            let kept = binary
                .predecessor
                .as_ref()
                .is_none_or(|key| releases.get(&binary.pack, key).is_some());
            if kept && releases.state(&binary.pack).live == binary.key {
                publish.push((binary.pack.clone(), binary.predecessor.clone()));
            }
        }
        // The journalled call that it failed on stays out of the commit.
        let summary = reason.split(':').next().unwrap_or(reason);
        let advance = match self.revert(&item, commit, &before, summary) {
            Ok(advance) => Some(advance),
            Err(obstacle) => {
                let advice = format!("{obstacle:#}. Revert commit {commit:.10} by hand");
                ensure!(!publish.is_empty(), "{id} cannot be rolled back: {advice}");
                ending.reason += &format!(". The release before it is live, but {advice}");
                ending.next = Next::Settle(Status::Stalled);
                None
            }
        };
        ending.commit = advance.as_ref().map(|advance| advance.to.clone());

        let ticket = self.store.begin_attempt(&item, author).await?;
        let item = self.carry_out(Intent { ticket, ending, advance, publish, retire }).await?;
        tracing::warn!("{id}: {}", item.reason);
        drop(workshop);
        build::rebuild(
            toolbox,
            |pack| receipt.binaries.iter().any(|binary| binary.pack == pack),
            &Silent,
        )
        .await?;
        Ok(item)
    }

    fn revert(&self, item: &Item, commit: Oid, before: &Base, reason: &str) -> Result<Advance> {
        let toolbox = &self.toolbox;
        let branch = git::current_branch(toolbox)?.map_err(anyhow::Error::msg)?;
        let head = Base::head(toolbox)?;
        let reverted = Base::at(toolbox, commit)?.carry(toolbox, &before.tree, &head)?;
        let reverted = reverted.context("later commits changed the same lines")?;
        let changed = head.tree.changed_paths(&reverted);
        ensure!(!changed.is_empty(), "the current branch does not have the fix");
        let dirty = toolbox.uncommitted(&changed)?;
        ensure!(dirty.is_empty(), "{} has uncommitted edits", dirty.join(", "));
        let to = head.commit(toolbox, &reverted, &message::for_revert(item, commit, reason))?;
        Ok(Advance { branch, from: head.commit.to_string(), to: to.to_string() })
    }
}
