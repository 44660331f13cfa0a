//! One item.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use toolmend_core::attempt::Attempt;
use toolmend_core::case::Case;
use toolmend_core::evidence::Evidence;
use toolmend_core::outlook::Outlook;
use toolmend_core::text::shorten;
use toolmend_core::{ItemId, Outcome, Status};
use toolmend_fixer::{transcript_entries, transcript_path};
use toolmend_runtime::Toolbox;

use super::{Page, Screen};
use crate::commands::items::with_person;
use crate::commands::ui::decisions::{DecisionState, Shown};
use crate::commands::ui::{PageError, diff};

/// Of the attempts, those that come with their transcripts and diffs.
const DETAILED_ATTEMPTS: usize = 10;
const ENTRY_BYTES: usize = 12_000;
const LINE_BYTES: usize = 120;
const SHOWN_CHANGES: usize = 10;

pub async fn item(State(page): State<Arc<Page>>, Path(id): Path<String>) -> Screen {
    let id: ItemId =
        id.parse().map_err(|why| PageError(StatusCode::NOT_FOUND, format!("{why}")))?;
    let id = page.app.store.resolve(id).await?;
    // Read first, so that a decision which ends meanwhile is not offered again.
    let (app, decided) = (&page.app, page.decisions.state(id));
    let shown = Shown::read(app, id).await?;
    let (item, version) = (&shown.item, shown.version());
    let (under_way, failure) = match decided {
        Some(DecisionState::UnderWay(choice)) => (Some(choice), None),
        Some(DecisionState::Failed { problem, version: then }) if then == version => {
            (None, Some(problem))
        }
        _ => (None, None),
    };
    let outlook = app.standing.outlook(&app.standing.as_here(item.clone()));
    let needs_telling = matches!(
        outlook,
        Outlook::Blocked(_)
            | Outlook::Delayed { .. }
            | Outlook::Queued
            | Outlook::LiveThrough(_)
            | Outlook::Arriving(_)
    );
    let landed = shown.attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Resolved));
    let fix = shown.held().or(landed.filter(|_| item.status == Status::Resolved));
    let wrong_answers = app.store.wrong_answers(id).await?;
    let (notes, spent) = (app.store.notes(id).await?, app.store.spent_on(id).await?);
    let calls =
        item.evidence.iter().flat_map(|it| it.calls().map(|case| call(it, case, &wrong_answers)));
    let attempts = shown.attempts.iter().enumerate().rev().map(|(index, it)| {
        let is_detailed = index + DETAILED_ATTEMPTS >= shown.attempts.len();
        attempt(&app.toolbox, index + 1, it, is_detailed, fix.is_some_and(|fix| fix.id == it.id))
    });
    let holds = shown.held().and_then(|held| held.receipt.as_ref()).map_or(&[][..], |it| &it.holds);

    let data = json!({
        "item": page.rows(std::slice::from_ref(item))[0],
        "origin": item.origin,
        "reported_by": item.reported_by,
        "reason": item.reason,
        "description": item.description,
        "context": item.context,
        "notes": Vec::from_iter(notes.iter().map(|note| json!({"at": note.at, "by": note.by, "text": note.text}))),
        "spent": spent.usd(),
        "allowance": app.allowance(item).usd(),
        "outlook": needs_telling.then(|| app.standing.for_person(item)),
        "calls": Vec::from_iter(calls),
        "holds": Vec::from_iter(holds.iter().map(ToString::to_string)),
        "is_held_by_latest": shown.held().map(|it| it.id) == shown.attempts.last().map(|it| it.id),
        "is_upgrade": shown.upgrade().is_some(),
        "fix": fix.map(fix_of),
        "attempts": Vec::from_iter(attempts),
        "version": version,
        "choices": if under_way.is_some() { Vec::new() } else { shown.choices() },
        "under_way": under_way,
        "failure": failure,
    });
    page.show("item.html", data).await
}

fn call(evidence: &Evidence, case: &Case, wrong_answers: &BTreeMap<String, String>) -> Value {
    let journalled = || Some(&evidence.sighting_of(case)?.failure.as_ref()?.text);
    let whole = case.expected.as_ref().and_then(Value::as_str);
    let other_checks =
        Case { expected: case.expected.clone().filter(|_| whole.is_none()), ..case.clone() };
    let world = json!({"files": case.files, "setup": case.setup, "calls": case.calls});
    json!({
        "tool": case.tool,
        "arguments": readable(json!(case.arguments)),
        "world": case.brings_world().then(|| readable(world)),
        "wrong": wrong_answers.get(&case.call_key()).or_else(journalled),
        "right": whole,
        "checks": other_checks.states_answer().then(|| other_checks.expectation()),
    })
}

/// The holds of one that waits are shown apart.
fn fix_of(attempt: &Attempt) -> Value {
    let mut receipt = attempt.receipt.clone().unwrap_or_default();
    receipt.holds.retain(|_| attempt.outcome != Some(Outcome::Held));
    let nearby = receipt.nearby_changes.iter().take(SHOWN_CHANGES);
    json!({
        "approach": attempt.approach,
        "diff": diff::files(&attempt.diff),
        "receipt": attempt.receipt.as_ref().map(|_| receipt.lines()),
        "changes": Vec::from_iter(receipt.changed_answers.iter().chain(nearby)),
    })
}

/// On one line, where that is short.
fn readable(value: Value) -> String {
    let line = value.to_string();
    if line.len() <= LINE_BYTES { line } else { shorten(&format!("{value:#}"), ENTRY_BYTES) }
}

fn attempt(
    toolbox: &Toolbox,
    number: usize,
    attempt: &Attempt,
    is_detailed: bool,
    is_shown_above: bool,
) -> Value {
    let path = is_detailed.then(|| transcript_path(toolbox, attempt.item, attempt.id));
    let transcript = path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let transcript = toolbox.last_config().secrets.mask(&transcript);
    let entries = transcript_entries(&transcript).into_iter();
    json!({
        "number": number,
        "outcome": attempt.outcome.map_or("running".into(), |it| it.to_string().replace('_', " ")),
        "author": with_person(&attempt.author, &attempt.by),
        "cost": attempt.cost.usd(),
        "started_at": attempt.started_at,
        "approach": attempt.approach,
        "reason": attempt.reason,
        "diff": diff::files(if is_detailed && !is_shown_above { &attempt.diff } else { "" }),
        "transcript": Vec::from_iter(entries.map(|(heading, text)| (heading, shorten(&text, ENTRY_BYTES)))),
    })
}
