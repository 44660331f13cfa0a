//! Takes a submission, whoever wrote it, through the gate on the current HEAD.

use toolmend_core::attempt::{AttemptResult, Ending, Starter, Unjudged};
use toolmend_core::fault::Fault;
use toolmend_core::history::standing_fixes;
use toolmend_core::hold::{self, Hold};
use toolmend_core::receipt::Receipt;
use toolmend_core::tree::Tree;
use toolmend_gate::{Gate, GateMode, Submission, Verdict, Verified, ban_for, check_boundary};
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::git::{self, Base};

use crate::attempt::{RunningAttempt, lasting};
use crate::author::Submitted;
use crate::{commits, follow, message, real_paths, remote};

/// After the gate has broken down so often on one submission, the item waits for a person.
pub const MAX_BREAKDOWNS: usize = 5;

pub enum Judged {
    Passed(Box<Proven>),
    Ended(Box<AttemptResult>),
}

pub struct Proven {
    pub verified: Verified,
    pub submitted: Submitted,
    /// Held until the fix has landed, so that no save is built from half of it.
    pub _build_dir: BuildDir,
}

pub async fn prove(attempt: &RunningAttempt<'_>, mut submitted: Submitted) -> Judged {
    let Submitted { base, submission, .. } = &mut submitted;
    submission.approach = attempt.toolbox.folders().in_words(&submission.approach);
    let approach = submission.approach.trim().to_owned();
    let diff = real_paths::diff(attempt.toolbox, &base.tree, &submission.tree);
    attempt.transcript.record("Submitted", &format!("{approach}\n\n{diff}"));
    let result = match judge(attempt, submitted).await {
        Ok(Judged::Ended(result)) => *result,
        Ok(passed) => return passed,
        Err(fault) => broke_down(attempt, &fault).await,
    };
    let diff = if result.diff.is_empty() { diff } else { result.diff.clone() };
    Judged::Ended(AttemptResult { approach, diff, ..result }.into())
}

/// The submission is kept, and judged again later for free.
pub async fn broke_down(attempt: &RunningAttempt<'_>, fault: &Fault) -> AttemptResult {
    let breakdowns =
        1 + attempt.errors_in_a_row().take_while(|last| last.unjudged.is_some()).count();
    // A person has retried it to no avail, so the submission itself may be what breaks the gate.
    if breakdowns > MAX_BREAKDOWNS {
        let _ = attempt.lock.store.set_unjudged(&attempt.ticket, None).await;
    }
    if breakdowns < MAX_BREAKDOWNS { attempt.outage(fault) } else { lasting(fault) }
}

async fn judge(attempt: &RunningAttempt<'_>, submitted: Submitted) -> Result<Judged, Fault> {
    let Submitted { mut base, mut submission, mode: given_mode, bans_apply } = submitted;
    let RunningAttempt { toolbox, item, lock, .. } = attempt;
    let ended = |result: AttemptResult| Ok(Judged::Ended(result.into()));
    let folders = toolbox.folders();
    let mode = real_paths::for_gate(&folders, given_mode.clone());
    // Before the gate would say the same, since git cannot hold a file that has no real path.
    if let Err(refusal) = folders.check_change(toolbox.languages(), &base.tree, &submission.tree) {
        return ended(AttemptResult::new(Ending::Refused, refusal.to_string()));
    }
    keep(attempt, &base, &submission).await?;
    Failpoint::Submitted.reach();

    let journal = match toolbox.config().settings.journal {
        true => Some(lock.store.replayable_calls().await?),
        false => None,
    };
    let (build_dir, claim) = (BuildDir::enter(toolbox).await?, attempt.findings.claim(item));
    let gate = Gate {
        toolbox,
        build_dir: &build_dir,
        journal: journal.as_ref(),
        claim: &claim,
        mode: &mode,
        on_step: &|step| attempt.reach(step),
    };
    loop {
        follow::check_is_level(toolbox, Some(&build_dir)).await?;
        if let Some(reason) = why_superseded(attempt, &base).await? {
            return ended(AttemptResult::interrupted(reason));
        }
        let conflicts = !follow_head(attempt, &mut base, &mut submission.tree)?;
        let is_fixers = matches!(attempt.ticket.starter, Starter::Fixer { .. });
        if conflicts && is_fixers && toolbox.config().settings.follow {
            lock.store.set_unjudged(&attempt.ticket, None).await?;
            return ended(AttemptResult::interrupted(
                "it conflicts with a teammate's change, so it is made anew",
            ));
        }
        let ban = ban_for(toolbox.languages(), item, &base.tree, &submission.tree);
        let ban = ban.map(|ban| ban.with_request(&submission.request));
        if let Some(ban) = ban.as_ref().filter(|_| bans_apply)
            && let Some(earlier) = lock.store.banned(item.id, ban).await?
        {
            let reason = format!("the same change failed before: {earlier}");
            return ended(AttemptResult::new(Ending::Repeated, reason));
        }
        let (tree, mut receipt) = match gate.judge(&base, &submission).await? {
            Verdict::Refused(refusal) => {
                let (test_result, ban) =
                    (refusal.output().to_owned(), ban.filter(|_| refusal.bans()));
                let refused =
                    AttemptResult::new(Ending::Refused, folders.in_words(&refusal.to_string()));
                return ended(AttemptResult { test_result, ban, ..refused });
            }
            Verdict::Held { tree, receipt } => (tree, receipt),
            Verdict::Passed(verified) if conflicts => {
                (verified.tree().clone(), verified.receipt().clone())
            }
            Verdict::Passed(_) if git::head(toolbox)? != base.commit => continue,
            Verdict::Passed(_) if lock.toolbox.config().settings != toolbox.config().settings => {
                return ended(AttemptResult::interrupted(
                    "the settings changed during the attempt",
                ));
            }
            Verdict::Passed(verified) => {
                let submitted = Submitted { base, submission, mode: given_mode, bans_apply };
                return Ok(Judged::Passed(
                    Proven { verified, submitted, _build_dir: build_dir }.into(),
                ));
            }
        };
        if conflicts {
            // The gate has taken the newer commits for edits.
            receipt.holds.retain(|hold| !matches!(hold, Hold::UncommittedEdits { .. }));
            receipt.holds.push(Hold::Conflict { branch: item.branch() });
        }
        return ended(
            hold(attempt, &base, Submission { tree, ..submission }, receipt, &mode).await?,
        );
    }
}

