//! The ways in which an attempt starts: the fixer's turn, a person's patch, an approval.

mod run;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::release::Releases;
use toolmend_store::{Ending, Item, ItemId, Next, Outcome, Status, now};

use self::run::Run;
use crate::author::{Fixer, Halt, Job};
use crate::gate::{Occasion, Receipt, Request, Submission};
use crate::git::Base;
use crate::model::Cause;
use crate::repairs::Repairs;
use crate::reproduce::{Findings, reproduce};
use crate::transcript::Transcript;

impl Repairs {
    /// Lets the configured fixer try once. `go_on` is asked now and then while the model works.
    pub async fn attempt(
        &self,
        item: &Item,
        fixer: &Fixer,
        go_on: impl Fn() -> bool,
    ) -> Result<Item> {
        let findings = self.investigate(item).await?;
        if let (true, Some(reply)) = (findings.already_right, &findings.reply) {
            let reason =
                self.toolbox.config().secrets.mask(&format!("not reproduced: the call {reply}"));
            tracing::info!("{}: not reproduced", item.id);
            return self.settle(item, Status::Rejected, reason).await;
        }
        if let Some(stalled) = self.stall_if_out_of_attempts(item).await? {
            return Ok(stalled);
        }

        let earlier = self.store.attempts(item.id).await?;
        let base = Base::head(&self.toolbox)?;
        let run = Run { counts: true, ..self.start(item, fixer.name(), findings).await? };
        let job = Job {
            toolbox: &self.toolbox,
            store: &self.store,
            item,
            ticket: &run.ticket,
            base: &base,
            findings: &run.findings,
            earlier: &earlier,
            transcript: &run.transcript,
        };
        let minutes = self.toolbox.config().settings.budget.max_minutes;
        let outages = earlier
            .iter()
            .rev()
            .take_while(|attempt| attempt.outcome == Some(Outcome::Error))
            .count();
        let written = tokio::select! {
            written = fixer.write(&job) => written.map_err(|halt| ending_of(halt, outages)),
            () = run.no_longer_wanted(go_on) => {
                Err(Ending::new(Outcome::Interrupted, "the item or the settings changed during the attempt"))
            }
            () = tokio::time::sleep(Duration::from_secs(u64::from(minutes) * 60)) => {
                Err(Ending::new(Outcome::Error, format!("the model submitted no fix in {minutes} minutes")))
            }
        };
        let after = match written {
            Ok(submission) => run.conclude(base.clone(), submission, outages).await?,
            Err(ending) => run.end(ending).await?,
        };
        Ok(self.stall_if_out_of_attempts(&after).await?.unwrap_or(after))
    }

    /// Sends a person's diff through the same gate. `force` lifts only the ban on repeats.
    pub async fn apply_patch(&self, id: ItemId, patch: &str, force: bool) -> Result<Item> {
        let item = self.store.item(id).await?;
        check_workable(&item)?;
        let base = Base::head(&self.toolbox)?;
        let tree = base.patched(&self.toolbox, patch).await?;
        let approach = format!("A patch to {}.", base.tree.changed_paths(&tree).join(", "));
        let findings = self.investigate(&item).await?;
        let run = Run {
            bans_apply: !force,
            ..self.start(&item, "toolmend fix --patch", findings).await?
        };
        run.conclude(base, Submission { tree, approach, request: Request::default() }, 0).await
    }

    /// The configured fixer's turn, asked for by a person.
    pub async fn attempt_now(&self, id: ItemId, fixer: &Fixer) -> Result<Item> {
        let item = self.store.item(id).await?;
        check_workable(&item)?;
        ensure!(
            item.is_queued(),
            "{id} is {}. Put it back in the queue with `toolmend retry {id}`",
            item.status
        );
        self.attempt(&item, fixer, || true).await
    }

