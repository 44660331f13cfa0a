//! What becomes of an item while an upgrade is held for it.

use anyhow::Result;
use toolmend_core::fix::Fix;
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::Swap;
use toolmend_core::upgrade::{Upgrade, short_version};
use toolmend_core::{ItemId, Status};
use toolmend_runtime::release::Releases;
use toolmend_runtime::upgrade_trials::saved_origin;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::Store;

use crate::follow;
use crate::lock::RepairLock;
use crate::reproduce::reproduce;

/// Applies a person's decision. To retry or reject an item is to decline its upgrade for good.
pub async fn decide(store: &Store, id: ItemId, decision: Event) -> Result<Item> {
    let (before, attempts) = (store.item(id).await?, store.attempts(id).await?);
    let declines = matches!(decision, Event::Retried { .. } | Event::Rejected { .. });
    if let Some(upgrade) = Upgrade::held(&before, &attempts).filter(|_| declines) {
        // The ban comes first, since a watcher may take the item at once.
        before.apply(decision.clone(), toolmend_store::now())?;
        store.ban(id, &upgrade.ban(&before), "a person declined this upgrade").await?;
    }
    Ok(store.apply(id, decision).await?)
}

/// Ends each hold whose pack has left the version that it was made on, and returns those items.
/// One is resolved if its calls are right on the live release, and is queued again otherwise.
pub async fn settle(lock: &RepairLock) -> Result<Vec<Item>> {
    // A team's hold ends only by what the remote's branch has.
    let follows = lock.store.is_shared() && lock.toolbox.config().settings.follow;
    if follows
        && (outdated(&lock.toolbox, &lock.store).await?.is_empty()
            || !follow::is_level(&lock.toolbox).await)
    {
        return Ok(Vec::new());
    }
    let (toolbox, store, mut settled) = (&lock.toolbox.snapshot(), &lock.store, Vec::new());
    for (item, Upgrade { pack, .. }) in outdated(toolbox, store).await? {
        let (fix, reason) = match saved_origin(toolbox, &pack) {
            None => (None, format!("the {pack} pack, whose upgrade was held, is gone")),
            Some(origin) => {
                let fix = cure(toolbox, store, &item, &pack).await?;
                let does = if fix.is_some() { "gets" } else { "was not seen to get" };
                let version = short_version(&origin.version);
                (
                    fix,
                    format!(
                        "the {pack} pack is now on {version}, and {does} the reported call right"
                    ),
                )
            }
        };
        // Its report may have changed during the calls, which has ended the hold already.
        if store.item(item.id).await?.revision == item.revision {
            let replaced = Event::PackReplaced { seen: item.seen(), fix, reason };
            settled.push(store.apply(item.id, replaced).await?);
        }
    }
    Ok(settled)
}

/// The same for a command that waits for no repair. It covers an upgrade that was cut short.
pub async fn settle_if_idle(toolbox: &Toolbox, store: &Store) -> Result<()> {
    // In a team, a pack that differs here may only be behind.
    if !store.is_shared()
        && !outdated(toolbox, store).await?.is_empty()
        && !toolbox.is_locked(Lock::Repair)
    {
        settle(&RepairLock::acquire(toolbox, store).await?).await?;
    }
    Ok(())
}

async fn outdated(toolbox: &Toolbox, store: &Store) -> Result<Vec<(Item, Upgrade)>> {
    let mut found = Vec::new();
    for item in store.items(Some(Status::NeedsReview), i64::MAX).await?.into_iter().rev() {
        let held = Upgrade::held(&item, &store.attempts(item.id).await?).cloned();
        let is_outdated = |held: &Upgrade| {
            saved_origin(toolbox, &held.pack).is_none_or(|origin| !origin.is_start_of(held))
        };
        found.extend(held.filter(is_outdated).map(|held| (item, held)));
    }
    Ok(found)
}

/// The change of release that has made the item's calls right, if they are.
async fn cure(toolbox: &Toolbox, store: &Store, item: &Item, pack: &str) -> Result<Option<Fix>> {
    Ok(match reproduce(toolbox, store, item).await?.settlement(item, true) {
        Some(Event::Cured { fix, .. }) => Some(fix),
        // The old release could not be asked again, but it showed the fault before the hold.
        Some(Event::NotReproduced { .. }) => {
            let releases = Releases::of(toolbox);
            let predecessor = releases.earlier(pack).into_iter().next().map(|it| it.key);
            let key = releases.state(pack).live;
            let swap = Swap { pack: pack.to_owned(), key, predecessor, sha256: None };
            Some(Fix { swaps: vec![swap], ..Fix::default() })
        }
        _ => None,
    })
}
