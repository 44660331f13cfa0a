//! Streamable HTTP at `/mcp`.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rmcp::model::{Implementation, InitializeRequestParams, ProtocolVersion};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::store::{
    SessionState, SessionStore, SessionStoreError,
};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use toolmend_runtime::settings::{Config, Settings};

use super::access::{self, Caller};
use super::{MAX_MESSAGE_BYTES, ServeFuture, excess};
use crate::gateway::Gateway;
use crate::handler::Handler;

const REMEMBERED_ENDED_SESSIONS: usize = 1000;

pub struct HttpServer {
    listeners: Vec<TcpListener>,
    address: SocketAddr,
    token: Option<Arc<str>>,
}

impl HttpServer {
    /// Without `host`, listens on both loopbacks, since `localhost` may mean either.
    pub async fn bind(host: Option<IpAddr>, port: u16, token: Option<&str>) -> Result<Self> {
        let wanted = SocketAddr::new(host.unwrap_or(Ipv4Addr::LOCALHOST.into()), port);
        ensure!(
            wanted.ip().is_loopback() || token.is_some(),
            "listening on {} would let other machines call the tools. Set TOOLMEND_TOKEN first",
            wanted.ip()
        );
        let first = TcpListener::bind(wanted).await;
        let first = first.with_context(|| {
            format!("cannot listen on {wanted}. Choose another port with --port")
        })?;
        let address = first.local_addr()?;
        let mut listeners = vec![first];
        if host.is_none() {
            match TcpListener::bind((Ipv6Addr::LOCALHOST, address.port())).await {
                Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                    anyhow::bail!(
                        "another program listens on [::1]:{}. Choose another port with --port",
                        address.port()
                    )
                }
                // The machine may have no IPv6.
                second => listeners.extend(second.ok()),
            }
        }
        Ok(Self { listeners, address, token: token.map(Into::into) })
    }

    pub fn url(&self) -> String {
        match self.address.ip() == Ipv4Addr::LOCALHOST {
            true => format!("http://localhost:{}/mcp", self.address.port()),
            false => format!("http://{}/mcp", self.address),
        }
    }

    pub fn serve(self, gateway: Arc<Gateway>) -> ServeFuture {
        Box::pin(self.run(gateway))
    }

    async fn run(self, gateway: Arc<Gateway>) -> Result<()> {
        let mut sessions = LocalSessionManager::default();
        // Finished requests are kept and scanned one by one for this long.
        sessions.session_config.completed_cache_ttl = Duration::from_millis(200);
        // An idle session must stay, to be told of new tools.
        sessions.session_config.keep_alive = Some(Duration::from_secs(12 * 3600));
        let for_handlers = gateway.clone();
        let service = StreamableHttpService::new(
            move || Ok(Handler::new(for_handlers.clone())),
            Arc::new(sessions),
            self.config(&gateway.settings()),
        );
        let router = Router::new()
            .nest_service("/mcp", service)
            .layer(axum::middleware::from_fn(limit_and_explain))
            .layer(axum::middleware::from_fn_with_state(self.token, access::check));

        let mut servers = tokio::task::JoinSet::new();
        for listener in self.listeners {
            servers.spawn(
                axum::serve(
                    listener,
                    router.clone().into_make_service_with_connect_info::<Caller>(),
                )
                .into_future(),
            );
        }
        tokio::select! {
            Some(ended) = servers.join_next() => Ok(ended??),
            () = gateway.sources().keep_current() => Ok(()),
        }
    }

    /// Host and Origin are checked so that a web page cannot reach the tools through the browser.
    fn config(&self, config: &Config) -> StreamableHttpServerConfig {
        let port = self.address.port();
        let own = self.address.to_string();
        let hosts = [
            format!("localhost:{port}"),
            format!("127.0.0.1:{port}"),
            format!("[::1]:{port}"),
            own,
        ];
        let Settings { allowed_hosts, allowed_origins, .. } = config.settings.clone();
        let origins = hosts.iter().map(|host| format!("http://{host}")).chain(allowed_origins);
        let mut config = StreamableHttpServerConfig::default()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_allowed_origins(origins)
            .enforce_origin_validation();
        config.session_store = Some(Arc::new(AnySession::default()));
        if self.address.ip().is_loopback() {
            config.allowed_hosts.push(self.address.ip().to_string());
            config.allowed_hosts.extend(allowed_hosts);
        } else {
            // Its names are not known here, and no web page has the token.
            config = config.disable_allowed_hosts();
        }
        config
    }
}

/// Refuses a message that is too large, and adds the remedy to rmcp's refusal of a caller.
async fn limit_and_explain(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, MAX_MESSAGE_BYTES).await else {
        let refusal = format!("The message is over the limit of {} MB.", MAX_MESSAGE_BYTES >> 20);
        return (StatusCode::PAYLOAD_TOO_LARGE, refusal).into_response();
    };
    if let Some(refusal) = excess(&body) {
        return (StatusCode::PAYLOAD_TOO_LARGE, refusal).into_response();
    }
    let response = next.run(Request::from_parts(head, Body::from(body))).await;
    if response.status() != StatusCode::FORBIDDEN {
        return response;
    }
    let said = to_bytes(response.into_body(), 1000).await.unwrap_or_default();
    let advice = "To allow it, add it to `allowed_hosts` or `allowed_origins` in toolmend's \
        settings, and start toolmend again.";
    let said = String::from_utf8_lossy(&said);
    (StatusCode::FORBIDDEN, format!("{}. {advice}\n", said.trim())).into_response()
}

/// Sessions hold no state, so an id from before a restart is as good as a new one. Some hosts
/// stall on the 404 that would tell them to start again.
#[derive(Default)]
struct AnySession {
    ended: Mutex<VecDeque<String>>,
}

#[async_trait::async_trait]
impl SessionStore for AnySession {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let ended = self
            .ended
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .any(|ended| ended == id);
        let client =
            InitializeRequestParams::new(Default::default(), Implementation::new("resumed", "0"));
        Ok((!ended).then(|| {
            SessionState::new(client.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE))
        }))
    }

    async fn store(&self, _: &str, _: &SessionState) -> Result<(), SessionStoreError> {
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        ended.truncate(REMEMBERED_ENDED_SESSIONS);
        ended.push_front(id.to_owned());
        Ok(())
    }
}
