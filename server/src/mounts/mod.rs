//! Other people's MCP servers, from `mcpServers` in the settings. Each starts by itself, so a slow
//! one delays no other.

mod connect;
mod login;
mod mount;
mod placeholders;
mod record;
mod report;
mod tokens;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::time::Instant;
use toolmend_runtime::Toolbox;
use toolmend_runtime::listing::Listing;
use toolmend_runtime::logs::{Log, MOUNT_PREFIX};
use toolmend_runtime::settings::{Config, MountSettings};
use toolmend_runtime::worker::Worker;

pub use self::login::{Login, forget_login};
use self::mount::{Mount, Wanted};
pub use self::placeholders::Placeholders;
use self::record::State;
pub use self::report::{MountStatus, last_statuses, restart, statuses};

/// Some hosts ask for the list only once. So a server that has never been listed is waited for:
/// this long in all, and [`GRACE`] once another has something to show.
const FIRST_LISTING: Duration = Duration::from_secs(3);
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Mounts {
    toolbox: Toolbox,
    mounts: Mutex<BTreeMap<String, Arc<Mount>>>,
    /// The settings that were last followed.
    followed: Mutex<Option<Arc<Config>>>,
    changes: watch::Sender<u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn log_of(toolbox: &Toolbox, name: &str) -> Log {
    Log::of(toolbox, &format!("{MOUNT_PREFIX}{name}"))
}

fn filled(toolbox: &Toolbox, entry: &MountSettings) -> Result<MountSettings> {
    entry.problem.clone().map_or(Ok(()), |problem| Err(anyhow::Error::msg(problem)))?;
    Placeholders { config: &toolbox.config(), workspace: toolbox.workspace() }.fill_entry(entry)
}

impl Mounts {
    pub fn new(toolbox: &Toolbox) -> Self {
        let (mounts, followed, changes) = Default::default();
        Self { toolbox: toolbox.clone(), mounts, followed, changes }
    }

    /// Changes whenever a listing may have.
    pub fn version(&self) -> u64 {
        *self.changes.borrow()
    }

    /// Starts, stops and lists servers as needed. It waits for none.
    pub fn follow_settings(&self) {
        self.follow(&|_| true);
    }

    fn follow(&self, is_chosen: &dyn Fn(&str) -> bool) {
        let (toolbox, config) = (&self.toolbox, self.toolbox.config());
        let is_changed = lock(&self.followed)
            .replace(config.clone())
            .is_none_or(|last| !Arc::ptr_eq(&last, &config));
        let mut mounts = lock(&self.mounts);
        let mut before = std::mem::take(&mut *mounts);
        let mut is_other = false;
        let entries = config.settings.mcp_servers.iter();
        for (name, entry) in entries.filter(|(name, entry)| !entry.disabled && is_chosen(name)) {
            let filled = filled(toolbox, entry).map_err(|error| format!("{error:#}"));
            let wanted = Wanted {
                entry: entry.clone(),
                filled,
                restart: record::last_restart(toolbox, name),
            };
            let mount = match before.remove(name) {
                Some(same) if same.wanted == wanted => same,
                old => {
                    old.iter().for_each(|old| old.end(old.wanted.restart != wanted.restart));
                    is_other = true;
                    Mount::start(toolbox, name, wanted, old.is_some(), self.changes.clone())
                }
            };
            mount.keep_current(is_changed);
            mounts.insert(name.clone(), mount);
        }
        before.values().for_each(|removed| removed.end(false));
        if is_other || !before.is_empty() {
            self.changes.send_modify(|count| *count += 1);
        }
    }

    fn starting(&self) -> Vec<Arc<Mount>> {
        lock(&self.mounts).values().filter(|it| it.state() == State::Starting).cloned().collect()
    }

    pub fn starting_names(&self) -> Vec<String> {
        self.starting().iter().map(|mount| mount.name.clone()).collect()
    }

    /// Those that are starting, and have never been listed.
    fn unlisted(&self) -> Vec<Arc<Mount>> {
        self.starting().into_iter().filter(|it| it.offers_since().is_none()).collect()
    }

    /// Waits for the next change of a server that is in the first `patience` of its start. False if
    /// there is none.
    pub async fn next_change(&self, patience: Duration) -> bool {
        let mut changes = self.changes.subscribe();
        let Some(end) = self.starting().iter().map(|it| it.began + patience).max() else {
            return false;
        };
        tokio::time::timeout_at(end, changes.changed()).await.is_ok()
    }

    /// Waits until each has been listed or has failed, or has had `patience` for that.
    pub async fn settle(&self, patience: Duration) {
        while self.next_change(patience.min(2 * connect::START_PATIENCE)).await {}
    }

    pub async fn await_first_listings(&self) {
        let mut changes = self.changes.subscribe();
        while let Some(end) = self.end_of_patience()
            && tokio::time::timeout_at(end, changes.changed()).await.is_ok()
        {}
    }

    fn end_of_patience(&self) -> Option<Instant> {
        let patience = |mount: &Mount| if mount.failed_before { 2 * GRACE } else { FIRST_LISTING };
        let end = self.unlisted().iter().map(|it| it.began + patience(it)).max()?;
        let first_offer = lock(&self.mounts).values().filter_map(|it| it.offers_since()).min();
        Some(first_offer.map_or(end, |first| end.min(first + GRACE)))
    }

    /// Each server's name, what it offers, and whether its tools are listed.
    pub fn listings(&self) -> Vec<(String, Listing, bool)> {
        let offer = |(name, mount): (&String, &Arc<Mount>)| {
            Some((name.clone(), mount.listing()?, mount.wanted.entry.listed != Some(false)))
        };
        lock(&self.mounts).iter().filter_map(offer).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        let problem = |(name, mount): (&String, &Arc<Mount>)| match mount.state() {
            State::Failed(why) => Some(format!("the mounted server {name} is unavailable: {why}")),
            State::Starting | State::Ready => None,
        };
        lock(&self.mounts).iter().filter_map(problem).collect()
    }

    pub async fn worker(&self, name: &str) -> Result<Arc<Worker>> {
        let mount = lock(&self.mounts).get(name).cloned();
        mount.with_context(|| format!("{name} is no longer mounted"))?.worker().await
    }
}

impl Drop for Mounts {
    fn drop(&mut self) {
        lock(&self.mounts).values().for_each(|mount| mount.end(false));
    }
}
