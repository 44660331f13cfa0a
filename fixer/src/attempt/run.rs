//! Takes a submission, whoever wrote it, through the gate to its end.

use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::build::Workshop;
use toolmend_runtime::text::shorten;
use toolmend_store::{Ending, Item, Next, Outcome, Status, Ticket};

use super::outage;
use crate::gate::{self, Claim, Gate, Occasion, Receipt, Submission, Verdict};
use crate::git::{self, Base};
use crate::land::message;
use crate::repairs::Repairs;
use crate::reproduce::Findings;
use crate::transcript::Transcript;

const MAX_STORED_DIFF_BYTES: usize = 200_000;

/// A running attempt.
pub(super) struct Run<'a> {
    pub repairs: &'a Repairs,
    pub item: &'a Item,
    pub ticket: Ticket,
    pub author: &'a str,
    pub findings: Findings,
    pub transcript: Transcript,
    pub occasion: Occasion,
    /// Whether a patch that failed before is turned away.
    pub bans_apply: bool,
    /// Whether it counts toward `max_attempts`. What a person runs does not.
    pub counts: bool,
}

impl Run<'_> {
    pub async fn no_longer_wanted(&self, go_on: impl Fn() -> bool) {
        while go_on() && self.repairs.store.is_wanted(&self.ticket).await.unwrap_or(true) {
            self.repairs.store.changed(Duration::from_millis(500)).await;
        }
    }

    pub async fn conclude(
        &self,
        base: Base,
        submission: Submission,
        outages: usize,
    ) -> Result<Item> {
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

    pub async fn end(&self, ending: Ending) -> Result<Item> {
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
