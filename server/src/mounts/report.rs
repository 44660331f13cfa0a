//! The mounted servers as a person at the command line sees and restarts them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tokio::time::Instant;
use toolmend_core::text::{one_line, suggestion};
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::MountSettings;

use super::connect::START_PATIENCE;
use super::record::{self, Record, State};
use super::{FIRST_LISTING, Mounts};

/// A running server looks for a request several times in this.
const NOTICE_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct MountStatus {
    pub name: String,
    /// `ready`, `starting`, `failed` or `disabled`.
    pub state: &'static str,
    pub since: Option<i64>,
    pub tools: usize,
    pub problem: Option<String>,
    /// The keys of its entry that mean nothing here.
    pub ignored: Vec<String>,
}

/// How each server's latest start went. One with no start that has ended is tried for a moment,
/// and so is one that failed at once, since the cause may have been mended.
pub async fn statuses(toolbox: &Toolbox) -> Vec<MountStatus> {
    let (config, mounts) = (toolbox.config(), Mounts::new(toolbox));
    let entries = &config.settings.mcp_servers;
    let needs_try = |record: Record| {
        let age = toolmend_store::now() - record.since;
        match record.state {
            State::Starting => age > 2 * START_PATIENCE.as_secs() as i64,
            State::Failed(_) => {
                record.was_quick && record.listing.is_none() && !record.is_still_watched()
            }
            State::Ready => false,
        }
    };
    mounts.follow(&|name| Record::read(toolbox, name, &entries[name]).is_none_or(needs_try));
    while mounts.next_change(FIRST_LISTING).await {}
    last_statuses(toolbox)
}

/// The same from what is known already. It starts nothing.
pub fn last_statuses(toolbox: &Toolbox) -> Vec<MountStatus> {
    let status = |(name, entry): (&String, &MountSettings)| {
        let record = Record::read(toolbox, name, entry).filter(|_| !entry.disabled);
        let (state, problem) = match record.as_ref().map(|it| &it.state) {
            _ if entry.disabled => ("disabled", None),
            Some(State::Ready) => ("ready", None),
            Some(State::Failed(problem)) => ("failed", Some(problem.clone())),
            Some(State::Starting) | None => ("starting", None),
        };
        let tools = record.iter().flat_map(|it| &it.listing).map(|it| it.tools.len()).sum();
        let (name, since, ignored) =
            (name.clone(), record.map(|it| it.since), entry.ignored.clone());
        MountStatus { name, state, since, tools, problem, ignored }
    };
    toolbox.config().settings.mcp_servers.iter().map(status).collect()
}

pub(super) fn entry_of(toolbox: &Toolbox, name: &str) -> Result<MountSettings> {
    let (config, shown) = (toolbox.config(), one_line(name, 60));
    ensure!(
        config.settings.mcp_servers.contains_key(name)
            || !toolbox.pack_names().iter().any(|it| it == name),
        "{shown} is a pack, and not a server in `mcpServers`. A pack restarts when its files are saved"
    );
    let names = config.settings.mcp_servers.keys().map(String::as_str);
    let entry = config.settings.mcp_servers.get(name).with_context(|| {
        format!(
            "`mcpServers` has no `{shown}`.{} `toolmend status` lists them",
            suggestion(name, names)
        )
    })?;
    ensure!(!entry.disabled, "{shown} is disabled. Remove that from its entry in `mcpServers`");
    Ok(entry.clone())
}

/// Has every running toolmend start the server again, or with none tries it here. Returns how many
/// tools it has.
pub async fn restart(toolbox: &Toolbox, name: &str) -> Result<usize> {
    let (entry, began) = (entry_of(toolbox, name)?, Instant::now());
    let (request, mounts) = (record::request_restart(toolbox, name)?, Mounts::new(toolbox));
    while began.elapsed() < 2 * START_PATIENCE {
        match Record::read(toolbox, name, &entry).filter(|record| record.restart == request) {
            Some(Record { state: State::Ready, listing, .. }) => {
                return Ok(listing.unwrap_or_default().tools.len());
            }
            Some(Record { state: State::Failed(problem), .. }) => {
                bail!("{name} is unavailable: {problem}")
            }
            None if began.elapsed() > NOTICE_TIME => mounts.follow(&|other| other == name),
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!("{name} has not started. See `toolmend status`")
}
