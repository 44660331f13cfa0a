//! Reads a reply, and decides whose problem a bad one is.

use std::borrow::Cow;
use std::fmt::Display;

use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use url::Url;

use super::exchange::Reply;
use super::pacing;
use super::service::Service;
use crate::{Failure, Result};

const EXCERPT_CHARACTERS: usize = 400;

/// The reply at the end of a request's redirects.
#[derive(Debug)]
pub struct Response {
    service: String,
    remedy: String,
    url: Url,
    redirects: Vec<(u16, Url)>,
    reply: Reply,
}

impl Response {
    pub(super) fn new(
        service: &Service<'_>,
        url: Url,
        redirects: Vec<(u16, Url)>,
        reply: Reply,
    ) -> Self {
        let (service, remedy) = (service.name.to_owned(), service.remedy.to_owned());
        Self { service, remedy, url, redirects, reply }
    }

    pub fn status(&self) -> u16 {
        self.reply.status
    }

    /// The status in words, such as "Not Found".
    pub fn reason(&self) -> &'static str {
        let known =
            StatusCode::from_u16(self.status()).ok().and_then(|code| code.canonical_reason());
        known.unwrap_or("Unknown")
    }

    /// A header, by its lower-case name, if it is one of those that recordings keep.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.reply.header(name)
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Each URL that redirected, in order, with its status.
    pub fn redirects(&self) -> &[(u16, Url)] {
        &self.redirects
    }

    /// The body, whatever the status.
    pub fn bytes(&self) -> &[u8] {
        &self.reply.body
    }

    /// The body of a successful reply. Handle the statuses that mean something to the tool
    /// first: here a block, a quota or an outage is upstream, and any other failure a defect.
    #[track_caller]
    pub fn text(&self) -> Result<Cow<'_, str>> {
        match self.status() {
            200..=299 => Ok(String::from_utf8_lossy(self.bytes())),
            401..=403 | 406..=408 | 418 | 429 | 451 | 500.. => Err(self.refusal()),
            _ => Err(self.unexpected("the tool does not expect this status")),
        }
    }

    /// Like [`text`](Self::text), parsed. A body that does not fit `T` is a defect.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)) {
            Ok(parsed) => Ok(parsed),
            // Not `map_err`: a closure would hide the caller's line, which names the defect.
            Err(error) => Err(self.unexpected(error)),
        }
    }

    /// The body as JSON, whatever the status, if it fits `T`. For a service's error format.
    pub fn error_body<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(self.bytes()).ok()
    }

    /// A defect: the service no longer answers as this tool expects.
    #[track_caller]
    pub fn unexpected(&self, problem: impl Display) -> Failure {
        Failure::defect(format!(
            "{} answered in an unexpected shape: {:.300}. Its reply (HTTP {}) began: {}",
            self.service,
            problem.to_string(),
            self.status(),
            self.excerpt()
        ))
    }

    /// An upstream failure that explains this reply's status and says when to retry.
    pub fn refusal(&self) -> Failure {
        let wait = pacing::requested_wait(&self.reply);
        let (event, advice, remedy) = match (self.status(), wait) {
            (429, _) | (403, Some(_)) => {
                ("is at its rate limit", "Retry in a minute.", &*self.remedy)
            }
            (408 | 500.., _) => ("is down or busy", "Try again later.", ""),
            _ => ("refused the request", "", &*self.remedy),
        };
        let excerpt = self.excerpt();
        let is_prose = !excerpt.is_empty() && !excerpt.starts_with('<');
        let sentences = [
            format!("{} {event} (HTTP {} {}).", self.service, self.status(), self.reason()),
            wait.map_or_else(|| advice.to_owned(), pacing::retry_advice),
            remedy.to_owned(),
            if is_prose { format!("It said: {excerpt}") } else { String::new() },
        ];
        let sentences: Vec<_> = sentences.into_iter().filter(|text| !text.is_empty()).collect();
        Failure::upstream(sentences.join(" "))
    }

    /// An upstream failure for a block or quota that the service reports under a good status.
    pub fn blocked(&self, how: &str) -> Failure {
        let message = format!("{} refused the request: {how}. {}", self.service, self.remedy);
        Failure::upstream(message.trim_end())
    }

    /// The start of the body, on one line.
    pub fn excerpt(&self) -> String {
        let start = &self.bytes()[..self.bytes().len().min(16 * EXCERPT_CHARACTERS)];
        let line = String::from_utf8_lossy(start).split_whitespace().collect::<Vec<_>>().join(" ");
        line.chars().take(EXCERPT_CHARACTERS).collect()
    }
}
