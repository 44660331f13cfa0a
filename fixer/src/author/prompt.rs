//! Fills the prompts in `prompts/`. Other people's text goes only inside fences or quotes.

use toolmend_core::attempt::Attempt;
use toolmend_core::request::Grants;
use toolmend_core::text::{fenced, shorten};
use toolmend_core::tree::is_within;
use toolmend_core::{ItemKind, Outcome};
use toolmend_gate::{Place, ReportedCall};
use toolmend_languages::pack;

use super::job::Job;
use super::{source, uses_library};

const SHOWN_ATTEMPTS: usize = 5;

/// What a model sees of each part of a reply.
pub const SHOWN_OF_REPLY: usize = 3000;

/// A larger file is better searched than read.
const LARGE_FILE_BYTES: usize = 100_000;

/// Replaces each `{{name}}` in one pass, so that a value cannot bring in another.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (name, rest) = piece.split_once("}}").expect("prompts close their placeholders");
        let value =
            values.iter().find(|(key, _)| *key == name).expect("each placeholder has a value");
        text + value.1 + rest
    })
}

pub fn rules(job: &Job<'_>) -> String {
    let own: Vec<_> = job.languages().iter().map(|language| language.conventions().rules).collect();
    fill(include_str!("../../prompts/rules.md"), &[("languages", &own.join("\n"))])
}

/// The latest attempts that tried something.
pub fn lessons<'a>(job: &Job<'a>) -> Vec<&'a Attempt> {
    let instructive = |attempt: &&Attempt| {
        let says_something = !attempt.diff.is_empty() || !attempt.approach.is_empty();
        says_something && !matches!(attempt.outcome, Some(Outcome::Interrupted | Outcome::Error))
    };
    let lessons: Vec<_> = job.earlier.iter().filter(instructive).collect();
    lessons[lessons.len().saturating_sub(SHOWN_ATTEMPTS)..].to_vec()
}

pub fn task(job: &Job<'_>) -> String {
    let item = job.item;
    let report = format!("{}\n\n{}\n\n{}", item.title, item.description, item.context);
    let task = fill(
        include_str!("../../prompts/task.md"),
        &[
            ("id", &item.id.to_string()),
            ("kind", &item.kind.to_string().replace('_', " ")),
            ("report", &fenced(&shorten(&report, 8000))),
            ("findings", &(describe_findings(job) + &describe_grants(job))),
            ("tool", &source::describe(job)),
            ("history", &describe_history(job)),
            ("files", &fenced(&describe_files(job))),
        ],
    );
    job.mask(&task)
}

fn describe_findings(job: &Job<'_>) -> String {
    let findings = job.findings;
    let Some(case) = findings.case() else {
        return "The report gives no call. Write a case that fails now and passes after your change.".into();
    };
    let mut facts = case.in_full();
    if let Some(reply) = findings.reply() {
        let first = &findings.calls[0];
        let is_known =
            first.binding || first.sighting.as_ref().is_some_and(|it| it.failure.is_some());
        let when = if is_known || matches!(first.place, Place::Sandbox) {
            "now"
        } else {
            "perhaps for want of its reporter's files or session, here"
        };
        facts += &format!("\n{when} it {}", reply.in_words(SHOWN_OF_REPLY));
    }
    if case.states_answer() {
        facts += &format!("\nit should {}", case.expectation());
    }
    for exchange in &case.http {
        facts += &format!("\nrecorded HTTP exchange: {}", shorten(&exchange.to_string(), 4000));
    }
    for other in &findings.calls[1..] {
        let (call, wish) = (shorten(&other.case.in_full(), 2500), other.case.expectation());
        facts += &format!("\n\nalso:\n{call}\nit should {wish}");
    }
    let mut text = format!("{}\n\n{}", describe_proof(&findings.calls[0]), fenced(&facts));
    if findings.calls.iter().any(|call| !call.runs_in_sandbox && call.symptom().is_some()) {
        text += "\n\nThat reply is the user's data. Put none of it in code, cases or your approach: make up your own.";
    }
    if let Some(diff) = &findings.regression {
        text += &format!(
            "\n\nAn earlier release got it right. What changed since:\n\n{}",
            fenced(diff)
        );
    }
    text
}

