//! Dollars per million tokens, which is also micro-dollars per token.

use anyhow::{Result, bail};
use toolmend_core::fault::Fault;
use toolmend_core::money::Micros;
use toolmend_runtime::http::is_loopback;
use toolmend_runtime::settings::{Model, Provider};

use crate::endpoint::Endpoint;

const CACHE_WRITE_FACTOR: f64 = 1.25;

/// Keeps an absurd count from overflowing the ledger's sums.
const MOST_MICROS: f64 = 1e12;

/// Name, input, output and cache read, as published in December 2026.
const KNOWN: [(&str, f64, f64, f64); 8] = [
    ("claude-opus-5-6", 4.0, 20.0, 0.2),
    ("claude-sonnet-5-6", 2.0, 10.0, 0.1),
    ("claude-fable-5-2", 8.0, 40.0, 0.2),
    ("claude-opus-5-5", 4.0, 20.0, 0.2),
    ("claude-sonnet-5-5", 2.0, 10.0, 0.1),
    ("claude-haiku-5-5", 0.1, 0.5, 0.01),
    ("gpt-6-luna", 0.1, 0.5, 0.1),
    ("gpt-6.1-terra", 1.0, 5.0, 0.05),
];

/// What a provider says that a request used.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
    /// OpenRouter states the cost itself.
    pub dollars: Option<f64>,
}

impl Usage {
    /// Where the count of the prompt's tokens includes the cached ones.
    pub fn of_prompt(prompt: u64, read: Option<u64>, written: Option<u64>) -> Self {
        let cache_read = read.unwrap_or(0).min(prompt);
        let cache_write = written.unwrap_or(0).min(prompt - cache_read);
        Self {
            input: prompt - cache_read - cache_write,
            cache_read,
            cache_write,
            ..Self::default()
        }
    }

    pub(crate) fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    /// Above this many prompt tokens, every rate is five times higher.
    long_prompt: Option<u64>,
}

impl Price {
    /// A cached token costs a tenth, unless the settings say otherwise.
    pub fn configured(model: &Model) -> Option<Self> {
        Self::with_discount(model, 0.1)
    }

    fn with_discount(model: &Model, cached_share: f64) -> Option<Self> {
        let (input, output) = model.input_usd_per_mtok.zip(model.output_usd_per_mtok)?;
        let cache_read = model.cached_usd_per_mtok.unwrap_or(input * cached_share).min(input);
        Some(Self { input, output, cache_read, long_prompt: None })
    }

    pub(super) fn of(endpoint: &Endpoint, model: &Model) -> Result<Self> {
        let (name, on_loopback) = (&endpoint.model, is_loopback(&endpoint.base_url));
        // A gateway on loopback may pass a paid model through, so a known name keeps its price.
        let plain = name.rsplit('/').next().unwrap_or(name).replace('.', "-");
        let known = KNOWN.iter().find(|known| known.0.replace('.', "-") == plain);
        // Other services' discounts vary, and a guess could pass a cap.
        let cached_share = match (endpoint.provider, known) {
            (Provider::Anthropic, _) => 0.1,
            (_, known) => known.map_or(1.0, |(_, input, _, cache_read)| cache_read / input),
        };
        if let Some(price) = Self::with_discount(model, cached_share) {
            return Ok(price);
        }
        let half_priced = model.input_usd_per_mtok.or(model.output_usd_per_mtok).is_some();
        match known {
            Some(&(known, input, output, cache_read)) if !half_priced => {
                let long_prompt = known.contains("haiku").then_some(100_000);
                Ok(Self { input, output, cache_read, long_prompt })
            }
            None if on_loopback && !half_priced => Ok(Self::default()),
            _ => bail!(Fault::setup(
                format!("the price of {name} is not known, so no budget could hold"),
                "Set both `model.input_usd_per_mtok` and `model.output_usd_per_mtok`",
            )),
        }
    }

    pub fn is_free(&self) -> bool {
        self.input == 0.0 && self.output == 0.0
    }

    fn factor(&self, prompt_tokens: u64) -> f64 {
        if self.long_prompt.is_some_and(|limit| prompt_tokens > limit) { 5.0 } else { 1.0 }
    }

    /// The cache may have lapsed, and the whole prompt is then written to it.
    pub(super) fn worst_case(&self, prompt_tokens: u64) -> (Micros, f64) {
        let factor = self.factor(prompt_tokens);
        let input = prompt_tokens as f64 * self.input * factor * CACHE_WRITE_FACTOR;
        (Micros(input.ceil().min(MOST_MICROS) as i64), self.output * factor)
    }

    pub fn cost(&self, usage: &Usage) -> Micros {
        let priced = (usage.input as f64 + usage.cache_write as f64 * CACHE_WRITE_FACTOR)
            * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.output as f64 * self.output;
        let stated = usage.dollars.filter(|dollars| *dollars > 0.0).map(|dollars| dollars * 1e6);
        let priced = priced * self.factor(usage.prompt());
        Micros(stated.unwrap_or(priced).ceil().min(MOST_MICROS) as i64)
    }
}
