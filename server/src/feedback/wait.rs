//! Waiting for an item, and saying what its reporter should do next.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use toolmend_runtime::release::is_read_only;
use toolmend_runtime::text::shorten;
use toolmend_store::{Item, ItemId, Status, now};

use crate::gateway::Gateway;

/// Some hosts give up on a call near 60 s.
const LONGEST_WAIT_SECONDS: f64 = 45.0;

/// How soon a change by another process is noticed.
const POLL: Duration = Duration::from_millis(100);

impl Gateway {
    pub(super) async fn wait(&self, id: ItemId, timeout: Option<f64>) -> Result<Value> {
        let seconds = timeout.unwrap_or(LONGEST_WAIT_SECONDS).clamp(0.0, LONGEST_WAIT_SECONDS);
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        let mut item = self.store.item(id).await?;
        while !item.status.is_settled() && Instant::now() < deadline && !self.is_blocked(&item) {
            self.store.changed(POLL).await;
            item = self.store.item(id).await?;
        }

        let mut message = self.outlook(&item);
        let resolved = item.status == Status::Resolved;
        if resolved {
            self.refresh().await;
            if self.fix_touches_sessions(id).await? {
                message += " Sessions that were already open keep the code they started with. If the fault remains in one, close it.";
            }
        }
        Ok(json!({"id": id, "status": item.status, "retry": resolved, "message": message}))
    }

    /// Whether waiting is pointless until a person acts, or for longer than a wait lasts.
    fn is_blocked(&self, item: &Item) -> bool {
        let rests_long = item.not_before > now() + LONGEST_WAIT_SECONDS as i64;
        item.is_queued()
            && !item.needs_approval()
            && (rests_long || (self.options.obstacle)(&self.toolbox).is_some())
    }

    /// Only tools that change things keep sessions.
    async fn fix_touches_sessions(&self, id: ItemId) -> Result<bool> {
        let receipt = self
            .store
            .attempts(id)
            .await?
            .pop()
            .and_then(|attempt| attempt.receipt)
            .unwrap_or_default();
        let is_fixed = |pack: &str| {
            receipt["binaries"]
                .as_array()
                .is_some_and(|all| all.iter().any(|binary| binary["pack"] == pack))
        };
        Ok(self
            .catalog()
            .entries()
            .any(|entry| is_fixed(entry.source.name()) && !is_read_only(&entry.served)))
    }

    pub(super) fn outlook(&self, item: &Item) -> String {
        let (id, reason) = (item.id, shorten(item.reason.trim_end_matches('.'), 1500));
        match item.status {
            Status::Resolved => {
                "The fix is live. Retry your call now; `find_tools` shows any new tool.".to_owned()
            }
            Status::NeedsReview => format!(
                "A fix is ready but not live, because {reason}. Do not retry until a person runs `toolmend approve {id}`."
            ),
            Status::Stalled => format!(
                "Work has stopped: {reason}. Do not retry; a person can run `toolmend retry {id}`."
            ),
            Status::Rejected => format!("It is closed: {reason}."),
            Status::InProgress => {
                "The fixer is working on it. Wait for it before you retry.".to_owned()
            }
            _ if item.needs_approval() => {
                format!("Nothing starts until a person runs `toolmend approve {id}`.")
            }
            _ => match (self.options.obstacle)(&self.toolbox) {
                Some(obstacle) => format!("It is queued, but nothing will start: {obstacle}."),
                None if item.not_before > now() => {
                    format!("It is delayed by {} s: {reason}.", item.not_before - now())
                }
                None => "It is queued for the fixer. Wait for it before you retry.".to_owned(),
            },
        }
    }
}
