//! Back-pressure: while too much is unanswered or unwritten, no more requests are read.

use std::collections::HashMap;
use std::time::Duration;

use rmcp::model::RequestId;
use tokio::sync::watch;
use tokio::time::Instant;

const USUAL_REQUESTS: usize = 256;
const USUAL_BYTES: usize = 16 << 20;

/// If no request ends for this long, they are slow ones. Reading goes on, since their
/// cancellations may come next.
const STALL: Duration = Duration::from_millis(500);

pub const MAX_REQUESTS: usize = 4096;
const MAX_BYTES: usize = 2 * USUAL_BYTES;

#[derive(Default)]
struct Load {
    /// With their sizes.
    open: HashMap<RequestId, usize>,
    request_bytes: usize,
    unwritten_bytes: usize,
    /// When it became full, or a request last ended while it was.
    full_since: Option<Instant>,
}

impl Load {
    fn is_full(&self) -> bool {
        self.open.len() >= USUAL_REQUESTS
            || self.request_bytes + self.unwritten_bytes >= USUAL_BYTES
    }
}

#[derive(Clone, Default)]
pub struct Pressure(watch::Sender<Load>);

impl Pressure {
    pub async fn room(&self) {
        if !self.0.borrow().is_full() {
            return;
        }
        let mut changes = self.0.subscribe();
        loop {
            let stalled_at = match &*changes.borrow_and_update() {
                load if !load.is_full() => return,
                load => load.full_since.filter(|_| load.unwritten_bytes == 0).map(|it| it + STALL),
            };
            match stalled_at {
                Some(end) if end <= Instant::now() => return,
                Some(end) => drop(tokio::time::timeout_at(end, changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    /// Whether a further call is to be refused.
    pub fn is_over_limit(&self) -> bool {
        let load = self.0.borrow();
        load.open.len() >= MAX_REQUESTS || load.request_bytes >= MAX_BYTES
    }

    fn change(&self, change: impl FnOnce(&mut Load)) {
        // Nobody waits while there is room.
        self.0.send_if_modified(|load| {
            let was_full = load.is_full();
            change(load);
            load.full_since = load.is_full().then(|| load.full_since.unwrap_or_else(Instant::now));
            was_full
        });
    }

    pub fn open(&self, id: &RequestId, bytes: usize) {
        self.change(|load| {
            load.request_bytes += bytes;
            load.request_bytes -= load.open.insert(id.clone(), bytes).unwrap_or(0);
        });
    }

    pub fn cancel(&self, id: &RequestId) {
        self.change(|load| load.request_bytes -= load.open.remove(id).unwrap_or(0));
    }

    pub fn answer(&self, id: &RequestId) {
        self.change(|load| {
            load.request_bytes -= load.open.remove(id).unwrap_or(0);
            load.full_since = None;
        });
    }

    /// Counts a line until the guard is dropped.
    pub fn hold(&self, bytes: usize) -> Held {
        self.change(|load| load.unwritten_bytes += bytes);
        Held(self.clone(), bytes)
    }
}

pub struct Held(Pressure, usize);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.change(|load| load.unwritten_bytes -= self.1);
    }
}
