//! A client session with one MCP server process.

mod contract;
mod outcome;
mod process;
mod shortcut;
mod sieve;

use std::collections::HashMap;
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, Implementation,
    ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestMetaObject,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use toolmend_core::case::Case;
use toolmend_core::process::{Command, Exit};
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_sandbox::Jail;

pub use self::contract::Contract;
pub use self::outcome::{CallEnd, Called, StartFailure};
use self::process::Process;
use crate::listing::Listing;
use crate::marks;

const START_DEADLINE: Duration = Duration::from_secs(30);

/// The `_meta` key that tells a pack to answer HTTP requests from recorded exchanges.
const REPLAY_KEY: &str = "toolmend/http";

/// How a caller follows and stops its call.
pub struct CallControl {
    pub deadline: Duration,
    pub cancellation: CancellationToken,
    pub progress: Option<mpsc::Sender<ProgressNotificationParam>>,
}

/// Each call holds an `Arc` of its worker, so a replaced worker ends with its last call.
pub struct Worker {
    session: RunningService<RoleClient, Relay>,
    process: Option<Process>,
    retired: AtomicBool,
    has_hung: AtomicBool,
    /// The calls that it may be working on. One that was given up on counts for ever.
    unanswered: AtomicUsize,
    died_in_company: OnceLock<bool>,
    /// Each call that is being waited for holds it for reading.
    awaited: tokio::sync::RwLock<()>,
    /// By tool. Only replays need them.
    contracts: OnceCell<HashMap<String, Contract>>,
}

impl Worker {
    /// Starts a server in a jail and waits until it answers.
    // Boxed, or each crate that awaits it would compile rmcp's client again.
    pub fn start(
        jail: Arc<Jail>,
        command: Command,
        patience: Option<Duration>,
    ) -> Pin<Box<dyn Future<Output = Result<Self, StartFailure>> + Send>> {
        Box::pin(Self::spawn(jail, command, patience))
    }

    async fn spawn(
        jail: Arc<Jail>,
        command: Command,
        patience: Option<Duration>,
    ) -> Result<Self, StartFailure> {
        let (process, pipes) = Process::start(jail, command)?;
        let connected = tokio::select! {
            connected = Self::connect(pipes, patience) => connected,
            exit = process.ended() => Err(anyhow!("it {exit}")),
        };
        match connected {
            Ok(worker) => Ok(Self { process: Some(process), ..worker }),
            Err(error) => Err(process.failure(error).await),
        }
    }

