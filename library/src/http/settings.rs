use std::collections::HashMap;

use serde::Deserialize;
use url::Url;

use crate::{Failure, Result};

/// The part of a pack's `options` that the helper reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    endpoints: HashMap<String, String>,
    allow_hosts: Vec<String>,
    contact: Option<String>,
}

impl Settings {
    /// Where a service's request really goes.
    pub(super) fn redirect(&self, url: &Url) -> Result<Url> {
        let host = url.host_str().unwrap_or_default();
        let Some(endpoint) = self.endpoints.get(host).or(self.endpoints.get("*")) else {
            return Ok(url.clone());
        };
        let joined =
            format!("{}{}", endpoint.trim_end_matches('/'), &url[url::Position::BeforePath..]);
        Url::parse(&joined).ok().filter(is_web).ok_or_else(|| {
            Failure::upstream(format!(
                "In this pack's settings, `options.endpoints` must give {host} an http or https URL."
            ))
        })
    }

    pub(super) fn allows(&self, url: &Url) -> bool {
        let wanted = host_and_port(url);
        self.allow_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(&wanted))
    }

    pub(super) fn user_agent(&self) -> String {
        let product = concat!("toolmend/", env!("CARGO_PKG_VERSION"));
        match &self.contact {
            Some(contact) => format!("{product} ({contact})"),
            None => product.to_owned(),
        }
    }
}

pub(super) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) fn host_and_port(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", url.host_str().unwrap_or_default())
}
