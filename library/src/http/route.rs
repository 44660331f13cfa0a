//! How a request reaches its origin. Requests that go the same way share a client, and so its
//! connections.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, redirect};
use tokio::runtime::{self, Handle};
use url::Url;

use super::address;
use crate::context;

const KEPT_CLIENTS: usize = 16;

/// Short, since a connection does not outlive a change of network.
const IDLE_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
pub(super) struct Route {
    /// A connection is driven by the runtime that opened it, and tests have several.
    runtime: runtime::Id,
    is_plain_http: bool,
    agent: String,
    proxy: Option<String>,
    no_proxy: Option<String>,
    /// A name, and the addresses that were checked for it.
    pinned: Option<(String, Vec<SocketAddr>)>,
}

/// The latest last.
fn clients() -> MutexGuard<'static, VecDeque<(Route, Client)>> {
    static CLIENTS: Mutex<VecDeque<(Route, Client)>> = Mutex::new(VecDeque::new());
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Route {
    pub(super) fn to(url: &Url, agent: String, pinned: Option<Vec<SocketAddr>>) -> Self {
        Self {
            runtime: Handle::current().id(),
            is_plain_http: url.scheme() == "http",
            agent,
            proxy: proxy_address(url),
            no_proxy: variable("NO_PROXY"),
            pinned: url.domain().map(str::to_owned).zip(pinned),
        }
    }

    pub(super) async fn client(self) -> reqwest::Result<Client> {
        if let Some((_, client)) = clients().iter().find(|(route, _)| *route == self) {
            return Ok(client.clone());
        }
        // Reading the system's certificates would hold up other calls.
        let route = self.clone();
        let client = context::blocking(move || route.new_client()).await?;
        let mut clients = clients();
        // Only this runtime's own, so that one test does not evict another's.
        let own = |(route, _): &(Route, Client)| route.runtime == self.runtime;
        if clients.iter().filter(|kept| own(kept)).count() >= KEPT_CLIENTS {
            clients.iter().position(own).and_then(|oldest| clients.remove(oldest));
        }
        clients.push_back((self, client.clone()));
        Ok(client)
    }

    fn new_client(self) -> reqwest::Result<Client> {
        // It fails only when a provider is installed already.
        #[allow(deprecated, reason = "the post-quantum provider needs a long C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(self.agent)
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIME)
            .no_proxy();
        if let Some(address) = self.proxy {
            let exceptions = self.no_proxy.and_then(|list| NoProxy::from_string(&list));
            builder = builder.proxy(Proxy::all(address)?.no_proxy(exceptions));
        } else if self.is_plain_http {
            // Plain HTTP works on a machine without certificates.
            builder = builder.tls_certs_only([]);
        }
        if let Some((name, addresses)) = self.pinned {
            builder = builder.resolve_to_addrs(&name, &addresses);
        }
        builder.build()
    }
}

fn proxy_address(url: &Url) -> Option<String> {
    // A proxy's loopback is not this machine's.
    if address::known_address(url).is_some_and(|address| address.is_loopback()) {
        return None;
    }
    let specific = if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    variable(specific).or_else(|| variable("ALL_PROXY"))
}

fn variable(name: &str) -> Option<String> {
    context::env(name).or_else(|| context::env(&name.to_lowercase()))
}
