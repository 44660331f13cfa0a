//! Where requests go, and with which key.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use reqwest::Url;
use toolmend_core::fault::Fault;
use toolmend_runtime::http::is_loopback;
use toolmend_runtime::settings::{Config, Model, Provider};
use toolmend_sandbox::NETWORK_VARIABLES;

/// A service that a key in the environment selects by itself.
struct Service {
    provider: Provider,
    keys: &'static [&'static str],
    host: &'static str,
    path: &'static str,
    model: &'static str,
}

pub const OPENAI_HOST: &str = "api.openai.com";

const SERVICES: [Service; 3] = [
    Service {
        provider: Provider::Anthropic,
        keys: &["ANTHROPIC_API_KEY"],
        host: "api.anthropic.com",
        path: "",
        model: "claude-sonnet-5-6",
    },
    Service {
        provider: Provider::Openai,
        keys: &["OPENAI_API_KEY"],
        host: OPENAI_HOST,
        path: "/v1",
        model: "gpt-6.1-terra",
    },
    Service {
        provider: Provider::Openai,
        keys: &["OPENROUTER_API_KEY", "OPENROUTER_KEY"],
        host: "openrouter.ai",
        path: "/api/v1",
        model: "openai/gpt-6.1-terra",
    },
];

/// Whether setting this variable would choose a provider for the fixer.
pub fn is_provider_key(variable: &str) -> bool {
    SERVICES.iter().any(|service| service.keys.contains(&variable))
}

/// Whether an address is at that host, or at a part of it such as `eu.api.openai.com`.
pub fn is_under(url: &Url, host: &str) -> bool {
    let start = url.host_str().and_then(|own| own.strip_suffix(host));
    start.is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

pub struct Endpoint {
    pub provider: Provider,
    pub base_url: Url,
    pub model: String,
    pub key: Option<String>,
    /// What to do if the server wants another key.
    pub key_advice: String,
    /// Proxy and CA variables.
    pub network: BTreeMap<String, String>,
}

impl Endpoint {
    /// The one that the settings name or that a key implies. Errors say what to set.
    pub fn configured(config: &Config, wanted: &Model) -> Result<Self> {
        let base_url = wanted.base_url.as_deref().map(parse_url).transpose()?;
        let service = choose_service(config, wanted, base_url.as_ref())?;
        let usual_url = || parse_url(&format!("https://{}{}", service.host, service.path));
        let base_url = base_url.map_or_else(usual_url, Ok)?;
        let is_usual = base_url.scheme() == "https" && is_under(&base_url, service.host);
        let key_names = match wanted.api_key_env.as_deref() {
            Some(name) => vec![name],
            None if is_usual => service.keys.to_vec(),
            None => Vec::new(),
        };
        let key = key_names.iter().find_map(|name| Some((name, config.variable(name)?)));
        if let (None, Some(name), false) = (&key, key_names.first(), is_loopback(&base_url)) {
            let remedy = format!("Set {name} in the environment or in .env");
            bail!(Fault::setup("the model has no key", remedy));
        }
        let key_advice = match key.as_ref().map(|(name, _)| *name).or(key_names.first()) {
            Some(name) => format!("Check {name}"),
            None => format!(
                "No key was sent, since {} goes only to {}. Name this server's key in \
                 `model.api_key_env`",
                service.keys[0], service.host
            ),
        };
        let usual_model =
            (is_usual || service.provider == Provider::Anthropic).then(|| service.model.to_owned());
        Ok(Self {
            provider: service.provider,
            base_url,
            model: wanted
                .name
                .clone()
                .or(usual_model)
                .context("set `model.name` in the settings")?,
            key: key.map(|(_, key)| key.trim().to_owned()),
            key_advice,
            network: config.variables(NETWORK_VARIABLES),
        })
    }

    /// The base's query stays, such as Azure's `api-version`.
    pub fn url(&self, path: &str) -> Url {
        let (mut url, base) = (self.base_url.clone(), self.base_url.path().trim_end_matches('/'));
        let base = if path.starts_with("/v1/") { base.trim_end_matches("/v1") } else { base };
        url.set_path(&format!("{base}{path}"));
        url
    }

    /// Azure's addresses by deployment take a key in a header of their own, and a token as usual.
    pub fn key_header(&self) -> Option<(&'static str, String)> {
        let key = self.key.as_ref()?;
        let is_token = key.starts_with("eyJ");
        Some(match self.base_url.path().contains("/openai/deployments/") && !is_token {
            true => ("api-key", key.clone()),
            false => ("authorization", format!("Bearer {key}")),
        })
    }
}

fn choose_service(
    config: &Config,
    wanted: &Model,
    base_url: Option<&Url>,
) -> Result<&'static Service> {
    let at_address = base_url.and_then(|url| SERVICES.iter().find(|it| is_under(url, it.host)));
    let implied = base_url.map(|_| at_address.map_or(Provider::Openai, |it| it.provider));
    let provider = wanted.provider.or(implied);
    let fits = |service: &&Service| provider.is_none_or(|it| it == service.provider);
    let has_key =
        |service: &&Service| service.keys.iter().any(|key| config.variable(key).is_some());
    let chosen = match base_url {
        Some(_) => at_address.filter(fits),
        None if wanted.api_key_env.is_some() => None,
        None => SERVICES.iter().filter(fits).find(has_key),
    };
    let remedy = "Put ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY in .env, \
        or set `model` in settings.json";
    let service = chosen.or_else(|| provider.and(SERVICES.iter().find(fits)));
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
    use serde_json::{Value, json};

    use super::*;

    fn endpoint(model: Value) -> Result<Endpoint> {
        let keys = [("OPENAI_API_KEY", "usual"), ("OWN_KEY", "own")];
        let keys = keys.map(|(name, key)| (name.to_owned(), key.to_owned()));
        let config = Config::new(json!({"model": model}), keys.into()).unwrap();
        Endpoint::configured(&config, config.settings.model.as_ref().unwrap())
    }

    #[test]
    fn a_usual_key_goes_only_to_its_usual_host() {
        for (base_url, is_sent) in [
            ("https://api.openai.com/v1", true),
            ("https://eu.api.openai.com/v1", true),
            ("http://api.openai.com/v1", false),
            ("https://notapi.openai.com/v1", false),
            ("https://api.openai.com.example/v1", false),
            ("http://gpu-box:11434/v1", false),
            ("http://localhost:11434/v1", false),
        ] {
            let plain = endpoint(json!({"base_url": base_url, "name": "m"})).unwrap();
            assert_eq!(plain.key.is_some(), is_sent, "{base_url}");
            let named = json!({"base_url": base_url, "name": "m", "api_key_env": "OWN_KEY"});
            assert_eq!(endpoint(named).unwrap().key.as_deref(), Some("own"));
        }
    }

    #[test]
    fn a_provider_alone_selects_its_usual_model_and_a_missing_key_is_named() {
        let usual = endpoint(json!({"provider": "anthropic", "api_key_env": "OWN_KEY"})).unwrap();
        assert_eq!(usual.model, "claude-sonnet-5-6");
        assert_eq!(usual.url("/v1/messages").as_str(), "https://api.anthropic.com/v1/messages");
        let keyless = endpoint(json!({"provider": "openai", "api_key_env": "UNSET_KEY"}));
        assert!(keyless.err().unwrap().to_string().contains("UNSET_KEY"));
    }
}
