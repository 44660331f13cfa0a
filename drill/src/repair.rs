//! Reports one fault in the scratch toolbox, lets the fixer work, and charges the user's ledger.

use std::time::Instant;

use anyhow::{Result, ensure};
use toolmend_core::attempt::Attempt;
use toolmend_core::case::Case;
use toolmend_core::evidence::{Evidence, Owner, Report};
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::{ItemKind, Origin, Outcome};
use toolmend_fixer::Author;
use toolmend_store::{Spender, Store};

use crate::drill_toolbox::DrillToolbox;
use crate::{Drill, Grade, Score, StopSignal, Subject, Trial, unless};

/// All that the fixer is told of a fault, and the fault's place in the drill.
pub struct Assignment<'a> {
    pub number: usize,
    pub pack: &'a str,
    pub report: &'a Case,
}

/// What the fixer made of an assignment. It is not judged yet.
pub struct Repair<'a> {
    assignment: Assignment<'a>,
    pub item: Item,
    pub attempts: Vec<Attempt>,
    seconds: f64,
    cost: Micros,
}

impl Drill<'_> {
    pub(crate) async fn put_to_fixer<'a>(
        &self,
        copy: &DrillToolbox,
        store: &Store,
        assignment: Assignment<'a>,
        score: &mut Score,
        stop: &mut StopSignal,
    ) -> Result<Repair<'a>> {
        let budget = &self.toolbox.config().settings.budget;
        let usual = Micros::from_usd(budget.bug_usd);
        let charge = match self.fixer.is_free() {
            true => None,
            false => {
                let spender = Spender::Other { spent: Micros::from_usd(score.spent_usd) };
                let allowance = budget.with_own_cap(self.plan.budget);
                self.ledger.reserve(spender, allowance, Micros(0)..=usual).await?.ok()
            }
        };
        let allowance = charge.as_ref().map_or(usual, |charge| charge.amount);
        let toolbox = copy.with_allowance(allowance);

        let started = Instant::now();
        let id = store.file(&assignment.as_report()).await?.item.id;
        let ended = unless(stop, toolmend_fixer::repair(&toolbox, store, id, Author::Queue)).await;
        let (seconds, cost) = (started.elapsed().as_secs_f64(), store.spent_on(id).await?);
        score.spend(cost);
        if let Some(charge) = charge {
            self.ledger.settle(charge, cost).await?;
        }
        let (item, attempts) = (ended?, store.attempts(id).await?);
        let ran_dry = attempts.last().is_some_and(|last| last.outcome == Some(Outcome::OverBudget));
        ensure!(
            !(ran_dry && allowance < usual),
            "the drill's budget or today's is spent. Raise --budget or `budget.daily_usd`"
        );
        Ok(Repair { assignment, item, attempts, seconds, cost })
    }
}

impl Assignment<'_> {
    fn as_report(&self) -> Report {
        let evidence = Evidence::new(Owner::Pack(self.pack.to_owned()), self.report.clone());
        let title = format!("{} is wrong", self.report.tool);
        Report::new(ItemKind::Bug, Origin::Agent, title).with_evidence(evidence, None)
    }
}

impl Repair<'_> {
    /// An outage says nothing about the model, so it must not count as a failed repair.
    pub fn check_not_postponed(&self) -> Result<()> {
        ensure!(!self.item.is_queued(), "the fixer cannot work now: {}", self.item.reason);
        Ok(())
    }

    pub fn into_trial(
        self,
        copy: &DrillToolbox,
        subject: Subject,
        (verdict, reason): (Grade, String),
    ) -> Result<Trial> {
        let Assignment { number, pack, report } = self.assignment;
        let submitted = self.attempts.iter().rfind(|attempt| !attempt.diff.is_empty());
        Ok(Trial {
            number,
            pack: pack.to_owned(),
            subject,
            report: report.clone(),
            verdict,
            reason,
            attempts: self.attempts.len(),
            diff: submitted.map(|attempt| attempt.diff.clone()),
            seconds: self.seconds,
            cost_usd: self.cost.usd(),
            transcript: copy.keep_transcript(number, &self.attempts)?,
        })
    }
}
