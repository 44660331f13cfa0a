//! Reads a line as a message. rmcp's own transport drops a line that is not JSON in silence, and
//! ends the session on a stray first message; this one answers and goes on.

use rmcp::model::{CallToolRequest, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::transport::excess;

const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;

pub fn refusal(line: &[u8], code: i32, message: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id_of(line), "error": {"code": code, "message": message}})
}

/// A message, nothing worth an answer, or the error to send back.
pub fn parse(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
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
