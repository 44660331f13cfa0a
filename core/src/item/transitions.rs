//! The life cycle. No other code sets an item's status.

mod confirmation;
mod found;
mod upgrades;

use super::Item;
use super::event::{Applied, Denied, Event, MAX_CALLS, Seen, Why};
use crate::attempt::{AttemptResult, Ending, Starter, Ticket};
use crate::evidence::{Evidence, Owner, Report};
use crate::money::Micros;
use crate::{ItemKind, Origin, Status};

type Step = Result<(), Why>;

fn require(holds: bool, otherwise: Why) -> Step {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Item {
    /// The item after `event`, which happens at the time `now`.
    pub fn apply(&self, event: Event, now: i64) -> Result<Applied<Self>, Denied> {
        let (mut item, mut notes) = (self.clone(), Vec::new());
        let step = match event {
            Event::ReportedAgain(report) => item.join(&report, &mut notes, now),
            Event::Amended { description, evidence, notes: resolution } => {
                item.resolution_notes = resolution.unwrap_or(item.resolution_notes);
                item.amend(description, evidence, &mut notes, now)
            }
            Event::Withdrawn => item.withdraw(),
            Event::Reopened => item.reopen_for_agent(now),

            Event::Approved { seen } => item.check_read(seen).and_then(|()| item.approve()),
            Event::Rejected { reason, seen } => {
                item.check_read(seen).and_then(|()| item.reject(reason))
            }
            Event::Retried { more, seen } => {
                item.check_read(seen).and_then(|()| item.retry(more, now))
            }
            Event::Imported { status, resolution_notes } => item.import(status, resolution_notes),

            Event::AttemptBegan { seen, starter } => item.begin_attempt(seen, starter),
            Event::LandingBegan { ticket } => item.begin_landing(ticket),
            Event::AttemptEnded { ticket, prior, result } => {
                item.end_attempt(ticket, prior, *result, now)
            }
            Event::AttemptsSpent { allowed, last_reason } => item.run_out(allowed, &last_reason),
            Event::NotReproduced { seen, reply } => {
                item.turn_away(seen, format!("not reproduced: the call {reply}"))
            }
            Event::NoPatchHelps { seen, remedy } => item.turn_away(seen, remedy),
            Event::Cured { seen, fix } => item.cure(seen, fix),
            Event::UpgradeFound { seen, reason } => item.hold_for_upgrade(seen, reason),
            Event::PackReplaced { seen, fix, reason } => item.end_upgrade_hold(seen, fix, reason),
            Event::Merged { fix, written_at, approach, absence } => item
                .merge(&fix, written_at, approach)
                .and_then(|()| item.follow_fix(&fix, absence, now)),
            Event::FixChecked { fix, absence } => item.follow_fix(&fix, absence, now),
            Event::CallRepeated { fix, fault, is_second_time } => {
                item.confirm(&fix, fault, is_second_time, now)
            }
            Event::RollbackFailed { reason } => item.give_up_on_fix(reason),
            Event::Delayed { until, reason } => item.delay(until, Some(reason)),
            Event::SettingsChanged => item.delay(0, None),
        };
        step.map_err(|why| Denied { id: self.id, why })?;
        if item != *self {
            item.updated_at = now;
        }
        Ok(Applied { item, notes })
    }

    fn set(&mut self, status: Status, reason: impl Into<String>) {
        (self.status, self.reason) = (status, reason.into());
        (self.not_before, self.awaits_its_fix) = (0, false);
    }

    fn requeue(&mut self, reason: impl Into<String>) {
        let waiting = if self.reopened_at.is_some() { Status::Reopened } else { Status::Open };
        self.set(if self.approved { Status::Approved } else { waiting }, reason);
        self.stall_if_foreign();
    }

    /// Spending and attempts so far still count.
    fn reopen(&mut self, reason: impl Into<String>, now: i64) {
        (self.approved, self.reopened_at) = (false, Some(now));
        self.requeue(reason);
    }

    pub(super) fn stall_if_foreign(&mut self) {
        if let Some(Evidence { owner: Owner::Foreign(owner), call, .. }) = &self.evidence
            && self.is_queued()
        {
            let reason = format!(
                "`{}` belongs to {owner}, not to a pack, so the fixer cannot edit it. \
                 Tell its authors",
                call.tool
            );
            self.set(Status::Stalled, reason);
        }
    }

    fn counts_as_fixed(&self) -> bool {
        self.status == Status::Resolved || self.awaits_its_fix
    }

    fn check_read(&self, seen: Option<Seen>) -> Step {
        require(seen.is_none_or(|seen| seen == self.seen()), Why::ChangedWhileRead)
    }

    fn check_unchanged(&self, seen: Seen) -> Step {
        require((seen.status, seen.revision) == (self.status, self.revision), Why::ChangedMeanwhile)
    }
}

/// What an agent can cause.
impl Item {
    fn join(&mut self, report: &Report, notes: &mut Vec<String>, now: i64) -> Step {
        self.reports += 1;
        if report.origin != Origin::Defect {
            notes.push(format!("Reported again: {}\n{}", report.title, report.description));
        }
        let is_closed = self.counts_as_fixed() || self.status == Status::Rejected;
        let is_late = report.predates_fix && self.counts_as_fixed();
        let reopens = is_closed && !self.stopped_by_person && !is_late;
        let joined = match (&self.evidence, &report.evidence) {
            (Some(known), Some(later)) => {
                let joined = known.joined_by(later);
                // One more crash in the same place tells an open item nothing new.
                let is_more_of_the_same = joined.more.len() > known.more.len()
                    && !(later.call.states_answer() || later.call.brings_world());
                Some(joined).filter(|_| reopens || !is_more_of_the_same)
            }
            (_, later) => later.clone(),
        };
        if reopens {
            self.reopen("reported again", now);
        }
        joined.map_or(Ok(()), |joined| self.take_evidence(joined, notes, now))
    }

    fn amend(
        &mut self,
        description: Option<String>,
        evidence: Option<Evidence>,
        notes: &mut Vec<String>,
        now: i64,
    ) -> Step {
        if let Some(more) = description.filter(|text| !self.description.contains(text)) {
            self.description = format!("{}\n\n{more}", self.description).trim().to_owned();
            // A person approved other words.
            if self.kind != ItemKind::Bug {
                require(!self.landing, Why::Landing)?;
                self.outdate_work(now);
            }
        }
        let Some(later) = evidence else { return Ok(()) };
        let corrected = self.evidence.as_ref().map(|known| known.corrected_by(&later));
        self.take_evidence(corrected.unwrap_or(later), notes, now)
    }

    fn take_evidence(&mut self, evidence: Evidence, notes: &mut Vec<String>, now: i64) -> Step {
        require(evidence.calls().count() <= MAX_CALLS, Why::TooManyCalls)?;
        let before = self.evidence.replace(evidence.clone());
        let known: Vec<_> = before.iter().flat_map(Evidence::calls).collect();
        if !known.iter().copied().eq(evidence.calls()) {
            let replaced = known.iter().filter(|old| !evidence.calls().any(|new| new.keeps(old)));
            notes.extend(
                replaced.map(|old| format!("Earlier evidence: {old} should {}", old.expectation())),
            );
            let is_closed = self.counts_as_fixed() || self.status == Status::Rejected;
            if is_closed && !self.stopped_by_person {
                self.reopen("the report was changed", now);
            }
            self.outdate_work(now);
        }
        self.stall_if_foreign();
        Ok(())
    }

    /// What was proved, held or approved so far answers another report. A landing goes on, and
    /// its end reopens the item.
    fn outdate_work(&mut self, now: i64) {
        self.revision += 1;
        self.approved &= self.kind == ItemKind::Bug;
        let is_at_rest =
            matches!(self.status, Status::Resolved | Status::Rejected | Status::Stalled);
        if self.landing || is_at_rest {
            return;
        }
        // Its held fix may still be merged, and must not count then.
        if self.status == Status::NeedsReview {
            self.reopened_at = Some(now);
        }
        match self.stopped_by_person {
            true => self.set(Status::Stalled, "the report was changed"),
            false => self.requeue("the report was changed"),
        }
    }

    fn withdraw(&mut self) -> Step {
        match self.status {
            Status::Rejected => Ok(()),
            _ => self.close("withdrawn by its reporter".into()),
        }
    }

    fn reopen_for_agent(&mut self, now: i64) -> Step {
        require(!self.stopped_by_person, Why::StoppedByPerson)?;
        let owner = self.evidence.as_ref().map(|evidence| &evidence.owner);
        require(!matches!(owner, Some(Owner::Foreign(_))), Why::Foreign)?;
        if matches!(self.status, Status::Resolved | Status::Rejected | Status::Stalled) {
            self.reopen("reopened by its reporter", now);
        }
        Ok(())
    }

    fn close(&mut self, reason: String) -> Step {
        require(!self.landing, Why::Landing)?;
        require(self.status != Status::Resolved, Why::FixIsLive)?;
        self.revision += 1;
        self.set(Status::Rejected, reason);
        Ok(())
    }
}

/// A person's decisions.
impl Item {
    fn approve(&mut self) -> Step {
        match self.status {
            Status::Open | Status::Reopened | Status::Approved => {
                self.approved = true;
                self.set(Status::Approved, "");
                Ok(())
            }
            status @ (Status::Stalled | Status::Rejected) => Err(Why::NotQueued(status)),
            status => Err(Why::NothingToApprove(status)),
        }
    }

    fn reject(&mut self, reason: String) -> Step {
        self.stopped_by_person = true;
        self.close(reason)
    }

    /// Gives it fresh attempts, and perhaps more money.
    fn retry(&mut self, more: Micros, now: i64) -> Step {
        let is_idle = !matches!(self.status, Status::InProgress | Status::Resolved);
        require(is_idle, Why::NothingToRetry(self.status))?;
        self.extra_micros.0 += more.0;
        self.is_insisted_on |= self.status == Status::Rejected;
        (self.attempts_used, self.stopped_by_person) = (0, false);
        self.approved |= self.origin == Origin::Import && self.kind == ItemKind::Bug;
        // A person may want a pack to take the place of another server's tool.
        if let Some(Evidence { owner: owner @ Owner::Foreign(_), .. }) = &mut self.evidence {
            *owner = Owner::Unknown;
        }
        if self.status.is_settled() {
            self.reopened_at = Some(now);
        }
        self.requeue("");
        Ok(())
    }

    /// Approvals and running attempts were the other toolbox's, and mean nothing here.
    fn import(&mut self, status: Status, resolution_notes: String) -> Step {
        let is_new = self.origin == Origin::Import && self.status == Status::Open;
        require(is_new, Why::ChangedMeanwhile)?;
        if matches!(status, Status::Resolved | Status::Rejected | Status::Reopened) {
            self.set(status, "");
        }
        self.resolution_notes = resolution_notes;
        Ok(())
    }
}

/// Attempts.
impl Item {
    fn begin_attempt(&mut self, seen: Seen, starter: Starter) -> Step {
        self.check_unchanged(seen)?;
        require(self.status != Status::InProgress, Why::ChangedMeanwhile)?;
        match starter {
            Starter::Rollback => require(self.fix.is_some(), Why::NothingToRollBack)?,
            Starter::Approval => {
                require(self.status == Status::NeedsReview, Why::ChangedMeanwhile)?
            }
            Starter::Patch | Starter::Fixer { .. } => {
                require(self.status != Status::Resolved, Why::AlreadyResolved)?;
                require(self.status != Status::Rejected, Why::NotQueued(self.status))?;
                require(!self.needs_approval(), Why::NeedsApproval)?;
            }
        }
        if let Starter::Fixer { max_attempts } = starter {
            require(self.is_queued(), Why::NotQueued(self.status))?;
            require(self.attempts_used < max_attempts.into(), Why::OutOfAttempts)?;
        }
        self.set(Status::InProgress, "");
        // A rollback is never withdrawn.
        self.landing = starter == Starter::Rollback;
        Ok(())
    }

    /// Recovery repeats this, so a landing that has begun may begin again.
    fn begin_landing(&mut self, ticket: Ticket) -> Step {
        require(self.landing || self.still_wants(ticket.revision), Why::ChangedMeanwhile)?;
        self.landing = true;
        Ok(())
    }

    fn end_attempt(&mut self, ticket: Ticket, prior: Status, end: AttemptResult, now: i64) -> Step {
        let AttemptResult { ending, reason, approach, .. } = end;
        let is_fixers = matches!(ticket.starter, Starter::Fixer { .. });
        self.attempts_used += i64::from(is_fixers && ending.is_authors());
        self.landing = false;
        // It was withdrawn, rejected or requeued meanwhile, and that stands.
        if self.status != Status::InProgress {
            return Ok(());
        }
        let is_outdated = self.revision != ticket.revision;
        match ending {
            Ending::Landed(fix) => {
                self.resolve(fix, reason);
                self.resolution_notes = approach;
                if is_outdated {
                    self.reopen("the report was changed while its fix landed", now);
                }
            }
            Ending::RolledBack { by_person, is_reverted } => {
                self.fix = None;
                self.stopped_by_person |= by_person;
                self.reopen(&reason, now);
                if self.stopped_by_person || !is_reverted {
                    self.set(Status::Stalled, reason);
                }
            }
            Ending::Aborted => {
                self.stopped_by_person = true;
                self.set(Status::Stalled, reason);
            }
            _ if is_outdated && self.stopped_by_person => self.set(Status::Stalled, reason),
            _ if is_outdated => self.reopen("the report was changed", now),
            Ending::Held => self.set(Status::NeedsReview, reason),
            Ending::Refused if ticket.starter == Starter::Approval => {
                self.set(Status::Stalled, reason);
            }
            Ending::NotABug => self.set(Status::Rejected, reason),
            Ending::GaveUp | Ending::OverBudget => self.set(Status::Stalled, reason),
            Ending::Failed { retry_at: None, .. } if is_fixers => self.set(Status::Stalled, reason),
            Ending::Failed { retry_at: Some(time), .. }
            | Ending::Interrupted { retry_at: time } => {
                self.set(prior, reason);
                self.not_before = if self.is_queued() { time } else { 0 };
            }
            Ending::Refused | Ending::Repeated | Ending::NoSubmission | Ending::Failed { .. } => {
                self.set(prior, reason);
            }
        }
        Ok(())
    }

    fn run_out(&mut self, allowed: u32, last_reason: &str) -> Step {
        if self.is_queued() && self.attempts_used >= allowed.into() {
            let reason = format!("its {allowed} attempts are spent. The last one: {last_reason}");
            self.set(Status::Stalled, reason);
        }
        Ok(())
    }

    fn delay(&mut self, until: i64, reason: Option<String>) -> Step {
        if self.is_queued() {
            self.not_before = until;
            self.reason = reason.unwrap_or_else(|| self.reason.clone());
        }
        Ok(())
    }
}