/// A machine that was frozen past its lease wakes to find that another has gone on.
async fn why_superseded(
    attempt: &RunningAttempt<'_>,
    base: &Base,
) -> Result<Option<&'static str>, Fault> {
    let (toolbox, store) = (attempt.toolbox, &attempt.lock.store);
    if !store.is_shared() {
        return Ok(None);
    } else if !store.is_wanted(&attempt.ticket).await? {
        return Ok(Some("the item changed during the attempt"));
    }
    let since = git::commits_between(&git::open(toolbox)?, base.commit, git::head(toolbox)?)?;
    Ok(standing_fixes(since).get(&attempt.item.uuid).map(|_| "another fix of it has landed"))
}

/// Notes a fixer's submission in git and the store, so that no crash makes it be paid for twice.
async fn keep(
    attempt: &RunningAttempt<'_>,
    base: &Base,
    submission: &Submission,
) -> Result<(), Fault> {
    let (toolbox, Submission { tree, approach, request }) = (attempt.toolbox, submission);
    let secrets = &toolbox.config().secrets;
    let may_be_committed =
        || check_boundary(toolbox.languages(), secrets, &base.tree, tree, request).is_ok();
    if matches!(attempt.ticket.starter, Starter::Fixer { .. }) && may_be_committed() {
        let unjudged = Unjudged {
            commit: commits::commit(toolbox, base, tree, "Not judged yet\n")?.to_string(),
            approach: secrets.mask(approach),
            request: secrets.mask_all(request)?,
            revision: attempt.ticket.revision,
        };
        attempt.lock.store.set_unjudged(&attempt.ticket, Some(&unjudged)).await?;
    }
    Ok(())
}

/// Carries the change onto HEAD. False if it conflicts, and stays where it was.
fn follow_head(
    attempt: &RunningAttempt<'_>,
    base: &mut Base,
    tree: &mut Tree,
) -> Result<bool, Fault> {
    if git::head(attempt.toolbox)? == base.commit {
        return Ok(true);
    }
    let head = Base::head(attempt.toolbox)?;
    let Some(carried) = commits::carry(attempt.toolbox, base, tree, &head)? else {
        return Ok(false);
    };
    (*base, *tree) = (head, carried);
    Ok(true)
}

async fn hold(
    attempt: &RunningAttempt<'_>,
    base: &Base,
    submission: Submission,
    receipt: Receipt,
    mode: &GateMode,
) -> Result<AttemptResult, Fault> {
    let mut reason = match mode {
        GateMode::Approved { shown } => {
            let unseen = hold::in_words(hold::unwaived(&receipt.holds, shown));
            let again = if unseen.is_empty() { hold::in_words(&receipt.holds) } else { unseen };
            format!("verifying it found more than was approved: {again}")
        }
        GateMode::Unattended | GateMode::Review => hold::in_words(&receipt.holds),
    };
    // Its branch must not take the place of another machine's.
    if let Some(reason) = why_superseded(attempt, &Base::head(attempt.toolbox)?).await? {
        return Ok(AttemptResult::interrupted(reason));
    }
    let is_private = receipt.holds.iter().any(|hold| matches!(hold, Hold::CopiedData { .. }));
    let result = commit(attempt, base, &submission.tree, &submission.approach, receipt).await?;
    if !is_private
        && let Err(fault) = remote::push_branch_of(attempt).await
        && attempt.lock.store.is_shared()
    {
        reason += &format!(". Only one machine has the fix: {fault}");
    }
    Ok(AttemptResult { reason: attempt.toolbox.folders().in_words(&reason), ..result })
}

/// Commits what the gate did not refuse to the item's own branch. As it stands, that is held.
pub async fn commit(
    attempt: &RunningAttempt<'_>,
    base: &Base,
    tree: &Tree,
    approach: &str,
    receipt: Receipt,
) -> Result<AttemptResult, Fault> {
    let RunningAttempt { toolbox, item, .. } = attempt;
    let mut receipt = real_paths::receipt(&toolbox.folders(), receipt);
    receipt.author.clone_from(&attempt.author);
    receipt.cost_usd = attempt.lock.store.spent_on(item.id).await?.usd();
    let message = message::for_fix(item, &toolbox.config().secrets.mask(approach), &receipt);
    let commit = commits::commit(toolbox, base, tree, &message)?;
    commits::set_branch(toolbox, &item.branch(), commit)?;
    attempt.transcript.record("Committed", &message);
    Ok(AttemptResult {
        approach: approach.trim().to_owned(),
        diff: real_paths::diff(toolbox, &base.tree, tree),
        test_result: receipt.test_summary(),
        commit: Some(commit.to_string()),
        receipt: Some(receipt),
        ..AttemptResult::new(Ending::Held, "")
    })
}
