//! The start of every HTTP client in the platform. Hosts strip proxy and CA variables from
//! the environment, so those in `.env` count too.

use std::collections::BTreeMap;
use std::error::Error;
use std::iter::successors;

use anyhow::{Context, Result};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, Url};

/// `variables` are the [`NETWORK_VARIABLES`](toolmend_sandbox::NETWORK_VARIABLES) that are set.
pub fn client_for(url: &Url, variables: &BTreeMap<String, String>) -> Result<ClientBuilder> {
    #[allow(deprecated, reason = "the post-quantum provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let get = |name: &str| variables.get(&name.to_uppercase()).or(variables.get(name));
    // A redirect could carry a key to another host.
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("toolmend/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy();

    let proxy = get(&format!("{}_proxy", url.scheme())).or(get("all_proxy"));
    if let Some(proxy) = proxy.filter(|_| !is_loopback(url)) {
        let exceptions = get("no_proxy").and_then(|list| NoProxy::from_string(list));
        client = client.proxy(
            Proxy::all(proxy).context("the proxy variable is not a URL")?.no_proxy(exceptions),
        );
    }
    if url.scheme() == "http" {
        // Reading the system's trust store is slow, and fails where there is none.
        return Ok(client.tls_certs_only([]));
    }
    let Some(path) = get("ssl_cert_file") else { return Ok(client) };
    let bundle =
        std::fs::read(path).with_context(|| format!("cannot read SSL_CERT_FILE, {path}"))?;
    Ok(client.tls_certs_merge(Certificate::from_pem_bundle(&bundle)?))
}

/// An error with its causes, and the setting to change where a certificate is not trusted.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let mut causes =
        Vec::from_iter(successors(Some(error), |error| (*error).source()).map(ToString::to_string));
    causes.dedup_by(|inner, outer| outer.contains(&*inner));
    with_certificate_advice(causes.join(": "))
}

/// Libraries pass this error on as text alone.
pub fn with_certificate_advice(problem: String) -> String {
    match problem.contains("UnknownIssuer") || problem.contains("CaUsedAsEndEntity") {
        true => format!(
            "{problem}. If a private CA signed its certificate, set SSL_CERT_FILE in .env to that \
             CA's PEM file"
        ),
        false => problem,
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
