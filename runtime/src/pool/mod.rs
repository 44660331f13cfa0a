//! One server process's workers: started on first use, swapped when a release pointer moves.
//!
//! Each swap is a task of its own, so a pack that starts slowly delays no other.

mod start;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use toolmend_core::process::Command;
use toolmend_sandbox::{Jail, Policy};

use self::start::EarlyStart;
use crate::Toolbox;
use crate::listing::is_read_only;
use crate::release::{Release, Releases};
use crate::settings::Config;
use crate::worker::Worker;

/// After a release fails to start, the next try comes this much later, and twice as late each time.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 8;

/// A worker and the release that it runs.
#[derive(Clone)]
pub struct Serving {
    pub worker: Arc<Worker>,
    pub release: Arc<Release>,
}

struct Running {
    serving: Serving,
    jail: Arc<Jail>,
    /// Those that went stale, oldest first. Sessions may still run in them.
    earlier_jails: Vec<Arc<Jail>>,
    launch: (Policy, Command),
    config: Arc<Config>,
}

impl Running {
    /// A new jail takes a new worker, and one that writes may hold state. So for that one, only
    /// the loss of a named file is reason enough.
    fn is_stale(&self) -> bool {
        let only_reads = || self.serving.release.listing.tools.iter().all(is_read_only);
        self.jail.has_lost_a_file() || (self.jail.has_missed_an_entry() && only_reads())
    }
}

#[derive(Default)]
enum SwapState {
    #[default]
    Idle,
    Starting {
        since: Instant,
    },
    Failed {
        key: String,
        failures: u32,
        retry_at: Instant,
    },
}

struct Slot {
    /// The release that takes calls.
    release: RwLock<Arc<Release>>,
    running: RwLock<Option<Arc<Running>>>,
    /// Held while a worker starts.
    starting: Mutex<()>,
    swap: watch::Sender<SwapState>,
    early: std::sync::Mutex<Option<EarlyStart>>,
}

pub struct Pool {
    toolbox: Toolbox,
    releases: Releases,
    slots: RwLock<BTreeMap<String, Arc<Slot>>>,
    swaps_ended: AtomicU64,
}

