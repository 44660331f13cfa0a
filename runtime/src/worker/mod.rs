//! A client session with one MCP server process.

mod calls;
mod contract;
mod outcome;
mod pace;
mod pipes;
mod process;
mod session;
mod sieve;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rmcp::model::ProgressNotificationParam;
use rmcp::transport::IntoTransport;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::{Notify, OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use toolmend_core::case::Case;
use toolmend_core::process::{Command, Exit};
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_sandbox::Jail;

pub use self::calls::ToolCall;
use self::calls::{Calls, Pending};
pub use self::contract::Contract;
pub use self::outcome::{CallEnd, Called, StartFailure};
use self::process::Process;
pub use self::session::Greeting;
use self::session::{Listener, Session};
use crate::listing::Listing;
use crate::logs::Log;
use crate::{Boxed, marks};

const START_DEADLINE: Duration = Duration::from_secs(30);

/// How a caller follows and stops its call.
pub struct CallControl {
    pub deadline: Duration,
    pub cancellation: CancellationToken,
    pub progress: Option<mpsc::Sender<ProgressNotificationParam>>,
}

/// Each call holds an `Arc` of its worker, so a replaced worker ends with its last call.
pub struct Worker {
    session: Session,
    /// Where calls can bypass the session.
    calls: Option<Arc<Calls>>,
    /// Its state is its user's, so a slow call is cancelled and it is kept.
    is_mounted: bool,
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
    pub fn start(
        jail: Arc<Jail>,
        command: Command,
        patience: Option<Duration>,
        log: Option<Log>,
    ) -> Boxed<'static, Result<Self, StartFailure>> {
        Box::pin(Self::spawn(jail, command, patience, log))
    }

    async fn spawn(
        jail: Arc<Jail>,
        command: Command,
        patience: Option<Duration>,
        log: Option<Log>,
    ) -> Result<Self, StartFailure> {
        let mut greeting = Greeting::Initialize;
        let mut refusal = None;
        loop {
            let (process, pipes) = Process::start(jail.clone(), command.clone(), log.clone())?;
            let calls = (greeting == Greeting::Initialize).then(|| pipes.calls.clone());
            let connected = tokio::select! {
                connected = Self::connect(pipes, greeting, patience) => connected,
                exit = process.ended() => Err(anyhow!("it {exit}")),
            };
            match connected {
                Ok(worker) => return Ok(Self { process: Some(process), calls, ..worker }),
                Err(error) if refusal.is_none() && session::is_refusal(&error) => {
                    (greeting, refusal) = (Greeting::Discover, Some(error));
                }
                Err(error) if refusal.is_none() && session::is_hangup(&error) => {
                    let how = process
                        .ended_soon()
                        .await
                        .map_or("closed its output".into(), |it| it.to_string());
                    return Err(process.failure(anyhow!("it {how}")).await);
                }
                Err(error) => return Err(process.failure(refusal.unwrap_or(error)).await),
            }
        }
    }

    /// Connects to a server that is running already.
    pub async fn connect<E, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        greeting: Greeting,
        patience: Option<Duration>,
    ) -> Result<Self>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let session =
            session::open(transport, greeting, patience.unwrap_or(START_DEADLINE)).await?;
        Ok(Self {
            session,
            calls: None,
            is_mounted: false,
            process: None,
            retired: AtomicBool::new(false),
            has_hung: AtomicBool::new(false),
            unanswered: AtomicUsize::new(0),
            died_in_company: OnceLock::new(),
            awaited: tokio::sync::RwLock::default(),
            contracts: OnceCell::new(),
        })
    }

    pub fn mounted(self) -> Self {
        Self { is_mounted: true, ..self }
    }

    /// Lets its running calls finish, and has the next one start another process.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Ends its process as soon as nobody waits for a call.
    pub async fn end_when_idle(&self) {
        let _idle = self.awaited.write().await;
        self.end_now();
    }

    pub fn end_now(&self) {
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
        let is_deaf = self.calls.as_ref().is_some_and(|calls| !calls.can_write());
        !(exited
            || is_deaf
            || self.retired.load(Ordering::Relaxed)
            || self.peer().is_transport_closed())
    }

    pub fn is_remote(&self) -> bool {
        self.process.is_none()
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
        let info = peer.peer_info();
        let offers = info.as_ref().map(|info| info.capabilities.clone()).unwrap_or_default();
        let instructions = info.and_then(|info| info.instructions.clone());
        let list = async {
            peer.clear_response_cache().await;
            let mut listing = Listing { instructions, ..Listing::default() };
            if offers.tools.is_some() || (offers.resources.is_none() && offers.prompts.is_none()) {
                listing.tools = peer.list_all_tools().await?;
            }
            let (has_resources, has_prompts) =
                (offers.resources.is_some(), offers.prompts.is_some());
            let (resources, templates, prompts) = tokio::join!(
                outcome::or_none(has_resources, peer.list_all_resources()),
                outcome::or_none(has_resources, peer.list_all_resource_templates()),
                outcome::or_none(has_prompts, peer.list_all_prompts()),
            );
            (listing.resources, listing.prompts) = (resources?, prompts?);
            // Many servers with resources lack this method.
            listing.resource_templates = templates.unwrap_or_default();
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
        self.call_case(case, Some(&case.http), deadline).await
    }

    /// The same with the real network, where its jail has one.
    pub async fn call_live(&self, case: &Case, deadline: Duration) -> Reply {
        self.call_case(case, None, deadline).await
    }

    async fn call_case(
        &self,
        case: &Case,
        http: Option<&[serde_json::Value]>,
        deadline: Duration,
    ) -> Reply {
        let call = ToolCall { name: &case.tool, arguments: &case.arguments, http };
        let control =
            CallControl { deadline, cancellation: CancellationToken::new(), progress: None };
        let contract = self.contract(&case.tool).await;
        let Called { mut result, end } = self.call(call, control).await;
        if let Some(contract) = contract {
            result = contract.judge(&case.arguments, result);
        }
        Reply { timed_out: end == CallEnd::TimedOut, ..marks::reply_of(&result) }
    }

    /// Whatever goes wrong, the caller gets a tool result.
    pub async fn call(&self, call: ToolCall<'_>, control: CallControl) -> Called {
        let _awaited = self.awaited.read().await;
        self.unanswered.fetch_add(1, Ordering::Relaxed);
        let sent = match &self.calls {
            Some(calls) => calls.send(call),
            None => Box::pin(Pending::in_session(self.peer(), call)).await,
        };
        // It was dead already, so this call is not the cause.
        let Some(mut pending) = sent else {
            self.died_in_company.get_or_init(|| true);
            return self.crash().await;
        };
        let listeners = &self.session.service().progress;
        let sign_of_life = Arc::new(Notify::new());
        let token = (self.is_mounted || control.progress.is_some()).then(|| {
            let listener =
                Listener { caller: control.progress, sign_of_life: sign_of_life.clone() };
            lock(listeners).insert(pending.progress_token(), listener);
            pending.progress_token()
        });
        let silence = async {
            while tokio::time::timeout(control.deadline, sign_of_life.notified()).await.is_ok() {}
        };
        let called = tokio::select! {
            biased;
            response = pending.response() => match response.and_then(outcome::result_of) {
                Some(result) => {
                    self.unanswered.fetch_sub(1, Ordering::Relaxed);
                    Called { result, end: CallEnd::Answered }
                }
                None => self.crash().await,
            },
            // A grandchild that holds the pipe open would hide the death.
            _ = self.ended() => self.crash().await,
            () = control.cancellation.cancelled() => {
                pending.cancel(None);
                Called { result: marks::cancelled(), end: CallEnd::Cancelled }
            }
            () = silence, if self.is_mounted => {
                pending.cancel(Some("It took too long."));
                Called { result: marks::too_slow(control.deadline), end: CallEnd::Cancelled }
            }
            () = tokio::time::sleep(control.deadline), if !self.is_mounted => self.hang(control.deadline),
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
        if self.is_mounted && ended == Some(Exit::Lost) {
            let text = "The server was restarted, so the call may not have been carried out.";
            return Called {
                result: marks::failure(ReplyKind::Upstream, text),
                end: CallEnd::Cancelled,
            };
        }
        let how = ended.map_or("closed its output".to_owned(), |exit| exit.to_string());
        let last_words = process.last_words().await;
        let text = format!("The tool's process {how}. The next call restarts it.{last_words}");
        Called { result: marks::defect(text, &how), end: CallEnd::Died { in_company } }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
