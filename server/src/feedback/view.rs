//! Items as JSON, for the `feedback` tool and for `--json`.

use anyhow::Result;
use serde_json::{Value, json};
use toolmend_core::attempt::Attempt;
use toolmend_core::item::Item;
use toolmend_store::{Store, timestamp};

pub fn summary(item: &Item) -> Value {
    json!({
        "id": item.id,
        "type": item.kind,
        "status": item.status,
        "title": item.title,
        "reports": item.reports,
        "created_at": timestamp(item.created_at),
    })
}

pub async fn detail(store: &Store, item: &Item) -> Result<Value> {
    let notes = store.notes(item.id).await?;
    let mut view = summary(item);
    let more = json!({
        "uuid": item.uuid,
        "origin": item.origin,
        "reported_by": item.reported_by,
        "reason": item.reason,
        "description": item.description,
        "context": item.context,
        "evidence": item.evidence.as_ref().map(|evidence| &evidence.call),
        "more_evidence": item.evidence.iter().flat_map(|evidence| &evidence.more).collect::<Vec<_>>(),
        "pack": item.pack(),
        "workspace": item.evidence.as_ref().and_then(|it| Some(&it.sighting_of(&it.call)?.workspace)),
        "resolution_notes": item.resolution_notes,
        "notes": notes.iter().map(|note| json!({"at": timestamp(note.at), "by": note.by, "text": note.text})).collect::<Value>(),
        "updated_at": timestamp(item.updated_at),
        "spent_usd": store.spent_on(item.id).await?.usd(),
        "attempts": store.attempts(item.id).await?.iter().map(attempt).collect::<Value>(),
    });
    for (key, value) in more.as_object().into_iter().flatten() {
        view[key] = value.clone();
    }
    Ok(view)
}

fn attempt(attempt: &Attempt) -> Value {
    json!({
        "outcome": attempt.outcome,
        "author": attempt.author,
        "by": attempt.by,
        "approach": attempt.approach,
        "reason": attempt.reason,
        "cost_usd": attempt.cost.usd(),
        "started_at": timestamp(attempt.started_at),
        "finished_at": attempt.finished_at.map(timestamp),
        "test_result": attempt.test_result,
        "commit": attempt.git_commit,
        "diff": attempt.diff,
        "receipt": attempt.receipt,
    })
}

/// An agent has little use for diffs and receipts, and pays for every token.
pub(super) fn without_bulk(mut detail: Value) -> Value {
    for attempt in
        detail["attempts"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
    {
        attempt.retain(|key, _| key != "diff" && key != "receipt");
    }
    detail
}
