//! The requests that are under way: how each begins, is cancelled, and is answered.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::protocol::{Dialect, Envelope, Response, usual_answer};
use crate::{Outcome, Refusal, Server, Work, lock};

type Write = dyn Fn(&[u8]) + Send + Sync;

/// A plain function's call, with the sending of its answer. Any thread may run it.
pub type Job = Box<dyn FnOnce() + Send>;

pub struct Session {
    server: Box<dyn Server>,
    runtime: Handle,
    write: Arc<Write>,
    open: Mutex<HashMap<Value, Arc<Request>>>,
    answered: Notify,
}

/// A request, as its work sees it.
pub struct Request {
    id: Value,
    meta: Value,
    dialect: Dialect,
    is_over: AtomicBool,
    task: OnceLock<AbortHandle>,
    write: Arc<Write>,
}

impl Request {
    /// An entry of its `_meta`, or null.
    pub fn meta(&self, key: &str) -> &Value {
        &self.meta[key]
    }

    /// Whether it was cancelled, or has been answered.
    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    /// Does nothing unless the caller asked for progress.
    pub fn progress(&self, done: f64, message: &str) {
        let token = self.meta("progressToken");
        if !token.is_null() && done.is_finite() && !self.is_over() {
            let params = json!({"progressToken": token, "progress": done, "message": message});
            let method = "notifications/progress";
            send(&*self.write, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
        }
    }
}

impl Session {
    pub fn new(server: Box<dyn Server>, runtime: Handle, write: Box<Write>) -> Arc<Self> {
        let (open, answered) = Default::default();
        Arc::new(Self { server, runtime, write: write.into(), open, answered })
    }

    /// Acts on one line of input. What takes a thread is returned.
    pub fn receive(self: &Arc<Self>, line: &[u8]) -> Option<Job> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let envelope = match serde_json::from_slice::<Envelope>(line) {
            Ok(envelope) => envelope,
            Err(_) if line.is_empty() => return None,
            Err(error) => return self.refuse(&Value::Null, Refusal::unreadable(&error)),
        };
        match (envelope.method.as_deref()?, &envelope.id) {
            (method, Some(id)) => {
                self.begin(id, method, &envelope).unwrap_or_else(|why| self.refuse(id, why))
            }
            ("notifications/cancelled", None) => {
                self.cancel(envelope.params().ok()?.get("requestId")?);
                None
            }
            _ => None,
        }
    }

    /// Runs a job on a thread of the pool.
    pub fn hand_off(&self, job: Job) {
        self.runtime.spawn_blocking(job);
    }

    pub async fn all_answered(&self) {
        while !lock(&self.open).is_empty() {
            self.answered.notified().await;
        }
    }

    fn begin(
        self: &Arc<Self>,
        id: &Value,
        method: &str,
        envelope: &Envelope,
    ) -> Result<Option<Job>, Refusal> {
        let mut params = envelope.params()?;
        let meta = params.remove("_meta").unwrap_or_default();
        let request = Arc::new(Request {
            id: id.clone(),
            dialect: Dialect::of(method, &meta)?,
            meta,
            is_over: AtomicBool::new(false),
            task: OnceLock::new(),
            write: self.write.clone(),
        });
        lock(&self.open).insert(request.id.clone(), request.clone());
        let work = match usual_answer(&*self.server, method, &params) {
            Some(answer) => Ok(Work::Done(Ok(answer))),
            None => self.server.begin(method, params, request.clone()),
        };
        let (session, answered) = (self.clone(), request.clone());
        let answer = move |outcome| session.answer(&answered, outcome);
        match work.unwrap_or_else(|refusal| Work::Done(Err(refusal))) {
            Work::Done(outcome) => answer(outcome),
            Work::Plain(work) => return Ok(Some(Box::new(move || answer(work())))),
            Work::Async(work) => {
                let task = self.runtime.spawn(async move { answer(work.await) });
                request.task.get_or_init(|| task.abort_handle());
            }
        }
        Ok(None)
    }

    /// A cancelled request gets no answer.
    fn answer(&self, request: &Arc<Request>, outcome: Outcome) {
        if request.is_over.swap(true, Ordering::Relaxed) {
            return;
        }
        send(&*self.write, &Response::new(&request.id, &request.dialect.shape(outcome)));
        // The caller may have used the id again by now.
        let mut open = lock(&self.open);
        if open.get(&request.id).is_some_and(|known| Arc::ptr_eq(known, request)) {
            open.remove(&request.id);
        }
        self.answered.notify_one();
    }

    fn refuse(&self, id: &Value, refusal: Refusal) -> Option<Job> {
        send(&*self.write, &Response::new(id, &Err(refusal)));
        None
    }

    fn cancel(&self, id: &Value) {
        if let Some(request) = lock(&self.open).remove(id) {
            request.is_over.store(true, Ordering::Relaxed);
            request.task.get().inspect(|task| task.abort());
        }
    }
}

fn send(write: &Write, message: &impl Serialize) {
    let mut line = serde_json::to_vec(message).expect("a message is JSON");
    line.push(b'\n');
    write(&line);
}
