//! A client in session with a server, in memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::session::Session;
use crate::{Outcome, Refusal, Server, lock, runtime};

type Waiting = Mutex<HashMap<u64, oneshot::Sender<Outcome>>>;

/// Its methods block, and several threads may share it.
pub struct Client {
    session: Arc<Session>,
    waiting: Arc<Waiting>,
    last_id: AtomicU64,
    runtime: Runtime,
}

#[derive(Deserialize)]
struct Response {
    id: u64,
    #[serde(default)]
    result: Value,
    error: Option<Refusal>,
}

impl Client {
    pub fn connect(server: Box<dyn Server>) -> Self {
        let runtime = runtime().expect("the system lets a process start an event loop");
        let waiting = Arc::<Waiting>::default();
        let callers = waiting.clone();
        let deliver = move |line: &[u8]| {
            if let Ok(Response { id, result, error }) = serde_json::from_slice(line)
                && let Some(caller) = lock(&callers).remove(&id)
            {
                let _ = caller.send(error.map_or(Ok(result), Err));
            }
        };
        let session = Session::new(server, runtime.handle().clone(), Box::new(deliver));
        Self { session, waiting, last_id: AtomicU64::default(), runtime }
    }

    pub fn request(&self, method: &str, params: Value) -> Outcome {
        let (id, (caller, answer)) =
            (self.last_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).insert(id, caller);
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        if let Some(job) = self.session.receive(message.to_string().as_bytes()) {
            self.session.hand_off(job);
        }
        self.runtime.block_on(answer).expect("the session outlasts the request")
    }
}
