//! What processes tell each other about a mounted server, in `.toolmend/mounts/`: how its last
//! start went, and that it is to be started again.

use std::path::PathBuf;

use anyhow::Result;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use toolmend_core::digest;
use toolmend_runtime::listing::Listing;
use toolmend_runtime::settings::MountSettings;
use toolmend_runtime::{Toolbox, disk};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Starting,
    Ready,
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub state: State,
    /// When it came to that state.
    pub since: i64,
    /// Whether its start came to an end within moments.
    #[serde(default)]
    pub was_quick: bool,
    /// The process that started it.
    #[serde(default)]
    pid: i32,
    /// Its latest, which stands in while it starts again.
    pub listing: Option<Listing>,
    /// The request for a restart that this start answers.
    pub restart: String,
    /// A hash of the entry that this is about.
    entry: String,
}

fn path(toolbox: &Toolbox, name: &str, ending: &str) -> PathBuf {
    toolbox.data("mounts").join(format!("{:.16}.{ending}", digest([name])))
}

fn hash(entry: &MountSettings) -> String {
    digest([serde_json::json!(entry).to_string(), entry.problem.clone().unwrap_or_default()])
}

impl Record {
    pub fn new(entry: &MountSettings, restart: String, listing: Option<Listing>) -> Self {
        let since = toolmend_store::now();
        Self {
            state: State::Starting,
            since,
            was_quick: false,
            pid: std::process::id() as i32,
            listing,
            restart,
            entry: hash(entry),
        }
    }

    /// `None` if this entry has not been tried.
    pub fn read(toolbox: &Toolbox, name: &str, entry: &MountSettings) -> Option<Self> {
        let bytes = std::fs::read(path(toolbox, name, "json")).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|record: &Self| record.entry == hash(entry))
    }

    /// Then that process's view counts, since a host gives it another `PATH` than a shell does.
    pub fn is_still_watched(&self) -> bool {
        Pid::from_raw(self.pid).is_some_and(|pid| test_kill_process(pid).is_ok())
    }

    /// A server works without it.
    pub fn write(&self, toolbox: &Toolbox, name: &str) {
        let write = || {
            toolbox.keep_data_folder()?;
            disk::write_atomically(&path(toolbox, name, "json"), &serde_json::to_vec(self)?, 0o600)
        };
        if let Err(error) = write() {
            tracing::debug!("{error:#}");
        }
    }
}

pub fn last_restart(toolbox: &Toolbox, name: &str) -> String {
    std::fs::read_to_string(path(toolbox, name, "restart")).unwrap_or_default()
}

/// Each running server notices it. Returns the request's id.
pub fn request_restart(toolbox: &Toolbox, name: &str) -> Result<String> {
    let id = uuid::Uuid::new_v4().to_string();
    toolbox.keep_data_folder()?;
    disk::write_atomically(&path(toolbox, name, "restart"), id.as_bytes(), 0o600)?;
    Ok(id)
}
