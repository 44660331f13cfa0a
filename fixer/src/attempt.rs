//! A running attempt: its entry in the log, its transcript, and how each failure ends it.

use std::time::Duration;

use anyhow::Result;
use toolmend_core::attempt::{Attempt, AttemptResult, Ending, Ticket};
use toolmend_core::fault::{Blame, Fault};
use toolmend_core::item::{Event, Item};
use toolmend_core::{Outcome, Step, text};
use toolmend_model::Fixer;
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{Store, next_midnight, now};

use crate::author::{Halt, Start};
use crate::lock::RepairLock;
use crate::reproduce::Findings;
use crate::transcript::Transcript;
use crate::{breaker, step};

pub struct RunningAttempt<'a> {
    pub lock: &'a RepairLock,
    /// With the settings of the moment at which it began.
    pub toolbox: &'a Toolbox,
    pub item: Item,
    pub ticket: Ticket,
    pub author: String,
    pub findings: Findings,
    pub earlier: Vec<Attempt>,
    pub transcript: Transcript,
}

impl<'a> RunningAttempt<'a> {
    pub async fn begin(
        lock: &'a RepairLock,
        toolbox: &'a Toolbox,
        item: Item,
        findings: Findings,
        start: &Start,
    ) -> Result<Self> {
        let (author, earlier) = (start.name.clone(), lock.store.attempts(item.id).await?);
        let ticket = lock.store.begin_attempt(&item, start.starter, &author).await?;
        tracing::info!("{}: attempt started by {author}", item.id);
        Failpoint::AttemptBegun.reach();
        let transcript = Transcript::new(toolbox, item.id, ticket.attempt);
        Ok(Self { lock, toolbox, item, ticket, author, findings, earlier, transcript })
    }

    pub fn reach(&self, step: Step) {
        step::note(self.toolbox, self.item.id, step);
        self.transcript.record_heading(&format!("Step: {}", step.in_words()));
    }

    pub fn halted(&self, halt: Halt) -> AttemptResult {
        match halt {
            Halt::GaveUp(reason) => AttemptResult::new(Ending::GaveUp, reason),
            Halt::NotABug(reason) => AttemptResult::new(Ending::NotABug, reason),
            Halt::OverBudget(reason) => AttemptResult::new(Ending::OverBudget, reason),
            Halt::Exhausted(reason) => AttemptResult::new(Ending::NoSubmission, reason),
            Halt::Unwanted => {
                AttemptResult::interrupted("the item or the settings changed during the attempt")
            }
            Halt::DailyCap => AttemptResult::new(
                Ending::Interrupted { retry_at: next_midnight() },
                "today's budget is spent, so work goes on after midnight UTC. \
                 `budget.daily_usd` sets it",
            ),
            Halt::Outage(fault) => self.outage(&fault),
            Halt::ProviderDown { fault, asked } => self.provider_down(&fault, asked),
            Halt::Lasting(fault) => lasting(&fault),
            Halt::NoTools(message) => lasting(&Fault::setup(message, "Set `model.tools` to false")),
        }
    }

    /// A failure that may pass. Each one in a row doubles the wait.
    pub fn outage(&self, fault: &Fault) -> AttemptResult {
        let doublings =
            self.errors_in_a_row().count() + if fault.blame == Blame::Setup { 4 } else { 0 };
        passing(fault, now() + (5 << doublings.min(8)))
    }

    /// This item waits a moment longer than the others, in case the fault is its own after all.
    fn provider_down(&self, fault: &Fault, asked: Option<Duration>) -> AttemptResult {
        let fixer = Fixer::configured(&self.toolbox.config());
        let provider = fixer.as_ref().map(Fixer::provider).unwrap_or_default();
        passing(fault, breaker::trip(self.toolbox, provider, &fault.with_remedy(), asked) + 1)
    }

    /// The latest attempts, for as long as they ended in an error.
    pub fn errors_in_a_row(&self) -> impl Iterator<Item = &Attempt> {
        self.earlier.iter().rev().take_while(|attempt| attempt.outcome == Some(Outcome::Error))
    }

