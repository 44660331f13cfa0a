//! Waits for a quick server's answer without sleeping.
//!
//! Waking a sleeping core takes longer than a small call does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::oneshot::Receiver;

/// The most processor time that one call spends on this.
const AWAKE: Duration = Duration::from_micros(100);

pub struct Pace {
    /// On one core, the server would have to wait for us.
    has_other_core: bool,
    was_quick: AtomicBool,
}

impl Pace {
    pub fn new() -> Self {
        let has_other_core = std::thread::available_parallelism().is_ok_and(|it| it.get() > 1);
        Self { has_other_core, was_quick: AtomicBool::new(false) }
    }

    /// Among other calls there is work to stay awake for already.
    pub async fn receive<T>(&self, answer: &mut Receiver<T>, is_alone: bool) -> Option<T> {
        let sent_at = Instant::now();
        if self.was_quick.swap(false, Ordering::Relaxed) && is_alone && self.has_other_core {
            while answer.is_empty() && sent_at.elapsed() < AWAKE {
                tokio::task::yield_now().await;
            }
        }
        let answer = answer.await.ok();
        self.was_quick.store(sent_at.elapsed() < 2 * AWAKE, Ordering::Relaxed);
        answer
    }
}
