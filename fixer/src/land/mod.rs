//! The only code that changes the user's branch, index and files.

mod checkout;
mod grants;
pub mod intent;
mod line_ends;
mod plain;

use anyhow::Result;
use toolmend_core::attempt::{AttemptResult, Ending};
use toolmend_core::fault::Fault;
use toolmend_core::fix::{Fix, FixCommit};
use toolmend_core::item::Item;
use toolmend_runtime::{Toolbox, git};

use self::intent::{Advance, Intent};
use crate::attempt::RunningAttempt;
use crate::prove::{self, Proven};
use crate::{commits, real_paths};

/// Commits a verified fix and makes its releases live.
pub async fn land(attempt: &RunningAttempt<'_>, proven: Proven) -> Result<Item> {
    let (toolbox, store) = (&attempt.lock.toolbox, &attempt.lock.store);
    let landed = async { plan(attempt, &proven).await?.carry_out(toolbox, store).await }.await;
    match landed {
        Ok(item) => {
            drop(proven);
            attempt.transcript.record(&format!("Now {}", item.status), &item.reason);
            tracing::info!("{}: {}: {}", item.id, item.status, item.reason);
            commits::push(attempt.toolbox, &item).await;
            Ok(item)
        }
        // A landing that has begun is completed by the next holder of the lock.
        Err(error) if toolbox.landing_path().exists() => Err(error),
        Err(error) => {
            let diff = real_paths::diff(
                attempt.toolbox,
                &proven.verified.base().tree,
                proven.verified.tree(),
            );
            let failed = prove::broke_down(attempt, &error.into()).await;
            attempt.end(AttemptResult { approach: proven.approach, diff, ..failed }).await
        }
    }
}

/// The branch that a change to these paths would land on.
pub fn check_way_is_clear(toolbox: &Toolbox, changed: &[String]) -> Result<String, Fault> {
    git::check(toolbox)?;
    let branch = git::landing_branch(toolbox)?;
    let branch = branch
        .map_err(|why| Fault::setup(why.to_string(), "Finish that, and switch to a branch"))?;
    match toolbox.folders().in_words(&git::uncommitted(toolbox, changed)?.join(", ")) {
        dirty if dirty.is_empty() => Ok(branch),
        dirty => Err(Fault::setup(
            format!("it would overwrite uncommitted edits in {dirty}"),
            "Commit or stash them",
        )),
    }
}

async fn plan(
    attempt: &RunningAttempt<'_>,
    Proven { verified, approach, .. }: &Proven,
) -> Result<Intent> {
    let (item, base, mut receipt) = (&attempt.item, verified.base(), verified.receipt().clone());
    let branch = check_way_is_clear(attempt.toolbox, &base.tree.changed_paths(verified.tree()))?;
    receipt.granted = grants::missing(attempt.toolbox, &receipt.request.grants);
    let (grant, mut swaps) = (receipt.granted.clone(), receipt.binaries.clone());
    let publish = swaps.iter().map(|swap| (swap.pack.clone(), swap.key.clone())).collect();
    swaps.retain(|swap| swap.key != swap.predecessor);

    let committed = prove::commit(attempt, base, verified.tree(), approach, receipt).await?;
    let hash = committed.commit.clone().unwrap_or_default();
    let commit = FixCommit { item: item.id, uuid: item.uuid.clone(), hash: hash.clone() };
    let unconfirmed = verified.receipt().unconfirmed.clone();
    let ending = Ending::Landed(Fix { commit: Some(commit), swaps, unconfirmed });
    Ok(Intent {
        ticket: attempt.ticket,
        result: AttemptResult {
            ending,
            reason: format!("fixed in commit {hash:.10}"),
            ..committed
        },
        advance: Some(Advance { branch, from: base.commit.to_string(), to: hash }),
        publish,
        grant,
        retire: Vec::new(),
        revoke: Default::default(),
    })
}
