//! Takes an ordinary call from its line to the gateway and back, past rmcp's session.
//!
//! Any line that is unusual or wrong is left to the ordinary path, which gives the protocol's errors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rmcp::model::{
    CallToolRequestMethod, CallToolResult, JsonObject, JsonRpcVersion2_0, ProgressNotification,
    ProtocolVersion, RequestId, RequestMetaObject, ServerJsonRpcMessage, ServerResult,
};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::streams::Output;
use crate::gateway::Gateway;
use crate::transport::excess;

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub struct ShortPath {
    gateway: Arc<Gateway>,
    output: Output,
    session: OnceLock<Session>,
    running: Mutex<HashMap<RequestId, CancellationToken>>,
    /// Each call holds it for reading, until its answer is written.
    busy: Arc<RwLock<()>>,
}

enum Session {
    Initialized(Peer<RoleServer>),
    /// Each request names its protocol version.
    Stateless,
}

pub struct Call {
    pub id: RequestId,
    params: Params,
    version: ProtocolVersion,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    #[serde(deserialize_with = "as_object")]
    params: Params,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    name: String,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(default, rename = "_meta")]
    meta: RequestMetaObject,
}

/// serde would also read a struct from an array.
fn as_object<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Params, D::Error> {
    struct Fields;
    impl<'de> serde::de::Visitor<'de> for Fields {
        type Value = Params;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<M: serde::de::MapAccess<'de>>(self, fields: M) -> Result<Params, M::Error> {
            Params::deserialize(serde::de::value::MapAccessDeserializer::new(fields))
        }
    }
    source.deserialize_map(Fields)
}

impl ShortPath {
    pub fn new(gateway: Arc<Gateway>, output: Output) -> Arc<Self> {
        let (session, running, busy) = Default::default();
        Arc::new(Self { gateway, output, session, running, busy })
    }

    /// It takes no call until the handshake is over.
    pub fn open(&self, peer: &Peer<RoleServer>) {
        self.session.get_or_init(|| match peer.peer_info() {
            Some(_) => Session::Initialized(peer.clone()),
            None => Session::Stateless,
        });
    }

    /// The call on this line, if it is an ordinary one.
    pub fn read(&self, line: &[u8]) -> Option<Call> {
        let session =
            self.session.get().filter(|_| line.starts_with(b"{") && excess(line).is_none())?;
        let Message { id, params, .. } = serde_json::from_slice(line).ok()?;
        let version = match session {
            Session::Initialized(peer) if !params.meta.contains_key(VERSION_KEY) => {
                peer.peer_info()?.protocol_version.clone()
            }
            _ => params.meta.protocol_version().filter(|version| {
                ProtocolVersion::KNOWN_VERSIONS.contains(version)
                    && params.meta.missing_required_keys(&ProtocolVersion::V_2026_07_28).is_empty()
            })?,
        };
        Some(Call { id, params, version })
    }

    pub fn start(self: &Arc<Self>, call: Call) {
        let (path, cancellation) = (self.clone(), CancellationToken::new());
        self.running().insert(call.id.clone(), cancellation.clone());
        let busy = self.busy.clone().try_read_owned();
        tokio::spawn(async move {
            path.answer(call, cancellation).await;
            drop(busy);
        });
    }

    pub fn cancel(&self, id: &RequestId) {
        self.running().remove(id).inspect(|call| call.cancel());
    }

    pub async fn all_answered(&self) {
        drop(self.busy.write().await);
    }

    async fn answer(&self, Call { id, params, version }: Call, cancellation: CancellationToken) {
        let tell = async |update| {
            if !cancellation.is_cancelled() {
                let update = ProgressNotification::new(update).into();
                let _ = self.output.send(&ServerJsonRpcMessage::notification(update)).await;
            }
        };
        let (Params { name, arguments, meta }, stop) = (params, cancellation.clone());
        let outcome = self
            .gateway
            .call_and_tell(&name, arguments, stop, meta.get_progress_token(), tell)
            .await;
        // A cancelled call gets no answer, and its id may be in use again.
        if cancellation.is_cancelled() || self.running().remove(&id).is_none() {
            return;
        }
        let written = self.output.send(&match outcome {
            Ok(result) => ServerJsonRpcMessage::response(shaped(result, &version), id),
            Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
        });
        // A host that has gone needs no answer.
        let _ = written.await;
    }

    fn running(&self) -> MutexGuard<'_, HashMap<RequestId, CancellationToken>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn shaped(result: CallToolResult, version: &ProtocolVersion) -> ServerResult {
    let mut result = ServerResult::CallToolResult(result);
    if version.as_str() >= ProtocolVersion::V_2026_07_28.as_str() {
        result.fill_missing_result_type();
    } else {
        result.strip_result_type_for_legacy_peer();
        result.strip_non_object_output_for_legacy_peer();
    }
    result
}
