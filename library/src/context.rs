//! What a running tool may ask about its call and its surroundings.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::task::Poll;

use library_wire::Request;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Failure, Result};

/// The `_meta` key of a request that must be answered from recorded HTTP exchanges.
pub(crate) const REPLAY_KEY: &str = "toolmend/http";

tokio::task_local! {
    static CALL: Arc<Call>;
}

/// Variables that a pack sees in place of the process's own; tests set them.
pub(crate) type Overrides = HashMap<String, String>;

pub(crate) struct Call {
    overrides: Arc<Overrides>,
    request: Arc<Request>,
    exchanges: Mutex<Vec<Value>>,
    panic: Mutex<Option<Failure>>,
}

impl Call {
    pub(crate) fn new(overrides: Arc<Overrides>, request: Arc<Request>) -> Arc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(remember_panics);
        Arc::new(Self { overrides, request, exchanges: Mutex::default(), panic: Mutex::default() })
    }

    /// Runs work as part of this call. A panic costs this call alone.
    pub(crate) fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let finished = CALL.sync_scope(self.clone(), || catch_unwind(AssertUnwindSafe(work)));
        finished.unwrap_or_else(|_| Err(self.take_panic()))
    }

    /// The same for a future.
    pub(crate) async fn drive<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut work = pin!(CALL.scope(self.clone(), work));
        std::future::poll_fn(|context| {
            let polled = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context)));
            polled.unwrap_or_else(|_| Poll::Ready(Err(self.take_panic())))
        })
        .await
    }

    pub(crate) fn take_exchanges(&self) -> Vec<Value> {
        std::mem::take(&mut self.exchanges.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn take_panic(&self) -> Failure {
        let panic = self.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        panic.unwrap_or_else(|| Failure::defect("The tool panicked."))
    }
}

/// A panic's place is known only to the hook, so the hook leaves it with the call.
fn remember_panics() {
    let previous = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if let (Ok(call), Some(place)) = (CALL.try_with(Arc::clone), panic.location()) {
            let reason = panic.payload_as_str().unwrap_or("no message");
            let failure = Failure::defect_at(place, format!("Panic at {place}: {reason}"));
            *call.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(failure);
        }
        previous(panic);
    }));
}

/// An environment variable, unless it is empty. Under toolmend, only granted ones are set.
pub fn env(name: &str) -> Option<String> {
    let overridden = CALL.try_with(|call| call.overrides.get(name).cloned()).ok().flatten();
    overridden.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
}

/// The agent's project folder. Reading it takes a `read` grant.
pub fn workspace() -> PathBuf {
    env("TOOLMEND_WORKSPACE").map_or_else(|| ".".into(), PathBuf::from)
}

/// A private folder that lasts across restarts. `std::env::temp_dir` lasts only across swaps.
pub fn data_dir() -> PathBuf {
    env("TOOLMEND_DATA").map_or_else(std::env::temp_dir, PathBuf::from)
}

/// The pack's `options` from the settings.
pub fn options<T: DeserializeOwned>() -> Result<T> {
    let json = env("TOOLMEND_OPTIONS").unwrap_or_else(|| "{}".to_owned());
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json)).map_err(
        |error| {
            Failure::upstream(format!("Correct this pack's `options` in the settings: {error}"))
        },
    )
}

/// Whether the caller has given up. Long loops in plain functions should ask.
pub fn is_cancelled() -> bool {
    CALL.try_with(|call| call.request.is_over()).unwrap_or(false)
}

/// Tells a caller that asked for progress how far the call is. `done` must grow each time.
pub async fn progress(done: f64, message: &str) {
    let _ = CALL.try_with(|call| call.request.progress(done, message));
    // A cancelled call is dropped here.
    tokio::task::yield_now().await;
}

/// Runs slow, synchronous work on its own thread, still as part of this call.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let call = CALL.try_with(Arc::clone).ok();
    let thread = tokio::task::spawn_blocking(move || match call {
        Some(call) => CALL.sync_scope(call, work),
        None => work(),
    });
    thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// The recorded HTTP exchanges that this call must use in place of the network, if any.
pub fn replayed_exchanges() -> Option<Vec<Value>> {
    CALL.try_with(|call| call.request.meta(REPLAY_KEY).as_array().cloned()).ok().flatten()
}

/// Keeps an HTTP exchange, to be attached to the failure if this call ends in a defect.
pub fn record_exchange(exchange: Value) {
    let _ = CALL.try_with(|call| {
        call.exchanges.lock().unwrap_or_else(PoisonError::into_inner).push(exchange);
    });
}