fn read<T: Clone>(lock: &RwLock<T>) -> T {
    lock.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn write<T>(lock: &RwLock<T>, value: T) {
    *lock.write().unwrap_or_else(PoisonError::into_inner) = value;
}

impl Pool {
    pub fn new(toolbox: &Toolbox) -> Arc<Self> {
        Arc::new(Self {
            toolbox: toolbox.clone(),
            releases: Releases::of(toolbox),
            slots: RwLock::default(),
            swaps_ended: AtomicU64::default(),
        })
    }

    /// [`Self::refresh`] has something to do when this or the releases' generation has changed.
    pub fn swaps_ended(&self) -> u64 {
        self.swaps_ended.load(Ordering::Relaxed)
    }

    /// Begins the swaps that the pointers call for, and returns the releases that take calls
    /// meanwhile. The caller runs one refresh at a time.
    pub async fn refresh(self: &Arc<Self>) -> Vec<Arc<Release>> {
        let (known, pool) = (read(&self.slots), self.clone());
        let wanted = spawn_blocking(move || pool.wanted_releases()).await.unwrap_or_default();
        let mut slots = BTreeMap::new();
        for (release, upcoming) in wanted {
            let slot = known.get(&release.pack).cloned().unwrap_or_else(|| {
                Arc::new(Slot {
                    release: RwLock::new(release.clone()),
                    running: RwLock::default(),
                    starting: Mutex::default(),
                    swap: watch::Sender::default(),
                    early: Default::default(),
                })
            });
            slots.insert(release.pack.clone(), slot.clone());
            self.expect(&slot, &release, upcoming);
            self.follow(slot, release);
        }
        let releases = slots.values().map(|slot| read(&slot.release)).collect();
        write(&self.slots, slots);
        releases
    }

    /// Each live release, and the one that may follow it shortly.
    fn wanted_releases(&self) -> Vec<(Arc<Release>, Option<Arc<Release>>)> {
        let config = self.toolbox.config();
        let wanted = |(pack, state): (String, crate::release::PackState)| {
            let key = state.live.filter(|_| config.settings.is_enabled(&pack))?;
            let known = self.current(&pack).filter(|known| known.key == key);
            let live = known.or_else(|| self.releases.get(&pack, &key).map(Arc::new))?;
            Some((live, state.upcoming.map(Arc::from)))
        };
        self.releases.states().into_iter().filter_map(wanted).collect()
    }

    fn slot(&self, pack: &str) -> Option<Arc<Slot>> {
        self.slots.read().unwrap_or_else(PoisonError::into_inner).get(pack).cloned()
    }

    fn current(&self, pack: &str) -> Option<Arc<Release>> {
        self.slot(pack).map(|slot| read(&slot.release))
    }

    /// Waits for the swap of this pack, or with `None` of every pack, until it has lasted for
    /// `patience`. Returns whether there was one.
    pub async fn await_swap(&self, pack: Option<&str>, patience: Duration) -> bool {
        let Some(pack) = pack else {
            let mut waited = false;
            for slot in read(&self.slots).values() {
                waited |= slot.await_swap(patience).await;
            }
            return waited;
        };
        match self.slot(pack) {
            Some(slot) => slot.await_swap(patience).await,
            None => false,
        }
    }

    /// Whether the pack's next call would go to its live release.
    pub fn is_current(&self, pack: &str) -> bool {
        self.current(pack)
            .is_none_or(|own| Some(&own.key) == self.releases.state(pack).live.as_ref())
    }

    /// The worker that takes a pack's next call.
    pub async fn serving(&self, pack: &str) -> Result<Serving> {
        let slot =
            self.slot(pack).with_context(|| format!("the {pack} pack is no longer served"))?;
        let current = || {
            read(&slot.running).filter(|running| {
                running.serving.worker.is_usable()
                    && Arc::ptr_eq(&running.config, &self.toolbox.last_config())
                    && !running.is_stale()
            })
        };
        if let Some(running) = current() {
            return Ok(running.serving.clone());
        }
        let _starting = slot.starting.lock().await;
        match current() {
            Some(running) => Ok(running.serving.clone()),
            None => Box::pin(self.switch(&slot, read(&slot.release))).await,
        }
    }

    /// The old worker takes calls until the new one has answered.
    fn follow(self: &Arc<Self>, slot: Arc<Slot>, release: Arc<Release>) {
        if read(&slot.release).key == release.key {
            return;
        }
        if read(&slot.running).is_none() && slot.starting.try_lock().is_ok() {
            return write(&slot.release, release);
        }
        let failures = match &*slot.swap.borrow() {
            SwapState::Starting { .. } => return,
            SwapState::Failed { key, failures, retry_at } if *key == release.key => {
                if Instant::now() < *retry_at {
                    return;
                }
                *failures
            }
            SwapState::Idle | SwapState::Failed { .. } => 0,
        };
        slot.swap.send_replace(SwapState::Starting { since: Instant::now() });
        tokio::spawn(self.clone().swap(slot, release, failures));
    }

    async fn swap(self: Arc<Self>, slot: Arc<Slot>, release: Arc<Release>, failures: u32) {
        let starting = slot.starting.lock().await;
        let switched = self.switch(&slot, release.clone()).await;
        drop(starting);
        let Err(error) = switched else {
            self.swaps_ended.fetch_add(1, Ordering::Relaxed);
            slot.swap.send_replace(SwapState::Idle);
            return;
        };
        tracing::warn!("{error:#}");
        let retry_at = Instant::now() + FIRST_RETRY * 2_u32.pow(failures.min(MOST_DOUBLINGS));
        let (key, failures) = (release.key.clone(), failures + 1);
        self.swaps_ended.fetch_add(1, Ordering::Relaxed);
        slot.swap.send_replace(SwapState::Failed { key, failures, retry_at });
        drop(slot);
        tokio::time::sleep_until(retry_at).await;
        self.swaps_ended.fetch_add(1, Ordering::Relaxed);
    }

    /// Starts a release, and leaves word of how that went for other processes.
    async fn switch(&self, slot: &Slot, release: Arc<Release>) -> Result<Serving> {
        let started = self.start(slot, release.clone()).await;
        let problem = started.as_ref().err().map(|error| format!("{error:#}"));
        let (releases, config) = (self.releases.clone(), self.toolbox.config());
        let note = move || match problem {
            Some(_) if releases.discard_if_damaged(&release)? => Ok(()),
            problem => {
                releases.note_start(&release, problem.map(|text| config.secrets.mask(&text)))
            }
        };
        if let Err(error) = spawn_blocking(note).await? {
            tracing::warn!("{error:#}");
        }
        started
    }
}

impl Slot {
    async fn await_swap(&self, patience: Duration) -> bool {
        let SwapState::Starting { since } = *self.swap.borrow() else { return false };
        let mut swap = self.swap.subscribe();
        let ended = swap.wait_for(|swap| !matches!(swap, SwapState::Starting { .. }));
        let _ = tokio::time::timeout_at(since + patience, ended).await;
        true
    }
}
