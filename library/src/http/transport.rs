//! The only code that touches the network.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use reqwest::RequestBuilder;
use tokio::time::{Instant, timeout, timeout_at};
use url::{Origin, Url};

use super::exchange::{KEPT_HEADERS, Question, Reply};
use super::route::Route;
use super::service::{KeyPlace, Service};
use super::settings::Settings;
use super::{address, pacing};
use crate::{Failure, Result, context};

/// A refusal that asks for no longer a wait than this is retried, once.
const SHORT_WAIT: Duration = Duration::from_secs(2);

/// Carries one request and its redirects, under one deadline.
pub(super) struct Transport<'a> {
    service: Service<'a>,
    settings: Settings,
    /// The service's own origin and its endpoint's. They alone get the key and may be private.
    home: Option<(Origin, Origin)>,
    key: Option<String>,
    headers: Vec<(&'static str, &'static str)>,
    read_body: bool,
    deadline: Instant,
}

impl<'a> Transport<'a> {
    pub(super) fn new(
        service: Service<'a>,
        home: Option<&Url>,
        headers: Vec<(&'static str, &'static str)>,
        read_body: bool,
    ) -> Result<Self> {
        let settings: Settings = context::options()?;
        let home = match home {
            Some(url) => Some((url.origin(), settings.redirect(url)?.origin())),
            None => None,
        };
        let key = key_of(&service)?;
        let deadline = Instant::now() + service.deadline;
        Ok(Self { service, settings, home, key, headers, read_body, deadline })
    }

    pub(super) async fn ask(&self, question: &Question) -> Result<Reply> {
        let url = &question.url;
        let asking = async {
            match &self.home {
                Some((own, _)) if url.origin() == *own => {
                    self.ask_service(question, self.settings.redirect(url)?).await
                }
                Some((_, endpoint)) if url.origin() == *endpoint => {
                    self.ask_service(question, url.clone()).await
                }
                _ => self.ask_stranger(question).await,
            }
        };
        timeout_at(self.deadline, asking).await.unwrap_or_else(|_| {
            let seconds = self.service.deadline.as_secs();
            Err(self.failure(&format!("did not answer within {seconds} seconds. Try again later.")))
        })
    }

    async fn ask_service(&self, question: &Question, target: Url) -> Result<Reply> {
        let lane = format!("{} {}", self.service.name, target.origin().ascii_serialization());
        let mut retried = false;
        loop {
            pacing::take_turn(&lane, self.service.gap).await.map_err(|wait| {
                let (advice, remedy) = (pacing::retry_advice(wait), self.service.remedy);
                self.failure(format!("is at its rate limit. {advice} {remedy}").trim_end())
            })?;
            let request = self.prepare(question, target.clone(), None).await?;
            let reply = self.exchange(self.with_key(request)?).await?;
            let Some(wait) = pacing::requested_wait(&reply) else { return Ok(reply) };
            pacing::stay_away(&lane, wait);
            if retried || wait > SHORT_WAIT {
                return Ok(reply);
            }
            retried = true;
        }
    }

    async fn ask_stranger(&self, question: &Question) -> Result<Reply> {
        let url = &question.url;
        let pinned = if self.settings.allows(url) {
            None
        } else {
            Some(address::resolve_public(url).await?)
        };
        self.exchange(self.prepare(question, url.clone(), pinned).await?).await
    }

    async fn prepare(
        &self,
        question: &Question,
        target: Url,
        pinned: Option<Vec<SocketAddr>>,
    ) -> Result<RequestBuilder> {
        let route = Route::to(&target, self.settings.user_agent(), pinned);
        let client = route.client().await.map_err(|error| {
            Failure::upstream(format!(
                "Cannot set up HTTP: {}. Check SSL_CERT_FILE, the proxy variables and `options.contact`.",
                causes(error)
            ))
        })?;
        let mut request = client.request(question.method.clone(), target);
        for (name, value) in &self.headers {
            request = request.header(*name, *value);
        }
        Ok(match &question.body {
            Some(body) => request.body(body.clone()),
            None => request,
        })
    }

    fn with_key(&self, request: RequestBuilder) -> Result<RequestBuilder> {
        let (Some(key), Some(value)) = (self.service.key, &self.key) else { return Ok(request) };
        Ok(match key.place {
            KeyPlace::Bearer => request.bearer_auth(value),
            KeyPlace::Header(name) => request.header(name, value),
            KeyPlace::Parameter(name) => {
                let (client, request) = request.build_split();
                let mut request = request.map_err(|error| self.unreachable(error))?;
                request.url_mut().query_pairs_mut().append_pair(name, value);
                RequestBuilder::from_parts(client, request)
            }
        })
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Reply> {
        let response = send(request).await.map_err(|error| self.unreachable(error))?;
        let kept = KEPT_HEADERS.into_iter().filter_map(|name| {
            let value = String::from_utf8_lossy(response.headers().get(name)?.as_bytes());
            Some((name.to_owned(), self.masked(value.into_owned())))
        });
        let mut reply =
            Reply { status: response.status().as_u16(), headers: kept.collect(), body: Vec::new() };
        let redirects = response.status().is_redirection() && reply.header("location").is_some();
        if self.read_body && !redirects {
            let time = self.service.body_deadline;
            let body = timeout(time, self.download(response)).await.map_err(|_| {
                self.failure(&format!(
                    "was still sending after {} seconds, the limit.",
                    time.as_secs()
                ))
            })??;
            reply.body = match String::from_utf8(body) {
                Ok(text) => self.masked(text).into_bytes(),
                Err(binary) => binary.into_bytes(),
            };
        }
        Ok(reply)
    }

    async fn download(&self, mut response: reqwest::Response) -> Result<Vec<u8>> {
        let megabytes = self.service.max_megabytes;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > megabytes << 20 {
                return Err(self.failure(&format!("sent more than the limit of {megabytes} MB.")));
            }
        }
        Ok(body)
    }

    /// Services quote a key that they reject. Masking a very short one would garble the reply.
    fn masked(&self, text: String) -> String {
        match &self.key {
            Some(key) if key.len() >= 8 => text.replace(key, "[masked]"),
            _ => text,
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> Failure {
        let causes = causes(error);
        self.failure(&format!("could not be reached ({causes}). Check the network and any proxy."))
    }

    fn failure(&self, predicate: &str) -> Failure {
        Failure::upstream(format!("{} {predicate}", self.service.name))
    }
}

/// A server may drop a kept connection just as it is used. A request that only reads is sent again.
async fn send(request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let again = request.try_clone().filter(|request| request.method().is_safe());
    match (client.execute(request).await, again) {
        (Err(error), Some(again)) if !error.is_connect() => client.execute(again).await,
        (response, _) => response,
    }
}

fn key_of(service: &Service<'_>) -> Result<Option<String>> {
    let Some(key) = service.key else { return Ok(None) };
    let Service { name, remedy, .. } = service;
    let variable = key.variable;
    match key.value() {
        None if key.required => Err(Failure::upstream(format!(
            "{name} needs a key, and {variable} is not set or not granted to this pack. {remedy}"
        ))),
        Some(value) if !value.chars().all(|letter| letter.is_ascii_graphic()) => {
            Err(Failure::upstream(format!(
                "{variable} holds characters that no key has. Set it again."
            )))
        }
        value => Ok(value),
    }
}

/// The error and its causes, without the URL, which may hold a key.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
