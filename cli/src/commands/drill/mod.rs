//! `drill`.

mod real;
mod screen;

use anyhow::{Result, bail, ensure};
use toolmend_core::money::Micros;
use toolmend_core::text::{one_line, suggestion};
use toolmend_drill::{Drill, Faults, Plan, Planting, Score};
use toolmend_model::Fixer;

use self::real::AsAdoptDoes;
use self::screen::{Spinner, print_score};
use super::serve::stop_signal;
use super::{App, WrongUsage};
use crate::arguments;
use crate::keyboard::Keyboard;
use crate::terminal::{self, print_json};

const USUAL_PLANTED: u16 = 10;

impl App {
    pub(super) async fn drill(&self, options: arguments::Drill) -> Result<bool> {
        let config = self.toolbox.config();
        let faults = match options.real || options.bugs.is_some() {
            true => Faults::Real(real::chosen_bugs(&options)?),
            false => Faults::Planted(Planting {
                count: options.count.unwrap_or(USUAL_PLANTED).into(),
                seed: options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
                packs: self.packs_to_drill(options.packs)?,
            }),
        };
        let usual_budget = config.settings.budget.bug_usd * faults.count() as f64;
        let plan =
            Plan { faults, budget: Micros::from_usd(options.budget.unwrap_or(usual_budget)) };
        let fixer = Fixer::configured(&config)?;
        if !fixer.is_free() && !options.yes {
            self.ask_to_spend(&fixer, &plan).await?;
        }

        terminal::log_only_warnings();
        let observer = Spinner::start(&fixer, &plan);
        let (toolbox, ledger) = (&self.toolbox, &self.store);
        let drill = Drill { toolbox, ledger, fixer: &fixer, plan: &plan, observer: &observer };
        let mut score = Score::new(fixer.name(), &plan);
        let ended = drill.run(&AsAdoptDoes, &mut score, Box::pin(stop_signal()?)).await;
        observer.clear();

        score.stopped =
            ended.as_ref().err().map(|error| config.secrets.mask(&format!("{error:#}")));
        if options.format.json {
            print_json(&score);
        } else {
            print_score(&score);
        }
        ended.map(|()| true)
    }

    fn packs_to_drill(&self, mut named: Vec<String>) -> Result<Vec<String>> {
        let known = self.toolbox.pack_names();
        if let Some(unknown) = named.iter().find(|pack| !known.contains(pack)) {
            let hint = suggestion(unknown, known.iter().map(String::as_str));
            let known = known.join(", ");
            bail!(WrongUsage(format!(
                "there is no pack {unknown:?}.{hint} The packs are: {known}"
            )));
        }
        if named.is_empty() {
            named = toolmend_drill::usual_packs(&self.toolbox)?;
        }
        ensure!(
            !named.is_empty(),
            "no enabled pack has cases and no grants. Name some with --packs, or use --real"
        );
        named.sort();
        named.dedup();
        Ok(named)
    }

    async fn ask_to_spend(&self, fixer: &Fixer, plan: &Plan) -> Result<()> {
        let daily = Micros::from_usd(self.toolbox.config().settings.budget.daily_usd);
        let left_today = Micros((daily.0 - self.store.spent_today().await?.0).max(0));
        ensure!(
            left_today > Micros(0),
            "today's cap of {daily} is spent. Raise `budget.daily_usd`, or wait until midnight UTC"
        );
        let (model, most) = (one_line(fixer.name(), 80), plan.budget.min(left_today));
        let question = format!("This drill may spend up to {most} on {model}. Go on?");
        ensure!(
            Keyboard::open(None)?.confirm(&question).await?,
            "the drill was not started, and nothing was spent. Answer y, or pass --yes"
        );
        Ok(())
    }
}
