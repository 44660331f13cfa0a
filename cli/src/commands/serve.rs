//! `serve` and `watch`.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use toolmend_core::Outcome;
use toolmend_core::text::one_line;
use toolmend_model::Fixer;
use toolmend_runtime::Lock;
use toolmend_runtime::build::{self, Progress};
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::release::Releases;
use toolmend_server::transport::{HttpServer, serve_stdio};
use toolmend_server::{Gateway, Options};
use toolmend_store::now;

use super::App;
use crate::arguments::Serve;
use crate::terminal::BuildProgress;

/// After the watcher's thread has panicked.
const RESTART_DELAY: Duration = Duration::from_secs(10);

impl App {
    pub(super) async fn serve(&self, options: Serve) -> Result<()> {
        let mut http = None;
        if !options.stdio {
            let config = self.toolbox.config();
            let server =
                HttpServer::bind(options.host, options.port, config.variable("TOOLMEND_TOKEN"))
                    .await?;
            tracing::info!("serving MCP at {}", server.url());
            http = Some(server);
        }
        let settings = Options { all_tools: options.all_tools, fit_for_hosts: true };
        let gateway = Gateway::open(&self.toolbox, &self.store, settings).await;

        if options.no_watch {
            let app = self.clone();
            crate::on_own_thread(move || async move {
                app.build_missing().await.inspect_err(|error| tracing::error!("{error:#}"))
            });
        } else {
            self.announce_repairs();
            self.watch_in_background::<BuildProgress>()?;
        }
        let served = until_stopped(async {
            match http {
                Some(server) => server.serve(gateway.clone()).await,
                None => serve_stdio(gateway.clone()).await,
            }
        });
        let served = served.await;
        gateway.close().await;
        served
    }

    pub(super) async fn watch(&self) -> Result<()> {
        let lock = self.toolbox.try_lock(Lock::Watcher)?;
        if lock.is_none() {
            tracing::info!(
                "another process watches this toolbox; this one takes over when that ends or gives way"
            );
        }
        self.announce_repairs();
        let progress = BuildProgress::default();
        until_stopped(toolmend_watcher::watch(&self.toolbox, &self.store, &progress, true, lock))
            .await
    }

    /// False if an item is left that this machine could not work on.
    pub(super) async fn watch_until_idle(&self) -> Result<bool> {
        self.announce_repairs();
        let (progress, began) = (BuildProgress::default(), now());
        until_stopped(toolmend_watcher::until_idle(&self.toolbox, &self.store, &progress)).await?;
        let mut left = self.store.unfinished().await?;
        let mut is_at_fault = false;
        for item in &left {
            let last = self.store.attempts(item.id).await?.pop();
            let own =
                last.filter(|it| it.started_at >= began && it.by.as_deref() == self.store.person());
            is_at_fault |= self.store.rests_here(item.id)
                || own.is_some_and(|it| it.outcome == Some(Outcome::Error));
        }
        let for_a_person = left.extract_if(.., |item| item.needs_person()).count();
        left.retain(|item| item.is_queued());
        for item in &left {
            say!("{} is still queued. {}", item.id, one_line(&item.reason, 2000));
        }
        say!("Idle: {} for the fixer later, {for_a_person} for a person.", left.len());
        match Fixer::obstacle(&self.toolbox.config()).filter(|_| !left.is_empty()) {
            Some(obstacle) => bail!("nothing was repaired: {obstacle}"),
            None => Ok(!is_at_fault),
        }
    }

    /// On a thread of its own, since git, parsing and hashing block. Returns whether this process
    /// is the watcher: the lock is taken first, so that no early report is told that there is none.
    pub(super) fn watch_in_background<P: Progress + Default>(&self) -> Result<bool> {
        let (mut lock, app) = (self.toolbox.try_lock(Lock::Watcher)?, self.clone());
        let is_watcher = lock.is_some();
        let watch = move |lock: Option<FileLock>| {
            let Self { toolbox, store, .. } = app.clone();
            crate::on_own_thread(move || async move {
                toolmend_watcher::watch(&toolbox, &store, &P::default(), false, lock).await
            })
        };
        std::thread::spawn(move || {
            loop {
                match watch(lock.take()).join() {
                    Ok(ended) => return ended.inspect_err(|error| tracing::error!("{error:#}")),
                    Err(_) => tracing::error!("the watcher crashed, and starts again shortly"),
                }
                std::thread::sleep(RESTART_DELAY);
            }
        });
        Ok(is_watcher)
    }

    fn announce_repairs(&self) {
        let config = self.toolbox.config();
        let budget = &config.settings.budget;
        if let Some(obstacle) = Fixer::obstacle(&config) {
            let what = if self.store.is_shared() {
                "repairs are left to teammates"
            } else {
                "reports will only queue"
            };
            tracing::info!("{what}: {obstacle}");
        } else if let Ok(fixer) = Fixer::configured(&config) {
            tracing::info!(
                "repairs use {}, up to ${} a bug, ${} a feature and ${} a day",
                fixer.name(),
                budget.bug_usd,
                budget.feature_usd,
                budget.daily_usd
            );
        }
    }

    pub(super) async fn build_missing(&self) -> Result<()> {
        let (releases, config) = (Releases::of(&self.toolbox), self.toolbox.config());
        let is_missing =
            |pack: &str| config.settings.is_enabled(pack) && releases.live(pack).is_none();
        if self.toolbox.pack_names().iter().any(|pack| is_missing(pack)) {
            self.recover().await;
            build::rebuild(&self.toolbox, is_missing, &BuildProgress::default()).await?;
        }
        Ok(())
    }
}

/// Stopping at any moment is safe, so a signal needs no more than this.
pub(super) async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = stop_signal()?;
    tokio::select! {
        ended = work => ended,
        () = stop => Ok(()),
    }
}

/// Completes on the first SIGINT or SIGTERM from now on.
pub(super) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
