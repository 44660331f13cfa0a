//! The only code that changes the user's branch, index and files.

mod checkout;
pub mod grants;
pub mod intent;
mod line_ends;
mod plain;

use anyhow::Result;
use toolmend_core::attempt::{AttemptResult, Ending, Starter};
use toolmend_core::fault::Fault;
use toolmend_core::fix::{Fix, FixCommit};
use toolmend_core::item::Item;
use toolmend_runtime::{Toolbox, git, team};

use self::intent::{Advance, Intent};
use crate::attempt::{RunningAttempt, lasting};
use crate::author::Submitted;
use crate::prove::{self, Proven};
use crate::real_paths;
use crate::remote::{self, Pushed};

pub enum Landing {
    Ended(Box<Item>),
    /// The remote branch has moved, so it has to be proved again.
    Overtaken(Box<Submitted>),
}

/// Commits a verified fix and makes its releases live. With `follow`, the remote takes it first.
pub async fn land(attempt: &RunningAttempt<'_>, proven: Proven) -> Result<Landing> {
    let (toolbox, store) = (&attempt.lock.toolbox, &attempt.lock.store);
    let follows = attempt.toolbox.config().settings.follow;
    let failed = match plan_and_push(attempt, &proven, follows).await {
        Ok((_, Pushed::Overtaken)) => return Ok(Landing::Overtaken(proven.submitted.into())),
        Ok((_, Pushed::Declined(fault))) => {
            let _ = remote::push_branch_of(attempt).await;
            let (id, branch) = (attempt.item.id, attempt.item.branch());
            let next =
                if attempt.ticket.starter == Starter::Approval { "approve" } else { "retry" };
            let mut failed = lasting(&fault);
            failed.reason +=
                &format!(". The fix is on {branch}: merge that, or run `toolmend {next} {id}`");
            failed
        }
        Ok((intent, Pushed::Taken)) => match intent.carry_out(toolbox, store).await {
            Ok(item) => {
                drop(proven);
                attempt.transcript.record(&format!("Now {}", item.status), &item.reason);
                tracing::info!("{}: {}: {}", item.id, item.status, item.reason);
                // A forge sees by its branch that a held fix is merged.
                if !follows || attempt.ticket.starter == Starter::Approval {
                    let _ = remote::push_branch_of(attempt).await;
                }
                return Ok(Landing::Ended(item.into()));
            }
            // A landing that has begun is completed by the next holder of the lock.
            Err(error) if toolbox.landing_path().exists() => return Err(error),
            Err(error) => prove::broke_down(attempt, &error.into()).await,
        },
        Err(error) => prove::broke_down(attempt, &error.into()).await,
    };
    let (base, tree) = (&proven.verified.base().tree, proven.verified.tree());
    let diff = real_paths::diff(attempt.toolbox, base, tree);
    let failed = AttemptResult { approach: proven.submitted.submission.approach, diff, ..failed };
    Ok(Landing::Ended(attempt.end(failed).await?.into()))
}

async fn plan_and_push(
    attempt: &RunningAttempt<'_>,
    proven: &Proven,
    follows: bool,
) -> Result<(Intent, Pushed)> {
    let intent = plan(attempt, proven).await?;
    let Some(advance) = intent.advance.as_ref().filter(|_| follows) else {
        return Ok((intent, Pushed::Taken));
    };
    // A machine that has lost its lease gets no further.
    attempt.lock.store.begin_landing(&attempt.ticket).await?;
    let pushed = remote::push_commit(attempt.toolbox, advance.to.parse()?).await?;
    Ok((intent, pushed))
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
    Proven { verified, submitted, .. }: &Proven,
) -> Result<Intent> {
    let approach = &submitted.submission.approach;
    let (item, base, mut receipt) = (&attempt.item, verified.base(), verified.receipt().clone());
    let branch = check_way_is_clear(attempt.toolbox, &base.tree.changed_paths(verified.tree()))?;
    receipt.granted = team::missing_grants(attempt.toolbox, &receipt.request.grants);
    grants::note_for(attempt.toolbox, &item.uuid, &receipt.granted)?;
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
