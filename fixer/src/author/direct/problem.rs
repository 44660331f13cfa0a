//! The report, in words for a small model.

use toolmend_core::case::Case;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::text::{fenced, one_line, shorten};

use super::contrast;
use crate::author::job::Job;
use crate::author::prompt::fill;

/// One or two sentences, for a prompt that is sent many times.
pub fn briefly(case: &Case, reply: &Reply) -> String {
    let arguments = shorten(&arguments_of(case), 200);
    let expected = case.expected.as_ref().filter(|_| reply.kind == ReplyKind::Answer);
    let contrast = expected.and_then(|expected| contrast::contrast(&reply.text, expected));
    let contrast = contrast.unwrap_or_default();
    if expected.is_some_and(serde_json::Value::is_object) && !contrast.is_empty() {
        return format!("With {arguments}: {}", shorten(&contrast, 300));
    }
    let (got, wish) = (one_line(&reply.to_string(), 140), one_line(&case.expectation(), 140));
    format!("With {arguments}: it {got}, but should {wish}. {contrast}").trim_end().to_owned()
}

fn arguments_of(case: &Case) -> String {
    let named = case.arguments.iter().map(|(name, value)| format!("{name} = {value}"));
    named.collect::<Vec<_>>().join(", ")
}

pub fn in_full(job: &Job<'_>, tool: &str) -> String {
    let quoted = |text: &str| serde_json::Value::from(one_line(text, 400));
    let mut lines = vec![format!(
        "The report says: {}",
        quoted(&format!("{}. {}", job.item.title, job.item.description))
    )];
    if let (Some(case), Some(reply)) = (job.findings.case(), job.findings.reply()) {
        let got = match (reply.kind, serde_json::from_str::<serde_json::Map<_, _>>(&reply.text)) {
            (ReplyKind::Answer, Ok(_)) => format!("answers {}", one_line(&reply.text, 600)),
            _ => reply.to_string(),
        };
        if case.brings_world() {
            lines.push(format!("The case:\n{}", fenced(&shorten(&case.in_full(), 1500))));
        }
        lines.push(format!("With {}, `{tool}` {got}.", shorten(&arguments_of(case), 1000)));
        if case.states_answer() {
            lines.push(format!("It should {}.", case.expectation()));
        }
        let expected = case.expected.as_ref().filter(|_| reply.kind == ReplyKind::Answer);
        lines.extend(expected.and_then(|expected| contrast::contrast(&reply.text, expected)));
        let exchanges = case.http.iter().map(|exchange| shorten(&exchange.to_string(), 1500));
        lines.extend(exchanges.map(|exchange| format!("The service replied: {exchange}")));
    }
    if let Some(diff) = &job.findings.regression {
        lines.push(format!("It worked before this change:\n{}", changed_lines(diff, &['-', '+'])));
    }
    if job.findings.reproduced().is_none() {
        lines.push(fill(include_str!("../../../prompts/direct_case.md"), &[("tool", tool)]));
    }
    lines.join("\n")
}

pub fn changed_lines(diff: &str, signs: &[char]) -> String {
    let lines = diff.lines().filter(|line| {
        line.starts_with(signs) && !line.starts_with("+++") && !line.starts_with("---")
    });
    shorten(&lines.collect::<Vec<_>>().join("\n"), 600)
}
