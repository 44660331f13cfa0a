//! Builds a request and sees it through its redirects, live or from a recording.

use std::fmt::Display;

use reqwest::Method;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::arguments::MAX_URL_BYTES;
use super::exchange::{self, Question, Reply};
use super::response::Response;
use super::service::Service;
use super::settings::is_web;
use super::transport::Transport;
use crate::{Failure, Result, context};

const MAX_REDIRECTS: usize = 10;

/// A request in the making. Start one with [`Service::get`] or [`Service::post`].
#[must_use]
pub struct Request<'a> {
    /// Absent when the caller chose the URL.
    service: Option<Service<'a>>,
    question: Result<Question>,
    headers: Vec<(&'static str, &'static str)>,
    read_body: bool,
}

impl<'a> Service<'a> {
    /// Each part of `path` is escaped, so a caller's text stays one segment.
    pub fn get(self, path: &[&str]) -> Request<'a> {
        Request::new(self, Method::GET, path)
    }

    pub fn post(self, path: &[&str]) -> Request<'a> {
        Request::new(self, Method::POST, path)
    }
}

impl<'a> Request<'a> {
    fn new(service: Service<'a>, method: Method, path: &[&str]) -> Self {
        let question = service_url(&service, path).map(|url| Question { method, url, body: None });
        Self { service: Some(service), question, headers: Vec::new(), read_body: true }
    }

    pub(super) fn for_caller(url: Url) -> Self {
        let question = Ok(Question { method: Method::GET, url, body: None });
        Self { service: None, question, headers: Vec::new(), read_body: true }
    }

    pub(super) fn skip_body(self) -> Self {
        Self { read_body: false, ..self }
    }

    /// Adds an escaped parameter to the URL.
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        if let Ok(question) = &mut self.question {
            question.url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    /// Adds a header. Its value is static, so that a caller's text cannot become one.
    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.body("application/x-www-form-urlencoded", body)
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    fn body(mut self, content_type: &'static str, body: String) -> Self {
        if let Ok(question) = &mut self.question {
            question.body = Some(body);
        }
        self.header("content-type", content_type)
    }

    /// Gives the final reply, whatever its status. Fails only if there is none.
    pub async fn send(self) -> Result<Response> {
        let mut question = self.question?;
        let host = question.url.host_str().unwrap_or_default().to_owned();
        let service = self.service.unwrap_or(Service::new(&host, ""));
        let source = match context::replayed_exchanges() {
            Some(recorded) => Source::Recorded(recorded),
            None => {
                let home = self.service.map(|_| &question.url);
                Source::Live(Box::new(Transport::new(service, home, self.headers, self.read_body)?))
            }
        };

        let mut redirects = Vec::new();
        loop {
            let reply = match &source {
                Source::Recorded(recorded) => exchange::replay(recorded, &question)?,
                Source::Live(transport) => transport.ask(&question).await?,
            };
            context::record_exchange(exchange::recording(&question, &reply));
            let url = exchange::without_login(&question.url);
            let Some(next) = follow(question, &reply)? else {
                return Ok(Response::new(&service, url, redirects, reply));
            };
            if redirects.len() == MAX_REDIRECTS {
                return Err(Failure::upstream(format!(
                    "{} redirected more than {MAX_REDIRECTS} times, last to {url}.",
                    service.name
                )));
            }
            redirects.push((reply.status, url));
            question = next;
        }
    }
}

enum Source<'a> {
    Recorded(Vec<Value>),
    Live(Box<Transport<'a>>),
}

fn service_url(service: &Service<'_>, path: &[&str]) -> Result<Url> {
    // No escape protects these: URL parsers resolve dots and drop line breaks.
    let unsendable = |part: &&&str| matches!(**part, "." | "..") || part.contains(char::is_control);
    if let Some(part) = path.iter().find(unsendable) {
        return Err(Failure::bad_input(format!(
            "{part:?} cannot be looked up at {}.",
            service.name
        )));
    }
    let mut url = Url::parse(service.base).ok().filter(is_web).ok_or_else(|| {
        Failure::upstream(format!("The address set for {} is no http or https URL.", service.name))
    })?;
    url.path_segments_mut().expect("a web URL has a path").pop_if_empty().extend(path);
    Ok(url)
}

/// The request that a redirect asks for.
fn follow(question: Question, reply: &Reply) -> Result<Option<Question>> {
    let (301..=303 | 307 | 308, Some(location)) = (reply.status, reply.header("location")) else {
        return Ok(None);
    };
    let usable = |url: &Url| is_web(url) && url.as_str().len() <= MAX_URL_BYTES;
    let url = question.url.join(location).ok().filter(usable).ok_or_else(|| {
        Failure::upstream(format!(
            "A redirect leads to `{location:.200}`, which cannot be fetched."
        ))
    })?;
    Ok(Some(match reply.status {
        307 | 308 => Question { url, ..question },
        _ => Question { method: Method::GET, url, body: None },
    }))
}
