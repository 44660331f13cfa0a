//! Clients for Anthropic Messages and Chat Completions, behind one conversation type.

mod anthropic;
mod fixer;
mod meter;
mod openai;
mod price;
mod stream;
mod transport;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use reqwest::Url;
use serde_json::{Value, json};
use toolmend_core::fault::Fault;
use toolmend_core::money::Micros;
use toolmend_runtime::http::is_loopback;
use toolmend_runtime::settings::{Config, Model, Provider};
use toolmend_sandbox::NETWORK_VARIABLES;

pub use self::fixer::Fixer;
pub use self::meter::{Meter, Reservation, Unaffordable};
pub use self::price::{Price, Usage};
pub use self::transport::{Cause, ModelError};

/// A service that a key in the environment selects by itself.
struct Service {
    provider: Provider,
    keys: &'static [&'static str],
    base_url: &'static str,
    model: &'static str,
}

const SERVICES: [Service; 3] = [
    Service {
        provider: Provider::Anthropic,
        keys: &["ANTHROPIC_API_KEY"],
        base_url: "https://api.anthropic.com",
        model: "claude-sonnet-5-6",
    },
    Service {
        provider: Provider::Openai,
        keys: &["OPENAI_API_KEY"],
        base_url: "https://api.openai.com/v1",
        model: "gpt-6.1-terra",
    },
    Service {
        provider: Provider::Openai,
        keys: &["OPENROUTER_API_KEY", "OPENROUTER_KEY"],
        base_url: "https://openrouter.ai/api/v1",
        model: "openai/gpt-6.1-terra",
    },
];

/// Whether setting this variable would choose a provider for the fixer.
pub fn is_provider_key(variable: &str) -> bool {
    SERVICES.iter().any(|service| service.keys.contains(&variable))
}

pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// Append-only, since providers bind thinking blocks and caches to the exact history.
pub struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// A wish, which only servers that accept one are told.
    pub temperature: Option<f64>,
    /// Like `temperature`: a wish that the reply end with its first line.
    pub one_line: bool,
    messages: Vec<Value>,
}

impl Conversation {
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        Self { system, tools, temperature: None, one_line: false, messages: Vec::new() }
    }

    pub fn say(&mut self, text: &str) {
        // Roles must alternate, so text joins tool results that are still unanswered.
        match self.unanswered().and_then(Value::as_array_mut) {
            Some(blocks) => blocks.push(json!({"type": "text", "text": text})),
            None => self.messages.push(json!({"role": "user", "content": text})),
        }
    }

    /// A worked example, as if the model had given this answer.
    pub fn show(&mut self, question: &str, answer: &str) {
        self.say(question);
        self.messages.push(json!({"role": "assistant", "content": answer}));
    }

    /// Takes back what was said since the last reply. Tool results stay.
    pub fn retract(&mut self) {
        match self.unanswered() {
            Some(Value::Array(blocks)) => blocks.retain(|block| block["type"] != "text"),
            Some(_) => drop(self.messages.pop()),
            None => {}
        }
    }

    fn unanswered(&mut self) -> Option<&mut Value> {
        self.messages.last_mut().filter(|last| last["role"] == "user")?.get_mut("content")
    }
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or what was wrong with the model's JSON.
    pub arguments: Result<Value, String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FinishReason {
    Finished,
    /// It reached the output cap, so its calls may be incomplete.
    CutShort,
    Refused,
}

pub struct ModelReply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: FinishReason,
    pub usage: Option<Usage>,
    /// The turn as the provider wants it back.
    message: Value,
}

/// What differs between the two APIs.
trait Wire: Sync {
    fn url(&self, base: &str) -> String;
    fn body(&self, client: &Client, conversation: &Conversation, max_tokens: u64) -> Value;
    fn reply(&self, body: &Value, turn: usize) -> Option<ModelReply>;
    fn results(&self, results: &[(&ToolCall, Result<String, String>)]) -> Vec<Value>;
}

pub struct Client {
    pub name: String,
    pub price: Price,
    provider: Provider,
    base_url: Url,
    key: Option<String>,
    key_name: String,
    /// Proxy and CA variables.
    network: BTreeMap<String, String>,
}

impl Client {
    /// The model that the settings name or that a key implies. Errors say what to set.
    pub fn configured(config: &Config) -> Result<Self> {
        let wanted = config.settings.model.clone().unwrap_or_default();
        let base_url = wanted.base_url.as_deref().map(parse_url).transpose()?;
        let service = choose_service(config, &wanted, base_url.as_ref())?;
        let key_names =
            wanted.api_key_env.as_deref().map_or(service.keys.to_vec(), |name| vec![name]);
        let key = key_names.iter().find_map(|name| config.variable(name));
        let base_url = base_url.map_or_else(|| parse_url(service.base_url), Ok)?;
        let is_own = parse_url(service.base_url)?.host() == base_url.host();
        if key.is_none() && (is_own || wanted.api_key_env.is_some()) && !is_loopback(&base_url) {
            let remedy = format!("Set {} in the environment or in .env", key_names[0]);
            bail!(Fault::setup("the model has no key", remedy));
        }
        let usual =
            (is_own || service.provider == Provider::Anthropic).then(|| service.model.to_owned());
        let name = wanted.name.clone().or(usual).context("set `model.name` in the settings")?;
        Ok(Self {
            price: Price::of(&name, &wanted, is_loopback(&base_url))?,
            name,
            provider: service.provider,
            base_url,
            key: key.map(|key| key.trim().to_owned()),
            key_name: key_names[0].to_owned(),
            network: config.variables(NETWORK_VARIABLES),
        })
    }

