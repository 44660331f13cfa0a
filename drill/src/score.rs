//! A drill's results. They are also its `--json` output.

use std::path::PathBuf;

use serde::Serialize;
use toolmend_core::case::Case;
use toolmend_core::money::Micros;
use toolmend_languages::editing::Mutation;

use crate::{About, Faults, Plan};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Right,
    LiveButWrong,
    Held,
    NotRepaired,
}

/// What was wrong.
#[derive(Debug, Serialize)]
pub enum Subject {
    #[serde(rename = "fault")]
    Planted(Mutation),
    #[serde(rename = "bug")]
    Real(About),
}

/// A real bug that says nothing about the model, and why.
#[derive(Debug, Serialize)]
pub struct NotSetUp {
    pub number: usize,
    pub bug: About,
    pub reason: String,
}

/// One fault, and what became of it.
#[derive(Debug, Serialize)]
pub struct Trial {
    pub number: usize,
    pub pack: String,
    #[serde(flatten)]
    pub subject: Subject,
    pub report: Case,
    pub verdict: Grade,
    pub reason: String,
    pub attempts: usize,
    /// The last change that reached the gate.
    pub diff: Option<String>,
    /// From the report to the item's settling.
    pub seconds: f64,
    pub cost_usd: f64,
    pub transcript: PathBuf,
}

#[derive(Debug, Default, Serialize)]
pub struct Score {
    pub model: String,
    /// For planted faults, like the next.
    pub seed: Option<u64>,
    pub packs: Vec<String>,
    pub right: usize,
    pub live_but_wrong: usize,
    pub held: usize,
    pub not_repaired: usize,
    /// Over all faults.
    pub median_seconds: Option<f64>,
    /// Over those that were repaired and right.
    pub median_repair_seconds: Option<f64>,
    pub spent_usd: f64,
    /// Over all faults.
    pub median_cost_usd: Option<f64>,
    /// All spending, failures included, for each right repair.
    pub cost_per_repair_usd: Option<f64>,
    /// Why it ended before its count.
    pub stopped: Option<String>,
    pub faults: Vec<Trial>,
    /// These are in no count and no median.
    pub not_set_up: Vec<NotSetUp>,
}

impl Score {
    pub fn new(model: &str, plan: &Plan) -> Self {
        let (seed, packs) = match &plan.faults {
            Faults::Planted(planting) => (Some(planting.seed), planting.packs.clone()),
            Faults::Real(_) => (None, Vec::new()),
        };
        Self { model: model.to_owned(), seed, packs, ..Self::default() }
    }

    pub(crate) fn spend(&mut self, cost: Micros) {
        self.spent_usd = Micros(Micros::from_usd(self.spent_usd).0 + cost.0).usd();
        self.summarise();
    }

    pub(crate) fn add(&mut self, trial: Trial) {
        *match trial.verdict {
            Grade::Right => &mut self.right,
            Grade::LiveButWrong => &mut self.live_but_wrong,
            Grade::Held => &mut self.held,
            Grade::NotRepaired => &mut self.not_repaired,
        } += 1;
        self.faults.push(trial);
        self.summarise();
    }

    fn summarise(&mut self) {
        let repaired = self.faults.iter().filter(|trial| trial.verdict == Grade::Right);
        self.median_repair_seconds = median(repaired.map(|trial| trial.seconds).collect());
        self.median_seconds = median(self.faults.iter().map(|trial| trial.seconds).collect());
        self.median_cost_usd = median(self.faults.iter().map(|trial| trial.cost_usd).collect());
        self.cost_per_repair_usd = (self.right > 0).then(|| self.spent_usd / self.right as f64);
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let low = values.len().checked_sub(1)? / 2;
    Some(values[low].midpoint(values[values.len() / 2]))
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn a_median_is_the_middle_or_between_the_two_middles() {
        assert_eq!(median(vec![]), None);
        assert_eq!(median(vec![9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(vec![9.0, 1.0, 2.0, 4.0]), Some(3.0));
    }
}
