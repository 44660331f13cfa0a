//! What a call asks of a session.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Run,
    Install,
    Vars,
    Clear,
    Interrupt,
    Close,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// How long one call waits before it answers with the output so far.
    pub wait_seconds: u32,
    /// How long an interrupted cell has to stop before Python is killed.
    grace_seconds: u32,
    /// How long a session lasts with no call and no running cell.
    idle_seconds: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { wait_seconds: 45, grace_seconds: 5, idle_seconds: 4 * 3600 }
    }
}

/// What a session's keeper is asked. `protocol.py` has its twin.
#[derive(Serialize)]
pub struct Request {
    pub action: Action,
    /// The code to run or the packages to install.
    pub input: String,
    pub timeout: f64,
    /// The environment that the caller insists on.
    pub venv: Option<PathBuf>,
    /// This release's Python sources, from which an older session takes the newer code.
    pub sources: PathBuf,
    #[serde(flatten)]
    pub options: Options,
}
