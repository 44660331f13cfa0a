//! Reacts to saved files and to the feedback queue.
//!
//! One process at a time is a toolbox's watcher. Notifications are only nudges: each pass reads
//! the files and the store afresh, so a lost one costs time and nothing else.

mod complaint;
mod queue;
mod saves;
mod sources;

use anyhow::Result;
use toolmend_runtime::build::Progress;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::Store;

/// Watches until this process ends. Without the watcher's lock in hand, it first waits for that.
pub async fn watch(
    toolbox: &Toolbox,
    store: &Store,
    progress: &dyn Progress,
    lock: Option<FileLock>,
) -> Result<()> {
    let _lock = match lock {
        Some(lock) => lock,
        None => toolbox.lock(Lock::Watcher).await?,
    };
    tracing::info!("watching {}", toolbox.root().display());
    tokio::join!(sources::follow(toolbox, progress), queue::follow(toolbox, store));
    Ok(())
}
