//! The calls that a server's process is working on. They go straight to its input, past rmcp's
//! session, which keeps the handshake and the lists.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, JsonObject, NumberOrString, ProgressToken, RequestId,
    RequestMetaObject, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::lock;
use super::pace::Pace;

/// Far above rmcp's own, and within the 32 bits that some servers keep of an id.
const IDS: std::ops::Range<i64> = 1_000_000_000..2_000_000_000;

/// How long a process that has closed its input may take to answer what it has read.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// Small lines that are waiting go out in one write.
const BATCH_BYTES: usize = 1 << 16;

pub type Response = Result<ServerResult, ServiceError>;

#[derive(Clone, Copy)]
pub struct ToolCall<'a> {
    pub name: &'a str,
    pub arguments: &'a JsonObject,
    /// Recorded exchanges, from which a pack is to answer its HTTP requests.
    pub http: Option<&'a [Value]>,
}

pub struct Calls {
    /// A task writes them, so that a caller which gives up leaves no half line.
    lines: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the connection has ended.
    open: Mutex<Option<Open>>,
    pub closed: CancellationToken,
    pace: Pace,
}

#[derive(Default)]
struct Open {
    callers: HashMap<i64, oneshot::Sender<Response>>,
    count: i64,
}

#[derive(Serialize)]
struct Message<'a> {
    jsonrpc: &'static str,
    id: i64,
    method: &'static str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(rename = "_meta")]
    meta: Meta<'a>,
    name: &'a str,
    arguments: &'a JsonObject,
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(rename = "toolmend/http", skip_serializing_if = "Option::is_none")]
    http: Option<&'a [Value]>,
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<i64>,
}

impl Calls {
    pub fn new(input_of_server: impl AsyncWrite + Send + Unpin + 'static) -> Arc<Self> {
        let (lines, waiting) = mpsc::unbounded_channel();
        let calls = Arc::new(Self {
            lines,
            open: Some(Open::default()).into(),
            closed: CancellationToken::new(),
            pace: Pace::new(),
        });
        tokio::spawn(write_lines(waiting, input_of_server, Arc::downgrade(&calls)));
        calls
    }

    pub fn write(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.lines.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// `None` if the connection has ended.
    pub fn send(&self, ToolCall { name, arguments, http }: ToolCall) -> Option<Pending<'_>> {
        let (caller, response) = oneshot::channel();
        let (is_alone, id) =
            lock(&self.open).as_mut().map(|open| (open.callers.is_empty(), open.add(caller)))?;
        let pending = Pending::Direct(Direct { calls: self, id, is_alone, response });
        let params = Params { meta: Meta { http, progress_token: Some(id) }, name, arguments };
        self.write(&Message { jsonrpc: "2.0", id, method: "tools/call", params }).ok()?;
        Some(pending)
    }

    /// Whoever waits for the response with this id. Some servers send a number back as a string.
    pub fn take_caller(&self, id: &RequestId) -> Option<oneshot::Sender<Response>> {
        let id = match id {
            NumberOrString::Number(id) => *id,
            NumberOrString::String(id) => id.parse().ok()?,
        };
        lock(&self.open).as_mut()?.callers.remove(&id)
    }

    /// Tells every caller that no response will come.
    pub fn close(&self) {
        lock(&self.open).take();
        self.closed.cancel();
    }

    /// False once a write has failed.
    pub fn can_write(&self) -> bool {
        !self.lines.is_closed()
    }
}

impl Open {
    fn add(&mut self, caller: oneshot::Sender<Response>) -> i64 {
        let id = IDS.start + self.count % (IDS.end - IDS.start);
        self.count += 1;
        self.callers.insert(id, caller);
        id
    }
}

async fn write_lines(
    mut lines: mpsc::UnboundedReceiver<Vec<u8>>,
    mut output: impl AsyncWrite + Unpin,
    calls: Weak<Calls>,
) {
    while let Some(mut batch) = lines.recv().await {
        while batch.len() < BATCH_BYTES
            && let Ok(next) = lines.try_recv()
        {
            batch.extend(next);
        }
        if output.write_all(&batch).await.is_err() {
            drop(lines);
            tokio::time::sleep(LAST_ANSWERS).await;
            return calls.upgrade().iter().for_each(|calls| calls.close());
        }
    }
}

/// A call that has been sent.
pub enum Pending<'a> {
    Direct(Direct<'a>),
    InSession(Box<RequestHandle<RoleClient>>),
}

pub struct Direct<'a> {
    calls: &'a Calls,
    id: i64,
    is_alone: bool,
    response: oneshot::Receiver<Response>,
}

impl Drop for Direct<'_> {
    fn drop(&mut self) {
        self.calls.take_caller(&RequestId::Number(self.id));
    }
}

impl Pending<'_> {
    /// For a server on HTTP, or one that wants its session described in each request.
    pub async fn in_session(peer: &Peer<RoleClient>, call: ToolCall<'_>) -> Option<Self> {
        let mut params = CallToolRequestParams::new(call.name.to_owned());
        params.arguments = Some(call.arguments.clone());
        let meta = json!(Meta { http: call.http, progress_token: None });
        params.meta = serde_json::from_value::<RequestMetaObject>(meta).ok();
        let request = CallToolRequest::new(params).into();
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        Some(Self::InSession(Box::new(sent.await.ok()?)))
    }

    pub fn progress_token(&self) -> ProgressToken {
        match self {
            Self::Direct(call) => ProgressToken(NumberOrString::Number(call.id)),
            Self::InSession(handle) => handle.progress_token.clone(),
        }
    }

    /// `None` if the connection ends first.
    pub async fn response(&mut self) -> Option<Response> {
        match self {
            Self::Direct(call) => call.calls.pace.receive(&mut call.response, call.is_alone).await,
            Self::InSession(handle) => (&mut handle.rx).await.ok(),
        }
    }

    pub fn cancel(self, reason: Option<&str>) {
        match self {
            Self::Direct(call) => {
                let mut params = json!({"requestId": call.id});
                reason.inspect(|&reason| params["reason"] = reason.into());
                let method = "notifications/cancelled";
                let _ = call
                    .calls
                    .write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
            }
            Self::InSession(handle) => drop(tokio::spawn(handle.cancel(reason.map(Into::into)))),
        }
    }
}
