//! Asks a model one question, over Anthropic Messages or Chat Completions.

use std::time::Duration;

use library::http::{KeyPlace, Response, Service};
use library::{Failure, Result, Value, context, json};
use serde::Deserialize;

use crate::strings::text;

/// The only key that goes to a `base_url` of the user's choosing.
const OWN_KEY: &str = "BROWSER_MODEL_KEY";
const MAX_TOKENS: u32 = 8000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    provider: Provider,
    name: String,
    base_url: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    Anthropic,
    Openai,
}

impl Model {
    pub fn ask(&self, system: &str, question: &str, patience: Duration) -> Result<String> {
        let service = self.service().deadline_secs(patience.as_secs().max(1));
        let user = json!({"role": "user", "content": question});
        let request = match self.provider {
            Provider::Anthropic => {
                let body = json!({
                    "model": self.name,
                    "max_tokens": MAX_TOKENS,
                    "system": system,
                    "messages": [user],
                });
                service.post(&["messages"]).header("anthropic-version", "2023-06-01").json(&body)
            }
            Provider::Openai => {
                let messages = json!([{"role": "system", "content": system}, user]);
                // OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
                let cap =
                    if self.base_url.is_none() { "max_completion_tokens" } else { "max_tokens" };
                let body = json!({"model": self.name, cap: MAX_TOKENS, "messages": messages});
                service.post(&["chat", "completions"]).json(&body)
            }
        };
        self.read(&tokio::runtime::Handle::current().block_on(request.send())?)
    }

    fn service(&self) -> Service<'_> {
        let (usual_url, usual_key, place) = match self.provider {
            Provider::Anthropic => {
                ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", KeyPlace::Header("x-api-key"))
            }
            Provider::Openai => ("https://api.openai.com/v1", "OPENAI_API_KEY", KeyPlace::Bearer),
        };
        let service = Service::new("The model", self.base_url.as_deref().unwrap_or(usual_url))
            .remedy("Check this pack's `options.model`, and that its `env` grant names the key.");
        if self.base_url.is_some() || context::env(OWN_KEY).is_some() {
            service.optional_key(OWN_KEY, place)
        } else {
            service.required_key(usual_key, place)
        }
    }

    fn read(&self, response: &Response) -> Result<String> {
        // These mean a wrong model name or too long a page, which no repair of this pack mends.
        if matches!(response.status(), 400 | 404 | 413 | 422) {
            return Err(response.refusal());
        }
        let body: Value = response.json()?;
        if body.get("error").is_some() {
            return Err(response.refusal());
        }
        let (answer, stop) = match self.provider {
            Provider::Anthropic => {
                let blocks = body["content"].as_array();
                let joined =
                    blocks.map(|all| all.iter().map(|block| text(&block["text"])).collect());
                (joined, &body["stop_reason"])
            }
            Provider::Openai => {
                let choice = &body["choices"][0];
                let said =
                    choice.get("message").map(|message| text(&message["content"]).to_owned());
                (said, &choice["finish_reason"])
            }
        };
        match text(stop) {
            "max_tokens" | "length" => {
                Err(Failure::bad_input("The model's answer was too long. Ask for less at a time."))
            }
            "refusal" | "content_filter" => Err(Failure::upstream("The model refused to answer.")),
            _ => answer.ok_or_else(|| response.unexpected("it holds no message")),
        }
    }
}