/// What the gate will ask for.
fn describe_proof(call: &ReportedCall) -> &'static str {
    let has_standard = call.case.states_answer() || call.symptom().is_some_and(|it| it.is_error());
    match &call.place {
        _ if !call.binding => {
            "The gate may be unable to show the fault with this call, so add a case that does:"
        }
        _ if !has_standard => {
            "The report does not say what is right. If the answer is wrong, a fix must change it. \
             Add a case with the right answer:"
        }
        Place::Workspace { .. } if !call.runs_in_sandbox => {
            "The gate will make this call on the reporter's own files, which you cannot read. A fix \
             must pass there, and `call_tool` says whether it does. Add a case with files of your \
             own, so that the fix stays tested:"
        }
        _ => "The gate will make this call. A fix must pass it, and that is evidence enough:",
    }
}

/// A bug fix seldom needs a grant.
fn describe_grants(job: &Job<'_>) -> String {
    if job.item.kind == ItemKind::Bug {
        return String::new();
    }
    let (packs, reported) = (&job.toolbox.config().settings.packs, job.findings.pack.as_ref());
    let concerned = packs.iter().filter(|(name, _)| reported.is_none_or(|own| own == *name));
    let granted = concerned.filter(|(_, pack)| pack.grants() != Grants::default());
    let granted: serde_json::Value =
        granted.map(|(name, pack)| (name, pack.grants().brief())).collect();
    let granted = shorten(&granted.to_string(), 2500);
    format!(
        "\n\n{}",
        fill(include_str!("../../prompts/grants.md"), &[("granted", &granted)]).trim_end()
    )
}

fn describe_history(job: &Job<'_>) -> String {
    let describe = |attempt: &&Attempt| {
        let outcome = attempt.outcome.map(|outcome| outcome.to_string()).unwrap_or_default();
        let (reason, diff) = (shorten(&attempt.reason, 1500), shorten(&attempt.diff, 3000));
        fenced(&format!("approach: {}\n{outcome}: {reason}\n{diff}", attempt.approach))
    };
    let lessons: Vec<_> = lessons(job).iter().map(describe).collect();
    match lessons.is_empty() {
        true => "This is the first attempt.".to_owned(),
        false => {
            format!("Earlier attempts, which you must not repeat:\n\n{}", lessons.join("\n\n"))
        }
    }
}

/// The reported pack file by file, and the rest by folder. What names the tool comes first, since
/// a published server may have more files than are shown.
fn describe_files(job: &Job<'_>) -> String {
    let (tree, reported) = (&job.base.tree, job.findings.pack.as_deref());
    let packs = pack::in_tree(job.toolbox.languages(), tree);
    let own = packs.iter().find(|pack| Some(&*pack.name) == reported);
    let is_own = |path: &str| own.is_some_and(|own| is_within(path, &own.folder));
    let tool = job.findings.case().map(|case| &*case.tool);
    let names_tool =
        |path: &str| tree.text(path).zip(tool).is_some_and(|(text, t)| text.contains(t));

    let library = tree.under("library/src").filter(|_| own.is_none_or(uses_library));
    let mut lines: Vec<(bool, String)> = library
        .chain(tree.under("tools"))
        .filter_map(|(path, file)| match path.strip_prefix("tools/") {
            None => Some((true, "library/src/".to_owned())),
            Some(rest) if !is_own(path) => {
                Some((true, format!("tools/{}/", rest.split_once('/')?.0)))
            }
            _ => {
                let is_of_interest = is_own(path) && names_tool(path);
                let mut line = path.clone();
                if file.bytes.len() > LARGE_FILE_BYTES {
                    line += &format!(" ({} kB: search it)", file.bytes.len() / 1000);
                }
                line += if is_of_interest { " (names the tool)" } else { "" };
                Some((!is_of_interest, line))
            }
        })
        .collect();
    lines.dedup();
    lines.sort_by_key(|(comes_later, _)| *comes_later);
    shorten(&lines.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"), 4000)
}