    fn wire(&self) -> &'static dyn Wire {
        if self.provider == Provider::Anthropic {
            &anthropic::Messages
        } else {
            &openai::ChatCompletions
        }
    }

    /// The most that the input of the next request can cost, and the most that each output
    /// token can. No tokenizer makes more than one token of a byte.
    pub fn worst_case(&self, conversation: &Conversation) -> (Micros, f64) {
        const PROVIDER_PREAMBLE_TOKENS: u64 = 1000;
        let bytes = self.wire().body(self, conversation, u64::MAX).to_string().len() as u64;
        self.price
            .worst_case(bytes + PROVIDER_PREAMBLE_TOKENS, self.provider == Provider::Anthropic)
    }

    /// Sends one request, and adds the reply to the conversation.
    pub async fn respond(
        &self,
        conversation: &mut Conversation,
        max_tokens: u64,
    ) -> Result<ModelReply, ModelError> {
        let request = self.wire().body(self, conversation, max_tokens);
        self.accept(conversation, &transport::post(self, &request).await?)
    }

    /// Like [`Self::respond`], and hands over the reply's text as it arrives.
    pub async fn stream(
        &self,
        conversation: &mut Conversation,
        max_tokens: u64,
        on_text: impl FnMut(&str),
    ) -> Result<ModelReply, ModelError> {
        let request = self.wire().body(self, conversation, max_tokens);
        self.accept(conversation, &stream::post(self, request, on_text).await?)
    }

    fn accept(
        &self,
        conversation: &mut Conversation,
        body: &Value,
    ) -> Result<ModelReply, ModelError> {
        let reply = self.wire().reply(body, conversation.messages.len());
        let reply = reply.ok_or_else(|| ModelError::garbled(&body.to_string()))?;
        conversation.messages.push(reply.message.clone());
        Ok(reply)
    }

    /// Answers every call of the last reply.
    pub fn answer(
        &self,
        conversation: &mut Conversation,
        results: &[(&ToolCall, Result<String, String>)],
    ) {
        conversation.messages.extend(self.wire().results(results));
    }
}

fn choose_service(
    config: &Config,
    wanted: &Model,
    base_url: Option<&Url>,
) -> Result<&'static Service> {
    let provider = wanted.provider.or(base_url.map(|url| match url.host_str() {
        Some("api.anthropic.com") => Provider::Anthropic,
        _ => Provider::Openai,
    }));
    let fitting =
        || SERVICES.iter().filter(|service| provider.is_none_or(|p| p == service.provider));
    let chosen = match base_url {
        Some(url) => {
            fitting().find(|s| parse_url(s.base_url).is_ok_and(|own| own.host() == url.host()))
        }
        None if wanted.api_key_env.is_some() => None,
        None => {
            fitting().find(|service| service.keys.iter().any(|key| config.variable(key).is_some()))
        }
    };
    let remedy = "Put ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY in .env, \
        or set `model` in settings.json";
    let service = chosen.or_else(|| provider.and(fitting().next()));
    Ok(service.ok_or_else(|| Fault::setup("no model is set", remedy))?)
}

fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| {
        format!("`model.base_url` must start with http:// or https://, not {text:?}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(model: Value) -> Result<Client> {
        let key = [("TEST_MODEL_KEY".to_owned(), "dummy-key".to_owned())];
        Client::configured(&Config::new(json!({"model": model}), key.into()).unwrap())
    }

    #[test]
    fn a_model_needs_a_price_unless_it_is_on_loopback() {
        let remote = json!({"base_url": "https://models.example/v1", "name": "new"});
        assert!(client(remote).err().unwrap().to_string().contains("input_usd_per_mtok"));
        let local = client(json!({"base_url": "http://[::1]:1/v1", "name": "new"})).unwrap();
        assert_eq!(local.worst_case(&Conversation::new(String::new(), vec![])), (Micros(0), 0.0));
    }

    #[test]
    fn a_provider_alone_selects_its_usual_model_and_a_missing_key_is_named() {
        let usual =
            client(json!({"provider": "anthropic", "api_key_env": "TEST_MODEL_KEY"})).unwrap();
        assert_eq!(usual.name, "claude-sonnet-5-6");
        let keyless = client(json!({"provider": "openai", "api_key_env": "UNSET_KEY"}));
        assert!(keyless.err().unwrap().to_string().contains("UNSET_KEY"));
    }
}
