//! MCP on standard input and output. rmcp's own transport drops a line that is not JSON in
//! silence, and ends the session on a stray first message; this one answers and goes on.

use std::sync::Arc;

use anyhow::Result;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage,
    JsonRpcRequest, ServerJsonRpcMessage,
};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use rmcp::{RoleServer, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::pressure::{MAX_REQUESTS, Pressure};
use super::{MAX_MESSAGE_BYTES, ServeFuture, excess};
use crate::gateway::Gateway;
use crate::handler::Handler;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// Returns when the input ends.
pub fn serve_stdio(gateway: Arc<Gateway>) -> ServeFuture {
    Box::pin(serve(gateway))
}

async fn serve(gateway: Arc<Gateway>) -> Result<()> {
    let (input, output) = stdio_pipes();
    let lines = Lines {
        input: BufReader::with_capacity(1 << 16, input),
        line: Vec::new(),
        output: Arc::new(Mutex::new(output)),
        pressure: Pressure::default(),
        must_yield: false,
    };
    let session = async {
        match Handler::new(gateway.clone()).serve(lines).await {
            Ok(session) => Ok(session.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    };
    tokio::select! {
        ended = session => ended,
        () = gateway.sources().keep_current() => Ok(()),
    }
}

struct Lines {
    input: BufReader<StdioReader>,
    /// Kept here, since `receive` may be cancelled in the middle of a line.
    line: Vec<u8>,
    output: Arc<Mutex<StdioWriter>>,
    pressure: Pressure,
    /// rmcp starts a task for each notification, and a flood of them must not outrun those.
    must_yield: bool,
}

impl Lines {
    /// The next line, cut to one byte over the limit.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let available = self.input.fill_buf().await.ok()?;
            let end = available.iter().position(|&byte| byte == b'\n');
            let taken = end.map_or(available.len(), |end| end + 1);
            let room = (MAX_MESSAGE_BYTES + 1).saturating_sub(self.line.len());
            self.line.extend_from_slice(&available[..taken.min(room)]);
            self.input.consume(taken);
            if end.is_some() || taken == 0 {
                return Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty());
            }
        }
    }

    fn account_for(&mut self, message: &ClientJsonRpcMessage, bytes: usize) {
        match message {
            JsonRpcMessage::Request(request) => self.pressure.open(&request.id, bytes),
            JsonRpcMessage::Notification(sent) => {
                self.must_yield = true;
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    cancelled.params.request_id.iter().for_each(|id| self.pressure.cancel(id));
                }
            }
            _ => {}
        }
    }

    fn write(
        &self,
        line: serde_json::Result<Vec<u8>>,
    ) -> impl Future<Output = std::io::Result<()>> + use<> {
        let output = self.output.clone();
        let held = self.pressure.hold(line.as_ref().map_or(0, Vec::len));
        async move {
            let _held = held;
            let mut line = line?;
            line.push(b'\n');
            let mut output = output.lock().await;
            output.write_all(&line).await?;
            output.flush().await
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = std::io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            _ => None,
        };
        let (written, pressure) = (self.write(serde_json::to_vec(&message)), self.pressure.clone());
        async move {
            let written = written.await;
            answered.iter().for_each(|id| pressure.answer(id));
            written
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.must_yield {
                tokio::task::yield_now().await;
                self.must_yield = false;
            }
            self.pressure.room().await;
            let line = self.next_line().await?;
            let parsed = parse(&line).and_then(|message| match &message {
                Some(JsonRpcMessage::Request(JsonRpcRequest { request: ClientRequest::CallToolRequest(_), .. }))
                    if self.pressure.is_over_limit() =>
                {
                    let text = format!("Too many calls are running: the limit is {MAX_REQUESTS}, or 32 MB. Wait or cancel some.");
                    Err(refusal(&line, INVALID_REQUEST, text))
                }
                _ => Ok(message),
            });
            match parsed {
                Ok(Some(message)) => {
                    self.account_for(&message, line.len());
                    return Some(message);
                }
                Ok(None) => {}
                // Spawned, so that it is written whole even if this future is dropped.
                Err(refusal) => drop(tokio::spawn(self.write(serde_json::to_vec(&refusal))).await),
            }
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.output.lock().await.flush().await
    }
}

fn refusal(line: &[u8], code: i32, message: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id_of(line), "error": {"code": code, "message": message}})
}

/// A message, nothing worth an answer, or the error to send back.
fn parse(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
    let refuse = |code: i32, message: String| refusal(line, code, message);
    if let Some(excess) = excess(line) {
        return Err(refuse(INVALID_REQUEST, excess));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    // rmcp would first try, and fail, to read a call as each of a dozen other requests.
    if let Ok(call) = serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        return Ok(Some(JsonRpcMessage::request(call.request.into(), call.id)));
    }
    let error = match serde_json::from_slice(line) {
        // The gateway sends no requests, so no response can be meant for it.
        Ok(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) => return Ok(None),
        Ok(message) => return Ok(Some(message)),
        Err(_) if line.is_empty() => return Ok(None),
        Err(error) => error,
    };
    match serde_json::from_slice::<Value>(line) {
        Err(_) => Err(refuse(PARSE_ERROR, format!("The message is not JSON, or nests over 128 levels deep: {error}."))),
        Ok(Value::Array(_)) => Err(refuse(INVALID_REQUEST, "Batches are not supported. Send one message a line.".into())),
        Ok(notification) if notification["method"].is_string() && notification.get("id").is_none() => Ok(None),
        Ok(_) => Err(refuse(INVALID_REQUEST, "The message is not a JSON-RPC 2.0 request: check `jsonrpc`, `id`, `method` and `params`.".into())),
    }
}

/// The id of a message that could not be read, so that its sender is not left waiting.
fn id_of(line: &[u8]) -> Value {
    #[derive(Deserialize)]
    struct Envelope {
        id: Value,
    }
    // Skipping a value has no depth limit. A message that was cut is closed before its `params`.
    let params = line
        .windows(9)
        .take(512)
        .position(|window| window == b",\"params\"" || window == b", \"params");
    let head = params.map(|end| [&line[..end], b"}"].concat()).unwrap_or_default();
    let envelope =
        serde_json::from_slice::<Envelope>(line).or_else(|_| serde_json::from_slice(&head));
    envelope
        .map(|envelope| envelope.id)
        .ok()
        .filter(|id| id.is_string() || id.is_number())
        .unwrap_or_default()
}
