//! The configured model, and one request to it.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use toolmend_core::money::Micros;
use toolmend_runtime::http::is_loopback;
use toolmend_runtime::settings::Config;

use crate::dialect::Dialect;
use crate::endpoint::Endpoint;
use crate::error::Asked;
use crate::transport::{BeforeSending, Exchange};
use crate::wire::{Question, usage_in};
use crate::{Conversation, ModelError, ModelReply, Price, ToolCall};

/// What a provider adds to a first request, such as its words on tools.
const PREAMBLE_TOKENS: u64 = 1000;

pub struct Client {
    pub name: String,
    pub price: Price,
    endpoint: Endpoint,
    connections: OnceLock<reqwest::Client>,
    dialect: Mutex<Dialect>,
}

impl Client {
    /// The model that the settings name or that a key implies. Errors say what to set.
    pub fn configured(config: &Config) -> Result<Self> {
        let wanted = config.settings.model.clone().unwrap_or_default();
        let endpoint = Endpoint::configured(config, &wanted)?;
        Ok(Self {
            name: endpoint.model.clone(),
            price: Price::of(&endpoint, &wanted)?,
            dialect: Dialect::guessed(&endpoint, wanted.api).into(),
            connections: OnceLock::new(),
            endpoint,
        })
    }

    /// Tells one provider from another.
    pub fn address(&self) -> &str {
        self.endpoint.base_url.as_str()
    }

    fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn request(&self, conversation: &Conversation, max_tokens: u64, streams: bool) -> Value {
        let dialect = &self.dialect();
        let is_local = is_loopback(&self.endpoint.base_url);
        let (model, output_cap) = (&self.name, dialect.output_cap);
        let question = Question { model, conversation, max_tokens, output_cap, streams, is_local };
        dialect.without_refused(dialect.wire().request(&question))
    }

    /// The most that the input of the next request can cost, and the most that each output
    /// token can.
    pub fn worst_case(&self, conversation: &Conversation) -> (Micros, f64) {
        let by_bytes = || {
            self.request(conversation, u64::MAX, false).to_string().len() as u64 + PREAMBLE_TOKENS
        };
        self.price.worst_case(conversation.most_tokens().unwrap_or_else(by_bytes))
    }

    /// Sends one request, and adds the reply to the conversation.
    pub async fn respond<'a>(
        &'a self,
        conversation: &mut Conversation,
        max_tokens: u64,
        before_sending: BeforeSending<'a>,
    ) -> Result<ModelReply, ModelError> {
        self.exchange(conversation, max_tokens, false, before_sending, |_| {}).await
    }

    /// Like [`Self::respond`], and hands over the reply's text as it arrives.
    pub async fn stream(
        &self,
        conversation: &mut Conversation,
        max_tokens: u64,
        mut on_text: impl FnMut(&str),
    ) -> Result<ModelReply, ModelError> {
        let on_some = |text: &str| Some(text).filter(|it| !it.is_empty()).map_or((), &mut on_text);
        self.exchange(conversation, max_tokens, true, &|| Box::pin(async { true }), on_some).await
    }

    /// A refusal that names what to send instead costs nothing, so that is sent at once.
    async fn exchange<'a>(
        &'a self,
        conversation: &mut Conversation,
        max_tokens: u64,
        streams: bool,
        before_sending: BeforeSending<'a>,
        mut on_text: impl FnMut(&str),
    ) -> Result<ModelReply, ModelError> {
        let is_start = !conversation.has_replies();
        let asked = Asked { key_advice: &self.endpoint.key_advice, is_start };
        loop {
            let (request, dialect) =
                (self.request(conversation, max_tokens, streams), self.dialect().clone());
            let (endpoint, connections) = (&self.endpoint, &self.connections);
            let exchange = Exchange {
                endpoint,
                connections,
                wire: dialect.wire(),
                asked,
                began: Instant::now(),
                before_sending,
            };
            let error = match exchange.post(&request, &mut on_text).await {
                Ok(body) => return self.accept(conversation, &body),
                Err(error) => error,
            };
            let objection = error.objection.as_deref();
            let corrected = objection.and_then(|it| dialect.corrected(&request, it, is_start));
            *self.dialect() = corrected.ok_or(error)?;
        }
    }

    fn accept(
        &self,
        conversation: &mut Conversation,
        body: &Value,
    ) -> Result<ModelReply, ModelError> {
        let reply = self.dialect().wire().reply(body, conversation.messages.len());
        let mut reply = reply.ok_or_else(|| ModelError::without_reply(body))?;
        reply.usage = usage_in(body);
        reply.has_lost_context =
            self.price.is_free() && reply.usage.is_some_and(|now| conversation.has_shrunk_to(&now));
        conversation.add(&reply);
        Ok(reply)
    }

    /// Answers every call of the last reply.
    pub fn answer(
        &self,
        conversation: &mut Conversation,
        results: &[(&ToolCall, Result<String, String>)],
    ) {
        conversation.messages.extend(self.dialect().wire().results(results));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn client(mut model: Value) -> Result<Client> {
        model["api_key_env"] = "TEST_MODEL_KEY".into();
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
    fn a_known_address_is_asked_in_its_own_way_from_the_start() {
        for (base_url, field) in [
            ("https://api.openai.com/v1", "max_output_tokens"),
            ("https://eu.api.openai.com/v1", "max_output_tokens"),
            ("https://ours.openai.azure.com/openai/v1", "max_completion_tokens"),
            ("https://openrouter.ai/api/v1", "max_tokens"),
        ] {
            let client = client(json!({"base_url": base_url, "name": "gpt-6.1-terra"})).unwrap();
            let request = client.request(&Conversation::new(String::new(), vec![]), 99, false);
            assert_eq!(request[field], 99, "{base_url}: {request}");
        }
    }
}
