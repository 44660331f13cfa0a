//! For the smallest models, which copy a function back unchanged: blank one part of one suspect
//! line, ask what belongs there, and try the answer.

use toolmend_core::case::Case;
use toolmend_core::reply::Reply;
use toolmend_core::tree::Tree;
use toolmend_gate::Submission;
use toolmend_languages::editing::{Editing, Question, SuspectLine};
use toolmend_model::{Client, Conversation};

use super::locate::Target;
use super::problem;
use crate::author::job::{Halt, Job};
use crate::author::prompt::fill;
use crate::author::{ask, try_draft};

pub async fn run(
    job: &Job<'_>,
    client: &Client,
    Target { pack, editing, .. }: &Target,
    (report, reply): (&Case, &Reply),
    suspects: &[SuspectLine],
) -> Result<Submission, Halt> {
    let problem = problem::briefly(report, reply);
    let questions = editing.questions(&job.base.tree, suspects);
    // Each attempt goes on where the last one stopped. One that met an outage asked nothing.
    let steps = job.toolbox.config().settings.budget.max_steps as usize;
    let asked = steps * job.item.attempts_used as usize;
    for question in questions.iter().cycle().skip(asked).take(steps) {
        let answer = ask_about(job, client, *editing, &problem, question).await?;
        let tree = match draft(*editing, &job.base.tree, question, &answer) {
            Ok(tree) if try_draft::is_repeat(job, &tree).await? => Err("it failed before"),
            drafted => drafted,
        };
        let Ok(tree) = tree.inspect_err(|why| job.transcript.record("Unusable reply", why)) else {
            continue;
        };
        let Some(failure) =
            job.clock.paused(try_draft::cases(job, &tree, &pack.name, report)).await?
        else {
            let (old, SuspectLine { path, number, .. }) = (question.pieces()[1], question.line);
            let approach = format!("Replaced `{old}` with `{answer}` at {path}:{number}.");
            return Ok(Submission::new(tree, approach));
        };
        job.transcript.record("Failed", &failure);
        try_draft::ban(job, &tree, &failure).await?;
    }
    Err(Halt::Exhausted(format!("none of the model's {steps} edits to suspect lines passed")))
}

async fn ask_about(
    job: &Job<'_>,
    client: &Client,
    editing: &dyn Editing,
    problem: &str,
    question: &Question<'_>,
) -> Result<String, Halt> {
    let prompts = editing.prompts();
    let mut conversation = Conversation::new(prompts.line_system.into(), vec![]);
    for example in prompts.line_examples.split("\n\n") {
        let (asked, answer) = example.split_once("\n=> ").expect("each example has its answer");
        conversation.show(asked, answer.trim());
    }
    conversation.temperature = Some(if question.round == 0 { 0.3 } else { 1.0 });
    conversation.one_line = true;

    let [before, part, after] = question.pieces();
    let values = [("problem", problem), ("before", before), ("part", part), ("after", after)];
    let prompt = job.mask(fill(include_str!("../../../prompts/line.md"), &values).trim());
    job.transcript.record("Prompt", &prompt);
    conversation.say(&prompt);
    // A paid model may think before it answers.
    let max_tokens = if client.price.is_free() { 4 + part.len() as u64 / 2 } else { 2000 };
    let reply = ask::ask(job, client, &mut conversation, max_tokens).await?;
    Ok(code_in(&reply.text).to_owned())
}

fn code_in(reply: &str) -> &str {
    let mut lines = reply.lines().map(str::trim);
    let line = lines.find(|line| !line.is_empty() && !line.starts_with("```"));
    line.unwrap_or_default().trim_matches('`')
}

fn draft(
    editing: &dyn Editing,
    sources: &Tree,
    question: &Question<'_>,
    answer: &str,
) -> Result<Tree, &'static str> {
    let [before, part, after] = question.pieces();
    // A model may give the whole line, or end its part as it would a statement.
    let answer =
        answer.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).unwrap_or(answer);
    let answer = if part.ends_with(';') { answer } else { answer.trim_end_matches(';') };
    if answer.is_empty() || answer.replace(' ', "") == part.replace(' ', "") {
        return Err("it changes nothing");
    }
    let mut text = sources.text(&question.line.path).unwrap_or_default().to_owned();
    text.replace_range(question.span.clone(), answer);
    if !editing.parses(&text) {
        return Err("it does not parse");
    }
    let mut tree = sources.clone();
    tree.write(&question.line.path, text);
    Ok(tree)
}
