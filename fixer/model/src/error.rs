//! Whose failure a failed request is, and what it cost.

use std::time::Duration;

use serde_json::Value;
use toolmend_core::text::one_line;

use crate::Usage;

/// No model has done much work in this time.
pub const QUICK_FAILURE: Duration = Duration::from_secs(5);

// Providers have no code for these, or several, so their words count too. All are in lower case.
const NO_TOOLS: [&str; 4] =
    ["not support tools", "support tool use", "--jinja", "--enable-auto-tool-choice"];
const NO_CREDIT: [&str; 7] = [
    "credit balance",
    "insufficient_quota",
    "insufficient balance",
    "billing_",
    "spend limit",
    "spend_limit",
    "usage limit",
];
const BAD_KEY: [&str; 3] = ["api key", "api_key", "authentication_error"];
const TOO_LONG: [&str; 6] = [
    "context_length",
    "context length",
    "context window",
    "context size",
    "too long",
    "maximum number of tokens",
];
const FLAGGED: [&str; 6] = [
    "moderation",
    "flagged",
    "content_filter",
    "invalid_prompt",
    "content_policy",
    "content exists risk",
];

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
    /// The provider's moderation will not take it.
    Flagged,
    /// The reply was not in the API's format.
    Garbled,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cost {
    Nothing,
    /// The provider may have done the work, and the reply is lost.
    Unknown,
    Used(Usage),
}

#[derive(Debug)]
pub struct ModelError {
    pub cause: Cause,
    pub message: String,
    pub cost: Cost,
    /// What a server said to a request that it calls malformed.
    pub(crate) objection: Option<String>,
}

/// What is known of the request that an error answers.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub key_advice: &'a str,
    /// Whether it opens its conversation, which the model then had no part in.
    pub is_start: bool,
}

impl std::fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ModelError {}

impl ModelError {
    pub(crate) fn new(cause: Cause, message: String, cost: Cost) -> Self {
        Self { cause, message, cost, objection: None }
    }

    pub(crate) fn garbled(body: &str) -> Self {
        let message = format!(
            "the model's reply is cut short or not in the API's format: {}",
            one_line(body, 200)
        );
        Self::new(Cause::Garbled, message, Cost::Unknown)
    }

    /// For a body that is not JSON. An empty one, or a page, is a gateway's. If it was long in
    /// coming, a model may have worked behind that.
    pub(crate) fn not_json(body: &str, took: Duration) -> Self {
        if !body.trim().is_empty() && !body.trim_start().starts_with('<') {
            return Self::garbled(body);
        }
        Self::no_reply(body, if took < QUICK_FAILURE { Cost::Nothing } else { Cost::Unknown })
    }

    /// For JSON that holds no reply. With a usage, it is the API's own.
    pub(crate) fn without_reply(body: &Value) -> Self {
        match crate::wire::usage_in(body) {
            Some(usage) if usage != Usage::default() => {
                Self { cost: Cost::Used(usage), ..Self::garbled(&body.to_string()) }
            }
            _ if body["usage"].is_object() || body["choices"] == Value::Array(Vec::new()) => {
                Self::no_reply(&body.to_string(), Cost::Nothing)
            }
            _ => Self::garbled(&body.to_string()),
        }
    }

    fn no_reply(body: &str, cost: Cost) -> Self {
        let message = format!("the model's server answered with no reply: {}", one_line(body, 200));
        Self::new(Cause::Passing(None), message, cost)
    }

    pub(crate) fn from_transport(error: reqwest::Error) -> Self {
        let (what, cost) = match error.is_connect() || error.is_builder() {
            true => ("cannot reach the model", Cost::Nothing),
            false => ("the model's reply was cut short", Cost::Unknown),
        };
        let message = format!("{what}: {}", toolmend_runtime::http::explain(&error));
        Self::new(Cause::Passing(None), message, cost)
    }

