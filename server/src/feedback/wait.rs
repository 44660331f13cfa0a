//! Waiting for an item, and saying what its reporter should do next.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use toolmend_core::item::Item;
use toolmend_core::{ItemId, Status};
use toolmend_runtime::listing::is_read_only;
use toolmend_store::Store;

use crate::sources::Sources;
use crate::standing::Standing;

/// Some hosts give up on a call near 60 s.
const LONGEST_WAIT_SECONDS: f64 = 45.0;

/// How soon a change by another process is noticed.
const POLL: Duration = Duration::from_millis(100);

const OPEN_SESSIONS: &str = " Sessions that were already open keep the code they started with. \
    If the fault remains in one, close it.";

pub async fn wait(
    (store, standing, sources): (&Store, &Standing, &Sources),
    id: ItemId,
    timeout: Option<f64>,
) -> Result<Value> {
    let seconds = timeout.unwrap_or(LONGEST_WAIT_SECONDS).clamp(0.0, LONGEST_WAIT_SECONDS);
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    loop {
        let mut item = store.item(id).await?;
        let is_swapping =
            item.status == Status::Resolved && !sources.serves_live(&fixed_packs(&item)).await;
        if item.status.is_settled() {
            item = standing.check_fix(item).await?;
        }
        let (outlook, is_resolved) = (standing.outlook(&item), item.status == Status::Resolved);
        let is_swapping =
            is_resolved && (is_swapping || !sources.serves_live(&fixed_packs(&item)).await);
        if (is_swapping || outlook.is_worth_waiting(LONGEST_WAIT_SECONDS as i64))
            && Instant::now() < deadline
        {
            store.changed(POLL).await;
            continue;
        }

        // The old worker still takes this server's calls, so for this reporter it is not resolved.
        let (status, message) = match (is_resolved, is_swapping) {
            (true, true) => {
                (Status::InProgress, "Its fix has landed, and is starting. Wait again.".into())
            }
            (true, false) if has_sessions(sources, &item) => {
                (item.status, outlook.for_agent(&item) + OPEN_SESSIONS)
            }
            _ => (item.status, outlook.for_agent(&item)),
        };
        return Ok(
            json!({"id": id, "status": status, "retry": status == Status::Resolved, "message": message}),
        );
    }
}

/// Where the report names one of them, only that one.
fn fixed_packs(item: &Item) -> Vec<&str> {
    let packs: Vec<_> =
        item.fix.iter().flat_map(|fix| &fix.swaps).map(|swap| &*swap.pack).collect();
    item.pack().filter(|own| packs.contains(own)).map_or(packs, |own| vec![own])
}

/// Only tools that change things keep sessions.
fn has_sessions(sources: &Sources, item: &Item) -> bool {
    let (packs, catalog) = (fixed_packs(item), sources.catalog());
    catalog
        .entries()
        .any(|entry| packs.contains(&entry.source.name()) && !is_read_only(&entry.served))
}
