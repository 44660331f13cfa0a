//! Direct mode, for models that cannot call tools: show the tool's functions, take whole
//! functions back. Small models lose their way in long prompts, so each try starts afresh.

mod contrast;
mod functions;
mod splice;

use toolmend_runtime::build::BuildFailure;
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Releases;
use toolmend_runtime::reply::Kind;
use toolmend_runtime::text::{one_line, shorten};
use toolmend_runtime::tree::Tree;

use self::functions::Function;
use super::prompt::fill;
use super::{Halt, Job};
use crate::gate::{Request, Submission};
use crate::git;
use crate::model::{Client, Conversation};

/// Replies that cannot be judged, because they hold no code, change nothing or do not
/// compile, get another try inside the attempt.
const TRIES: usize = 4;

pub async fn run(job: &Job<'_>, client: &Client) -> Result<Submission, Halt> {
    let (pack, tool) = target(job).ok_or_else(|| {
        Halt::GaveUp(
            "direct mode repairs existing tools, and the report names none. Use a model with tools"
                .into(),
        )
    })?;
    let shown = functions::behind(&job.base.tree, &pack, &tool);
    if shown.is_empty() {
        return Err(Halt::GaveUp(format!(
            "direct mode found no function named {tool} in tools/{pack}"
        )));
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
        let values = [("code", &*code), ("problem", &problem(job, &tool)), ("history", &history)];
        let prompt = job.mask(&fill(include_str!("../../../prompts/direct.md"), &values));
        job.transcript.record("Prompt", &prompt);
        let mut conversation =
            Conversation::new(include_str!("../../../prompts/direct_system.md").into(), vec![]);
        // Asked the same way, a model gives the same reply.
        conversation.temperature = Some((0.2 + 0.2 * (number + job.earlier.len()) as f64).min(1.0));
        conversation.say(&prompt);
        let reply = job.ask(client, &mut conversation, max_tokens).await?;

        let submission = match draft(job, &pack, &shown, &reply.text) {
            Ok(submission) => submission,
            Err(unusable) => {
                job.transcript.record("Unusable reply", &unusable);
                failed = failed.filter(Result::is_ok).or(Some(Err(unusable)));
                continue;
            }
        };
        let Some(errors) = compile(job, &pack, &submission.tree).await? else {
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

fn problem(job: &Job<'_>, tool: &str) -> String {
    let quoted = |text: &str| serde_json::Value::from(one_line(text, 400));
    let mut lines = vec![format!(
        "The report says: {}",
        quoted(&format!("{}. {}", job.item.title, job.item.description))
    )];
    if let (Some(case), Some(reply)) = (&job.findings.case, &job.findings.reply) {
        let arguments: Vec<_> =
            case.arguments.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        let got = match (reply.kind, serde_json::from_str::<serde_json::Map<_, _>>(&reply.text)) {
            (Kind::Answer, Ok(_)) => format!("answers {}", one_line(&reply.text, 600)),
            _ => reply.to_string(),
        };
        lines.push(format!("With {}, `{tool}` {got}.", shorten(&arguments.join(", "), 1000)));
        if case.states_answer() {
            lines.push(format!("It should {}.", case.wish()));
        }
        let expected = case.expected.as_ref().filter(|_| reply.kind == Kind::Answer);
        lines.extend(expected.and_then(|expected| contrast::contrast(&reply.text, expected)));
        let exchanges = case.http.iter().map(|exchange| shorten(&exchange.to_string(), 1500));
        lines.extend(exchanges.map(|exchange| format!("The service replied: {exchange}")));
    }
    if let Some(diff) = &job.findings.regression {
        lines.push(format!("It worked before this change:\n{}", changed_lines(diff, &['-', '+'])));
    }
    if !job.findings.binding {
        lines.push(fill(include_str!("../../../prompts/direct_case.md"), &[("tool", tool)]));
    }
    lines.join("\n")
}

fn lesson(diff: &str, reason: &str) -> String {
    let written = one_line(
        &changed_lines(diff, &['+']).replace(
            "
+", " ",
        ),
        160,
    );
    format!(
        "
An earlier change did not work: `{}`: {}
",
        written.trim_start_matches(['+', ' ']),
        one_line(reason, 200)
    )
}

fn changed_lines(diff: &str, signs: &[char]) -> String {
    let lines = diff.lines().filter(|line| {
        line.starts_with(signs) && !line.starts_with("+++") && !line.starts_with("---")
    });
    shorten(&lines.collect::<Vec<_>>().join("\n"), 600)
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
