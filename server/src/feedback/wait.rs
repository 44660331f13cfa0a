//! Waiting for an item, and saying what its reporter should do next.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use rmcp::model::Tool;
use serde_json::{Value, json};
use toolmend_core::item::Item;
use toolmend_core::text::one_line;
use toolmend_core::{ItemId, Status};
use toolmend_runtime::listing::is_read_only;
use toolmend_store::{Error, Store};

use crate::sources::Sources;
use crate::standing::Standing;

/// Some hosts give up on a call near 60 s.
const LONGEST_WAIT_SECONDS: f64 = 45.0;

/// How soon a change by another process is noticed.
const POLL: Duration = Duration::from_millis(100);
const TEAM_POLL: Duration = Duration::from_millis(400);

/// The `_meta` key under which a tool says what a swap means for its open sessions.
const SWAP_NOTE_KEY: &str = "toolmend/swap_note";

const RESTARTED: &str = "The tool's server was restarted: what its own process kept in memory is \
    gone. A session that it left running keeps the earlier code: if the fault remains, close it.";

pub async fn wait(
    (store, standing, sources): (&Store, &Standing, &Sources),
    id: ItemId,
    timeout: Option<f64>,
) -> Result<Value> {
    let seconds = timeout.unwrap_or(LONGEST_WAIT_SECONDS).clamp(0.0, LONGEST_WAIT_SECONDS);
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    store.listen();
    let poll = if store.is_shared() { TEAM_POLL } else { POLL };
    loop {
        let (item, is_swapping) = match look(store, standing, sources, id).await {
            Ok(seen) => seen,
            Err(error) => match error.downcast::<Error>()? {
                Error::Away(_) if Instant::now() < deadline => {
                    store.changed(poll).await;
                    continue;
                }
                Error::Away(fault) => {
                    let message = format!("Nothing is known now: {fault}. Wait again later.");
                    return Ok(
                        json!({"id": id, "status": "unknown", "retry": false, "message": message}),
                    );
                }
                other => return Err(other.into()),
            },
        };
        let (outlook, is_resolved) = (standing.outlook(&item), item.status == Status::Resolved);
        let is_swapping =
            is_resolved && (is_swapping || !sources.serves_live(&fixed_packs(&item)).await);
        if (is_swapping || outlook.is_worth_waiting(LONGEST_WAIT_SECONDS as i64))
            && Instant::now() < deadline
        {
            store.changed(poll).await;
            continue;
        }

        // The old worker still takes this server's calls, so for this reporter it is not resolved.
        let (status, message) = match (is_resolved, is_swapping) {
            (true, true) => {
                (Status::InProgress, "Its fix has landed, and is starting. Wait again.".into())
            }
            (true, false) => (item.status, outlook.for_agent(&item) + &swap_notes(sources, &item)),
            _ => (item.status, standing.for_agent(&item)),
        };
        return Ok(
            json!({"id": id, "status": status, "retry": status == Status::Resolved, "message": message}),
        );
    }
}

/// The item as it stands for this reporter, and whether its pack was still being swapped before.
async fn look(
    store: &Store,
    standing: &Standing,
    sources: &Sources,
    id: ItemId,
) -> Result<(Item, bool)> {
    let mut item = store.item(store.resolve(id).await?).await?;
    let is_swapping =
        item.status == Status::Resolved && !sources.serves_live(&fixed_packs(&item)).await;
    if store.is_shared() {
        item = standing.as_confirmed(item).await?;
    } else if item.status.is_settled() {
        item = standing.check_fix(item).await?;
    }
    Ok((item, is_swapping))
}

/// Where the report names one of them, only that one.
fn fixed_packs(item: &Item) -> Vec<&str> {
    let packs: Vec<_> =
        item.fix.iter().flat_map(|fix| &fix.swaps).map(|swap| &*swap.pack).collect();
    item.pack().filter(|own| packs.contains(own)).map_or(packs, |own| vec![own])
}

/// What the fix's swaps did to the state that the reporter had built up.
fn swap_notes(sources: &Sources, item: &Item) -> String {
    let (packs, catalog) = (fixed_packs(item), sources.catalog());
    let swapped = catalog.entries().filter(|entry| packs.contains(&entry.source.name()));
    let notes: BTreeSet<_> = swapped.filter_map(|entry| swap_note(&entry.served)).collect();
    notes.into_iter().map(|note| format!(" {}", one_line(note, 400))).collect()
}

/// A tool that only reads is taken to keep nothing.
fn swap_note(tool: &Tool) -> Option<&str> {
    let own = tool.meta.as_ref().and_then(|meta| meta.get(SWAP_NOTE_KEY)?.as_str());
    own.or((!is_read_only(tool)).then_some(RESTARTED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tool_that_says_it_has_sessions_is_said_to_have_them() {
        let note = |key: &str, value: Value| {
            let tool = json!({"name": "t", "inputSchema": {}, key: value});
            swap_note(&serde_json::from_value(tool).unwrap()).map(str::to_owned)
        };
        assert_eq!(note("_meta", json!({SWAP_NOTE_KEY: "Close it."})).unwrap(), "Close it.");
        assert_eq!(note("annotations", json!({"readOnlyHint": false})).unwrap(), RESTARTED);
        assert_eq!(note("_meta", json!({SWAP_NOTE_KEY: 7})).unwrap(), RESTARTED);
        assert_eq!(note("annotations", json!({"readOnlyHint": true})), None);
    }
}
