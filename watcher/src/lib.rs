//! Reacts to saved files and to the feedback queue.
//!
//! One process at a time is a toolbox's watcher. Notifications are only nudges: each pass reads
//! the files and the store afresh, so a lost one costs time and nothing else.

mod complaint;
mod queue;
mod saves;
mod sources;
mod team;

use std::time::Duration;

use anyhow::Result;
use toolmend_fixer::follow;
use toolmend_model::Fixer;
use toolmend_runtime::build::Progress;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::{Candidate, Lock, Toolbox};
use toolmend_store::Store;

pub use self::team::take_in;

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
                () = team::stay_present(toolbox, store) => {}
                () = team::follow(toolbox, store, progress) => {}
                () = queue::follow(toolbox, store, &mut is_outranked) => {}
            }
            tracing::info!("another process takes over saves and repairs");
        }
        tokio::time::sleep(GLANCE).await;
    }
}

/// Takes what the team has, and repairs until no item is ready.
pub async fn until_idle(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) -> Result<()> {
    let work = async {
        if toolbox.config().settings.follow {
            follow::catch_up(toolbox, None).await?;
        }
        take_in(toolbox, store, progress).await?;
        queue::until_idle(toolbox, store).await?;
        take_in(toolbox, store, progress).await
    };
    tokio::select! {
        done = work => done,
        () = team::stay_present(toolbox, store) => Ok(()),
    }
}
