//! The start of every HTTP client in the platform. Hosts strip proxy and CA variables from
//! the environment, so those in `.env` count too.

use std::collections::BTreeMap;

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

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
