//! Before money goes on a bug in an adopted pack, its newest release is tried on the reported
//! calls. If that passes, the upgrade is held for a person. Nothing here makes a release live.

mod held;
mod trial;

use anyhow::Result;
use toolmend_core::attempt::{AttemptResult, Ending};
use toolmend_core::case::Case;
use toolmend_core::hold::Hold;
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::{Proof, Receipt};
use toolmend_core::text::one_line;
use toolmend_core::upgrade::{Observed, calls_to_pass};
use toolmend_core::{ItemId, Step};
use toolmend_runtime::Toolbox;
use toolmend_runtime::upgrade_trials::DueTrial;
use toolmend_store::{Store, now};

pub use self::held::{decide, settle, settle_if_idle};
pub(crate) use self::trial::clear_away;
use self::trial::{Passed, try_newest};
use crate::lock::RepairLock;
use crate::reproduce::{Findings, reproduce};
use crate::step;

/// In the attempt log.
const AUTHOR: &str = "the newest release";

/// `None` if the repair goes on. Otherwise the item, which is held or has changed meanwhile.
pub(crate) async fn offer(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    findings: &Findings,
) -> Result<Option<Item>> {
    let Some(due) = DueTrial::of(toolbox, item) else { return Ok(None) };
    let mut tried = None;
    if let Some(cases) = cases_to_pass(item, findings) {
        let trial = async {
            step::note(toolbox, item.id, Step::TryingUpgrade);
            due.note_start()?;
            try_newest(toolbox, store, item, &due, &cases).await
        };
        let tell = |why: &anyhow::Error| {
            let why = one_line(&toolbox.config().secrets.mask(&format!("{why:#}")), 600);
            tracing::info!("{}: no upgrade of {} is offered: {why}", item.id, due.pack);
        };
        tried = trial.await.inspect_err(tell).ok().zip(Some(cases));
    }
    let current = store.item(item.id).await?;
    let outcome = match tried {
        _ if (current.status, current.revision) != (item.status, item.revision) => Some(current),
        Some((passed, cases)) => Some(hold(toolbox, store, item, passed, &cases).await?),
        None => None,
    };
    due.note_end()?;
    Ok(outcome)
}

fn cases_to_pass<'a>(item: &Item, findings: &'a Findings) -> Option<Vec<&'a Case>> {
    let observed = findings.calls.iter().filter_map(|call| {
        // Only a call that shows the fault in the gate's own sandbox may count.
        let shows_fault = call.binding && call.runs_in_sandbox;
        Some(Observed { case: &call.case, reply: &call.seen.as_ref()?.1, shows_fault })
    });
    calls_to_pass(item.origin, &Vec::from_iter(observed))
}

async fn hold(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    Passed { upgrade, news }: Passed,
    cases: &[&Case],
) -> Result<Item> {
    let (hold, secrets) = (Hold::Upgrade(upgrade), &toolbox.config().secrets);
    let reason = secrets.mask(&hold.to_string());
    let news = news.into_iter().map(|what| Hold::UpgradeBrings { what });
    let receipt = Receipt {
        evidence: cases
            .first()
            .map(|&case| Proof::ReportedCallPasses(case.clone()))
            .into_iter()
            .collect(),
        holds: [hold].into_iter().chain(news).collect(),
        ..Receipt::default()
    };
    let entry = AttemptResult {
        receipt: Some(secrets.mask_all(&receipt)?),
        ..AttemptResult::new(Ending::Held, &reason)
    };
    tracing::info!("{}: held: {reason}", item.id);
    let found = Event::UpgradeFound { seen: item.seen(), reason };
    Ok(store.apply_and_log(item, found, AUTHOR, &entry).await?)
}

/// The oldest item that is ready for the fixer, and is owed a trial.
pub async fn next_due(toolbox: &Toolbox, store: &Store) -> Result<Option<ItemId>> {
    // This is asked on every tick, and most toolboxes have adopted nothing.
    if !toolbox.root().join("origins").is_dir() {
        return Ok(None);
    }
    let is_due = |item: &Item| item.is_ready(now()) && DueTrial::of(toolbox, item).is_some();
    Ok(store.unfinished().await?.into_iter().find(is_due).map(|item| item.id))
}

/// The trial by itself, for a toolbox with no model. However it ends, it is no longer due.
pub async fn offer_alone(toolbox: &Toolbox, store: &Store, id: ItemId) -> Result<()> {
    let _lock = RepairLock::acquire(toolbox, store).await?;
    let item = store.item(id).await?;
    let toolbox = &crate::repair::for_item(toolbox, &item);
    let findings = reproduce(toolbox, store, &item).await;
    let findings = findings.inspect_err(|fault| tracing::warn!("{id}: {fault}"));
    let findings = findings.unwrap_or_default();
    findings.keep_wrong_answers(toolbox, store, id).await?;
    offer(toolbox, store, &item, &findings).await.map(drop)
}
