//! `serve` and `watch`.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use toolmend_fixer::Fixer;
use toolmend_runtime::build;
use toolmend_runtime::release::Releases;
use toolmend_server::transport::{HttpServer, serve_stdio};
use toolmend_server::{Gateway, Options};

use super::{App, obstacle};
use crate::arguments::Serve;
use crate::terminal::BuildProgress;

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
        let settings = Options { all_tools: options.all_tools, fit_for_hosts: true, obstacle };
        let gateway = Gateway::open(&self.toolbox, &self.store, settings).await;

        // Git, parsing and hashing block their thread, and calls must not wait for them.
        let app = self.clone();
        crate::on_own_thread(move || async move {
            let ended = if options.no_watch {
                app.build_missing().await
            } else {
                app.watch_for_ever().await
            };
            ended.inspect_err(|error| tracing::error!("{error:#}"))
        });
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
        if toolmend_watcher::is_running(&self.toolbox) {
            tracing::info!(
                "another process watches this toolbox; this one takes over when it ends"
            );
        }
        until_stopped(self.watch_for_ever()).await
    }

    async fn watch_for_ever(&self) -> Result<()> {
        let config = self.toolbox.config();
        let budget = &config.settings.budget;
        match (obstacle(&self.toolbox), Fixer::configured(&config)) {
            (None, Ok(fixer)) => tracing::info!(
                "repairs use {}, up to ${} a bug, ${} a feature and ${} a day",
                fixer.name(),
                budget.bug_usd,
                budget.feature_usd,
                budget.daily_usd
            ),
            (why, _) => tracing::info!("reports will only queue: {}", why.unwrap_or_default()),
        }
        toolmend_watcher::watch(&self.toolbox, &self.store, &BuildProgress::default()).await
    }

    pub(super) async fn build_missing(&self) -> Result<()> {
        let (releases, config) = (Releases::of(&self.toolbox), self.toolbox.config());
        let is_missing =
            |pack: &str| config.settings.is_enabled(pack) && releases.live(pack).is_none();
        if build::pack_folders(&self.toolbox).iter().any(|pack| is_missing(pack)) {
            self.recover().await;
            build::rebuild(&self.toolbox, is_missing, &BuildProgress::default()).await?;
        }
        Ok(())
    }
}

/// Stopping at any moment is safe, so a signal needs no more than this.
async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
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