    /// A whole error is not billed.
    pub(crate) fn from_status(
        status: u16,
        wait: Option<Duration>,
        body: &str,
        asked: Asked,
    ) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini puts it in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let said = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        let (cause, advice) = classify(status, wait, &body.to_lowercase(), asked);
        let advice = advice.map(|advice| format!(". {advice}")).unwrap_or_default();
        let said = one_line(said, 300);
        let message =
            format!("the model's server answered {status}: {}{advice}", said.trim_end_matches('.'));
        let objection = matches!(status, 400 | 404 | 422).then(|| body.to_owned());
        Self { cause, message, cost: Cost::Nothing, objection }
    }

    /// The error that a reply or an event reports under status 200, if it does.
    pub(crate) fn inside(reply: &Value, asked: Asked) -> Option<Self> {
        let reply = reply.get(0).or(reply.get("response")).unwrap_or(reply);
        let choice = &reply["choices"][0];
        let has_failed = reply["type"] == "error"
            || reply["status"] == "failed"
            || matches!(
                choice["finish_reason"].as_str(),
                Some("error" | "insufficient_system_resource")
            );
        let stated = [&reply["error"], &choice["error"]].into_iter();
        let mut stated = stated
            .filter(|error| error.is_object() || error.as_str().is_some_and(|it| !it.is_empty()));
        let unexplained = &Value::from("the model stopped with an error");
        let bare = if reply["message"].is_string() { reply } else { unexplained };
        let error = stated.next().or(has_failed.then_some(bare))?;

        let code = &error["code"];
        let number = code.as_u64().or_else(|| code.as_str()?.parse().ok());
        let status = match number.and_then(|number| u16::try_from(number).ok()) {
            Some(status @ 400..600) => status,
            _ if error["type"] == "invalid_request_error" => 400,
            _ => 500,
        };
        let cost = crate::wire::usage_in(reply).map_or(Cost::Nothing, Cost::Used);
        Some(Self { cost, ..Self::from_status(status, None, &error.to_string(), asked) })
    }
}

/// Whether a coding agent's last error is its provider's outage, or an account with no credit.
pub fn is_providers_trouble(error: &str) -> bool {
    const WORDS: [&str; 4] =
        ["overloaded", "rate limit", "stream disconnected", "connection error"];
    let error = error.to_lowercase();
    let words = Vec::from_iter(
        error.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()),
    );
    let is_status =
        |at: usize| at == 0 || ["status", "error", "http", "code"].contains(&words[at - 1]);
    let mut statuses =
        (0..words.len()).filter(|&at| is_status(at)).filter_map(|at| words[at].parse().ok());
    statuses.any(|status: u16| matches!(status, 402 | 429 | 500..=504 | 520..=529))
        || WORDS.iter().chain(&NO_CREDIT).any(|word| error.contains(word))
}

