//! One server process's workers: started on first use, swapped when a release pointer moves.
//!
//! Each swap is a task of its own, so a pack that starts slowly delays no other.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use toolmend_core::process::Command;
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

use crate::Toolbox;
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
    launch: (Policy, Command),
    config: Arc<Config>,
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

    /// Changes whenever [`Self::refresh`] has something to do.
    pub fn version(&self) -> (u64, u64) {
        (self.releases.generation(), self.swaps_ended.load(Ordering::Relaxed))
    }

    /// Begins the swaps that the pointers call for, and returns the releases that take calls
    /// meanwhile. The caller runs one refresh at a time.
    pub async fn refresh(self: &Arc<Self>) -> Vec<Arc<Release>> {
        let (known, pool) = (read(&self.slots), self.clone());
        let wanted = spawn_blocking(move || pool.wanted_releases()).await.unwrap_or_default();
        let mut slots = BTreeMap::new();
        for release in wanted {
            let slot = known.get(&release.pack).cloned().unwrap_or_else(|| {
                Arc::new(Slot {
                    release: RwLock::new(release.clone()),
                    running: RwLock::default(),
                    starting: Mutex::default(),
                    swap: watch::Sender::default(),
                })
            });
            slots.insert(release.pack.clone(), slot.clone());
            self.follow(slot, release);
        }
        let releases = slots.values().map(|slot| read(&slot.release)).collect();
        write(&self.slots, slots);
        releases
    }

    fn wanted_releases(&self) -> Vec<Arc<Release>> {
        let config = self.toolbox.config();
        let wanted = |(pack, state): (String, crate::release::PackState)| {
            let key = state.live.filter(|_| config.settings.is_enabled(&pack))?;
            let known = self.current(&pack).filter(|known| known.key == key);
            known.or_else(|| self.releases.get(&pack, &key).map(Arc::new))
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

    /// Keeps the jail, and so the pack's sessions, unless its grants have changed.
    async fn start(&self, slot: &Slot, release: Arc<Release>) -> Result<Serving> {
        let config = self.toolbox.config();
        let launch = self.launch(&config, &release)?;
        let previous =
            read(&slot.running).filter(|old| old.launch.0 == launch.0 && old.jail.is_alive());
        let jail = match &previous {
            Some(previous) => previous.jail.clone(),
            None => Arc::new(Jail::start(&self.toolbox.surroundings(), &launch.0).await?),
        };
        let worker =
            match previous.filter(|old| old.launch == launch && old.serving.worker.is_usable()) {
                Some(unchanged) => unchanged.serving.worker.clone(),
                None => Arc::new(
                    Worker::start(jail.clone(), launch.1.clone(), None)
                        .await
                        .with_context(|| format!("the {} pack did not start", release.pack))?,
                ),
            };
        let serving = Serving { worker, release: release.clone() };
        let running = Running { serving: serving.clone(), jail, launch, config };
        write(&slot.running, Some(Arc::new(running)));
        write(&slot.release, release);
        Ok(serving)
    }

    fn launch(&self, config: &Config, release: &Release) -> Result<(Policy, Command)> {
        let granted = config.settings.pack(&release.pack);
        self.toolbox.keep_data_folder()?;
        let data = self.toolbox.data("data").join(&release.pack);
        std::fs::create_dir_all(&data)
            .with_context(|| format!("cannot create {}", data.display()))?;
        let command = (release.command(&self.releases.folder_of(release)))
            .env("PATH", config.path())
            .env("LANG", "C.UTF-8")
            .env("HOME", &data)
            .env("TOOLMEND_DATA", &data)
            .env("TOOLMEND_WORKSPACE", self.toolbox.workspace())
            .env("TOOLMEND_OPTIONS", serde_json::to_string(&granted.options)?)
            .envs(config.variables(if granted.network { NETWORK_VARIABLES } else { &[] }))
            .envs(config.variables(&granted.env));
        let policy = Policy {
            mode: granted.sandbox.unwrap_or(config.settings.sandbox),
            grants: granted.grants(),
            own_read: [&[self.releases.folder(&release.pack)], &release.launch.read[..]].concat(),
            own_write: vec![data],
            changes_metadata: false,
        };
        Ok((policy, command))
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
