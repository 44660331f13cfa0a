//! GitHub's REST API: its requests, and the parts of its replies that the tools show.

use library::http::{KeyPlace, Request, Service};
use library::{Value, json};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub const GITHUB: Service = service("GitHub");
/// Search has a quota of its own, and a name of its own keeps its waits apart.
pub const SEARCH: Service = service("GitHub search");

const fn service(name: &'static str) -> Service<'static> {
    Service::new(name, "https://api.github.com")
        .optional_key("GITHUB_TOKEN", KeyPlace::Bearer)
        .remedy("A valid GITHUB_TOKEN raises the limits and opens private repositories.")
}

pub fn get(service: Service<'static>, path: &[&str]) -> Request<'static> {
    service
        .get(path)
        .header("accept", "application/vnd.github+json")
        .header("x-github-api-version", "2026-03-10")
}

#[derive(Deserialize)]
pub struct Found {
    pub total_count: u64,
    pub incomplete_results: bool,
    pub items: Vec<Issue>,
}

#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    title: String,
    state: String,
    html_url: String,
    user: Option<User>,
    #[serde(default)]
    labels: Vec<Label>,
    created_at: Option<String>,
    pub comments: Option<u64>,
    pub body: Option<String>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Comment {
    user: Option<User>,
    created_at: Option<String>,
    body: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Issue {
    pub fn is_pull_request(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn summary(&self) -> Value {
        let mut summary = json!({
            "number": self.number,
            "title": self.title,
            "state": self.state,
            "author": self.user.as_ref().map(|user| &user.login),
            "labels": self.labels.iter().map(|label| &*label.name).collect::<Value>(),
            "created": self.created_at,
            "comment_count": self.comments,
            "url": self.html_url,
        });
        if self.is_pull_request() {
            summary["is_pull_request"] = true.into();
        }
        summary
    }
}

impl Comment {
    pub fn describe(&self) -> Value {
        let author = self.user.as_ref().map(|user| &user.login);
        json!({"author": author, "created": self.created_at, "body": self.body})
    }
}
