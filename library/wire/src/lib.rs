//! MCP on a pair of streams, as far as a pack needs it: a pack answers, and never asks.
//!
//! It is a crate of its own so that it is optimised, and not compiled again for a fix to `library`.

mod client;
mod protocol;
mod readers;
mod session;
mod streams;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::runtime::Runtime;

pub use self::client::Client;
pub use self::protocol::Refusal;
pub use self::session::Request;
use self::session::Session;

/// How long after the end of the input a request may still be answered.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub type Object = Map<String, Value>;
pub type Outcome = Result<Value, Refusal>;

/// What answering a request takes. It must not panic.
pub enum Work {
    Done(Outcome),
    /// May block, and learns from its [`Request`] that it is cancelled.
    Plain(Box<dyn FnOnce() -> Outcome + Send>),
    /// Is dropped when it is cancelled.
    Async(Pin<Box<dyn Future<Output = Outcome> + Send>>),
}

/// What a pack offers.
pub trait Server: Send + Sync {
    /// Its name and version.
    fn identity(&self) -> Value;
    fn capabilities(&self) -> Value;
    /// Takes every request but those of the handshake. It returns at once.
    fn begin(&self, method: &str, params: Object, request: Arc<Request>) -> Result<Work, Refusal>;
}

/// Speaks MCP on standard input and output until the input ends.
pub fn serve_stdio(server: Box<dyn Server>) -> io::Result<()> {
    let (input, output) = streams::take_standard()?;
    let (input, output) = (BufReader::with_capacity(1 << 16, input), Mutex::new(output));
    // A caller that has gone needs no answer.
    serve(server, input, move |line| drop(lock(&output).write_all(line)))
}

/// The same on any input. `write` is given each message as a whole line.
pub fn serve(
    server: Box<dyn Server>,
    input: impl BufRead + Send + 'static,
    write: impl Fn(&[u8]) + Send + Sync + 'static,
) -> io::Result<()> {
    let runtime = runtime()?;
    let session = Session::new(server, runtime.handle().clone(), Box::new(write));
    let read = runtime.block_on(async {
        let read = readers::read_all(&session, Box::new(input)).await;
        let _ = tokio::time::timeout(LAST_ANSWERS, session.all_answered()).await;
        read
    });
    // A tool stuck on its thread must not keep the process alive.
    runtime.shutdown_background();
    read
}

fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
