//! Back-pressure: while too much is unanswered or unwritten, no more requests are read.

use std::collections::HashMap;

use rmcp::model::RequestId;
use tokio::sync::watch;

const MAX_OPEN_REQUESTS: usize = 256;
const MAX_HELD_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Load {
    /// With their sizes.
    open: HashMap<RequestId, usize>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct Pressure(watch::Sender<Load>);

impl Pressure {
    pub async fn room(&self) {
        let has_room =
            |load: &Load| load.open.len() < MAX_OPEN_REQUESTS && load.bytes < MAX_HELD_BYTES;
        if !has_room(&self.0.borrow()) {
            let _ = self.0.subscribe().wait_for(has_room).await;
        }
    }

    pub fn open(&self, id: &RequestId, bytes: usize) {
        self.0.send_modify(|load| {
            load.bytes = load.bytes + bytes - load.open.insert(id.clone(), bytes).unwrap_or(0);
        });
    }

    /// It was answered or cancelled.
    pub fn close(&self, id: &RequestId) {
        self.0.send_modify(|load| load.bytes -= load.open.remove(id).unwrap_or(0));
    }

    /// Counts a line until the guard is dropped.
    pub fn hold(&self, bytes: usize) -> Held {
        self.0.send_modify(|load| load.bytes += bytes);
        Held(self.clone(), bytes)
    }
}

pub struct Held(Pressure, usize);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.0.send_modify(|load| load.bytes -= self.1);
    }
}
