//! What a running tool may ask about its call and its surroundings.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, PoisonError};

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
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
    request: RequestContext<RoleServer>,
    exchanges: Mutex<Vec<Value>>,
    panic: Mutex<Option<Failure>>,
}

impl Call {
    pub(crate) fn new(overrides: Arc<Overrides>, request: RequestContext<RoleServer>) -> Arc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(remember_panics);
        Arc::new(Self { overrides, request, exchanges: Mutex::default(), panic: Mutex::default() })
    }

    pub(crate) fn scope<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CALL.scope(self, work)
    }

    pub(crate) fn take_exchanges(&self) -> Vec<Value> {
        std::mem::take(&mut self.exchanges.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn take_panic(&self) -> Failure {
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
    CALL.try_with(|call| call.request.ct.is_cancelled()).unwrap_or(false)
}

/// Tells a caller that asked for progress how far the call is. `done` must grow each time.
pub async fn progress(done: f64, message: &str) {
    let Ok(call) = CALL.try_with(Arc::clone) else { return };
    let Some(token) = call.request.meta.get_progress_token() else { return };
    let update = ProgressNotificationParam::new(token, done).with_message(message);
    // A caller that has gone needs no progress.
    let _ = call.request.peer.notify_progress(update).await;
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
    CALL.try_with(|call| call.request.meta.get(REPLAY_KEY)?.as_array().cloned()).ok().flatten()
}

/// Keeps an HTTP exchange, to be attached to the failure if this call ends in a defect.
pub fn record_exchange(exchange: Value) {
    let _ = CALL.try_with(|call| {
        call.exchanges.lock().unwrap_or_else(PoisonError::into_inner).push(exchange);
    });
}
