//! `review`.

use anyhow::Result;
use console::style;
use toolmend_core::text::{fenced, markdown_code, one_line, printable};
use toolmend_fixer::review::{Decision, Review, Reviewed, review};

use super::App;
use crate::arguments::ReviewFormat;
use crate::terminal::{indented, print_json};

const NO_JOURNAL: &str = "There was no journal, so no earlier calls were replayed.";

impl App {
    pub(super) async fn review(&self, range: &str, format: ReviewFormat) -> Result<bool> {
        let review = review(&self.toolbox, range).await?;
        match format {
            ReviewFormat::Json => print_json(&review),
            ReviewFormat::Text => print_text(&review),
            ReviewFormat::Markdown => print_markdown(&review),
        }
        Ok(!review.refuses())
    }
}

fn totals(review: &Review) -> String {
    let count = |verdict| review.commits.iter().filter(|commit| commit.verdict == verdict).count();
    format!(
        "Fix commits: {} passed, {} held, {} refused. Other commits, not gated: {}.",
        count(Decision::Passed),
        count(Decision::Held),
        count(Decision::Refused),
        review.skipped.len()
    )
}

fn word(verdict: Decision) -> &'static str {
    match verdict {
        Decision::Passed => "passed",
        Decision::Held => "held",
        Decision::Refused => "refused",
    }
}

/// The refusal, or the receipt with its holds.
fn findings(commit: &Reviewed) -> String {
    match &commit.receipt {
        Some(receipt) => {
            receipt.lines().iter().map(|(label, text)| format!("{label}: {text}\n")).collect()
        }
        None => printable(&commit.reasons.join("\n")),
    }
}

fn print_text(review: &Review) {
    for commit in &review.commits {
        say!(
            "{} {:.10} {}\n{}\n",
            style(word(commit.verdict)).bold(),
            commit.commit,
            one_line(&commit.subject, 100),
            indented(&findings(commit))
        );
    }
    say!("{}\n{NO_JOURNAL}", totals(review));
}

fn print_markdown(review: &Review) {
    say!("## toolmend review\n\n{} {NO_JOURNAL}", totals(review));
    for commit in &review.commits {
        say!("\n### {}: {}\n", commit.id, word(commit.verdict));
        say!(
            "{:.10} {}\n\n{}",
            commit.commit,
            markdown_code(&commit.subject),
            fenced(&findings(commit))
        );
    }
}
