//! Shows the tool's functions, and takes whole functions back.

use toolmend_core::case::Case;
use toolmend_core::fault::separate;
use toolmend_core::text::{fenced_blocks, one_line};
use toolmend_core::tree::Tree;
use toolmend_gate::Submission;
use toolmend_languages::editing::{Function, fit_a_prompt, most_suspect};
use toolmend_model::{Client, Conversation};

use super::locate::{self, Target};
use super::problem::{self, changed_lines};
use crate::author::ask::ask;
use crate::author::job::{Halt, Job};
use crate::author::prompt::{self, fill};
use crate::author::try_draft;
use crate::commits;

/// Replies that cannot be judged, because they hold no code, change nothing or do not
/// compile, get another try inside the attempt.
const TRIES: usize = 4;

pub async fn run(job: &Job<'_>, client: &Client, target: &Target) -> Result<Submission, Halt> {
    let (Target { pack, tool, editing }, prompts) = (target, target.editing.prompts());
    let mut shown = editing.functions_behind(&job.base.tree, &pack.folder, tool);
    if shown.is_empty() {
        return Err(Halt::GaveUp(format!(
            "direct mode found no function named {tool} in {}",
            pack.folder
        )));
    }
    if !fit_a_prompt(&shown) {
        shown = most_suspect(shown, &locate::suspects(job, target).await?);
    }
    let code =
        shown.iter().map(|function| function.plain.as_str()).collect::<Vec<_>>().join("\n\n");
    let max_tokens = if client.price.is_free() { 300 + code.len() as u64 / 2 } else { 8000 };
    let mut lessons: Vec<String> =
        prompt::lessons(job).iter().map(|attempt| lesson(&attempt.diff, &attempt.reason)).collect();
    let mut failed = None;

    for number in 0..TRIES {
        // A small model copies what it is shown, so it sees only the last failure.
        let history = lessons.last().cloned().unwrap_or_default();
        let values =
            [("code", &*code), ("problem", &problem::in_full(job, tool)), ("history", &history)];
        let prompt = job.mask(&fill(prompts.function_task, &values));
        job.transcript.record("Prompt", &prompt);
        let mut conversation = Conversation::new(prompts.function_system.into(), vec![]);
        // Asked the same way, a model gives the same reply.
        conversation.temperature = Some((0.2 + 0.2 * (number + job.earlier.len()) as f64).min(1.0));
        conversation.say(&prompt);
        let reply = ask(job, client, &mut conversation, max_tokens).await?;

        let submission = match draft(job, target, &shown, &reply.text) {
            Ok(submission) => submission,
            Err(unusable) => {
                job.transcript.record("Unusable reply", &unusable);
                failed = failed.filter(Result::is_ok).or(Some(Err(unusable)));
                continue;
            }
        };
        let Some(errors) = compile(job, &pack.name, &submission.tree).await? else {
            return Ok(submission);
        };
        job.transcript.record("Compiler", &errors);
        let first_error = errors.lines().next().unwrap_or_default();
        lessons.push(lesson(&commits::diff(&job.base.tree, &submission.tree), first_error));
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

fn draft(
    job: &Job<'_>,
    target: &Target,
    shown: &[Function],
    reply: &str,
) -> Result<Submission, String> {
    let mut tree = job.base.tree.clone();
    let changed = target.editing.splice(&mut tree, shown, reply)?;
    if job.findings.reproduced().is_none() {
        let written = fenced_blocks(reply, &["json", "jsonl"]).concat();
        let cases =
            serde_json::Deserializer::from_str(&written).into_iter::<Case>().map_while(Result::ok);
        let lines: String = cases.map(|case| serde_json::json!(case).to_string() + "\n").collect();
        if !lines.is_empty() {
            tree.write(
                &format!(
                    "{}/cases/{}-{}.jsonl",
                    target.pack.folder,
                    job.item.slug(),
                    job.ticket.attempt
                ),
                lines,
            );
        }
    }
    Ok(Submission::new(tree, format!("Rewrote {}.", changed.join(", "))))
}

/// The compiler's errors, if there are any.
async fn compile(job: &Job<'_>, pack: &str, draft: &Tree) -> Result<Option<String>, Halt> {
    if try_draft::is_repeat(job, draft).await? {
        return Ok(None);
    }
    let built = separate(job.clock.paused(try_draft::build(job, draft, pack)).await)?;
    Ok(built.err().map(|errors| errors.problem))
}
