//! Reacts to saved files and to the feedback queue.
//!
//! One process at a time is a toolbox's watcher. Notifications are only nudges: each pass reads
//! the files and the store afresh, so a lost one costs time and nothing else.

mod queue;
mod sources;

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_runtime::disk::FileLock;
use toolmend_store::Store;

const LOCK: &str = "watcher.lock";

/// Waits until no other process is the watcher, and then watches until this one ends.
pub async fn watch(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) -> Result<()> {
    let _lock = FileLock::acquire(&toolbox.data(LOCK)).await?;
    tracing::info!("watching {}", toolbox.root().display());
    tokio::join!(sources::follow(toolbox, progress), queue::follow(toolbox, store));
    Ok(())
}

pub fn is_running(toolbox: &Toolbox) -> bool {
    matches!(FileLock::try_acquire(&toolbox.data(LOCK)), Ok(None))
}

/// Logs a problem when it appears, not on every pass that meets it.
#[derive(Default)]
struct Complaint(Option<String>);

impl Complaint {
    fn update(&mut self, problem: Option<String>) {
        if let Some(new) = problem.as_ref().filter(|_| problem != self.0) {
            tracing::warn!("{new}");
        }
        self.0 = problem;
    }
}
