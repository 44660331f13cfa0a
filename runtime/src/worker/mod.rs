//! A client session with one MCP server process.

mod outcome;
mod shortcut;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, Implementation,
    ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestMetaObject,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolmend_core::case::Case;
use toolmend_core::process::{Command, Exit};
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::text::one_line;
use toolmend_sandbox::{Jail, each_line};

pub use self::outcome::{CallEnd, Called, StartFailure};
use self::shortcut::Shortcut;
use crate::listing::Listing;
use crate::marks;

const START_DEADLINE: Duration = Duration::from_secs(30);
const KEPT_STDERR_LINES: usize = 12;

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
}

struct Process {
    exit: watch::Receiver<Option<Exit>>,
    stderr: Arc<Mutex<VecDeque<String>>>,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
    jail: Arc<Jail>,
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
        let child = jail.spawn(command).map_err(|error| StartFailure::Machine(error.into()))?;
        let stop = CancellationToken::new();
        let (report, exit) = watch::channel(None);
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            report.send_replace(Some(child.life.ended().await));
        }));
        let stderr = Arc::new(Mutex::new(VecDeque::new()));
        let tail = stderr.clone();
        tokio::spawn(each_line(child.stderr, move |line| {
            let mut tail = lock(&tail);
            if tail.len() == KEPT_STDERR_LINES {
                tail.pop_front();
            }
            tail.push_back(one_line(line, 2000));
        }));

        let process =
            Process { exit, stderr, stop: stop.clone(), _stop_on_drop: stop.drop_guard(), jail };
        let connected = tokio::select! {
            connected = Self::connect(Shortcut::new(child.stdout, child.stdin), patience) => connected,
            exit = process.ended() => Err(anyhow!("it {exit}")),
        };
        match connected {
            Ok(worker) => Ok(Self { process: Some(process), ..worker }),
            Err(error) => {
                let problem = format!("{error:#}{}", process.last_words().await);
                Err(StartFailure::new(problem, process.exit.borrow().as_ref()))
            }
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
        })
    }

    /// Lets its running calls finish, and has the next one start another process.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Ends its process as soon as nobody waits for a call.
    pub async fn end_when_idle(&self) {
        let _idle = self.awaited.write().await;
        self.process.iter().for_each(|process| process.stop.cancel());
    }

    /// Whether its process was ended from outside, as when memory runs out.
    pub fn was_killed(&self) -> bool {
        let exit = self.process.as_ref().and_then(|process| process.exit.borrow().clone());
        matches!(exit, Some(Exit::Lost | Exit::Signal(outcome::KILLED)))
    }

    /// False once it has died, hung or been retired.
    pub fn is_usable(&self) -> bool {
        let exited = self.process.as_ref().is_some_and(|process| process.exit.borrow().is_some());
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
        tokio::time::timeout(START_DEADLINE, list)
            .await
            .map_err(|_| anyhow!("it did not list its tools"))?
    }

    /// Makes a case's call, with its recorded exchanges in place of the network.
    pub async fn replay(&self, case: &Case, deadline: Duration) -> Reply {
        let mut request =
            CallToolRequestParams::new(case.tool.clone()).with_arguments(case.arguments.clone());
        let meta = request.meta.get_or_insert_with(RequestMetaObject::new);
        meta.insert(REPLAY_KEY.to_owned(), case.http.clone().into());
        let control =
            CallControl { deadline, cancellation: CancellationToken::new(), progress: None };
        let Called { result, end } = self.call(request, control).await;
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
        let died = async {
            match &self.process {
                Some(process) => process.ended().await,
                None => std::future::pending().await,
            }
        };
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
            _ = died => self.crash().await,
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
        let ended = tokio::time::timeout(Duration::from_secs(2), process.ended()).await;
        let how = ended.map_or("closed its output".to_owned(), |exit| exit.to_string());
        let last_words = process.last_words().await;
        let text = format!("The tool's process {how}. The next call restarts it.{last_words}");
        Called { result: marks::defect(text, &how), end: CallEnd::Died { in_company } }
    }
}

impl Process {
    async fn ended(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await;
        ended.ok().and_then(|exit| exit.clone()).unwrap_or(Exit::Lost)
    }

    async fn last_words(&self) -> String {
        // Its final lines may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let mut tail = lock(&self.stderr);
        if tail.is_empty() {
            return String::new();
        }
        format!("\nIts last output:\n{}", tail.make_contiguous().join("\n"))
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