fn classify<'a>(
    status: u16,
    wait: Option<Duration>,
    body: &str,
    asked: Asked<'a>,
) -> (Cause, Option<&'a str>) {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    let credit = (Cause::Setup, Some("Check the account's credit and its limits"));
    let address = (Cause::Setup, Some("Check `model.name` and `model.base_url`"));
    match status {
        400 | 404 | 500 if says(&NO_TOOLS) => (Cause::NoTools, None),
        402 => credit,
        400 | 403 | 429 | 500 if says(&NO_CREDIT) => credit,
        400 | 403 | 500 if says(&FLAGGED) => (Cause::Flagged, None),
        413 => (Cause::BadRequest, None),
        // It is over a limit for each minute by itself.
        429 if body.contains("request too large") => (Cause::BadRequest, None),
        400 | 422 | 500 if says(&TOO_LONG) && (status != 500 || body.contains("context")) => {
            (Cause::BadRequest, None)
        }
        401 | 403 => (Cause::Setup, Some(asked.key_advice)),
        400 if says(&BAD_KEY) => (Cause::Setup, Some(asked.key_advice)),
        300..400 | 404 | 405 => address,
        408 | 409 | 425 | 429 | 499.. => (Cause::Passing(wait), None),
        _ if asked.is_start => {
            (Cause::Setup, Some("Check `model` in the settings, and the account"))
        }
        _ => (Cause::BadRequest, None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Cause::{BadRequest, Flagged, Passing, Setup};
    use super::*;

    const LATER: Asked = Asked { key_advice: "Check KEY", is_start: false };

    #[test]
    fn an_error_is_classed_by_whose_it_is_and_costs_nothing() {
        let error = |fields: Value| json!({"error": fields}).to_string();
        let message = |text: &str| error(json!({"message": text}));
        for (status, body, cause) in [
            (500, message("oops"), Passing(None)),
            (502, "<html>Bad gateway</html>".into(), Passing(None)),
            (504, message("the request took too long"), Passing(None)),
            (429, message("slow down"), Passing(None)),
            (429, error(json!({"code": "insufficient_quota"})), Setup),
            (400, message("Your credit balance is too low"), Setup),
            (400, message("You have reached your specified API usage limits"), Setup),
            (400, format!("[{}]", message("API key not valid")), Setup),
            (403, message("Your input was flagged for violence"), Flagged),
            (400, error(json!({"code": "content_filter"})), Flagged),
            (403, message("org_policy: no access"), Setup),
            (500, message("retry_policy exhausted"), Passing(None)),
            (429, message("Request too large for this model on tokens per min"), BadRequest),
            (400, message("prompt is too long"), BadRequest),
            (400, message("messages.3 is odd"), BadRequest),
        ] {
            let error = ModelError::from_status(status, None, &body, LATER);
            assert_eq!((error.cause, error.cost), (cause, Cost::Nothing), "{body}");
            assert!(!error.message.contains("\"message\""), "{error}");
        }
        let at_start = |text| {
            let asked = Asked { is_start: true, ..LATER };
            ModelError::from_status(400, None, &message(text), asked).cause
        };
        assert_eq!([at_start("needs data retention"), at_start("too long")], [Setup, BadRequest]);
    }

    #[test]
    fn a_success_with_no_reply_is_an_outage_unless_a_model_may_have_written_it() {
        let empty = json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0}});
        let pages =
            ["<html>502</html>", " \n"].map(|page| ModelError::not_json(page, Duration::ZERO));
        for error in pages.into_iter().chain([ModelError::without_reply(&empty)]) {
            assert_eq!((error.cause, error.cost), (Passing(None), Cost::Nothing), "{error}");
        }
        assert_eq!(ModelError::not_json("{\"choices\": [{", Duration::ZERO).cost, Cost::Unknown);
        assert_eq!(ModelError::not_json(" ", QUICK_FAILURE).cost, Cost::Unknown);
    }

    #[test]
    fn a_coding_agents_error_is_its_providers_or_its_own() {
        let errors = ["API Error: 529", "unexpected status 502", "Credit balance is too low"];
        assert!(errors.into_iter().all(is_providers_trouble));
        assert!(
            !["401 Unauthorized", "max turns (500)", "too long: 204,500 tokens"]
                .into_iter()
                .any(is_providers_trouble)
        );
    }

    #[test]
    fn an_error_inside_a_success_costs_only_the_usage_that_it_states() {
        let usage = json!({"prompt_tokens": 7, "completion_tokens": 2});
        let used = Cost::Used(Usage { input: 7, output: 2, ..Usage::default() });
        let (free, failed) = (Cost::Nothing, json!([{"finish_reason": "error"}]));
        for (reply, found) in [
            (json!({"error": {"code": 502, "message": "m"}}), Some((Passing(None), free))),
            (json!({"error": {"code": "402"}}), Some((Setup, free))),
            (json!([{"error": {"code": 503}}]), Some((Passing(None), free))),
            (json!({"error": "model crashed"}), Some((Passing(None), free))),
            (
                json!({"type": "error", "code": "server_error", "message": "m"}),
                Some((Passing(None), free)),
            ),
            (json!({"response": {"error": {"code": "invalid_prompt"}}}), Some((Flagged, free))),
            (json!({"choices": failed, "usage": usage}), Some((Passing(None), used))),
            (json!({"error": "", "choices": []}), None),
            (json!({"error": null, "status": "completed"}), None),
        ] {
            let error = ModelError::inside(&reply, LATER);
            assert_eq!(error.map(|error| (error.cause, error.cost)), found, "{reply}");
        }
    }
}
