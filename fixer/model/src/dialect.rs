//! How one server wants to be asked. It is guessed from the address, and corrected by what the
//! server refuses, since a proxy may stand for any provider.

use serde_json::Value;
use toolmend_runtime::settings::{Api, Provider};

use crate::endpoint::{Endpoint, OPENAI_HOST, is_under};
use crate::wire::{self, Wire};

/// A request does without these where a server refuses them.
const OPTIONAL: [&str; 6] =
    ["reasoning_effort", "temperature", "stream_options", "cache_control", "include", "stop"];

#[derive(Debug, Clone, PartialEq)]
pub struct Dialect {
    /// `None` for Anthropic's.
    api: Option<Api>,
    is_api_settled: bool,
    /// Reasoning models refuse the old name, and Ollama ignores the new one.
    pub output_cap: &'static str,
    refused: Vec<&'static str>,
}

impl Dialect {
    pub fn guessed(endpoint: &Endpoint, wanted: Option<Api>) -> Self {
        let is_at = |host| is_under(&endpoint.base_url, host);
        let usual = if is_at(OPENAI_HOST) { Api::Responses } else { Api::ChatCompletions };
        let takes_new_name = is_at(OPENAI_HOST) || is_at("azure.com");
        Self {
            api: (endpoint.provider != Provider::Anthropic).then_some(wanted.unwrap_or(usual)),
            is_api_settled: wanted.is_some(),
            output_cap: if takes_new_name { "max_completion_tokens" } else { "max_tokens" },
            refused: Vec::new(),
        }
    }

    pub fn wire(&self) -> &'static dyn Wire {
        match self.api {
            None => &wire::Messages,
            Some(Api::ChatCompletions) => &wire::ChatCompletions,
            Some(Api::Responses) => &wire::Responses,
        }
    }

    pub fn without_refused(&self, mut request: Value) -> Value {
        if let Some(fields) = request.as_object_mut() {
            fields.retain(|name, _| !self.refused.contains(&name.as_str()));
        }
        request
    }

    /// The dialect that a refusal of this request asks for. A history is in one API's format, so
    /// the API changes only at the start.
    pub fn corrected(&self, request: &Value, refusal: &str, is_start: bool) -> Option<Self> {
        let is_named = |field: &str| request.get(field).is_some() && refusal.contains(field);
        let wants_responses = refusal.contains("/responses")
            || (is_named("reasoning_effort") && request.get("tools").is_some());
        let may_change = is_start && !self.is_api_settled && self.api == Some(Api::ChatCompletions);
        let mut next = self.clone();
        if is_named("max_tokens") && self.api.is_some() && refusal.contains("max_completion_tokens")
        {
            next.output_cap = "max_completion_tokens";
        } else if wants_responses && may_change {
            next.api = Some(Api::Responses);
        } else {
            next.refused.push(OPTIONAL.into_iter().find(|field| is_named(field))?);
        }
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_corrects_only_what_was_sent() {
        let first = Dialect {
            api: Some(Api::ChatCompletions),
            is_api_settled: false,
            output_cap: "max_tokens",
            refused: Vec::new(),
        };
        let renamed = Dialect { output_cap: "max_completion_tokens", ..first.clone() };
        let moved = Dialect { api: Some(Api::Responses), ..first.clone() };
        let without = |field| Some(Dialect { refused: vec![field], ..first.clone() });
        let (plain, tools) = (
            json!({"max_tokens": 1, "reasoning_effort": "none"}),
            json!({"tools": [], "reasoning_effort": "none"}),
        );
        for (request, refusal, is_start, next) in [
            (
                &plain,
                "'max_tokens' is not supported. Use 'max_completion_tokens'",
                true,
                Some(renamed),
            ),
            (&tools, "'reasoning_effort' does not support 'none'", true, Some(moved.clone())),
            (&tools, "Please use /v1/responses instead", true, Some(moved)),
            (&tools, "Please use /v1/responses instead", false, None),
            (&plain, "unknown field reasoning_effort", true, without("reasoning_effort")),
            (&plain, "temperature is too high", true, None),
        ] {
            assert_eq!(first.corrected(request, refusal, is_start), next, "{refusal}");
        }
    }
}
