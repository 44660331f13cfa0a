//! One HTTP request to a model.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Body, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::oneshot;
use toolmend_runtime::settings::Provider;
use toolmend_runtime::{LocalBoxed, http};

use crate::endpoint::Endpoint;
use crate::error::Asked;
use crate::events::Events;
use crate::wire::Wire;
use crate::{Cause, Cost, ModelError};

const REQUEST_DEADLINE: Duration = Duration::from_secs(600);

/// Less than servers allow. A request on a connection that is just being closed would count as lost.
const IDLE_TIME: Duration = Duration::from_secs(4);

const MAX_REPLY_BYTES: usize = 8 << 20;

/// Each token comes wrapped in an event, so a stream is far longer than its reply.
const MAX_STREAM_BYTES: usize = 4 * MAX_REPLY_BYTES;

/// Runs once the connection stands, before the request leaves. False keeps it from leaving.
pub type BeforeSending<'a> = &'a dyn Fn() -> LocalBoxed<'a, bool>;

pub struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    pub connections: &'a OnceLock<reqwest::Client>,
    pub wire: &'a dyn Wire,
    pub asked: Asked<'a>,
    pub began: Instant,
    pub before_sending: BeforeSending<'a>,
}

impl Exchange<'_> {
    /// The whole reply. `on_text` gets its text as that arrives.
    pub async fn post(
        &self,
        request: &Value,
        on_text: &mut impl FnMut(&str),
    ) -> Result<Value, ModelError> {
        let response = self.send(request).await?;
        let format = response.headers().get(CONTENT_TYPE);
        if format.is_some_and(|format| format.as_bytes().starts_with(b"text/event-stream")) {
            return self.assemble(response, on_text).await;
        }
        // Some proxies answer in one piece, whatever they are asked.
        let whole = self.parse(&read(response).await?)?;
        self.wire.reply(&whole, 0).inspect(|reply| on_text(&reply.text));
        Ok(whole)
    }

    /// Puts a stream together as the reply that the API would have sent whole.
    async fn assemble(
        &self,
        mut response: Response,
        on_text: &mut impl FnMut(&str),
    ) -> Result<Value, ModelError> {
        let (mut assembly, mut events) = (self.wire.assembly(), Events::default());
        let (mut received, mut is_done, mut is_open) = (0, false, true);
        while is_open && !is_done {
            let chunk = response.chunk().await.map_err(ModelError::from_transport)?;
            is_open = chunk.is_some();
            // The last event may lack its blank line.
            let bytes = chunk.as_deref().unwrap_or(b"\n\n");
            received += bytes.len();
            if received > MAX_STREAM_BYTES {
                return Err(ModelError::garbled("it has no end"));
            }
            for data in events.feed(bytes) {
                is_done |= data == "[DONE]";
                if !is_done {
                    on_text(&assembly.add(&self.parse(&data)?).unwrap_or_default());
                }
            }
        }
        assembly.finish(is_done).ok_or_else(|| ModelError::garbled("the stream ended early"))
    }

    /// Reads a whole reply or one event.
    fn parse(&self, text: &str) -> Result<Value, ModelError> {
        let reply = serde_json::from_str(text)
            .map_err(|_| ModelError::not_json(text, self.began.elapsed()))?;
        ModelError::inside(&reply, self.asked).map_or(Ok(reply), Err)
    }

    /// Returns once a successful reply has begun.
    async fn send(&self, body: &Value) -> Result<Response, ModelError> {
        let endpoint = self.endpoint;
        let misconfigured = |message| ModelError::new(Cause::Setup, message, Cost::Nothing);
        let http = match self.connections.get() {
            Some(kept) => kept,
            None => {
                let new = http::client_for(&endpoint.base_url, &endpoint.network)
                    .map_err(|error| misconfigured(format!("{error:#}")))?
                    .connect_timeout(Duration::from_secs(15))
                    .timeout(REQUEST_DEADLINE)
                    .pool_idle_timeout(IDLE_TIME);
                let new = new.build().map_err(ModelError::from_transport)?;
                self.connections.get_or_init(|| new)
            }
        };
        let mut request = http.post(endpoint.url(self.wire.path()));
        if let Some((name, key)) = endpoint.key_header() {
            let key = HeaderValue::try_from(key).map_err(|_| {
                misconfigured(format!("the key is not one line of text. {}", endpoint.key_advice))
            })?;
            request = request.header(name, key);
        }
        if endpoint.provider == Provider::Anthropic {
            request = request.header("anthropic-version", "2026-10-21");
        }

        let response = self.send_json(request, body).await.map_err(ModelError::from_transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds = |header: &str, scale: f64| {
            let number: f64 = response.headers().get(header)?.to_str().ok()?.parse().ok()?;
            Duration::try_from_secs_f64(number * scale).ok()
        };
        let wait = seconds("retry-after-ms", 0.001).or(seconds("retry-after", 1.0));
        let status = response.status().as_u16();
        let body = read(response).await.unwrap_or_default();
        Err(ModelError::from_status(status, wait, &body, self.asked))
    }

    /// The connection asks for the body when it is ready to send it.
    async fn send_json(&self, request: RequestBuilder, body: &Value) -> reqwest::Result<Response> {
        let ((ask, is_asked), (allow, is_allowed)) = (oneshot::channel(), oneshot::channel());
        let body = body.to_string();
        let request = request.header(CONTENT_TYPE, "application/json");
        let request = request.header(CONTENT_LENGTH, body.len());
        let held_back = futures_util::stream::once(async move {
            let _ = ask.send(());
            is_allowed.await.map(|()| body)
        });
        let let_go = async move {
            if is_asked.await.is_ok() && (self.before_sending)().await {
                let _ = allow.send(());
            }
        };
        let mut sending = std::pin::pin!(request.body(Body::wrap_stream(held_back)).send());
        tokio::select! {
            response = &mut sending => response,
            () = let_go => sending.await,
        }
    }
}

async fn read(mut response: Response) -> Result<String, ModelError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(ModelError::from_transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(ModelError::garbled("it has no end"));
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}
