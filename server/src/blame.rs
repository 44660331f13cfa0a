//! Finds out whether a call is at fault when its worker did not answer it. The replays here run in
//! a jail that reaches nothing, so they are safe for tools that change things too.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use toolmend_core::case::Case;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::Replayer;
use toolmend_runtime::worker::Worker;

/// The caller waits meanwhile.
const CRASH_DEADLINE: Duration = Duration::from_secs(2);

/// What a worker gets to act on a cancellation, before it is ended.
const CANCELLATION_GRACE: Duration = Duration::from_secs(2);

/// A replay that hangs keeps a core busy, so there is one at a time.
static HANG_CHECK: Semaphore = Semaphore::const_new(1);

/// Whether a call that was one of several when their process died kills one by itself.
pub async fn crashes_alone(toolbox: &Toolbox, release: &Release, call: &Case) -> bool {
    let mut replayer = Replayer::new(toolbox, Some(release.clone()), toolbox.root());
    let reply = replayer.call_within(call, CRASH_DEADLINE).await;
    reply.is_ok_and(|reply| reply.is_defect() && !reply.timed_out)
}

/// Nothing says when an abandoned call has stopped, and an endless loop never does. So its worker is
/// replaced, as in a swap.
pub fn replace(worker: Arc<Worker>) {
    worker.retire();
    tokio::spawn(async move {
        tokio::time::sleep(CANCELLATION_GRACE).await;
        worker.end_when_idle().await;
    });
}

/// Whether a call that was cancelled would have run out of time.
pub async fn hangs(toolbox: &Toolbox, release: &Release, call: &Case) -> bool {
    let Ok(_turn) = HANG_CHECK.try_acquire() else { return false };
    let mut replayer = Replayer::new(toolbox, Some(release.clone()), toolbox.root());
    replayer.call(call).await.is_ok_and(|reply| reply.timed_out)
}
