//! One attempt from start to end, whoever wrote the change.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toolmend_runtime::build::{self, Silent, Workshop};
use toolmend_runtime::release::Releases;
use toolmend_runtime::text::shorten;
use toolmend_store::{Ending, Item, ItemId, Next, Outcome, Status, Ticket, now};

use crate::author::{Fixer, Halt, Job};
use crate::gate::{self, Claim, Gate, Occasion, Receipt, Request, Submission, Verdict};
use crate::git::{self, Base};
use crate::land::message;
use crate::model::Cause;
use crate::repairs::Repairs;
use crate::reproduce::{Findings, reproduce};
use crate::transcript::Transcript;

const MAX_STORED_DIFF_BYTES: usize = 200_000;

/// A running attempt.
struct Run<'a> {
    repairs: &'a Repairs,
    item: &'a Item,
    ticket: Ticket,
    author: &'a str,
    findings: Findings,
    transcript: Transcript,
    occasion: Occasion,
    /// Whether a patch that failed before is turned away.
    bans_apply: bool,
    /// Whether it counts toward `max_attempts`. What a person runs does not.
    counts: bool,
}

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

impl Run<'_> {
    async fn no_longer_wanted(&self, go_on: impl Fn() -> bool) {
        while go_on() && self.repairs.store.is_wanted(&self.ticket).await.unwrap_or(true) {
            self.repairs.store.changed(Duration::from_millis(500)).await;
        }
    }

    async fn conclude(&self, base: Base, submission: Submission, outages: usize) -> Result<Item> {
        let described = self.describe(Outcome::Error, String::new(), &base, &submission);
        self.transcript
            .record("Submitted", &format!("{}\n\n{}", described.approach, described.diff));
        tracing::debug!("{}: submitted to the gate", self.item.id);
        match self.judge_and_land(base, submission).await {
            Ok(item) => Ok(item),
            // A landing that has begun is completed by the next holder of the lock.
            Err(error) if self.repairs.toolbox.landing_path().exists() => Err(error),
            Err(error) => {
                self.end(Ending {
                    diff: described.diff,
                    ..outage(format!("{error:#}"), outages, None)
                })
                .await
            }
        }
    }

    async fn judge_and_land(&self, mut base: Base, mut submission: Submission) -> Result<Item> {
        let Repairs { toolbox, store, .. } = self.repairs;
        let ban = gate::ban_for(self.item, &base.tree, &submission.tree);
        if let (true, Some(ban)) = (self.bans_apply, &ban)
            && let Some(earlier) = store.banned(self.item.id, ban).await?
        {
            let reason = format!("the same change failed before: {earlier}");
            return self.end(self.describe(Outcome::Repeated, reason, &base, &submission)).await;
        }

        let claim = Claim {
            kind: self.item.kind,
            slug: self.item.slug(),
            words: format!("{} {}", self.item.title, self.item.description),
            case: self.findings.case.clone(),
            binding: self.findings.binding,
        };
        let workshop = Workshop::enter(toolbox).await?;
        let gate = Gate {
            toolbox,
            workshop: &workshop,
            store: Some(store),
            claim: &claim,
            occasion: self.occasion,
        };
        loop {
            let verdict = gate.judge(&base.tree, &submission).await?;
            tracing::debug!("{}: the gate has decided", self.item.id);
            let verified = match verdict {
                Verdict::Passed(verified) => verified,
                Verdict::Held { tree, receipt } => {
                    return self.hold(&base, Submission { tree, ..submission }, receipt).await;
                }
                Verdict::Refused(refusal) => {
                    let mut ending =
                        self.describe(Outcome::Refused, refusal.reason, &base, &submission);
                    ending.test_result = refusal.output;
                    ending.ban = gate::ban_for(self.item, &base.tree, &submission.tree)
                        .filter(|_| refusal.bans);
                    if self.occasion == Occasion::Approved {
                        ending.next = Next::Settle(Status::Stalled);
                    }
                    return self.end(ending).await;
                }
            };
            let proven = Submission { tree: verified.tree().clone(), ..submission.clone() };
            if git::head(toolbox)? == base.commit {
                let (ending, message) = self
                    .certify(Outcome::Resolved, &base, &proven, verified.receipt().clone())
                    .await?;
                let item = self
                    .repairs
                    .land(&workshop, (self.item, &self.ticket), &base, &verified, ending, &message)
                    .await?;
                self.transcript.record(&format!("Now {}", item.status), &message);
                tracing::info!("{}: {}: {}", item.id, item.status, item.reason);
                drop(workshop);
                self.push().await;
                return Ok(item);
            }
            let head = Base::head(toolbox)?;
            let Some(carried) = base.carry(toolbox, &submission.tree, &head)? else {
                let mut receipt = verified.receipt().clone();
                receipt.holds.push(format!(
                    "it conflicts with newer commits. Merge {} by hand",
                    message::branch(self.item)
                ));
                return self.hold(&base, proven, receipt).await;
            };
            (base, submission.tree) = (head, carried);
        }
    }

    async fn hold(&self, base: &Base, submission: Submission, receipt: Receipt) -> Result<Item> {
        let toolbox = &self.repairs.toolbox;
        let (mut ending, message) = self.certify(Outcome::Held, base, &submission, receipt).await?;
        let commit = base.commit(toolbox, &submission.tree, &message)?;
        git::set_branch(toolbox, &message::branch(self.item), commit)?;
        ending.commit = Some(commit.to_string());
        self.push().await;
        self.end(ending).await
    }

    /// The log entry and commit message of a change that the gate did not refuse.
    async fn certify(
        &self,
        outcome: Outcome,
        base: &Base,
        submission: &Submission,
        mut receipt: Receipt,
    ) -> Result<(Ending, String)> {
        receipt.author = self.author.to_owned();
        receipt.cost_usd = self.repairs.store.spent_on(self.item.id).await?.usd();
        // Masked before it is cut into lines, since half a secret would not be recognised.
        let secrets = &self.repairs.toolbox.config().secrets;
        let receipt = secrets.mask_all(&receipt)?;
        let mut ending = self.describe(outcome, receipt.holds.join("; "), base, submission);
        ending.test_result = receipt.test_summary();
        ending.receipt = Some(serde_json::to_value(&receipt)?);
        Ok((ending, message::for_fix(self.item, &secrets.mask(&submission.approach), &receipt)))
    }

    fn describe(
        &self,
        outcome: Outcome,
        reason: String,
        base: &Base,
        submission: &Submission,
    ) -> Ending {
        Ending {
            counts: self.counts,
            approach: shorten(submission.approach.trim(), 2000),
            diff: shorten(&git::diff(&base.tree, &submission.tree), MAX_STORED_DIFF_BYTES),
            ..Ending::new(outcome, reason)
        }
    }

    async fn push(&self) {
        let toolbox = &self.repairs.toolbox;
        if let Some(remote) = &toolbox.config().settings.push
            && let Err(error) = git::push(toolbox, remote, &message::branch(self.item)).await
        {
            tracing::warn!("{}: its branch was not pushed to {remote}: {error:#}", self.item.id);
        }
    }

    async fn end(&self, ending: Ending) -> Result<Item> {
        let ending = self.repairs.toolbox.config().secrets.mask_all(&ending)?;
        self.transcript.record(&format!("Outcome: {}", ending.outcome), &ending.reason);
        tracing::info!(
            "{}: attempt ended {}: {}",
            self.item.id,
            ending.outcome,
            ending.reason.lines().next().unwrap_or_default()
        );
        Ok(self.repairs.store.end_attempt(&self.ticket, &ending).await?)
    }
}
