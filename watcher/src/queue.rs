//! Starts repairs, judges probation, and notices merged fixes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use toolmend_core::{ItemId, Status};
use toolmend_fixer::{self as fixer, Author, RepairLock, newer_release};
use toolmend_model::Fixer;
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Config;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{Store, now};

use crate::complaint::Complaint;
use crate::team;

/// How soon a change by another process is noticed.
const TICK: Duration = Duration::from_millis(300);

/// A team's store tells of its changes, but not of a lease that has run out.
const TEAM_TICK: Duration = Duration::from_secs(2);

/// How long a chore or an item rests after it has failed, so that the other work goes on.
const REST: Duration = Duration::from_secs(30);

pub async fn follow(toolbox: &Toolbox, store: &Store, is_outranked: &mut dyn FnMut() -> bool) {
    let mut seen = Seen::default();
    let (mut failure, mut settings) = (Complaint::default(), Complaint::default());
    while !is_outranked() {
        let problem = toolbox.config().problem.clone();
        settings.update(
            problem.map(|problem| format!("the last good settings stay in force: {problem}")),
        );
        let worked = tick(toolbox, store, &mut seen).await;
        failure.update(worked.as_ref().err().map(|error| format!("{error:#}")));
        match worked {
            Ok(true) => {}
            Ok(false) => store.changed(if store.is_shared() { TEAM_TICK } else { TICK }).await,
            Err(_) => tokio::time::sleep(TICK * 4).await,
        }
    }
}

pub async fn until_idle(toolbox: &Toolbox, store: &Store) -> Result<()> {
    let mut seen = Seen::default();
    while tick(toolbox, store, &mut seen).await? {}
    Ok(())
}

/// What earlier ticks have dealt with.
#[derive(Default)]
struct Seen {
    config: Option<Arc<Config>>,
    head: Option<String>,
    tidied: Option<u64>,
    /// When each reopened item was last changed, at the time that it was looked at.
    rechecked: BTreeMap<ItemId, (i64, i64)>,
    probation: Chore,
    merges: Chore,
    upgrades: Chore,
}

#[derive(Default)]
struct Chore {
    failed_at: Option<Instant>,
}

impl Chore {
    fn is_due(&self) -> bool {
        self.failed_at.is_none_or(|failed| failed.elapsed() > REST)
    }

    /// Whether it went well.
    fn note(&mut self, what: &str, done: Result<()>) -> bool {
        self.failed_at = done
            .inspect_err(|error| tracing::warn!("cannot {what}: {error:#}"))
            .err()
            .map(|_| Instant::now());
        self.failed_at.is_none()
    }
}

/// Does the most urgent piece of work, and says whether there was any.
async fn tick(toolbox: &Toolbox, store: &Store, seen: &mut Seen) -> Result<bool> {
    if store.exists() && serve_queue(toolbox, store, seen).await? {
        seen.tidied = None;
        return Ok(true);
    }
    let generation = Some(Releases::of(toolbox).generation());
    if seen.tidied != generation && fixer::tidy(toolbox, store).await? {
        seen.tidied = generation;
    }
    Ok(false)
}

async fn serve_queue(toolbox: &Toolbox, store: &Store, seen: &mut Seen) -> Result<bool> {
    let config = toolbox.config();
    ensure!(
        store.is_shared() == config.settings.store_url.is_some(),
        "`store_url` has changed, so no repair starts until toolmend is started again"
    );
    // A machine that died may have pushed its fix.
    if store.is_shared() && !store.possibly_abandoned_attempts().await?.is_empty() {
        seen.head = None;
    }
    RepairLock::recover(toolbox, store).await?;
    // A new key or a higher cap may be just what a delayed item waits for.
    if !seen.config.as_ref().is_some_and(|known| Arc::ptr_eq(known, &config)) {
        fixer::breaker::close(toolbox);
        store.settings_changed().await?;
        seen.config = Some(config.clone());
    }
    if seen.probation.is_due()
        && let Some(suspect) = store.next_suspect().await?
    {
        seen.probation
            .note("judge a probation", fixer::judge_probation(toolbox, store, &suspect).await);
        return Ok(true);
    }
    let head = git::head(toolbox).ok().zip(fixer::follow::truth(toolbox, store).ok());
    let head = head.map(|(own, teams)| format!("{own} {teams}"));
    if head.is_some()
        && head != seen.head
        && seen.merges.is_due()
        && seen.merges.note("look for merged fixes", fixer::resolve_merged(toolbox, store).await)
    {
        seen.head = head;
    }

    if store.is_shared() && !team::can_repair(toolbox) {
        return Ok(false);
    } else if Fixer::obstacle(&config).is_some() {
        // Trying a newer release needs no model.
        if config.settings.feedback_agent
            && seen.upgrades.is_due()
            && let Some(id) = newer_release::next_due(toolbox, store).await?
        {
            let tried = newer_release::offer_alone(toolbox, store, id).await;
            seen.upgrades.note("try a newer release", tried);
            return Ok(true);
        }
        return recheck_reopened(toolbox, store, seen).await;
    }
    let Some(item) = store.next_ready().await? else { return Ok(false) };
    if let Err(error) = fixer::repair(toolbox, store, item.id, Author::Queue).await {
        let reason = config.secrets.mask(&format!("{error:#}"));
        tracing::warn!("{}: {reason}", item.id);
        store.delay(item.id, now() + REST.as_secs() as i64, reason).await?;
    }
    Ok(true)
}

/// With no fixer, a report that came just after its fix must still find the item resolved.
async fn recheck_reopened(toolbox: &Toolbox, store: &Store, seen: &mut Seen) -> Result<bool> {
    for item in store.fixed(Some(Status::Reopened)).await? {
        let state = (item.reports, item.updated_at);
        if seen.rechecked.insert(item.id, state) != Some(state) {
            return fixer::recheck(toolbox, store, item.id).await.map(|()| true);
        }
    }
    Ok(false)
}
