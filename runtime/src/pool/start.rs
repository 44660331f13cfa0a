//! Starts the worker that takes a pack's calls.

use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolmend_sandbox::{Jail, Policy};

use super::{Pool, Running, Serving, Slot, read, write};
use crate::disk::FileLock;
use crate::launch::{self, Place};
use crate::logs::Log;
use crate::release::Release;
use crate::worker::Worker;

/// Of those in which something still runs.
const MAX_EARLIER_JAILS: usize = 64;

/// A worker for a release that is not live yet. Dropping it ends the worker.
pub(super) struct EarlyStart {
    key: String,
    started: oneshot::Receiver<Result<Running>>,
    _stop_on_drop: DropGuard,
}

impl Slot {
    fn early(&self) -> MutexGuard<'_, Option<EarlyStart>> {
        self.early.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pool {
    /// Starts the upcoming release beside a running worker, and ends one that did not go live.
    pub(super) fn expect(
        self: &Arc<Self>,
        slot: &Slot,
        live: &Release,
        upcoming: Option<Arc<Release>>,
    ) {
        let mut early = slot.early();
        let is_upcoming = |key: &String| upcoming.as_ref().is_some_and(|next| next.key == *key);
        early.take_if(|early| early.key != live.key && !is_upcoming(&early.key));
        let (None, Some(release), Some(running)) = (&*early, upcoming, read(&slot.running)) else {
            return;
        };
        let (stop, (sender, started)) = (CancellationToken::new(), oneshot::channel());
        let (pool, key) = (self.clone(), release.key.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let _ = sender.send(pool.run(release, Some(running)).await);
        }));
        *early = Some(EarlyStart { key, started, _stop_on_drop: stop.drop_guard() });
    }

    pub(super) async fn start(&self, slot: &Slot, release: Arc<Release>) -> Result<Serving> {
        let mut early = slot.early().take_if(|early| early.key == release.key);
        let ready = match &mut early {
            Some(early) => (&mut early.started).await.ok().and_then(Result::ok),
            None => None,
        };
        let previous = ready.map(Arc::new).or_else(|| read(&slot.running));
        let running = self.run(release.clone(), previous).await?;
        let serving = running.serving.clone();
        write(&slot.running, Some(Arc::new(running)));
        write(&slot.release, release);
        Ok(serving)
    }

    /// Keeps the previous jail, and so the pack's sessions, unless its grants have changed. Keeps
    /// the worker too if it runs this very release.
    async fn run(&self, release: Arc<Release>, previous: Option<Arc<Running>>) -> Result<Running> {
        let (toolbox, config) = (&self.toolbox, self.toolbox.config());
        toolbox.keep_data_folder()?;
        let data = toolbox.data("data").join(&release.pack);
        std::fs::create_dir_all(&data)
            .with_context(|| format!("cannot create {}", data.display()))?;
        let policy = launch::granted_policy(toolbox, &config, &release);
        let policy = Policy { own_write: vec![data.clone()], ..policy };
        let place = Place::granted(toolbox, &config, &release.pack, data)?;
        let launch = (policy, place.command(toolbox, &release));

        let previous = previous.filter(|old| old.launch.0 == launch.0 && old.jail.is_alive());
        let (jail, earlier_jails) = self.jail_after(previous.as_deref(), &launch.0).await?;
        let is_unchanged = |old: &Arc<Running>| {
            old.launch == launch && Arc::ptr_eq(&old.jail, &jail) && old.serving.worker.is_usable()
        };
        let worker = match previous.filter(is_unchanged) {
            Some(unchanged) => unchanged.serving.worker.clone(),
            None => {
                let _turn = self.prepare(&place, &release).await?;
                let scratch = earlier_jails.first().unwrap_or(&jail).scratch();
                let mut command = launch.1.clone();
                command.env.entry("TMPDIR".into()).or_insert(scratch.display().to_string());
                let log = Log::of(toolbox, &release.pack);
                log.remark(&format!("starting release {}", release.key));
                let started =
                    Worker::start(jail.clone(), command, launch::patience(&release), Some(log));
                Arc::new(
                    started
                        .await
                        .with_context(|| format!("the {} pack did not start", release.pack))?,
                )
            }
        };
        Ok(Running { serving: Serving { worker, release }, jail, earlier_jails, launch, config })
    }

    /// The jail to use, and those before it. A stale one is kept for the sessions in it, and its
    /// successors share the first scratch folder, where workers look for those.
    async fn jail_after(
        &self,
        previous: Option<&Running>,
        policy: &Policy,
    ) -> Result<(Arc<Jail>, Vec<Arc<Jail>>)> {
        let (mut earlier, mut policy) = (Vec::new(), policy.clone());
        if let Some(previous) = previous {
            earlier.clone_from(&previous.earlier_jails);
            if !previous.is_stale() {
                return Ok((previous.jail.clone(), earlier));
            }
            let first = earlier.first().cloned();
            earlier.retain(|jail| {
                first.as_ref().is_some_and(|it| Arc::ptr_eq(it, jail)) || !jail.is_empty()
            });
            earlier.push(previous.jail.clone());
            policy.own_write.push(earlier[0].scratch().to_owned());
        }
        if earlier.len() > MAX_EARLIER_JAILS {
            earlier.remove(1);
        }
        Ok((Arc::new(Jail::start(&self.toolbox.surroundings(), &policy).await?), earlier))
    }

    /// Servers share a pack's data. Where code is loaded from there, the lock that is returned
    /// keeps another release out until this one has started.
    async fn prepare(&self, place: &Place, release: &Release) -> Result<Option<FileLock>> {
        let Some(copy) = &release.launch.copy else { return Ok(None) };
        let lock =
            FileLock::acquire(&self.releases.folder(&release.pack).join("copy.lock")).await?;
        place.prepare(&self.toolbox, release).await?;
        Ok(Some(lock).filter(|_| copy.is_run))
    }
}
