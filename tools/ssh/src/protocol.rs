//! What a worker and a keeper say to each other: one line of JSON each way, on one connection.
//!
//! A keeper may be older than the worker, so a new field needs a default.

use std::time::Duration;

use library::{Failure, Kind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::servers::Server;

/// In a session's folder.
pub const SOCKET: &str = "keeper";

/// Hosts give up on a call soon after this.
pub const CALL_LIMIT: Duration = Duration::from_secs(50);

/// The longest wait for a command, which leaves time to look at it and answer.
pub const MAX_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Work(Box<Order>),
    /// Asks for a [`Summary`], as JSON.
    Describe,
    Close,
}

/// Carries the settings each time, so that a change to them reaches a running keeper.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub server: Server,
    pub name: String,
    pub idle_limit: Duration,
    /// How long to wait before answering with the output so far.
    pub patience: Duration,
    /// Whether to end what is running first.
    pub force: bool,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Connect,
    Exec { command: Option<String>, responses: Vec<String> },
    StartJob { command: String },
    Jobs { id: Option<String> },
    Rsync(Option<Plan>),
}

/// What to copy.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub direction: Direction,
    /// Absolute, so that rsync cannot take it for an option or a host.
    pub local: String,
    pub remote: String,
    pub exclude: Vec<String>,
    pub delete: bool,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[serde(alias = "push")]
    Upload,
    #[serde(alias = "pull")]
    Download,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub server: String,
    pub name: String,
    pub state: String,
}

#[derive(Serialize, Deserialize)]
pub struct Response {
    text: String,
    failure: Option<Kind>,
}

impl From<Result<String>> for Response {
    fn from(result: Result<String>) -> Self {
        match result {
            Ok(text) => Self { text, failure: None },
            Err(failure) => Self { text: failure.to_string(), failure: Some(failure.kind()) },
        }
    }
}

impl Response {
    /// Puts lines before the text, whether it is an answer or a failure.
    pub fn after(mut self, mut lines: Vec<String>) -> Self {
        lines.push(self.text);
        self.text = lines.join("\n");
        self
    }

    pub fn into_result(self) -> Result<String> {
        match self.failure {
            None => Ok(self.text),
            Some(Kind::BadInput) => Err(Failure::bad_input(self.text)),
            Some(Kind::Upstream) => Err(Failure::upstream(self.text)),
            Some(Kind::Defect) => Err(Failure::defect(self.text)),
        }
    }
}

pub fn to_line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages hold only text and numbers") + "\n"
}
