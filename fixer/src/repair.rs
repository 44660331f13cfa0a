//! The repair of one item. The watcher, `fix`, `approve` and the drill all come here.

use std::path::Path;

use anyhow::Result;
use toolmend_core::item::Item;
use toolmend_core::{ItemId, Step};
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::{LocalBoxed, Toolbox, granted, team};
use toolmend_store::{Error, Store, now};

use crate::attempt::{self, RunningAttempt};
use crate::author::{Author, Halt, Writer};
use crate::breaker::Outage;
use crate::land::Landing;
use crate::lock::RepairLock;
use crate::prove::{Judged, prove};
use crate::reproduce::reproduce;
use crate::{land, newer_release, preflight, step};

/// Makes one attempt. For [`Author::Queue`] it goes on until the item settles or has to wait.
pub fn repair<'a>(
    toolbox: &'a Toolbox,
    store: &'a Store,
    id: ItemId,
    author: Author<'a>,
) -> LocalBoxed<'a, Result<Item>> {
    Box::pin(async move {
        loop {
            // Taken anew each time, so that a person's decision or a rollback can come in between.
            let lock = RepairLock::acquire(toolbox, store).await?;
            let lease = match store.hold(id).await {
                Err(Error::Held { .. }) if author == Author::Queue => {
                    return Ok(store.item(id).await?);
                }
                lease => lease?,
            };
            let item = attempt_once(&lock.patient(), id, author).await;
            lease.release().await;
            let item = item?;
            let goes_on = author == Author::Queue && toolbox.config().settings.feedback_agent;
            let has_to_wait = !item.is_ready(now()) || store.rests_here(id);
            if !goes_on || has_to_wait || store.next_suspect().await?.is_some() {
                return Ok(item);
            }
        }
    })
}

async fn attempt_once(lock: &RepairLock, id: ItemId, author: Author<'_>) -> Result<Item> {
    let (store, item) = (&lock.store, lock.store.item(id).await?);
    if !author.may_start(&lock.toolbox, &item)? {
        return Ok(item);
    }
    let item = match preflight::meet_team(lock, &item).await {
        Ok(now) if now.seen() != item.seen() => return Ok(now),
        Ok(item) => item,
        Err(fault) => return preflight::postpone(lock, &item, author, fault).await,
    };
    let toolbox = &for_item(&lock.toolbox, &item);

    // Nothing is spent on a call that is right, or on a machine that could not use the fix.
    step::note(toolbox, id, Step::Reproducing);
    let findings = match reproduce(toolbox, store, &item).await {
        Ok(findings) => findings,
        Err(fault) => return preflight::postpone(lock, &item, author, fault).await,
    };
    findings.keep_wrong_answers(toolbox, store, id).await?;
    if let Some(event) = findings.settlement(&item, author.is_fixer()) {
        return Ok(store.apply(id, event).await?);
    } else if author.is_fixer() && !attempt::has_attempts_left(toolbox, &item) {
        return attempt::stall_if_spent(toolbox, store, item).await;
    }
    if author.is_fixer()
        && let Some(item) = newer_release::offer(toolbox, store, &item, &findings).await?
    {
        return Ok(item);
    }
    let start = match preflight::check(toolbox, store, &item, &findings, author).await {
        Ok(start) => start,
        Err(fault) => return preflight::postpone(lock, &item, author, fault).await,
    };
    if author == Author::Queue
        && let Some(Outage { until, reason, .. }) = preflight::outage(toolbox, &start)
    {
        return Ok(store.delay(id, until, reason).await?);
    }

    let mut attempt = RunningAttempt::begin(lock, toolbox, item, findings, &start).await?;
    let mut judged = write_and_prove(&mut attempt, Writer::new(start)).await?;
    let item = loop {
        Failpoint::GateDecided.reach();
        let proven = match judged {
            Judged::Passed(proven) => *proven,
            Judged::Ended(result) => break attempt.end(*result).await?,
        };
        attempt.reach(Step::Landing);
        match land::land(&attempt, proven).await? {
            Landing::Ended(item) => break *item,
            Landing::Overtaken(submitted) => judged = prove(&attempt, *submitted).await,
        }
    };
    attempt::stall_if_spent(toolbox, store, item).await
}

/// One snapshot of the settings serves the whole attempt, and no author sees a reporter's files.
pub(crate) fn for_item(toolbox: &Toolbox, item: &Item) -> Toolbox {
    let toolbox = toolbox.snapshot();
    let Some(evidence) = &item.evidence else { return toolbox };
    let workspace_of = |case| {
        let own = evidence.sighting_of(case).filter(|seen| team::is_local(&toolbox, seen));
        Some(Path::new(&own?.workspace))
    };
    let (pack, first) = (item.pack().unwrap_or_default(), workspace_of(&evidence.call));
    let private = |case| Some(granted::private_folders(&toolbox, pack, case, workspace_of(case)?));
    let private = Vec::from_iter(evidence.calls().filter_map(private).flatten());
    toolbox.in_workspace(first.unwrap_or(toolbox.workspace())).keeping_private(private)
}

/// A refusal goes back to its author, who may mend it within the same attempt.
async fn write_and_prove(attempt: &mut RunningAttempt<'_>, mut writer: Writer) -> Result<Judged> {
    let mut refused = None;
    loop {
        let written = writer.submission(attempt).await;
        match (refused.take(), &written) {
            (Some(last), Err(Halt::Exhausted(_))) => return Ok(Judged::Ended(Box::new(last))),
            (Some(last), _) => attempt.log_and_go_on(&last).await?,
            (None, _) => {}
        }
        let result = match written {
            Err(halt) => attempt.halted(halt),
            Ok(submitted) => match prove(attempt, submitted).await {
                Judged::Ended(result) => attempt::masked(attempt.toolbox, *result),
                passed => return Ok(passed),
            },
        };
        if !writer.takes_back(&result) {
            return Ok(Judged::Ended(result.into()));
        }
        attempt.note_refusal(&result).await?;
        refused = Some(result);
    }
}

/// Resolves an item whose call a fix has cured meanwhile. It needs no author.
pub async fn recheck(toolbox: &Toolbox, store: &Store, id: ItemId) -> Result<()> {
    let _lock = RepairLock::acquire(toolbox, store).await?;
    let item = store.item(id).await?;
    let findings = reproduce(&for_item(toolbox, &item), store, &item).await?;
    if let Some(event) = findings.settlement(&item, false).filter(|_| item.is_queued()) {
        store.apply(id, event).await?;
    }
    Ok(())
}
