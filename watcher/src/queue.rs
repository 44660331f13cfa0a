//! Starts attempts, judges probation, and notices merged fixes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use toolmend_fixer::{Fixer, Repairs};
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Config;
use toolmend_store::{Item, Store, now};

use crate::Complaint;

/// How soon a change by another process is noticed.
const TICK: Duration = Duration::from_millis(300);

/// How long an item rests after the machine, not the fixer, failed it.
const REST_SECONDS: i64 = 30;

pub async fn follow(toolbox: &Toolbox, store: &Store) {
    let mut queue = Queue { toolbox, store, config: None, head: None, tidied: None };
    let (mut failure, mut settings) = (Complaint::default(), Complaint::default());
    loop {
        let problem = toolbox.config().problem.clone();
        settings.update(
            problem.map(|problem| format!("the last good settings stay in force: {problem}")),
        );
        let worked = queue.tick().await;
        failure.update(worked.as_ref().err().map(|error| format!("{error:#}")));
        match worked {
            Ok(true) => {}
            Ok(false) => store.changed(TICK).await,
            Err(_) => tokio::time::sleep(TICK * 4).await,
        }
    }
}

struct Queue<'a> {
    toolbox: &'a Toolbox,
    store: &'a Store,
    /// What the last tick saw.
    config: Option<Arc<Config>>,
    head: Option<String>,
    tidied: Option<u64>,
}

impl Queue<'_> {
    /// Does the most urgent piece of work, and says whether there was any.
    async fn tick(&mut self) -> Result<bool> {
        let toolbox = self.toolbox;
        if toolbox.store_path().exists() && self.serve_queue().await? {
            return Ok(true);
        }
        let generation = Some(Releases::of(toolbox).generation());
        if self.tidied != generation && toolmend_fixer::tidy(toolbox)? {
            self.tidied = generation;
        }
        Ok(false)
    }

    async fn serve_queue(&mut self) -> Result<bool> {
        let Self { toolbox, store, .. } = *self;
        Repairs::recover(toolbox, store).await?;
        let config = toolbox.config();
        // A new key or a higher cap may be just what a delayed item waits for.
        if !self.config.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &config)) {
            store.clear_delays().await?;
            self.config = Some(config.clone());
        }
        if let Some(suspect) = store.next_suspect().await? {
            Repairs::begin(toolbox, store).await?.judge_probation(&suspect).await?;
            return Ok(true);
        }
        let head = Repairs::head(toolbox);
        if head.is_some() && head != self.head {
            Repairs::begin(toolbox, store).await?.resolve_merged().await?;
            self.head = head;
        }

        let enabled = || toolbox.config().settings.feedback_agent;
        if !enabled() || store.next_ready().await?.is_none() || Fixer::configured(&config).is_err()
        {
            return Ok(false);
        }
        // Much may have changed while another process held the lock.
        let repairs = Repairs::begin(toolbox, store).await?;
        let ready = store.next_ready().await?.filter(|_| enabled());
        if let (Some(item), Ok(fixer)) = (ready, Fixer::configured(&toolbox.config())) {
            self.tidied = None;
            if let Err(error) = repairs.attempt(&item, &fixer, enabled).await {
                self.postpone(&item, config.secrets.mask(&format!("{error:#}"))).await?;
            }
        }
        Ok(true)
    }

    async fn postpone(&self, item: &Item, reason: String) -> Result<()> {
        tracing::warn!("{}: {reason}", item.id);
        let postpone = |item: &mut Item| {
            if item.is_queued() {
                (item.reason, item.not_before) = (reason, now() + REST_SECONDS);
            }
            Ok(())
        };
        Ok(self.store.change(item.id, postpone).await.map(drop)?)
    }
}
