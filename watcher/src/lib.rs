//! Reacts to saved files and to the feedback queue.
//!
//! One process at a time is a toolbox's watcher. Notifications are only nudges: each pass reads
//! the files and the store afresh, so a lost one costs time and nothing else.

mod complaint;
mod queue;
mod saves;
mod sources;

use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::build::Progress;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::Store;

/// How often a watcher that has given way looks whether it is needed again.
const GLANCE: Duration = Duration::from_millis(200);

/// Watches until this process ends. A watcher inside a server gives way to it between two repairs.
pub async fn watch(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) -> Result<()> {
    let _service = toolbox.lock(Lock::Service).await?;
    let _lock = toolbox.lock(Lock::Watcher).await?;
    follow(toolbox, store, progress, &|| false).await;
    Ok(())
}

/// For a process that ends with its agent's connection: it watches while [`watch`] runs nowhere.
/// Without the watcher's lock in hand, it first waits for that.
pub async fn stand_in(
    toolbox: &Toolbox,
    store: &Store,
    progress: &dyn Progress,
    mut lock: Option<FileLock>,
) -> Result<()> {
    let is_relieved = || toolbox.is_locked(Lock::Service);
    loop {
        let held = match lock.take() {
            Some(lock) => lock,
            None => toolbox.lock(Lock::Watcher).await?,
        };
        if !is_relieved() {
            follow(toolbox, store, progress, &is_relieved).await;
            tracing::info!("`toolmend watch` takes over saves and repairs");
        }
        drop(held);
        tokio::time::sleep(GLANCE).await;
    }
}

async fn follow(
    toolbox: &Toolbox,
    store: &Store,
    progress: &dyn Progress,
    is_relieved: &dyn Fn() -> bool,
) {
    tracing::info!("watching {}", toolbox.root().display());
    tokio::select! {
        biased;
        () = sources::follow(toolbox, progress) => {}
        () = queue::follow(toolbox, store, is_relieved) => {}
    }
}