    /// Keeps a refusal's ban, while its author works on.
    pub async fn note_refusal(&self, refused: &AttemptResult) -> Result<()> {
        self.transcript.record("Refused", &refused.reason);
        if let Some(ban) = &refused.ban {
            self.lock.store.ban(self.item.id, ban, &refused.reason).await?;
        }
        Ok(self.lock.store.set_unjudged(&self.ticket, None).await?)
    }

    /// Gives a refusal its own entry in the log. It uses up no attempt.
    pub async fn log_and_go_on(&mut self, refused: &AttemptResult) -> Result<()> {
        self.ticket = self.lock.store.log_and_go_on(&self.ticket, refused).await?;
        self.transcript = Transcript::new(self.toolbox, self.item.id, self.ticket.attempt);
        self.transcript.record("Task", "The conversation of the entry before goes on.");
        Ok(())
    }

    pub async fn end(&self, result: AttemptResult) -> Result<Item> {
        let (mut result, id) = (masked(self.toolbox, result), self.item.id);
        self.keep_own_wait_here(&mut result);
        let outcome = result.ending.outcome();
        self.transcript.record(&format!("Outcome: {outcome}"), &result.reason);
        let first_line = result.reason.lines().next().unwrap_or_default();
        tracing::info!("{id}: attempt ended {outcome}: {first_line}");
        Ok(self.lock.store.end_attempt(&self.ticket, &result).await?)
    }

    /// A team's item does not wait for one machine's provider, or for its own lower cap.
    fn keep_own_wait_here(&self, result: &mut AttemptResult) {
        let (store, toolbox) = (&self.lock.store, self.toolbox);
        let Some(person) = store.person() else { return };
        let cap = |toolbox: &Toolbox| toolbox.config().settings.budget.daily_usd;
        let has_own_cap = || {
            let committed =
                git::head(toolbox).ok().and_then(|head| git::toolbox_at(toolbox, head).ok());
            committed.is_some_and(|committed| cap(toolbox) < cap(&committed))
        };
        let until = match &mut result.ending {
            Ending::Failed { retry_at: Some(until), .. } => until,
            Ending::Interrupted { retry_at } if *retry_at > 0 && has_own_cap() => retry_at,
            _ => return,
        };
        store.rest(self.item.id, std::mem::take(until));
        result.reason = format!("on the machine of {person}, {}", result.reason);
    }
}

fn passing(fault: &Fault, retry_at: i64) -> AttemptResult {
    let ending = Ending::Failed { blame: fault.blame, retry_at: Some(retry_at) };
    AttemptResult::new(ending, fault.with_remedy())
}

/// A failure that trying again would only repeat, so the item waits for a person.
pub fn lasting(fault: &Fault) -> AttemptResult {
    AttemptResult::new(Ending::Failed { blame: fault.blame, retry_at: None }, fault.with_remedy())
}

/// Fit to be stored. Its receipt is masked by the gate.
pub fn masked(toolbox: &Toolbox, mut result: AttemptResult) -> AttemptResult {
    let secrets = &toolbox.config().secrets;
    let AttemptResult { reason, approach, diff, test_result, .. } = &mut result;
    // Masked before it is cut, since half a secret would not be recognised.
    for (field, most) in
        [(reason, 20_000), (approach, 2000), (diff, 200_000), (test_result, 20_000)]
    {
        *field = text::shorten(&secrets.mask(field), most);
    }
    result
}

pub fn has_attempts_left(toolbox: &Toolbox, item: &Item) -> bool {
    item.attempts_used < toolbox.config().settings.budget.max_attempts.into()
}

pub async fn stall_if_spent(toolbox: &Toolbox, store: &Store, item: Item) -> Result<Item> {
    if !item.is_queued() || has_attempts_left(toolbox, &item) {
        return Ok(item);
    }
    let last_reason =
        store.attempts(item.id).await?.pop().map(|last| last.reason).unwrap_or_default();
    let allowed = toolbox.config().settings.budget.max_attempts;
    Ok(store.apply(item.id, Event::AttemptsSpent { allowed, last_reason }).await?)
}
