//! A drill's progress and score, for people.

use std::time::Duration;

use console::{StyledObject, style};
use indicatif::{ProgressBar, ProgressStyle};
use toolmend_core::money::Micros;
use toolmend_core::text::{one_line, shorten};
use toolmend_drill::{Faults, Grade, NotSetUp, Observer, Plan, Planting, Score, Subject, Trial};
use toolmend_model::Fixer;
use toolmend_runtime::build::Progress;

use crate::terminal::{self, print_table};

const TICK: Duration = Duration::from_millis(120);

/// On standard error: a line for each fault, and on a terminal what is happening now.
pub struct Spinner {
    bar: ProgressBar,
    count: usize,
}

impl Spinner {
    pub fn start(fixer: &Fixer, plan: &Plan) -> Self {
        let look = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(look.expect("a valid template"));
        bar.enable_steady_tick(TICK);
        let spinner = Self { bar, count: plan.faults.count() };
        let faults = match &plan.faults {
            Faults::Planted(Planting { count, seed, packs }) => {
                format!("{count} faults in {}, seed {seed}", packs.join(", "))
            }
            Faults::Real(bugs) if bugs.len() == 1 => "1 real bug".to_owned(),
            Faults::Real(bugs) => format!("{} real bugs", bugs.len()),
        };
        spinner.note(&one_line(&format!("Drilling {}: {faults}", fixer.name()), 400));
        spinner
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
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

    fn adopting(&self) {
        self.clear();
    }

    fn not_set_up(&self, NotSetUp { number, bug, reason }: &NotSetUp) {
        let reason = brief(reason, 600);
        self.note(&format!("{number}/{} not set up: {}: {reason}", self.count, bug.id));
    }

    fn repairing(&self, number: usize, tool: &str) {
        self.bar.set_message(format!("{number}/{}: repairing {}", self.count, one_line(tool, 80)));
        if self.bar.is_finished() {
            self.bar.reset();
            self.bar.enable_steady_tick(TICK);
        }
    }

    fn judged(&self, trial: &Trial) {
        let Trial { number, report, seconds, .. } = trial;
        let place = match &trial.subject {
            Subject::Planted(fault) => format!("{} ({}:{})", report.tool, fault.path, fault.line),
            Subject::Real(bug) => bug.id.clone(),
        };
        let (verdict, place) = (label(trial.verdict).for_stderr(), one_line(&place, 200));
        self.note(&format!("{number}/{} {verdict}: {place}, {seconds:.0} s", self.count));
    }
}

fn label(verdict: Grade) -> StyledObject<&'static str> {
    let words = style(words_for(verdict));
    match verdict {
        Grade::Right => words.green(),
        Grade::LiveButWrong => words.red().bold(),
        Grade::Held => words.yellow(),
        Grade::NotRepaired => words,
    }
}

fn words_for(verdict: Grade) -> &'static str {
    match verdict {
        Grade::Right => "repaired and right",
        Grade::LiveButWrong => "live but wrong",
        Grade::Held => "held",
        Grade::NotRepaired => "not repaired",
    }
}

/// One line that keeps the end too, where a trace has its cause and an error its remedy.
fn brief(reason: &str, max_bytes: usize) -> String {
    one_line(&shorten(reason, max_bytes), 2 * max_bytes)
}

fn dollars(amount: f64) -> String {
    Micros::from_usd(amount).to_string()
}

pub fn print_score(score: &Score) {
    let Some(first) = score.faults.first() else { return };
    if matches!(first.subject, Subject::Real(_)) {
        print_bugs(score);
    }
    print_totals(score);
    for trial in &score.faults {
        let name = match (&trial.subject, trial.verdict) {
            (Subject::Planted(_), Grade::LiveButWrong) => format!("Fault {}", trial.number),
            (Subject::Planted(_), _) | (_, Grade::Right) => continue,
            (Subject::Real(bug), _) => bug.id.clone(),
        };
        say!("\n{name} is {}: {}", label(trial.verdict), brief(&trial.reason, 600));
    }
    for NotSetUp { bug, reason, .. } in &score.not_set_up {
        say!("\n{} was not set up, and is not scored: {}", bug.id, brief(reason, 600));
    }
    if let Some(folder) = first.transcript.parent() {
        say!("\nThe transcripts are in {}", folder.display());
    }
}

fn print_bugs(score: &Score) {
    let row = |trial: &Trial| {
        let Subject::Real(bug) = &trial.subject else { return None };
        Some(vec![
            bug.id.clone(),
            words_for(trial.verdict).to_owned(),
            dollars(trial.cost_usd),
            format!("{:.0} s", trial.seconds),
            trial.attempts.to_string(),
            trial.transcript.file_name().unwrap_or_default().display().to_string(),
        ])
    };
    let header = ["Bug", "Result", "Cost", "Time", "Attempts", "Transcript"];
    print_table(&header, score.faults.iter().filter_map(row));
    say!("");
}

fn print_totals(score: &Score) {
    let share = |count: usize| format!("{count} of {}", score.faults.len());
    let or_none = |figure: Option<String>| figure.unwrap_or_else(|| "-".into());
    let seconds = |time: Option<f64>| or_none(time.map(|seconds| format!("{seconds:.0} s")));
    let rows = [
        ("Repaired and right", share(score.right)),
        ("Live but wrong", share(score.live_but_wrong)),
        ("Held", share(score.held)),
        ("Not repaired", share(score.not_repaired)),
        ("Median time, all faults", seconds(score.median_seconds)),
        ("Median time, repairs", seconds(score.median_repair_seconds)),
        ("Spent", dollars(score.spent_usd)),
        ("Median cost, all faults", or_none(score.median_cost_usd.map(dollars))),
        ("Cost per repair", or_none(score.cost_per_repair_usd.map(dollars))),
    ];
    let faults = score.seed.map_or("real bugs".to_owned(), |seed| format!("seed {seed}"));
    let heading = format!("{}, {faults}", one_line(&score.model, 80));
    print_table(&[&heading, ""], rows.map(|(name, figure)| vec![name.to_owned(), figure]));
}
