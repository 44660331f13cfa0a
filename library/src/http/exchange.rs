//! A request and its reply, as cases store them. Old cases must stay readable.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{Failure, Result};

/// The only headers that tools see, so that a replay cannot differ from the live call.
pub(super) const KEPT_HEADERS: [&str; 7] = [
    "content-length",
    "content-type",
    "link",
    "location",
    "retry-after",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

/// Recordings end up in git, so a larger body is left out.
const MAX_RECORDED_BYTES: usize = 1 << 20;

/// What identifies a request. It holds no header and no key.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) method: reqwest::Method,
    pub(super) url: Url,
    pub(super) body: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Exchange {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) sent: Option<String>,
    status: u16,
    headers: BTreeMap<String, String>,
    body: Value,
    body_base64: Option<String>,
    body_omitted: bool,
}

impl Default for Exchange {
    fn default() -> Self {
        Self {
            method: "GET".to_owned(),
            url: String::new(),
            sent: None,
            status: 200,
            headers: BTreeMap::new(),
            body: Value::Null,
            body_base64: None,
            body_omitted: false,
        }
    }
}

impl Exchange {
    pub(crate) fn parse(json: &Value) -> Result<Self> {
        Self::deserialize(json).map_err(|error| unusable(&error.to_string()))
    }

    /// Whether this answers such a request to its own host. The order of parameters is ignored.
    pub(crate) fn answers(&self, method: &str, url: &Url, body: Option<&str>) -> bool {
        self.method.eq_ignore_ascii_case(method)
            && self.sent.as_deref().is_none_or(|sent| Some(sent) == body)
            && Url::parse(&self.url).is_ok_and(|own| {
                own.path() == url.path() && sorted_query(&own) == sorted_query(url)
            })
    }

    pub(crate) fn into_reply(self) -> Result<Reply> {
        if self.body_omitted {
            return Err(unusable("its body was too large to keep"));
        }
        let body = match (self.body_base64, self.body) {
            (Some(encoded), _) => STANDARD.decode(encoded).map_err(|_| unusable("bad Base64"))?,
            (None, Value::Null) => Vec::new(),
            (None, Value::String(text)) => text.into_bytes(),
            (None, json) => json.to_string().into_bytes(),
        };
        let headers = self.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value));
        Ok(Reply { status: self.status, headers: headers.collect(), body })
    }
}

fn sorted_query(url: &Url) -> Vec<(String, String)> {
    let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
    pairs.sort();
    pairs
}

fn unusable(reason: &str) -> Failure {
    Failure::upstream(format!("A recorded exchange cannot be replayed: {reason}."))
}

pub(super) fn replay(recorded: &[Value], question: &Question) -> Result<Reply> {
    let Question { method, url, body } = question;
    for json in recorded {
        let exchange = Exchange::parse(json)?;
        let same_host = Url::parse(&exchange.url).is_ok_and(|own| own.origin() == url.origin());
        if same_host && exchange.answers(method.as_str(), url, body.as_deref()) {
            return exchange.into_reply();
        }
    }
    let url = without_login(url);
    Err(Failure::upstream(format!("This call is a replay, and {method} {url} was not recorded.")))
}

pub(super) fn recording(question: &Question, reply: &Reply) -> Value {
    let url = without_login(&question.url);
    let mut json = json!({"method": question.method.as_str(), "url": url.as_str()});
    if let Some(body) = &question.body {
        json["sent"] = body.as_str().into();
    }
    json["status"] = reply.status.into();
    json["headers"] = json!(reply.headers);
    match str::from_utf8(&reply.body) {
        _ if reply.body.len() > MAX_RECORDED_BYTES => json["body_omitted"] = true.into(),
        Ok(text) => json["body"] = text.into(),
        Err(_) => json["body_base64"] = STANDARD.encode(&reply.body).into(),
    }
    json
}

pub(super) fn without_login(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only on a URL that cannot hold a login.
    let _ = (url.set_username(""), url.set_password(None));
    url
}
