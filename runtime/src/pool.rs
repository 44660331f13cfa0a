//! One server process's workers: started on first use, swapped when a release pointer moves.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use crate::Toolbox;
use crate::release::{Release, Releases};
use crate::sandbox::{Command, Jail, NETWORK_VARIABLES, Policy};
use crate::settings::Config;
use crate::worker::Worker;

/// A worker and the release that it runs.
#[derive(Clone)]
pub struct Serving {
    pub worker: Arc<Worker>,
    pub release: Arc<Release>,
}

#[derive(Clone)]
struct Running {
    serving: Serving,
    jail: Arc<Jail>,
    launch: (Policy, Command),
    config: Arc<Config>,
}

struct Slot {
    release: RwLock<Arc<Release>>,
    running: RwLock<Option<Arc<Running>>>,
    /// Held while a worker starts, with the key of the last release that would not.
    starting: Mutex<Option<String>>,
}

pub struct Pool {
    toolbox: Toolbox,
    releases: Releases,
    slots: RwLock<BTreeMap<String, Arc<Slot>>>,
    refreshing: Mutex<()>,
}

fn read<T: Clone>(lock: &RwLock<T>) -> T {
    lock.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn write<T>(lock: &RwLock<T>, value: T) {
    *lock.write().unwrap_or_else(PoisonError::into_inner) = value;
}

impl Pool {
    pub fn new(toolbox: &Toolbox) -> Self {
        Self {
            toolbox: toolbox.clone(),
            releases: Releases::of(toolbox),
            slots: RwLock::default(),
            refreshing: Mutex::default(),
        }
    }

    /// Follows the release pointers, and returns the releases that now take calls.
    pub async fn refresh(&self) -> Vec<Arc<Release>> {
        let _one_at_a_time = self.refreshing.lock().await;
        let config = self.toolbox.config();
        let known = read(&self.slots);
        let mut slots = BTreeMap::new();
        for (pack, state) in self.releases.states() {
            let Some(key) = state.live.filter(|_| config.settings.is_enabled(&pack)) else {
                continue;
            };
            let slot = match known.get(&pack) {
                Some(slot) => {
                    self.follow(slot, &pack, &key).await;
                    slot.clone()
                }
                None => {
                    let Some(release) = self.releases.get(&pack, &key) else { continue };
                    let release = RwLock::new(Arc::new(release));
                    Arc::new(Slot {
                        release,
                        running: RwLock::default(),
                        starting: Mutex::default(),
                    })
                }
            };
            slots.insert(pack, slot);
        }
        let releases = slots.values().map(|slot| read(&slot.release)).collect();
        write(&self.slots, slots);
        releases
    }

    /// The worker that takes a pack's next call.
    pub async fn serving(&self, pack: &str) -> Result<Serving> {
        let slot = self.slots.read().unwrap_or_else(PoisonError::into_inner).get(pack).cloned();
        let slot = slot.with_context(|| format!("the {pack} pack is no longer served"))?;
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
    async fn follow(&self, slot: &Slot, pack: &str, key: &str) {
        if read(&slot.release).key == key {
            return;
        }
        let mut failed_key = slot.starting.lock().await;
        let release = self.releases.get(pack, key).filter(|_| failed_key.as_deref() != Some(key));
        let Some(release) = release.map(Arc::new) else { return };
        if read(&slot.running).is_some()
            && let Err(error) = self.switch(slot, release.clone()).await
        {
            tracing::warn!("{error:#}");
            let _ = self.releases.set_problem(pack, format!("{error:#}"));
            *failed_key = Some(key.to_owned());
            return;
        }
        write(&slot.release, release);
    }

    /// Keeps the jail, and so the pack's sessions, unless its grants have changed.
    async fn switch(&self, slot: &Slot, release: Arc<Release>) -> Result<Serving> {
        let config = self.toolbox.config();
        let launch = self.launch(&config, &release)?;
        let previous =
            read(&slot.running).filter(|old| old.launch.0 == launch.0 && old.jail.is_alive());
        let jail = match &previous {
            Some(previous) => previous.jail.clone(),
            None => Arc::new(Jail::start(&self.toolbox, &launch.0).await?),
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
        let serving = Serving { worker, release };
        write(
            &slot.running,
            Some(Arc::new(Running { serving: serving.clone(), jail, launch, config })),
        );
        Ok(serving)
    }

    fn launch(&self, config: &Config, release: &Release) -> Result<(Policy, Command)> {
        let granted = config.settings.pack(&release.pack);
        let data = self.toolbox.data("data").join(&release.pack);
        std::fs::create_dir_all(&data)
            .with_context(|| format!("cannot create {}", data.display()))?;
        let command = Command::new(self.releases.binary(&release.pack, &release.key))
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
            own_read: vec![self.releases.folder(&release.pack)],
            own_write: vec![data],
            changes_metadata: false,
        };
        Ok((policy, command))
    }
}
