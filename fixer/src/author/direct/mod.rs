//! Direct mode, for models that cannot call tools: the host chooses what code to show, and
//! splices the reply in. Small models lose their way in long prompts, so each try starts afresh.

mod by_function;
mod by_line;
mod contrast;
mod functions;
mod problem;
mod questions;
mod splice;

use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Edits;

use super::{Halt, Job};
use crate::gate::Submission;
use crate::locate::{self, Suspect};
use crate::model::Client;

pub async fn run(job: &Job<'_>, client: &Client, edits: Edits) -> Result<Submission, Halt> {
    let (pack, tool) = target(job).ok_or_else(|| {
        Halt::GaveUp(
            "direct mode repairs existing tools, and the report names none. Use a model with tools"
                .into(),
        )
    })?;
    if let (Edits::Lines, Some(call)) = (edits, job.findings.reproduced()) {
        let suspects = suspects(job, &pack).await?;
        if !suspects.is_empty() {
            return by_line::run(job, client, &pack, call, &suspects).await;
        }
    }
    by_function::run(job, client, &pack, &tool).await
}

/// None unless the report has a call that shows the fault in the sandbox.
async fn suspects(job: &Job<'_>, pack: &str) -> Result<Vec<Suspect>, Halt> {
    const RECORDED: usize = 30;
    let Some(call) = job.findings.reproduced() else { return Ok(Vec::new()) };
    let suspects = locate::suspects(job.toolbox, &job.base.tree, pack, call).await?;
    let describe =
        |line: &Suspect| format!("{:.2} {}:{} {}\n", line.score, line.path, line.number, line.text);
    job.transcript
        .record("Suspect lines", &suspects.iter().take(RECORDED).map(describe).collect::<String>());
    Ok(suspects)
}

/// The reported tool and its pack, or else the first tool that the report mentions.
fn target(job: &Job<'_>) -> Option<(String, String)> {
    if let (Some(pack), Some(case)) = (&job.findings.pack, &job.findings.case) {
        return Some((pack.clone(), case.tool.clone()));
    }
    let (live, text) = (
        Releases::of(job.toolbox).all_live(),
        format!("{} {}", job.item.title, job.item.description),
    );
    text.split(|c: char| !c.is_alphanumeric() && c != '_').find_map(|word| {
        let release = live.iter().find(|release| release.listing.tool(word).is_some())?;
        Some((release.pack.clone(), word.to_owned()))
    })
}
