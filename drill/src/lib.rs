//! A fire drill: put one fault at a time in a scratch toolbox, let the configured fixer work
//! through the real gate, and judge what goes live on calls that the fixer never saw. A fault is
//! planted in a copy of the user's packs, or is a real bug in a published server.
//!
//! The right answers, the original lines and the hidden cases stay in this process's memory.

mod conceal;
mod drill_toolbox;
mod oracle;
mod plant;
mod real;
mod repair;
mod score;

use std::pin::Pin;

use anyhow::{Context, Result, bail, ensure};
use toolmend_core::Status;
use toolmend_core::case_files::cases_of;
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::request::Grants;
use toolmend_core::tree::Tree;
use toolmend_model::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_runtime::git::Base;
use toolmend_runtime::release::Releases;
use toolmend_store::Store;

use self::drill_toolbox::DrillToolbox;
use self::plant::{PlantedFault, Planter};
pub use self::real::{About, Adopter, Bug, read_bugs, shipped_bugs};
use self::repair::Assignment;
pub use self::score::{Grade, NotSetUp, Score, Subject, Trial};

/// What to drill.
pub struct Plan {
    pub faults: Faults,
    /// The most that all repairs together may cost.
    pub budget: Micros,
}

pub enum Faults {
    Planted(Planting),
    Real(Vec<Bug>),
}

pub struct Planting {
    pub count: usize,
    pub seed: u64,
    pub packs: Vec<String>,
}

impl Faults {
    pub fn count(&self) -> usize {
        match self {
            Self::Planted(planting) => planting.count,
            Self::Real(bugs) => bugs.len(),
        }
    }
}

/// Hears how a drill is going.
pub trait Observer: Progress {
    fn planting(&self, number: usize);
    /// An [`Adopter`] may show its own progress from now until the next event.
    fn adopting(&self);
    fn not_set_up(&self, bug: &NotSetUp);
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
    pub async fn run(
        &self,
        adopter: &impl Adopter,
        score: &mut Score,
        stop: StopSignal,
    ) -> Result<()> {
        match &self.plan.faults {
            Faults::Planted(planting) => self.run_planted(planting, score, stop).await,
            Faults::Real(bugs) => self.run_real(bugs, adopter, score, stop).await,
        }
    }

    async fn run_planted(
        &self,
        planting: &Planting,
        score: &mut Score,
        mut stop: StopSignal,
    ) -> Result<()> {
        let sources = Base::head(self.toolbox)?.tree;
        let copy = DrillToolbox::prepare(self.toolbox, &planting.packs).await?;
        let mut planters = unless(&mut stop, self.planters(planting, &copy, &sources)).await?;
        let mut turn = 0;
        while score.faults.len() < planting.count {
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
            let trial = self.try_planted(&copy, &planters[turn], &fault, score, &mut stop).await?;
            self.observer.judged(&trial);
            score.add(trial);
            turn += 1;
        }
        Ok(())
    }

    async fn planters<'s>(
        &self,
        planting: &Planting,
        copy: &DrillToolbox,
        sources: &'s Tree,
    ) -> Result<Vec<Planter<'s>>> {
        let mut planters = Vec::new();
        for pack in &planting.packs {
            let planter = Planter::study(copy, sources, pack, planting.seed, self.observer);
            planters.push(planter.await.with_context(|| format!("cannot drill the {pack} pack"))?);
        }
        Ok(planters)
    }

    async fn try_planted(
        &self,
        copy: &DrillToolbox,
        planter: &Planter<'_>,
        fault: &PlantedFault,
        score: &mut Score,
        stop: &mut StopSignal,
    ) -> Result<Trial> {
        let (number, pack) = (score.faults.len() + 1, planter.pack());
        let store = copy.stage(&fault.tree, pack).await?;
        let assignment = Assignment { number, pack, report: &fault.report };
        let repair = self.put_to_fixer(copy, &store, assignment, score, stop).await?;
        repair.check_not_postponed()?;
        let verdict = judge(&copy.toolbox, planter, &repair.item).await?;
        repair.into_trial(copy, Subject::Planted(fault.mutation.clone()), verdict)
    }
}

async fn unless<T>(stop: &mut StopSignal, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = stop => bail!("the drill was interrupted"),
        done = work => done,
    }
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
