//! A client session with one MCP server process.

mod shortcut;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientConfig, ContentBlock,
    Implementation, ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestMetaObject,
    ServerResult,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::shortcut::Shortcut;
use crate::Toolbox;
use crate::case::Case;
use crate::release::{Listing, Releases};
use crate::reply::{self, Kind, Reply};
use crate::sandbox::{Command, Exit, Jail, Policy, each_line};
use crate::text::one_line;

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
}

struct Process {
    exit: watch::Receiver<Option<Exit>>,
    stderr: Arc<Mutex<VecDeque<String>>>,
    _stop: DropGuard,
    jail: Arc<Jail>,
}

impl Worker {
    /// Starts a server in a jail and waits until it answers.
    // Boxed, or each crate that awaits it would compile rmcp's client again.
    pub fn start(
        jail: Arc<Jail>,
        command: Command,
        patience: Option<Duration>,
    ) -> Pin<Box<dyn Future<Output = Result<Self>> + Send>> {
        Box::pin(Self::spawn(jail, command, patience))
    }

    async fn spawn(jail: Arc<Jail>, command: Command, patience: Option<Duration>) -> Result<Self> {
        let child = jail.spawn(command)?;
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

        let process = Process { exit, stderr, _stop: stop.drop_guard(), jail };
        let connected = tokio::select! {
            connected = Self::connect(Shortcut::new(child.stdout, child.stdin), patience) => connected,
            exit = process.ended() => Err(anyhow!("it {exit}")),
        };
        match connected {
            Ok(worker) => Ok(Self { process: Some(process), ..worker }),
            Err(error) => Err(anyhow!("{error:#}{}", process.last_words().await)),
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
        Ok(Self { session, process: None, retired: AtomicBool::new(false) })
    }

    /// Starts a release as the gate sees it: see [`Policy::trial`]. `workspace` is read-only.
    pub async fn on_trial(
        toolbox: &Toolbox,
        pack: &str,
        key: &str,
        workspace: Option<&Path>,
    ) -> Result<Self> {
        let binary = Releases::of(toolbox).binary(pack, key);
        let mut policy = Policy::trial(toolbox, pack);
        policy.own_read.extend([binary.clone()].into_iter().chain(workspace.map(Path::to_owned)));
        let jail = Jail::start(toolbox, &policy).await?;
        let command = Command::new(binary)
            .env("PATH", toolbox.config().path())
            .env("LANG", "C.UTF-8")
            .env("TOOLMEND_DATA", jail.scratch())
            .env("TOOLMEND_WORKSPACE", workspace.unwrap_or(jail.scratch()));
        Self::start(Arc::new(jail), command, None).await
    }

    /// False once it has died or hung.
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
        Reply::of(&self.call(request, control).await)
    }

    /// Whatever goes wrong, the caller gets a tool result.
    pub async fn call(
        &self,
        request: CallToolRequestParams,
        control: CallControl,
    ) -> CallToolResult {
        let request = CallToolRequest::new(request).into();
        let sent = self.peer().send_cancellable_request(request, PeerRequestOptions::no_options());
        let Ok(mut pending) = sent.await else { return self.crash().await };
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
        let result = tokio::select! {
            biased;
            response = &mut pending.rx => match response {
                Ok(Ok(ServerResult::CallToolResult(result))) => result,
                Ok(Err(ServiceError::McpError(error))) => {
                    CallToolResult::error(vec![ContentBlock::text(error.message)])
                }
                Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => reply::failure(
                    Kind::BadInput,
                    format!("The answer is over the limit of {} MB. Ask for less.", max_line_length >> 20),
                ),
                Ok(Ok(_) | Err(ServiceError::ResponseDecode { .. })) => {
                    reply::defect("The tool's reply is not a tool result.".into(), "malformed result")
                }
                Ok(Err(_)) | Err(_) => self.crash().await,
            },
            // A grandchild that holds the pipe open would hide the death.
            _ = died => self.crash().await,
            () = control.cancellation.cancelled() => {
                tokio::spawn(pending.cancel(None));
                reply::failure(Kind::BadInput, "The call was cancelled.")
            }
            () = tokio::time::sleep(control.deadline) => {
                self.retired.store(true, Ordering::Relaxed);
                let seconds = control.deadline.as_secs();
                reply::defect(format!("The tool gave no answer in {seconds} s and was stopped."), "hang")
            }
        };
        if let Some(token) = token {
            lock(listeners).remove(&token);
        }
        result
    }

    async fn crash(&self) -> CallToolResult {
        self.retired.store(true, Ordering::Relaxed);
        let Some(process) = &self.process else {
            return reply::failure(
                Kind::Upstream,
                "The connection to the server was lost. Try again.",
            );
        };
        let ended = tokio::time::timeout(Duration::from_secs(2), process.ended()).await;
        let how = ended.map_or("closed its output".to_owned(), |exit| exit.to_string());
        let last_words = process.last_words().await;
        reply::defect(
            format!("The tool's process {how}. The next call restarts it.{last_words}"),
            &how,
        )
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
