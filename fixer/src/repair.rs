//! The repair of one item. The watcher, `fix`, `approve` and the drill all come here.

use anyhow::Result;
use toolmend_core::ItemId;
use toolmend_core::item::Item;
use toolmend_runtime::Toolbox;
use toolmend_runtime::failpoint::Failpoint;
use toolmend_store::{Store, now};

use crate::attempt::{self, RunningAttempt};
use crate::author::Author;
use crate::lock::RepairLock;
use crate::prove::{Judged, prove};
use crate::reproduce::reproduce;
use crate::{land, preflight};

/// Makes one attempt. For [`Author::Queue`] it goes on until the item settles or has to wait.
pub async fn repair(
    toolbox: &Toolbox,
    store: &Store,
    id: ItemId,
    author: Author<'_>,
) -> Result<Item> {
    loop {
        // Taken anew each time, so that a person's decision or a rollback can come in between.
        let item = attempt_once(&RepairLock::acquire(toolbox, store).await?, id, author).await?;
        let goes_on = author == Author::Queue && toolbox.config().settings.feedback_agent;
        if !goes_on || !item.is_ready(now()) || store.next_suspect().await?.is_some() {
            return Ok(item);
        }
    }
}

async fn attempt_once(lock: &RepairLock, id: ItemId, author: Author<'_>) -> Result<Item> {
    // One snapshot of the settings serves the whole attempt.
    let (toolbox, store) = (&lock.toolbox.snapshot(), &lock.store);
    let item = store.item(id).await?;
    if !author.may_start(toolbox, &item)? {
        return Ok(item);
    }

    // Nothing is spent on a call that is right, or on a machine that could not use the fix.
    let findings = match reproduce(toolbox, store, &item).await {
        Ok(findings) => findings,
        Err(fault) => return preflight::postpone(lock, &item, author, fault).await,
    };
    if let Some(event) = findings.settlement(&item, author.is_fixer()) {
        return Ok(store.apply(id, event).await?);
    } else if author.is_fixer() && !attempt::has_attempts_left(toolbox, &item) {
        return attempt::stall_if_spent(toolbox, store, item).await;
    }
    let start = match preflight::check(toolbox, store, &item, &findings, author).await {
        Ok(start) => start,
        Err(fault) => return preflight::postpone(lock, &item, author, fault).await,
    };

    let attempt = RunningAttempt::begin(lock, toolbox, item, findings, &start).await?;
    let judged = match start.submission(&attempt).await {
        Ok(submitted) => prove(&attempt, submitted).await,
        Err(halt) => Judged::Ended(attempt.halted(halt).into()),
    };
    Failpoint::GateDecided.reach();
    let item = match judged {
        Judged::Passed(proven) => land::land(&attempt, *proven).await?,
        Judged::Ended(result) => attempt.end(*result).await?,
    };
    attempt::stall_if_spent(toolbox, store, item).await
}

/// Resolves an item whose call a fix has cured meanwhile. It needs no author.
pub async fn recheck(toolbox: &Toolbox, store: &Store, id: ItemId) -> Result<()> {
    let _lock = RepairLock::acquire(toolbox, store).await?;
    let item = store.item(id).await?;
    let findings = reproduce(&toolbox.snapshot(), store, &item).await?;
    if let Some(event) = findings.settlement(&item, false).filter(|_| item.is_queued()) {
        store.apply(id, event).await?;
    }
    Ok(())
}
