//! A fire drill: plant one fault at a time in a copy of the toolbox, let the configured fixer
//! work through the real gate, and judge what goes live on calls that the fixer never saw.
//!
//! The right answers and the original lines exist only in this process's memory.

mod conceal;
mod drill_toolbox;
mod oracle;
mod plant;
mod score;

use std::pin::Pin;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use toolmend_core::case_files::cases_of;
use toolmend_core::evidence::{Evidence, Owner, Report};
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::request::Grants;
use toolmend_core::tree::Tree;
use toolmend_core::{ItemId, ItemKind, Origin, Outcome, Status};
use toolmend_fixer::Author;
use toolmend_model::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_runtime::git::Base;
use toolmend_runtime::release::Releases;
use toolmend_store::{Spender, Store};

use self::drill_toolbox::DrillToolbox;
use self::plant::{PlantedFault, Planter};
pub use self::score::{Grade, Score, Trial};

/// What to drill.
pub struct Plan {
    pub count: usize,
    pub seed: u64,
    pub packs: Vec<String>,
    /// The most that all repairs together may cost.
    pub budget: Micros,
}

/// Hears how a drill is going.
pub trait Observer: Progress {
    fn planting(&self, number: usize);
    fn repairing(&self, number: usize, tool: &str);
    fn judged(&self, trial: &Trial);
}

/// The enabled packs that have cases and no grant, so that the sandbox shows all that they do.
pub fn usual_packs(toolbox: &Toolbox) -> Result<Vec<String>> {
    let (sources, settings) = (Base::head(toolbox)?.tree, &toolbox.config().settings);
    let mut packs = toolbox.packs();
    packs.retain(|pack| {
        settings.is_enabled(&pack.name)
            && settings.pack(&pack.name).grants() == Grants::default()
            && pack.language.editing().is_some()
            && cases_of(&sources, &pack.folder).next().is_some()
    });
    Ok(packs.into_iter().map(|pack| pack.name).collect())
}

/// Completes when the user wants the drill to end.
pub type StopSignal = Pin<Box<dyn Future<Output = ()>>>;

pub struct Drill<'a> {
    pub toolbox: &'a Toolbox,
    /// The user's store. Only its ledger is written, and only for a fixer that costs money.
    pub ledger: &'a Store,
    pub fixer: &'a Fixer,
    pub plan: &'a Plan,
    pub observer: &'a dyn Observer,
}

impl Drill<'_> {
    /// Adds each result to `score` as it comes, so that an error or `stop` loses none.
    pub async fn run(&self, score: &mut Score, mut stop: StopSignal) -> Result<()> {
        let sources = Base::head(self.toolbox)?.tree;
        let copy = DrillToolbox::prepare(self.toolbox, &self.plan.packs).await?;
        let mut planters = unless(&mut stop, self.planters(&copy, &sources)).await?;
        let mut turn = 0;
        while score.faults.len() < self.plan.count {
            let number = score.faults.len() + 1;
            ensure!(
                !planters.is_empty(),
                "these packs have no more faults that their cases can show. Add cases, or packs"
            );
            self.observer.planting(number);
            turn %= planters.len();
            let Some(fault) = unless(&mut stop, planters[turn].next(&copy)).await? else {
                planters.remove(turn);
                continue;
            };
            self.observer.repairing(number, &fault.report.tool);
            let trial = self.put_to_fixer(&copy, &planters[turn], &fault, score, &mut stop).await?;
            self.observer.judged(&trial);
            score.add(trial);
            turn += 1;
        }
        Ok(())
    }

    async fn planters<'s>(
        &self,
        copy: &DrillToolbox,
        sources: &'s Tree,
    ) -> Result<Vec<Planter<'s>>> {
        let mut planters = Vec::new();
        for pack in &self.plan.packs {
            let planter = Planter::study(copy, sources, pack, self.plan.seed, self.observer);
            planters.push(planter.await.with_context(|| format!("cannot drill the {pack} pack"))?);
        }
        Ok(planters)
    }

    async fn put_to_fixer(
        &self,
        copy: &DrillToolbox,
        planter: &Planter<'_>,
        fault: &PlantedFault,
        score: &mut Score,
        stop: &mut StopSignal,
    ) -> Result<Trial> {
        let (number, budget) = (score.faults.len() + 1, &self.toolbox.config().settings.budget);
        let usual = Micros::from_usd(budget.bug_usd);
        let store = copy.stage(&fault.tree, planter.pack()).await?;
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
        let id = store.file(&report_of(planter.pack(), fault)).await?.item.id;
        let ended = unless(stop, repair(&toolbox, &store, id)).await;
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

        let (verdict, reason) = judge(&toolbox, planter, &item).await?;
        let submitted = attempts.iter().rfind(|attempt| !attempt.diff.is_empty());
        Ok(Trial {
            number,
            pack: planter.pack().to_owned(),
            fault: fault.mutation.clone(),
            report: fault.report.clone(),
            verdict,
            reason,
            attempts: attempts.len(),
            diff: submitted.map(|attempt| attempt.diff.clone()),
            seconds,
            cost_usd: cost.usd(),
            transcript: copy.keep_transcript(number, &attempts)?,
        })
    }
}

/// As the watcher would.
async fn repair(toolbox: &Toolbox, store: &Store, id: ItemId) -> Result<Item> {
    let item = toolmend_fixer::repair(toolbox, store, id, Author::Queue).await?;
    // An outage says nothing about the model, so it must not count as a failed repair.
    ensure!(!item.is_queued(), "the fixer cannot work now: {}", item.reason);
    Ok(item)
}

async fn unless<T>(stop: &mut StopSignal, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = stop => bail!("the drill was interrupted"),
        done = work => done,
    }
}

fn report_of(pack: &str, fault: &PlantedFault) -> Report {
    let evidence = Evidence::new(Owner::Pack(pack.to_owned()), fault.report.clone());
    let title = format!("{} is wrong", fault.report.tool);
    Report::new(ItemKind::Bug, Origin::Agent, title).with_evidence(evidence, None)
}

async fn judge(toolbox: &Toolbox, planter: &Planter<'_>, item: &Item) -> Result<(Grade, String)> {
    Ok(match item.status {
        Status::Resolved => {
            let live = Releases::of(toolbox).live(planter.pack());
            let live = live.context("the fix left no live release")?;
            match planter.oracle().first_mistake(toolbox, live).await? {
                None => (Grade::Right, format!("right on {} calls", planter.oracle().len())),
                Some(mistake) => (Grade::LiveButWrong, mistake),
            }
        }
        Status::NeedsReview => (Grade::Held, item.reason.clone()),
        Status::Stalled => (Grade::NotRepaired, item.reason.clone()),
        status => bail!("the planted fault's report is {status}: {}", item.reason),
    })
}
