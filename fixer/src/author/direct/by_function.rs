//! Shows the tool's functions, and takes whole functions back.

use toolmend_runtime::build::BuildFailure;
use toolmend_runtime::case::Case;
use toolmend_runtime::text::one_line;
use toolmend_runtime::tree::Tree;

use super::functions::{self, Function};
use super::problem::{self, changed_lines};
use super::splice;
use crate::author::prompt::fill;
use crate::author::{Halt, Job};
use crate::gate::{Request, Submission};
use crate::git;
use crate::model::{Client, Conversation};

/// Replies that cannot be judged, because they hold no code, change nothing or do not
/// compile, get another try inside the attempt.
const TRIES: usize = 4;

pub async fn run(
    job: &Job<'_>,
    client: &Client,
    pack: &str,
    tool: &str,
) -> Result<Submission, Halt> {
    let mut shown = functions::behind(&job.base.tree, pack, tool);
    if shown.is_empty() {
        return Err(Halt::GaveUp(format!(
            "direct mode found no function named {tool} in tools/{pack}"
        )));
    }
    if !functions::fit_a_prompt(&shown) {
        shown = functions::most_suspect(shown, &super::suspects(job, pack).await?);
    }
    let code =
        shown.iter().map(|function| function.plain.as_str()).collect::<Vec<_>>().join("\n\n");
    let max_tokens = if client.price.is_free() { 300 + code.len() as u64 / 2 } else { 8000 };
    let mut lessons: Vec<String> =
        job.lessons().iter().map(|attempt| lesson(&attempt.diff, &attempt.reason)).collect();
    let mut failed = None;

    for number in 0..TRIES {
        // A small model copies what it is shown, so it sees only the last failure.
        let history = lessons.last().cloned().unwrap_or_default();
        let values =
            [("code", &*code), ("problem", &problem::in_full(job, tool)), ("history", &history)];
        let prompt = job.mask(&fill(include_str!("../../../prompts/direct.md"), &values));
        job.transcript.record("Prompt", &prompt);
        let mut conversation =
            Conversation::new(include_str!("../../../prompts/direct_system.md").into(), vec![]);
        // Asked the same way, a model gives the same reply.
        conversation.temperature = Some((0.2 + 0.2 * (number + job.earlier.len()) as f64).min(1.0));
        conversation.say(&prompt);
        let reply = job.ask(client, &mut conversation, max_tokens).await?;

        let submission = match draft(job, pack, &shown, &reply.text) {
            Ok(submission) => submission,
            Err(unusable) => {
                job.transcript.record("Unusable reply", &unusable);
                failed = failed.filter(Result::is_ok).or(Some(Err(unusable)));
                continue;
            }
        };
        let Some(errors) = compile(job, pack, &submission.tree).await? else {
            return Ok(submission);
        };
        job.transcript.record("Compiler", &errors);
        let first_error = errors.lines().next().unwrap_or_default();
        lessons.push(lesson(&git::diff(&job.base.tree, &submission.tree), first_error));
        failed = Some(Ok(submission));
    }
    // The gate records a draft that does not compile, so that it is not tried again.
    let failed = failed.expect("there is at least one try");
    failed.map_err(|why| Halt::Exhausted(format!("no usable reply in {TRIES} tries: {why}")))
}

fn lesson(diff: &str, reason: &str) -> String {
    let written = one_line(&changed_lines(diff, &['+']).replace("\n+", " "), 160);
    let (written, reason) = (written.trim_start_matches(['+', ' ']), one_line(reason, 200));
    format!("\nAn earlier change did not work: `{written}`: {reason}\n")
}

fn draft(job: &Job<'_>, pack: &str, shown: &[Function], reply: &str) -> Result<Submission, String> {
    let mut tree = job.base.tree.clone();
    let changed = splice::apply(&mut tree, shown, &splice::blocks(reply, &["rust", "rs", ""]))?;
    if !job.findings.binding {
        let written = splice::blocks(reply, &["json", "jsonl"]).concat();
        let cases =
            serde_json::Deserializer::from_str(&written).into_iter::<Case>().map_while(Result::ok);
        let lines: String = cases.map(|case| serde_json::json!(case).to_string() + "\n").collect();
        if !lines.is_empty() {
            tree.write(
                &format!("tools/{pack}/cases/{}-{}.jsonl", job.item.slug(), job.ticket.attempt),
                lines,
            );
        }
    }
    Ok(Submission {
        tree,
        approach: format!("Rewrote {}.", changed.join(", ")),
        request: Request::default(),
    })
}

/// The compiler's errors, if there are any.
async fn compile(job: &Job<'_>, pack: &str, draft: &Tree) -> Result<Option<String>, Halt> {
    if job.is_repeat(draft).await? {
        return Ok(None);
    }
    match job.try_build(draft, pack).await.map_err(anyhow::Error::downcast::<BuildFailure>) {
        Ok(()) => Ok(None),
        Err(Ok(failure)) => Ok(Some(failure.to_string())),
        Err(Err(broken)) => Err(broken.into()),
    }
}
