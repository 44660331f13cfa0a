//! One HTTP request to a model, and what its failure means for money and for trying again.

use std::time::Duration;

use reqwest::Response;
use serde_json::Value;
use toolmend_core::text::one_line;
use toolmend_runtime::http;
use toolmend_runtime::settings::Provider;

use super::Client;

const REQUEST_DEADLINE: Duration = Duration::from_secs(600);
pub(super) const MAX_REPLY_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// Busy or unreachable: worth another try, perhaps after this long.
    Passing(Option<Duration>),
    /// A key, a name or credit is wrong, and a person must act.
    Setup,
    /// The model cannot call tools.
    NoTools,
    /// The server will never take this conversation.
    BadRequest,
    /// The reply was not in the API's format.
    Garbled,
}

#[derive(Debug)]
pub struct ModelError {
    pub cause: Cause,
    pub message: String,
    /// False only if the provider certainly charged nothing.
    pub may_have_cost: bool,
}

impl std::fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ModelError {}

impl ModelError {
    pub(super) fn garbled(body: &str) -> Self {
        let message = format!(
            "the model's reply is cut short or not in the API's format: {}",
            one_line(body, 200)
        );
        Self { cause: Cause::Garbled, message, may_have_cost: true }
    }

    pub(super) fn from_transport(error: reqwest::Error) -> Self {
        let unsent = error.is_connect() || error.is_builder();
        let what =
            if unsent { "cannot reach the model" } else { "the model's reply was cut short" };
        let message = format!("{what}: {:#}", anyhow::Error::from(error));
        Self { cause: Cause::Passing(None), message, may_have_cost: !unsent }
    }

    fn from_status(
        client: &Client,
        status: u16,
        retry_after: Option<Duration>,
        body: &str,
    ) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let said = json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(body);
        let lacks_tools = ["not support tools", "support tool use", "--jinja"];
        let (cause, advice) = match status {
            400 | 404 | 500 if lacks_tools.iter().any(|words| said.contains(words)) => {
                (Cause::NoTools, String::new())
            }
            401 | 403 => (Cause::Setup, format!(". Check {}", client.key_name)),
            402 => (Cause::Setup, ". Check the account's credit".to_owned()),
            300..400 | 404 | 405 => {
                (Cause::Setup, ". Check `model.name` and `model.base_url`".to_owned())
            }
            408 | 409 | 429 | 500.. => (Cause::Passing(retry_after), String::new()),
            _ => (Cause::BadRequest, String::new()),
        };
        Self {
            cause,
            message: format!(
                "the model's server answered {status}: {}{advice}",
                one_line(said, 300)
            ),
            may_have_cost: status >= 500 && !matches!(status, 503 | 529) && cause != Cause::NoTools,
        }
    }
}

pub(super) async fn post(client: &Client, body: &Value) -> Result<Value, ModelError> {
    parse(client, &read(send(client, body).await?).await?)
}

/// Reads a whole reply or one event. Either may report an error under status 200.
pub(super) fn parse(client: &Client, text: &str) -> Result<Value, ModelError> {
    let reply: Value = serde_json::from_str(text).map_err(|_| ModelError::garbled(text))?;
    if reply["error"].is_object() {
        let status = reply["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
        let error = ModelError::from_status(client, status.unwrap_or(500), None, text);
        return Err(ModelError { may_have_cost: true, ..error });
    }
    Ok(reply)
}

/// Returns once a successful reply has begun.
pub(super) async fn send(client: &Client, body: &Value) -> Result<Response, ModelError> {
    let misconfigured = |error| ModelError {
        cause: Cause::Setup,
        message: format!("{error:#}"),
        may_have_cost: false,
    };
    let http = http::client_for(&client.base_url, &client.network).map_err(misconfigured)?;
    let http = http.connect_timeout(Duration::from_secs(15)).timeout(REQUEST_DEADLINE);
    let url = client.wire().url(client.base_url.as_str().trim_end_matches('/'));
    let mut request = http.build().map_err(ModelError::from_transport)?.post(url).json(body);
    if let Some(key) = &client.key {
        request = request.bearer_auth(key);
    }
    if client.provider == Provider::Anthropic {
        request = request.header("anthropic-version", "2026-10-21");
    }

    let response = request.send().await.map_err(ModelError::from_transport)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let seconds = |header: &str, scale: f64| {
        let number: f64 = response.headers().get(header)?.to_str().ok()?.parse().ok()?;
        Duration::try_from_secs_f64(number * scale).ok()
    };
    let retry_after = seconds("retry-after-ms", 0.001).or(seconds("retry-after", 1.0));
    let status = response.status().as_u16();
    Err(ModelError::from_status(
        client,
        status,
        retry_after,
        &read(response).await.unwrap_or_default(),
    ))
}

pub(super) async fn read(mut response: Response) -> Result<String, ModelError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(ModelError::from_transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(ModelError::garbled("it has no end"));
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}