    /// Connects to a server that is running already. The `initialize` handshake is the one
    /// that servers of every age understand.
    pub async fn connect<E, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        patience: Option<Duration>,
    ) -> Result<Self>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let patience = patience.unwrap_or(START_DEADLINE);
        let session = tokio::time::timeout(patience, Relay::default().serve(transport))
            .await
            .map_err(|_| anyhow!("it did not answer `initialize` in {} s", patience.as_secs()))?
            .map_err(|error| anyhow!("it did not complete MCP's handshake: {error}"))?;
        Ok(Self {
            session,
            process: None,
            retired: AtomicBool::new(false),
            has_hung: AtomicBool::new(false),
            unanswered: AtomicUsize::new(0),
            died_in_company: OnceLock::new(),
            awaited: tokio::sync::RwLock::default(),
            contracts: OnceCell::new(),
        })
    }

    /// Lets its running calls finish, and has the next one start another process.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Ends its process as soon as nobody waits for a call.
    pub async fn end_when_idle(&self) {
        let _idle = self.awaited.write().await;
        self.process.iter().for_each(Process::stop);
    }

    /// Whether its process was ended from outside, as when memory runs out.
    pub fn was_killed(&self) -> bool {
        let exit = self.process.as_ref().and_then(Process::exit);
        matches!(exit, Some(Exit::Lost | Exit::Signal(outcome::KILLED)))
    }

    /// False once it has died, hung or been retired.
    pub fn is_usable(&self) -> bool {
        let exited = self.process.as_ref().is_some_and(Process::has_ended);
        !(exited || self.retired.load(Ordering::Relaxed) || self.peer().is_transport_closed())
    }

    /// Its temporary folder, unless it is another machine's server.
    pub fn scratch(&self) -> Option<&Path> {
        Some(self.process.as_ref()?.jail.scratch())
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        self.session.peer()
    }

    /// Whether the server has said, since the last asking, that what it offers has changed.
    pub fn take_list_changed(&self) -> bool {
        self.session.service().list_changed.swap(false, Ordering::Relaxed)
    }

    pub async fn listing(&self) -> Result<Listing> {
        let peer = self.peer();
        let offers = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let list = async {
            let mut listing = Listing::default();
            if offers.tools.is_some() || (offers.resources.is_none() && offers.prompts.is_none()) {
                listing.tools = peer.list_all_tools().await?;
            }
            if offers.resources.is_some() {
                listing.resources = peer.list_all_resources().await?;
                // Many servers with resources lack this method.
                listing.resource_templates =
                    peer.list_all_resource_templates().await.unwrap_or_default();
            }
            if offers.prompts.is_some() {
                listing.prompts = peer.list_all_prompts().await?;
            }
            Ok(listing)
        };
        let listed: Result<Listing, ServiceError> = tokio::select! {
            biased;
            listed = list => listed,
            _ = self.ended() => Err(ServiceError::TransportClosed),
            () = tokio::time::sleep(START_DEADLINE) => bail!("it did not list its tools"),
        };
        match (listed, &self.process) {
            (
                Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)),
                Some(process),
            ) => Err(process.failure(anyhow!("it ended while it listed its tools")).await.into()),
            (listed, _) => Ok(listed?),
        }
    }

    /// Never, for another machine's server.
    async fn ended(&self) -> Exit {
        match &self.process {
            Some(process) => process.ended().await,
            None => std::future::pending().await,
        }
    }

    async fn contract(&self, tool: &str) -> Option<&Contract> {
        let list = || async {
            let tools = tokio::time::timeout(START_DEADLINE, self.peer().list_all_tools()).await;
            let tools = tools.ok().and_then(Result::ok).unwrap_or_default();
            tools.iter().map(|tool| (tool.name.to_string(), Contract::of(tool))).collect()
        };
        self.contracts.get_or_init(list).await.get(tool)
    }

    /// Makes a case's call, with its recorded exchanges in place of the network. An answer that
    /// breaks the tool's output schema is a defect here.
    pub async fn replay(&self, case: &Case, deadline: Duration) -> Reply {
        let mut meta = RequestMetaObject::new();
        meta.insert(REPLAY_KEY.to_owned(), case.http.clone().into());
        self.call_case(case, Some(meta), deadline).await
    }

    /// The same with the real network, where its jail has one.
    pub async fn call_live(&self, case: &Case, deadline: Duration) -> Reply {
        self.call_case(case, None, deadline).await
    }

    async fn call_case(
        &self,
        case: &Case,
        meta: Option<RequestMetaObject>,
        deadline: Duration,
    ) -> Reply {
        let mut request =
            CallToolRequestParams::new(case.tool.clone()).with_arguments(case.arguments.clone());
        request.meta = meta;
        let control =
            CallControl { deadline, cancellation: CancellationToken::new(), progress: None };
        let contract = self.contract(&case.tool).await;
        let Called { mut result, end } = self.call(request, control).await;
        if let Some(contract) = contract {
            result = contract.judge(&case.arguments, result);
        }
        Reply { timed_out: end == CallEnd::TimedOut, ..marks::reply_of(&result) }
    }

    /// Whatever goes wrong, the caller gets a tool result.
    pub async fn call(&self, request: CallToolRequestParams, control: CallControl) -> Called {
        let _awaited = self.awaited.read().await;
        self.unanswered.fetch_add(1, Ordering::Relaxed);
        let request = CallToolRequest::new(request).into();
        let sent = self.peer().send_cancellable_request(request, PeerRequestOptions::no_options());
        // It was dead already, so this call is not the cause.
        let Ok(mut pending) = sent.await else {
            self.died_in_company.get_or_init(|| true);
            return self.crash().await;
        };
        let listeners = &self.session.service().progress;
        let token = control.progress.map(|listener| {
            lock(listeners).insert(pending.progress_token.clone(), listener);
            pending.progress_token.clone()
        });
        let called = tokio::select! {
            biased;
            response = &mut pending.rx => match response.ok().and_then(outcome::result_of) {
                Some(result) => {
                    self.unanswered.fetch_sub(1, Ordering::Relaxed);
                    Called { result, end: CallEnd::Answered }
                }
                None => self.crash().await,
            },
            // A grandchild that holds the pipe open would hide the death.
            _ = self.ended() => self.crash().await,
            () = control.cancellation.cancelled() => {
                tokio::spawn(pending.cancel(None));
                let result = marks::failure(ReplyKind::BadInput, "The call was cancelled.");
                Called { result, end: CallEnd::Cancelled }
            }
            () = tokio::time::sleep(control.deadline) => self.hang(control.deadline),
        };
        if let Some(token) = token {
            lock(listeners).remove(&token);
        }
        called
    }

    /// The first call to run out of time has hung. Those after it may only have waited for it.
    fn hang(&self, deadline: Duration) -> Called {
        self.retire();
        if self.has_hung.swap(true, Ordering::Relaxed) {
            return Called { result: marks::bystander(), end: CallEnd::Stuck };
        }
        Called { result: marks::hang(deadline), end: CallEnd::TimedOut }
    }

    async fn crash(&self) -> Called {
        self.retire();
        let in_company =
            *self.died_in_company.get_or_init(|| self.unanswered.load(Ordering::Relaxed) > 1);
        let Some(process) = &self.process else {
            let text = "The connection to the server was lost. Try again.";
            return Called {
                result: marks::failure(ReplyKind::Upstream, text),
                end: CallEnd::Answered,
            };
        };
        let ended = process.ended_soon().await;
        let how = ended.map_or("closed its output".to_owned(), |exit| exit.to_string());
        let last_words = process.last_words().await;
        let text = format!("The tool's process {how}. The next call restarts it.{last_words}");
        Called { result: marks::defect(text, &how), end: CallEnd::Died { in_company } }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Receives a server's notifications.
#[derive(Default)]
struct Relay {
    progress: Mutex<HashMap<ProgressToken, mpsc::Sender<ProgressNotificationParam>>>,
    list_changed: AtomicBool,
}

impl ClientHandler for Relay {
    fn get_info(&self) -> ClientConfig {
        let identity = Implementation::new("toolmend", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(Default::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(
        &self,
        update: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        if let Some(listener) = lock(&self.progress).get(&update.progress_token) {
            // A slow caller skips updates.
            let _ = listener.try_send(update);
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.store(true, Ordering::Relaxed);
    }
}
