//! For the smallest models, which copy a function back unchanged: blank one part of one suspect
//! line, ask what belongs there, and try the answer.

use toolmend_runtime::case::Case;
use toolmend_runtime::reply::Reply;
use toolmend_runtime::tree::Tree;

use super::problem;
use super::questions::{self, Question};
use crate::author::prompt::fill;
use crate::author::{Halt, Job};
use crate::gate::{Request, Submission};
use crate::locate::Suspect;
use crate::model::{Client, Conversation};

pub async fn run(
    job: &Job<'_>,
    client: &Client,
    pack: &str,
    (report, reply): (&Case, &Reply),
    suspects: &[Suspect],
) -> Result<Submission, Halt> {
    let problem = problem::briefly(report, reply);
    let questions = questions::about(&job.base.tree, suspects);
    // Each attempt goes on where the last one stopped. One that met an outage asked nothing.
    let steps = job.toolbox.config().settings.budget.max_steps as usize;
    let asked = steps * job.item.attempts_used as usize;
    for question in questions.iter().cycle().skip(asked).take(steps) {
        let answer = ask(job, client, &problem, question).await?;
        let tree = match draft(&job.base.tree, question, &answer) {
            Ok(tree) if job.is_repeat(&tree).await? => Err("it failed before"),
            drafted => drafted,
        };
        let Ok(tree) = tree.inspect_err(|why| job.transcript.record("Unusable reply", why)) else {
            continue;
        };
        let Some(failure) = job.try_cases(&tree, pack, report).await? else {
            let (old, Suspect { path, number, .. }) = (question.pieces()[1], question.line);
            let approach = format!("Replaced `{old}` with `{answer}` at {path}:{number}.");
            return Ok(Submission { tree, approach, request: Request::default() });
        };
        job.transcript.record("Failed", &failure);
        job.ban(&tree, &failure).await?;
    }
    Err(Halt::Exhausted(format!("none of the model's {steps} edits to suspect lines passed")))
}

async fn ask(
    job: &Job<'_>,
    client: &Client,
    problem: &str,
    question: &Question<'_>,
) -> Result<String, Halt> {
    let system = include_str!("../../../prompts/line_system.md");
    let mut conversation = Conversation::new(system.into(), vec![]);
    for example in include_str!("../../../prompts/line_examples.md").split("\n\n") {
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
    let reply = job.ask(client, &mut conversation, max_tokens).await?;
    Ok(code_in(&reply.text).to_owned())
}

fn code_in(reply: &str) -> &str {
    let mut lines = reply.lines().map(str::trim);
    let line = lines.find(|line| !line.is_empty() && !line.starts_with("```"));
    line.unwrap_or_default().trim_matches('`')
}

fn draft(sources: &Tree, question: &Question<'_>, answer: &str) -> Result<Tree, &'static str> {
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
    syn::parse_file(&text).map_err(|_| "it is not Rust")?;
    let mut tree = sources.clone();
    tree.write(&question.line.path, text);
    Ok(tree)
}
