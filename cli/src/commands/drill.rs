//! `drill`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use console::{StyledObject, style};
use indicatif::{ProgressBar, ProgressStyle};
use toolmend_core::money::Micros;
use toolmend_core::text::{one_line, suggestion};
use toolmend_drill::{Drill, Grade, Observer, Plan, Score, Trial};
use toolmend_model::Fixer;
use toolmend_runtime::build::Progress;

use super::serve::stop_signal;
use super::{App, WrongUsage};
use crate::arguments;
use crate::keyboard::Keyboard;
use crate::terminal::{self, print_json, print_table};

impl App {
    pub(super) async fn drill(&self, options: arguments::Drill) -> Result<bool> {
        let config = self.toolbox.config();
        let usual_budget = config.settings.budget.bug_usd * f64::from(options.count);
        let plan = Plan {
            count: options.count.into(),
            seed: options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
            packs: self.packs_to_drill(options.packs)?,
            budget: Micros::from_usd(options.budget.unwrap_or(usual_budget)),
        };
        let fixer = Fixer::configured(&config)?;
        if !fixer.is_free() && !options.yes {
            self.ask_to_spend(&fixer, &plan).await?;
        }

        terminal::log_only_warnings();
        let observer = Spinner::start(&fixer, &plan);
        let (toolbox, ledger) = (&self.toolbox, &self.store);
        let drill = Drill { toolbox, ledger, fixer: &fixer, plan: &plan, observer: &observer };
        let mut score = Score::new(fixer.name(), &plan);
        let ended = drill.run(&mut score, Box::pin(stop_signal()?)).await;
        observer.bar.finish_and_clear();

        score.stopped =
            ended.as_ref().err().map(|error| config.secrets.mask(&format!("{error:#}")));
        if options.format.json {
            print_json(&score);
        } else if !score.faults.is_empty() {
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
            "no enabled pack has cases and no grants. Name some with --packs"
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

/// On standard error: a line for each fault, and on a terminal what is happening now.
struct Spinner {
    bar: ProgressBar,
    count: usize,
}

impl Spinner {
    fn start(fixer: &Fixer, Plan { count, seed, packs, .. }: &Plan) -> Self {
        let look = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(look.expect("a valid template"));
        bar.enable_steady_tick(Duration::from_millis(120));
        let spinner = Self { bar, count: *count };
        let plan = format!("{}: {count} faults in {}, seed {seed}", fixer.name(), packs.join(", "));
        spinner.note(&format!("Drilling {}", one_line(&plan, 400)));
        spinner
    }

    fn note(&self, line: &str) {
        self.bar.suspend(|| terminal::note(line));
    }
}

impl Progress for Spinner {
    fn building(&self, pack: &str) {
        self.bar.set_message(format!("building {}", one_line(pack, 80)));
    }
}

impl Observer for Spinner {
    fn planting(&self, number: usize) {
        self.bar.set_message(format!("{number}/{}: planting a fault", self.count));
    }

    fn repairing(&self, number: usize, tool: &str) {
        self.bar.set_message(format!("{number}/{}: repairing {}", self.count, one_line(tool, 80)));
    }

    fn judged(&self, trial: &Trial) {
        let Trial { number, fault, seconds, .. } = trial;
        let place =
            one_line(&format!("{} ({}:{})", trial.report.tool, fault.path, fault.line), 200);
        let verdict = label(trial.verdict).for_stderr();
        self.note(&format!("{number}/{} {verdict}: {place}, {seconds:.0} s", self.count));
    }
}

fn label(verdict: Grade) -> StyledObject<&'static str> {
    match verdict {
        Grade::Right => style("repaired and right").green(),
        Grade::LiveButWrong => style("live but wrong").red().bold(),
        Grade::Held => style("held").yellow(),
        Grade::NotRepaired => style("not repaired"),
    }
}

fn print_score(score: &Score) {
    let share = |count: usize| format!("{count} of {}", score.faults.len());
    let or_none = |figure: Option<String>| figure.unwrap_or_else(|| "-".into());
    let seconds = |time: Option<f64>| or_none(time.map(|seconds| format!("{seconds:.0} s")));
    let dollars = |amount: f64| Micros::from_usd(amount).to_string();
    let rows = [
        ("Repaired and right", share(score.right)),
        ("Live but wrong", share(score.live_but_wrong)),
        ("Held", share(score.held)),
        ("Not repaired", share(score.not_repaired)),
        ("Median time, all faults", seconds(score.median_seconds)),
        ("Median time, repairs", seconds(score.median_repair_seconds)),
        ("Spent", dollars(score.spent_usd)),
        ("Cost per repair", or_none(score.cost_per_repair_usd.map(dollars))),
    ];
    let heading = format!("{}, seed {}", one_line(&score.model, 80), score.seed);
    print_table(&[&heading, ""], rows.map(|(name, figure)| vec![name.to_owned(), figure]));

    for trial in score.faults.iter().filter(|trial| trial.verdict == Grade::LiveButWrong) {
        let mistake = one_line(&trial.reason, 600);
        say!("\nFault {} is {}: {mistake}", trial.number, label(trial.verdict));
    }
    if let Some(folder) = score.faults.first().and_then(|trial| trial.transcript.parent()) {
        say!("\nThe transcripts are in {}", folder.display());
    }
}
