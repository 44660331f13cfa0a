//! Signs in to a remote server, with MCP's OAuth flow.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::Router;
use axum::extract::{RawQuery, State};
use axum::routing::get;
use reqwest::Url;
use rmcp::transport::auth::{AuthorizationRequest, AuthorizationSession};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use toolmend_core::text::one_line;
use toolmend_runtime::settings::MountSettings;
use toolmend_runtime::{LocalBoxed, Toolbox, http};

use super::connect::has_key;
use super::report::entry_of;
use super::tokens::Tokens;
use super::{filled, record};

/// The query that a browser came back with, and where to send what it is shown.
type Visit = (String, oneshot::Sender<&'static str>);

/// A sign-in that waits for its person.
pub struct Login {
    session: AuthorizationSession,
    page: Url,
    visits: mpsc::Receiver<Visit>,
}

fn remote(toolbox: &Toolbox, name: &str) -> Result<(MountSettings, Tokens)> {
    let entry = filled(toolbox, &entry_of(toolbox, name)?)?;
    let url = entry.url.as_ref().with_context(|| {
        format!("{name} runs on this machine, and takes its keys from `env`. Only a server with a `url` has a sign-in")
    })?;
    let tokens = Tokens::of(toolbox, name, &url.parse().context("its `url` is not a URL")?);
    Ok((entry, tokens))
}

/// Returns whether there were any tokens.
pub fn forget_login(toolbox: &Toolbox, name: &str) -> Result<bool> {
    let (_, tokens) = remote(toolbox, name)?;
    let existed = tokens.exist();
    tokens.forget()?;
    record::request_restart(toolbox, name)?;
    Ok(existed)
}

fn explained(error: rmcp::transport::auth::AuthError) -> anyhow::Error {
    anyhow!(one_line(&http::explain(&error), 600))
}

impl Login {
    pub fn begin<'a>(toolbox: &'a Toolbox, name: &'a str) -> LocalBoxed<'a, Result<Self>> {
        Box::pin(async move {
            let (entry, tokens) = remote(toolbox, name)?;
            ensure!(
                !has_key(&entry),
                "{name} has an `Authorization` in its `headers`. Remove that first"
            );
            let oauth = entry.oauth;
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, oauth.callback_port.unwrap_or(0))).await;
            let listener = listener.context("cannot listen on `oauth.callback_port`")?;
            let redirect = format!("http://localhost:{}/callback", listener.local_addr()?.port());

            let mut manager = tokens.manager().await?;
            let found = manager.resolve_metadata().await.map_err(explained);
            manager.set_metadata(found.context("cannot find out where it signs in")?.metadata);
            let scopes = match oauth.scopes.is_empty() {
                true => manager.select_scopes(None, &[]),
                false => oauth.scopes,
            };
            let (id, secret) = match oauth.client_id {
                Some(id) => (id, oauth.client_secret),
                None => {
                    let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
                    let client = manager.register_client("toolmend", &redirect, &scopes).await;
                    let client = client.map_err(explained).with_context(|| {
                    format!(
                        "{name} did not register toolmend as a client. If it has a sign-in, register \
                         one there, and set `mcpServers.{name}.oauth.client_id`"
                    )
                })?;
                    (client.client_id, client.client_secret)
                }
            };
            manager.set_credential_store(tokens.with_client_secret(secret.clone()));
            let mut request = AuthorizationRequest::new(redirect)
                .with_scopes(scopes)
                .with_preregistered_client(id);
            request.client_secret = secret;
            let session = AuthorizationSession::new(manager, request).await;
            let session = session.map_err(|(_, error)| explained(error))?;
            let page: Url = session.get_authorization_url().parse()?;
            ensure!(matches!(page.scheme(), "http" | "https"), "its sign-in is not a web page");

            let (sender, visits) = mpsc::channel(8);
            let router = Router::new().route("/callback", get(receive)).with_state(sender);
            tokio::spawn(axum::serve(listener, router).into_future());
            Ok(Self { session, page, visits })
        })
    }

    /// Where the person signs in.
    pub fn page(&self) -> &str {
        self.page.as_str()
    }

    /// Returns once the tokens are stored. A browser on another machine cannot come back here, so
    /// its last address may be `pasted`.
    pub fn finish(mut self, mut pasted: mpsc::Receiver<String>) -> LocalBoxed<'static, Result<()>> {
        Box::pin(async move {
            loop {
                let (query, browser) = tokio::select! {
                    Some((query, browser)) = self.visits.recv() => (query, Some(browser)),
                    Some(line) = pasted.recv() => (line.trim().split_once('?').unwrap_or_default().1.to_owned(), None),
                };
                let ended = self.take(&query).await;
                let shown = match &ended {
                    Some(Ok(())) => "toolmend is signed in. You can close this page.",
                    Some(Err(_)) => "The sign-in failed. The terminal says why.",
                    None => "This is not the sign-in that toolmend waits for.",
                };
                match browser {
                    Some(browser) => drop(browser.send(shown)),
                    None if ended.is_none() => {
                        tracing::warn!("that is not the address that this sign-in led to")
                    }
                    None => {}
                }
                if let Some(ended) = ended {
                    return ended;
                }
            }
        })
    }

    /// `None` if the query is not about this sign-in.
    async fn take(&self, query: &str) -> Option<Result<()>> {
        let back: Url = format!("{}?{query}", self.session.redirect_uri).parse().ok()?;
        let field =
            |url: &Url, name: &str| Some(url.query_pairs().find(|it| it.0 == name)?.1.into_owned());
        (field(&back, "state")? == field(&self.page, "state")?).then_some(())?;
        let exchange = async {
            if let Some(refusal) = field(&back, "error") {
                let why = field(&back, "error_description").unwrap_or(refusal);
                bail!("the sign-in was refused: {}", one_line(&why, 300));
            }
            self.session.handle_callback_url(back.as_str()).await.map(drop).map_err(explained)
        };
        Some(exchange.await)
    }
}

async fn receive(
    State(visits): State<mpsc::Sender<Visit>>,
    RawQuery(query): RawQuery,
) -> &'static str {
    let (browser, shown) = oneshot::channel();
    let _ = visits.send((query.unwrap_or_default(), browser)).await;
    shown.await.unwrap_or("This sign-in has ended.")
}
