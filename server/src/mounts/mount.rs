//! One mounted server: its worker, and what it offers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolmend_runtime::Toolbox;
use toolmend_runtime::listing::Listing;
use toolmend_runtime::settings::MountSettings;
use toolmend_runtime::worker::Worker;

use super::connect::connect;
use super::lock;
use super::record::{Record, State};

const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// An ended process has freed its port and its locks by then.
const HANDOVER: Duration = Duration::from_millis(300);

/// A server is started anew when any of this changes.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub entry: MountSettings,
    /// With its placeholders filled, or why it cannot be used.
    pub filled: Result<MountSettings, String>,
    pub restart: String,
}

pub struct Mount {
    toolbox: Toolbox,
    pub name: String,
    pub wanted: Wanted,
    pub began: Instant,
    /// Whether its last start, in any process, failed.
    pub failed_before: bool,
    starts_at: Instant,
    worker: tokio::sync::Mutex<Option<Arc<Worker>>>,
    now: Mutex<Now>,
    changes: watch::Sender<u64>,
    ended: CancellationToken,
}

struct Now {
    record: Record,
    /// When it first had something to list.
    offers_since: Option<Instant>,
    /// `None` while it is being listed.
    listed_at: Option<Instant>,
    /// Whether its worker is another than was listed.
    is_new: bool,
}

impl Mount {
    /// Returns at once. Each change is announced through `changes`.
    pub fn start(
        toolbox: &Toolbox,
        name: &str,
        wanted: Wanted,
        has_predecessor: bool,
        changes: watch::Sender<u64>,
    ) -> Arc<Self> {
        let (last, began) = (Record::read(toolbox, name, &wanted.entry), Instant::now());
        let failed_before = last.as_ref().is_some_and(|it| matches!(it.state, State::Failed(_)));
        let record =
            Record::new(&wanted.entry, wanted.restart.clone(), last.and_then(|it| it.listing));
        record.write(toolbox, name);
        let offers_since = record.listing.is_some().then_some(began);
        let mount = Arc::new(Self {
            toolbox: toolbox.clone(),
            name: name.to_owned(),
            wanted,
            began,
            failed_before,
            starts_at: if has_predecessor { began + HANDOVER } else { began },
            worker: Default::default(),
            now: Now { record, offers_since, listed_at: None, is_new: false }.into(),
            changes,
            ended: CancellationToken::new(),
        });
        mount.list_soon();
        mount
    }

    /// Its running calls finish, unless it is to stop `at_once`.
    pub fn end(&self, at_once: bool) {
        self.ended.cancel();
        if let (true, Ok(worker)) = (at_once, self.worker.try_lock()) {
            worker.iter().for_each(|worker| worker.end_now());
        }
    }

    pub fn state(&self) -> State {
        lock(&self.now).record.state.clone()
    }

    pub fn offers_since(&self) -> Option<Instant> {
        lock(&self.now).offers_since
    }

    pub fn listing(&self) -> Option<Listing> {
        lock(&self.now).record.listing.clone()
    }

    /// Lists it again if it has changed, or if its failure may have passed.
    pub fn keep_current(self: &Arc<Self>, settings_changed: bool) {
        let mut now = lock(&self.now);
        let Some(listed_at) = now.listed_at else { return };
        let has_said_so = || {
            let worker = self.worker.try_lock();
            worker.is_ok_and(|worker| worker.as_ref().is_some_and(|it| it.take_list_changed()))
        };
        let is_due = match now.record.state {
            State::Failed(_) => settings_changed || listed_at.elapsed() > RETRY_INTERVAL,
            _ => now.is_new || has_said_so(),
        };
        if is_due {
            now.listed_at = None;
            self.list_soon();
        }
    }

    fn list_soon(self: &Arc<Self>) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(self.clone().list()));
    }

    async fn list(self: Arc<Self>) {
        let worker = match self.worker().await {
            Ok(worker) => worker,
            // It has noted that.
            Err(_) => return lock(&self.now).listed_at = Some(Instant::now()),
        };
        lock(&self.now).is_new = false;
        match worker.listing().await {
            Ok(mut listing) => {
                listing.tools.retain(|tool| self.wanted.entry.serves(&tool.name));
                self.note(State::Ready, Some(listing));
            }
            Err(error) => drop(self.fail(&error.context("it did not list what it offers"))),
        }
        lock(&self.now).listed_at = Some(Instant::now());
    }

    /// Starts the server if it is not running.
    pub async fn worker(&self) -> Result<Arc<Worker>> {
        let mut current = self.worker.lock().await;
        if let Some(worker) = current.as_ref().filter(|worker| worker.is_usable()) {
            return Ok(worker.clone());
        }
        *current = None;
        tokio::time::sleep_until(self.starts_at).await;
        let started = match &self.wanted.filled {
            Ok(entry) => connect(&self.toolbox, &self.name, entry).await,
            Err(problem) => Err(anyhow!(problem.clone())),
        };
        let started = started.map_err(|error| self.fail(&error))?;
        lock(&self.now).is_new = true;
        Ok(current.insert(Arc::new(started)).clone())
    }

    /// The tools of a server that has worked stay listed, so that a call says what is wrong, and
    /// tries again.
    fn fail(&self, error: &anyhow::Error) -> anyhow::Error {
        let mut problem = format!("{error:#}");
        // A variable in it may be a key.
        let filled = self.wanted.filled.as_ref().ok().and_then(|entry| entry.url.as_ref());
        if let Some((filled, written)) = filled.zip(self.wanted.entry.url.as_ref()) {
            problem = problem.replace(filled, written);
        }
        let problem = self.toolbox.config().secrets.mask(&problem);
        let state = State::Failed(problem.clone());
        let problem = format!("the mounted server {} is unavailable: {problem}", self.name);
        if self.state() != state {
            tracing::warn!("{problem}");
            super::log_of(&self.toolbox, &self.name)
                .remark(problem.lines().next().unwrap_or_default());
        }
        self.note(state, self.listing());
        anyhow!(problem)
    }

    fn note(&self, state: State, listing: Option<Listing>) {
        let mut now = lock(&self.now);
        now.offers_since = now.offers_since.or(listing.as_ref().map(|_| Instant::now()));
        (now.record.state, now.record.listing) = (state, listing);
        now.record.since = toolmend_store::now();
        if self.began.elapsed() < super::FIRST_LISTING {
            now.record.was_quick = true;
        }
        if !self.ended.is_cancelled() {
            now.record.write(&self.toolbox, &self.name);
        }
        self.changes.send_modify(|count| *count += 1);
    }
}
