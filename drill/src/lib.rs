//! A fire drill: plant one fault at a time in a copy of the toolbox, let the configured fixer
//! work through the real gate, and judge what goes live on calls that the fixer never saw.
//!
//! The right answers and the original lines exist only in this process's memory.

mod conceal;
mod ground;
mod mutation;
mod oracle;
mod plant;
mod score;

use std::pin::Pin;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use toolmend_fixer::{Fixer, Repairs};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Grants;
use toolmend_runtime::tree::Tree;
use toolmend_store::{self as store, Item, Micros, Origin, Outcome, Report, Status, Store};

use self::ground::Ground;
use self::plant::{Fault, Planter};
pub use self::score::{Score, Trial, Verdict};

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
    let (sources, config) = (toolmend_fixer::committed_sources(toolbox)?, toolbox.config());
    let mut packs = toolmend_runtime::build::pack_folders(toolbox);
    packs.retain(|pack| {
        config.settings.is_enabled(pack)
            && config.settings.pack(pack).grants() == Grants::default()
            && toolmend_fixer::cases_of(&sources, pack).next().is_some()
    });
    Ok(packs)
}

/// Completes when the user wants the drill to end.
pub type Stop = Pin<Box<dyn Future<Output = ()>>>;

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
    pub async fn run(&self, score: &mut Score, mut stop: Stop) -> Result<()> {
        let sources = toolmend_fixer::committed_sources(self.toolbox)?;
        let ground = Ground::prepare(self.toolbox, &self.plan.packs).await?;
        let mut planters = unless(&mut stop, self.planters(&ground, &sources)).await?;
        let mut turn = 0;
        while score.faults.len() < self.plan.count {
            let number = score.faults.len() + 1;
            ensure!(
                !planters.is_empty(),
                "these packs have no more faults that their cases can show. Add cases, or packs"
            );
            self.observer.planting(number);
            turn %= planters.len();
            let Some(fault) = unless(&mut stop, planters[turn].next(&ground)).await? else {
                planters.remove(turn);
                continue;
            };
            self.observer.repairing(number, &fault.report.tool);
            let trial =
                self.put_to_fixer(&ground, &planters[turn], &fault, score, &mut stop).await?;
            self.observer.judged(&trial);
            score.add(trial);
            turn += 1;
        }
        Ok(())
    }

    async fn planters<'s>(&self, ground: &Ground, sources: &'s Tree) -> Result<Vec<Planter<'s>>> {
        let mut planters = Vec::new();
        for pack in &self.plan.packs {
            let planter = Planter::study(ground, sources, pack, self.plan.seed, self.observer);
            planters.push(planter.await.with_context(|| format!("cannot drill the {pack} pack"))?);
        }
        Ok(planters)
    }

    async fn put_to_fixer(
        &self,
        ground: &Ground,
        planter: &Planter<'_>,
        fault: &Fault,
        score: &mut Score,
        stop: &mut Stop,
    ) -> Result<Trial> {
        let (number, budget) = (score.faults.len() + 1, &self.toolbox.config().settings.budget);
        let usual = Micros::from_usd(budget.bug_usd);
        let store = ground.stage(&fault.tree, planter.pack()).await?;
        let charge = match self.fixer.is_free() {
            true => None,
            false => {
                let left = Micros(self.plan.budget.0 - Micros::from_usd(score.spent_usd).0);
                let daily = Micros::from_usd(budget.daily_usd);
                Some(self.ledger.reserve_for_day(daily, usual.min(left)).await?)
            }
        };
        let allowance = charge.as_ref().map_or(usual, |charge| charge.amount);
        let toolbox = ground.with_allowance(allowance);

        let started = Instant::now();
        let filed = store.file(&report_of(fault)).await?.item;
        let (id, ended) = (filed.id, unless(stop, self.repair(&toolbox, &store, filed)).await);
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
            transcript: ground.keep_transcript(number, &attempts)?,
        })
    }

    /// Attempts until the item settles, as the watcher would.
    async fn repair(&self, toolbox: &Toolbox, store: &Store, mut item: Item) -> Result<Item> {
        let repairs = Repairs::begin(toolbox, store).await?;
        while item.is_queued() {
            // An outage says nothing about the model, so it must not count as a failed repair.
            ensure!(item.not_before == 0, "the fixer cannot work now: {}", item.reason);
            item = repairs.attempt(&item, self.fixer, || true).await?;
        }
        Ok(item)
    }
}

async fn unless<T>(stop: &mut Stop, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = stop => bail!("the drill was interrupted"),
        done = work => done,
    }
}

fn report_of(fault: &Fault) -> Report {
    Report {
        kind: store::Kind::Bug,
        origin: Origin::Agent,
        title: format!("{} is wrong", fault.report.tool),
        description: String::new(),
        context: String::new(),
        evidence: Some(serde_json::json!(fault.report)),
        states_answer: true,
        keys: Vec::new(),
        beyond_repair: None,
    }
}

async fn judge(toolbox: &Toolbox, planter: &Planter<'_>, item: &Item) -> Result<(Verdict, String)> {
    Ok(match item.status {
        Status::Resolved => {
            let live = Releases::of(toolbox).live(planter.pack());
            let live = live.context("the fix left no live release")?;
            match planter.oracle().first_mistake(toolbox, live).await? {
                None => (Verdict::Right, format!("right on {} calls", planter.oracle().len())),
                Some(mistake) => (Verdict::LiveButWrong, mistake),
            }
        }
        Status::NeedsReview => (Verdict::Held, item.reason.clone()),
        Status::Stalled => (Verdict::NotRepaired, item.reason.clone()),
        status => bail!("the planted fault's report is {status}: {}", item.reason),
    })
}
