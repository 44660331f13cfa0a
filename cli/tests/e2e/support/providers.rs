//! What each provider refuses, by its own documents, and what it adds to a reply.

use axum::http::{HeaderMap, Uri};

use super::model::{items, require};
use super::{Value, json};

pub const KEY: &str = "dummy-provider-key";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Azure,
    OpenRouter,
    Gemini,
    DeepSeek,
    Ollama,
}

use Provider::*;

impl Provider {
    pub const ALL: [Self; 7] = [Anthropic, OpenAi, Azure, OpenRouter, Gemini, DeepSeek, Ollama];

    /// As its user would write them, for a server at `origin`.
    pub fn settings(self, origin: &str) -> Value {
        let (path, name) = match self {
            Anthropic => ("", "claude-sonnet-5-6"),
            OpenAi => ("/v1", "gpt-6.1-terra"),
            Azure => ("/openai/deployments/ours?api-version=2025-04-01-preview", "ours"),
            OpenRouter => ("/api/v1", "anthropic/claude-sonnet-5.6"),
            Gemini => ("/v1beta/openai/", "gemini-3-pro"),
            DeepSeek => ("", "deepseek-v4-pro"),
            Ollama => ("/v1", "qwen3"),
        };
        let api = if self == Anthropic { "anthropic" } else { "openai" };
        let mut settings =
            json!({"provider": api, "base_url": format!("{origin}{path}"), "name": name});
        if self != Ollama {
            settings["api_key_env"] = "PROVIDER_KEY".into();
        }
        if matches!(self, Azure | Gemini | DeepSeek) {
            (settings["input_usd_per_mtok"], settings["output_usd_per_mtok"]) =
                (1.into(), 5.into());
        }
        settings
    }

    /// Dollars for a million tokens: output, cache write and cache read.
    pub fn rates(self) -> [f64; 3] {
        match self {
            Anthropic | OpenRouter => [10.0, 2.5, 0.1],
            OpenAi => [5.0, 1.25, 0.05],
            Azure | Gemini | DeepSeek => [5.0, 1.0, 1.0],
            Ollama => [0.0; 3],
        }
    }

    pub fn check(self, uri: &Uri, headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let key = match self {
            Azure => header("api-key"),
            _ => header("authorization").and_then(|it| it.strip_prefix("Bearer ")),
        };
        require(key == Some(KEY).filter(|_| self != Ollama), "the key is wrong")?;
        let path = match self {
            Anthropic => "/v1/messages",
            OpenAi if uri.path() == "/v1/responses" => return Ok(()),
            OpenAi | Ollama => "/v1/chat/completions",
            Azure => "/openai/deployments/ours/chat/completions?api-version=2025-04-01-preview",
            OpenRouter => "/api/v1/chat/completions",
            Gemini => "/v1beta/openai/chat/completions",
            DeepSeek => "/chat/completions",
        };
        require(uri == path, "there is no such path")?;

        let turns = || items(&body["messages"]).iter().filter(|it| it["role"] == "assistant");
        let all_have = |at: &str, value: &str| {
            let mut calling = turns().filter(|turn| turn.get("tool_calls").is_some());
            calling.all(|turn| turn.pointer(at).is_some_and(|found| found == value))
        };
        require(turns().all(|turn| turn["tool_calls"] != json!([])), "tool_calls is empty")?;
        match self {
            Anthropic => Ok(()),
            OpenAi => Err("Function tools are not supported for this model. Use /v1/responses"),
            Azure => require(
                body.get("max_tokens").is_none(),
                "'max_tokens' is not supported with this model. Use 'max_completion_tokens'",
            ),
            OpenRouter => require(
                all_have("/reasoning_details/0/signature", "signed")
                    && all_have("/reasoning_details/0/text", "Thinking"),
                "a thinking block has changed",
            ),
            Gemini => require(
                all_have("/tool_calls/0/extra_content/google/thought_signature", "signed"),
                "a function call is missing its thought_signature",
            ),
            DeepSeek => {
                require(all_have("/reasoning_content", "Thinking"), "its reasoning must come back")
            }
            Ollama => require(all_have("/reasoning", "Thinking"), "its reasoning is lost"),
        }
    }

    pub fn error(self, status: u16, message: &str) -> Value {
        let error = json!({"message": message, "code": status});
        match self {
            Anthropic => {
                json!({"type": "error", "error": {"type": "api_error", "message": message}})
            }
            Gemini => json!([{"error": error}]),
            OpenRouter => json!({"error": error}),
            _ => {
                json!({"error": {"message": message, "type": "api_error", "param": null, "code": null}})
            }
        }
    }

    /// `cached` of the prompt's tokens were read from the cache, and the rest written to it.
    pub fn adorn(self, reply: &mut Value, cached: u64) {
        let usage = &mut reply["usage"];
        let prompt = usage["input_tokens"].as_u64().or(usage["prompt_tokens"].as_u64()).unwrap();
        let details = json!({"cached_tokens": cached, "cache_write_tokens": prompt - cached});
        match self {
            Anthropic => {
                usage["input_tokens"] = 0.into();
                usage["cache_read_input_tokens"] = cached.into();
                usage["cache_creation_input_tokens"] = (prompt - cached).into();
                return;
            }
            OpenAi => return usage["input_tokens_details"] = details,
            OpenRouter => usage["prompt_tokens_details"] = details,
            Azure => usage["prompt_tokens_details"] = json!({"cached_tokens": cached}),
            DeepSeek => usage["prompt_cache_hit_tokens"] = cached.into(),
            // Its thinking is only in the total.
            Gemini => usage["completion_tokens"] = 1.into(),
            Ollama => {}
        }
        let choice = &mut reply["choices"][0];
        let (message, thought) = (&mut choice["message"], Value::from("Thinking"));
        if message["content"] == "" && self != Ollama {
            message["content"] = Value::Null;
        }
        match self {
            Azure => (message["refusal"], message["annotations"]) = (Value::Null, json!([])),
            OpenRouter => {
                let detail = json!({"type": "reasoning.text", "text": thought, "signature": "signed", "index": 0});
                message["reasoning_details"] = json!([detail]);
            }
            Gemini => {
                if let Some(call) = message["tool_calls"].get_mut(0) {
                    call["extra_content"] = json!({"google": {"thought_signature": "signed"}});
                }
                choice["finish_reason"] = "stop".into();
            }
            DeepSeek => message["reasoning_content"] = thought,
            _ => message["reasoning"] = thought,
        }
    }
}