    /// Verifies a held fix again and lands it. `attempt` is the one that the person was shown.
    pub async fn land_held(&self, id: ItemId, attempt: i64) -> Result<Item> {
        let (item, attempts) = (self.store.item(id).await?, self.store.attempts(id).await?);
        let held = attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Held));
        let held = held.filter(|held| held.id == attempt && item.status == Status::NeedsReview);
        let held = held.with_context(|| {
            format!("{id} changed meanwhile. Look at it again with `toolmend show {id}`")
        })?;
        let receipt: Receipt = serde_json::from_value(held.receipt.clone().unwrap_or_default())?;
        let commit = held.git_commit.as_deref().unwrap_or_default().parse()?;
        let (base, mut tree) = Base::before(&self.toolbox, commit).with_context(|| {
            format!("the held commit is gone. Start again with `toolmend retry {id}`")
        })?;
        // The gate makes these again.
        for path in ["Cargo.toml", "Cargo.lock"] {
            tree.copy_from(&base.tree, path);
        }
        let findings = self.investigate(&item).await?;
        let author = format!("{}, approved by a person", held.author);
        let run = self.start(&item, &author, findings).await?;
        let run = Run { occasion: Occasion::Approved, bans_apply: false, ..run };
        run.conclude(
            base,
            Submission { tree, approach: held.approach.clone(), request: receipt.request },
            0,
        )
        .await
    }

    async fn investigate(&self, item: &Item) -> Result<Findings> {
        let releases = Releases::of(&self.toolbox);
        let tool =
            item.evidence.as_ref().and_then(|case| case["tool"].as_str()).unwrap_or_default();
        let live =
            || releases.all_live().into_iter().find(|release| release.listing.tool(tool).is_some());
        // The report is judged against today's sources, and its tool may be in a pack not yet built.
        if !tool.is_empty() {
            let wanted = |pack: &str| {
                live().map_or_else(|| releases.live(pack).is_none(), |release| release.pack == pack)
            };
            if let Err(error) = build::rebuild(&self.toolbox, wanted, &Silent).await {
                tracing::warn!("{error:#}");
            }
        }
        reproduce(&self.toolbox, item).await
    }

    async fn start<'a>(
        &'a self,
        item: &'a Item,
        author: &'a str,
        findings: Findings,
    ) -> Result<Run<'a>> {
        let ticket = self.store.begin_attempt(item, author).await?;
        tracing::info!("{}: attempt started by {author}", item.id);
        let transcript = Transcript::new(&self.toolbox, item.id, ticket.attempt);
        let occasion = Occasion::Unattended;
        Ok(Run {
            repairs: self,
            item,
            ticket,
            author,
            findings,
            transcript,
            occasion,
            bans_apply: true,
            counts: false,
        })
    }

    async fn stall_if_out_of_attempts(&self, item: &Item) -> Result<Option<Item>> {
        let allowed = self.toolbox.config().settings.budget.max_attempts;
        if !item.is_queued() || item.attempts_used < allowed.into() {
            return Ok(None);
        }
        let last = self
            .store
            .attempts(item.id)
            .await?
            .pop()
            .map(|attempt| attempt.reason)
            .unwrap_or_default();
        let reason = format!("its {allowed} attempts are spent. The last one: {last}");
        self.settle(item, Status::Stalled, reason).await.map(Some)
    }

    /// Sets a status with no attempt, unless the item has changed since it was read.
    async fn settle(&self, seen: &Item, status: Status, reason: String) -> Result<Item> {
        let settle = |item: &mut Item| {
            if (item.status, item.revision) == (seen.status, seen.revision) {
                item.set_status(status, reason);
            }
            Ok(())
        };
        Ok(self.store.change(seen.id, settle).await?)
    }
}

fn check_workable(item: &Item) -> Result<()> {
    let id = item.id;
    ensure!(
        item.status != Status::Resolved,
        "{id} is resolved already. Report it again to reopen it"
    );
    ensure!(
        item.status != Status::Rejected,
        "{id} is rejected. Put it back in the queue with `toolmend retry {id}`"
    );
    ensure!(!item.needs_approval(), "{id} waits for approval. Run `toolmend approve {id}` first");
    Ok(())
}

/// An outage uses no attempt, and each one in a row doubles the wait.
fn outage(reason: String, in_a_row: usize, asked: Option<Duration>) -> Ending {
    let backoff =
        (5 << in_a_row.min(8)).max(asked.unwrap_or_default().as_secs().min(86_400) as i64);
    Ending {
        counts: false,
        next: Next::Requeue { not_before: now() + backoff },
        ..Ending::new(Outcome::Error, reason)
    }
}

fn ending_of(halt: Halt, outages: usize) -> Ending {
    match halt {
        Halt::GaveUp(reason) => Ending::new(Outcome::GaveUp, reason),
        Halt::OverBudget(reason) => Ending::new(Outcome::OverBudget, reason),
        Halt::Exhausted(reason) => Ending::new(Outcome::Error, reason),
        Halt::DailyCap { until } => Ending {
            next: Next::Requeue { not_before: until },
            ..Ending::new(
                Outcome::Interrupted,
                "today's budget is spent, so work goes on after midnight UTC. `budget.daily_usd` sets it",
            )
        },
        Halt::Model(error) => match error.cause {
            Cause::Passing(asked) => outage(error.message, outages, asked),
            Cause::Setup => outage(error.message, outages + 4, None),
            Cause::NoTools | Cause::BadRequest | Cause::Garbled => {
                Ending::new(Outcome::Error, error.message)
            }
        },
        Halt::Broken(error) => outage(format!("{error:#}"), outages, None),
    }
}
