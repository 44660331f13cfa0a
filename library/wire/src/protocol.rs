//! The messages, and what differs between MCP's versions.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Object, Outcome, Server};

/// Oldest first.
const VERSIONS: [&str; 5] =
    ["2024-11-05", "2025-03-26", "2025-06-18", LAST_WITH_SESSIONS, STATELESS];
const LAST_WITH_SESSIONS: &str = "2025-11-25";

/// From this one on there is no `initialize`, and each request names its version.
const STATELESS: &str = "2026-07-28";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

const NOT_FOUND: i32 = -32002;
const INVALID_PARAMS: i32 = -32602;

/// A JSON-RPC error.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl Refusal {
    fn new(code: i32, message: String) -> Self {
        Self { code, message, data: None }
    }

    pub fn invalid(message: String) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn internal(message: String) -> Self {
        Self::new(-32603, message)
    }

    pub fn no_resource(uri: &str) -> Self {
        Self::new(NOT_FOUND, format!("There is no resource {uri}."))
    }

    pub fn no_method(method: &str) -> Self {
        Self::new(-32601, format!("There is no method `{method}`."))
    }

    pub(crate) fn unreadable(error: &serde_json::Error) -> Self {
        let code = if error.is_data() { -32600 } else { -32700 };
        Self::new(code, format!("The message is not a JSON-RPC request: {error}."))
    }
}

/// Its `params` are read apart, so that a fault in them is answered under its id.
#[derive(Deserialize)]
pub struct Envelope<'a> {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl Envelope<'_> {
    pub fn params(&self) -> Result<Object, Refusal> {
        let params = self.params.map_or(Ok(Object::new()), |raw| serde_json::from_str(raw.get()));
        params.map_err(|error| Refusal::invalid(format!("`params` cannot be read: {error}.")))
    }
}

#[derive(Serialize)]
pub struct Response<'a> {
    jsonrpc: &'static str,
    id: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Refusal>,
}

impl<'a> Response<'a> {
    pub fn new(id: &'a Value, outcome: &'a Outcome) -> Self {
        Self { jsonrpc: "2.0", id, result: outcome.as_ref().ok(), error: outcome.as_ref().err() }
    }
}

/// The form that a request's answer must have.
#[derive(Clone, Copy)]
pub enum Dialect {
    Session,
    Stateless { is_cacheable: bool },
}

impl Dialect {
    pub fn of(method: &str, meta: &Value) -> Result<Self, Refusal> {
        match meta[VERSION_KEY].as_str() {
            Some(STATELESS) => {
                let is_read = matches!(method, "resources/read" | "server/discover");
                Ok(Self::Stateless { is_cacheable: is_read || method.ends_with("/list") })
            }
            Some(asked) if !VERSIONS.contains(&asked) => Err(Refusal {
                data: Some(json!({"requested": asked, "supported": VERSIONS}).into()),
                ..Refusal::new(-32022, "Unsupported protocol version".to_owned())
            }),
            _ => Ok(Self::Session),
        }
    }

    pub fn shape(self, mut outcome: Outcome) -> Outcome {
        let Self::Stateless { is_cacheable } = self else { return outcome };
        match &mut outcome {
            Ok(result) => {
                result["resultType"] = "complete".into();
                if is_cacheable {
                    result["ttlMs"] = 0.into();
                    result["cacheScope"] = "private".into();
                }
            }
            Err(refusal) if refusal.code == NOT_FOUND => refusal.code = INVALID_PARAMS,
            Err(_) => {}
        }
        outcome
    }
}

/// The answer to a request that is the same for every pack.
pub fn usual_answer(server: &dyn Server, method: &str, params: &Object) -> Option<Value> {
    Some(match method {
        "initialize" => {
            let asked = params.get("protocolVersion").and_then(Value::as_str);
            let version = asked.filter(|asked| VERSIONS.contains(asked) && *asked < STATELESS);
            json!({
                "protocolVersion": version.unwrap_or(LAST_WITH_SESSIONS),
                "capabilities": server.capabilities(),
                "serverInfo": server.identity(),
            })
        }
        "server/discover" => json!({
            "supportedVersions": VERSIONS,
            "capabilities": server.capabilities(),
            "_meta": {"io.modelcontextprotocol/serverInfo": server.identity()},
        }),
        "ping" => json!({}),
        "resources/templates/list" => json!({"resourceTemplates": []}),
        "completion/complete" => json!({"completion": {"values": []}}),
        _ => return None,
    })
}
