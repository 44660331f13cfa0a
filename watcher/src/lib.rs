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
use toolmend_model::Fixer;
use toolmend_runtime::build::Progress;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::{Candidate, Lock, Toolbox};
use toolmend_store::Store;

/// How often a process that does not watch looks whether it should.
const GLANCE: Duration = Duration::from_millis(200);

/// Until this process ends, watches whenever no greater [`Candidate`] is there. It gives way to
/// one between two repairs. `lock` is the watcher's, if that is in hand already.
pub async fn watch(
    toolbox: &Toolbox,
    store: &Store,
    progress: &dyn Progress,
    is_separate: bool,
    mut lock: Option<FileLock>,
) -> Result<()> {
    let mut standing = None;
    let mut is_outranked = || {
        let own = Candidate { can_repair: Fixer::is_equipped(&toolbox.config()), is_separate };
        if standing.as_ref().is_none_or(|(known, _)| *known != own) {
            standing = toolbox.try_lock(Lock::Candidate(own)).ok().flatten().map(|it| (own, it));
        }
        toolbox.best_candidate() > Some(own)
    };
    loop {
        let is_due = !is_outranked();
        let in_hand = lock.take().filter(|_| is_due);
        if is_due && let Some(_lock) = in_hand.or_else(|| toolbox.try_lock(Lock::Watcher).ok()?) {
            tracing::info!("watching {}", toolbox.root().display());
            tokio::select! {
                biased;
                () = sources::follow(toolbox, progress) => {}
                () = queue::follow(toolbox, store, &mut is_outranked) => {}
            }
            tracing::info!("another process takes over saves and repairs");
        }
        tokio::time::sleep(GLANCE).await;
    }
}
