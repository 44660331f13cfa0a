//! What a call and a keeper tell each other.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The argument that makes this program a keeper. The job's folder follows it.
pub const KEEP: &str = "--keep";

/// Asks the keeper for [`INTERIM`].
pub const INTERIM_WANTED: &str = "interim-wanted";
/// A [`Report`] of a command that is still running.
pub const INTERIM: &str = "interim";
/// The last [`Report`].
pub const FINAL: &str = "final";

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub command: String,
    pub folder: PathBuf,
    pub timeout: Duration,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// What the command has printed since the previous report.
    pub output: String,
    pub ending: Option<Ending>,
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    NotStarted(String),
    /// The keeper died or hung, or the call was cancelled.
    Lost,
}
