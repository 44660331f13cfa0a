//! The settings of the fixer's model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolmend_core::request::Grants;

use super::parse;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Responses,
    ChatCompletions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Anthropic,
    Openai,
    Command,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Edits {
    #[default]
    Functions,
    Lines,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// `anthropic` (Messages), `openai` (also Azure, OpenRouter, Gemini, DeepSeek and Ollama) or
    /// `command`.
    pub provider: Option<Provider>,
    /// For `openai`: the API to speak. Without it, OpenAI gets `responses`, as does a server that
    /// asks for that.
    pub api: Option<Api>,
    /// The API's address, if not the provider's own.
    pub base_url: Option<String>,
    /// The model's name at the provider.
    pub name: Option<String>,
    /// The variable that holds the key, if not the provider's usual one. That goes only to its usual
    /// host.
    pub api_key_env: Option<String>,
    /// False selects direct mode, for models that cannot call tools.
    pub tools: Option<bool>,
    /// What direct mode asks for: whole `functions`, or `lines` one by one, for the smallest
    /// models. `lines` implies direct mode.
    pub edits: Edits,
    /// Dollars for a million input tokens. Needed unless the model is known or on loopback.
    #[serde(deserialize_with = "parse::optional_dollars")]
    pub input_usd_per_mtok: Option<f64>,
    /// Dollars for a million output tokens.
    #[serde(deserialize_with = "parse::optional_dollars")]
    pub output_usd_per_mtok: Option<f64>,
    /// Dollars for a million input tokens that are read from the cache, beside those two.
    #[serde(deserialize_with = "parse::optional_dollars")]
    pub cached_usd_per_mtok: Option<f64>,
    /// For `command`: the program and its arguments. `{budget_usd}` becomes what is left to spend.
    pub command: Vec<String>,
    /// For `command`: paths that it may read.
    pub read: Vec<String>,
    /// For `command`: paths that it may change, besides its copy of `tools/` and `library/`.
    pub write: Vec<String>,
    /// For `command`: whether it may use the network.
    pub network: bool,
    /// For `command`: whether it may use Unix sockets.
    pub sockets: bool,
    /// For `command`: the variables that it receives.
    pub env: Vec<String>,
}

impl Model {
    pub fn grants(&self) -> Grants {
        let Self { read, write, network, sockets, env, .. } = self.clone();
        Grants { read, write, network, sockets, env }
    }
}
