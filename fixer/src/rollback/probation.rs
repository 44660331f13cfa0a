//! Judges a defect that a pack has shown soon after a fix.

use anyhow::Result;
use toolmend_core::item::{Event, Item};
use toolmend_core::reply::Reply;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Releases;
use toolmend_runtime::replay::{Reach, Replayer};
use toolmend_store::{Error, Store, Suspect};

use super::{Cause, undo};
use crate::lock::RepairLock;

/// Rolls a fix back if its release shows a defect on a call where its predecessor shows none.
pub async fn judge_probation(toolbox: &Toolbox, store: &Store, suspect: &Suspect) -> Result<()> {
    let lock = RepairLock::acquire(toolbox, store).await?;
    let crash = match new_crash(toolbox, suspect).await {
        Ok(crash) => crash,
        Err(error) => return store.defer(suspect).await.map_err(Into::into).and(Err(error)),
    };
    if let Some(reply) = &crash {
        let cause = Cause::Probation { call: &suspect.call, reply };
        let is_others = store.is_shared() && !is_of(&store.item(suspect.item).await?, suspect);
        let undone =
            if is_others { Ok(()) } else { undo(&lock, suspect.item, &cause).await.map(drop) };
        let is_held =
            undone.as_ref().is_err_and(|it| matches!(it.downcast_ref(), Some(Error::Held { .. })));
        if is_others || is_held {
            step_back(toolbox, suspect)?;
        } else if let Err(error) = undone {
            let reason = format!("{}. It could not be rolled back: {error:#}", cause.in_full());
            let reason = toolbox.config().secrets.mask(&reason);
            tracing::error!("{}: {reason}", suspect.item);
            store.apply(suspect.item, Event::RollbackFailed { reason }).await?;
        }
    }
    Ok(store.dismiss(suspect).await?)
}

fn is_of(item: &Item, suspect: &Suspect) -> bool {
    item.fix
        .iter()
        .flat_map(|fix| &fix.swaps)
        .any(|swap| swap.key.as_ref() == Some(&suspect.release))
}

/// Another machine sees to the branch. This one need not serve the crash until then.
fn step_back(toolbox: &Toolbox, suspect: &Suspect) -> Result<()> {
    let releases = Releases::of(toolbox);
    if releases.state(&suspect.pack).live.as_ref() == Some(&suspect.release) {
        releases.mark_rolled_back(&suspect.pack, &suspect.release)?;
        releases.publish(&suspect.pack, Some(&suspect.predecessor), None)?;
    }
    Ok(())
}

/// The tool may be one that changes things, so the replays reach nothing outside their jail.
async fn new_crash(toolbox: &Toolbox, suspect: &Suspect) -> Result<Option<Reply>> {
    let (releases, call) = (Releases::of(toolbox), &suspect.call);
    let replayer = |key| {
        Replayer::new(toolbox, releases.get(&suspect.pack, key), toolbox.root())
            .with_reach(Reach::Bare)
    };
    let (mut new, mut old) = (replayer(&suspect.release), replayer(&suspect.predecessor));
    if !new.offers(&call.tool) {
        return Ok(None);
    }
    let reply = new.call(call).await?;
    let is_new = reply.is_defect() && !old.call(call).await?.is_defect();
    Ok(is_new.then_some(reply))
}
