//! Makes calls near the reported one on both releases, in the sandbox. A report has one input, and
//! a fix can be right on it alone.

use std::path::Path;
use std::time::{Duration, Instant};

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::Replayer;

use super::calls::{ALLOWANCE, scaled, timed};
use super::{Observer, Pair};
use crate::claim::Claim;
use crate::nearby;
use crate::rules::calls::{CallsSeen, Replies};

/// Where each call needs a new process, those after the fewest are made only while there is time.
const FEWEST: usize = 6;
const MOST: usize = 40;
const TIME: Duration = Duration::from_secs(4);

impl Observer<'_> {
    pub async fn nearby(
        &self,
        pairs: &[Pair],
        claim: &Claim,
        seen: &CallsSeen,
        is_shown: bool,
    ) -> Result<Vec<Replies>, Fault> {
        for pair in pairs {
            let (Some(old), Some(new)) = (&pair.old, &pair.new) else { continue };
            let own = seen.passing_new_cases(&pair.pack);
            if let Some(center) =
                center(claim, own, is_shown).filter(|it| pair.owns(it, claim.pack.as_deref()))
            {
                return nearby_calls(
                    self.toolbox,
                    [old, new],
                    &self.build_dir.place(self.new)?,
                    center,
                )
                .await;
            }
        }
        Ok(Vec::new())
    }
}

/// The call to vary: the reported one if the sandbox shows it, and else one of the author's `own`
/// cases of that tool, which has its files.
pub fn center<'a>(
    claim: &'a Claim,
    mut own: impl Iterator<Item = &'a Case>,
    is_shown: bool,
) -> Option<&'a Case> {
    let reported = claim.calls.first();
    let is_of_its_tool = |case: &&Case| {
        reported.is_none_or(|call| call.case.tool == case.tool && call.case != **case)
    };
    let shown = reported.filter(|call| is_shown && call.runs_in_sandbox).map(|call| &call.case);
    shown.or_else(|| own.find(is_of_its_tool)).or(reported.map(|call| &call.case))
}

/// It stops at a call that crashes only the new release. Nothing gets more than a held fix would,
/// since nobody has asked for these calls.
pub async fn nearby_calls(
    toolbox: &Toolbox,
    [old, new]: [&Release; 2],
    sources: &Path,
    center: &Case,
) -> Result<Vec<Replies>, Fault> {
    let Some(tool) = old.listing.tool(&center.tool).filter(|_| new.offers(&center.tool)) else {
        return Ok(Vec::new());
    };
    let [mut old, mut new] = [old, new].map(|it| Replayer::new(toolbox, Some(it.clone()), sources));
    let (started, mut seen) = (Instant::now(), Vec::new());
    for (made, case) in nearby::around(center, &tool.input_schema, MOST).into_iter().enumerate() {
        if made >= FEWEST && started.elapsed() > TIME {
            break;
        }
        let (before, usual) = timed(&mut old, &case, ALLOWANCE).await?;
        // Others may hang as well, and would say as little.
        if before.timed_out {
            break;
        }
        let after = new.call_within(&case, scaled(usual)).await?;
        let mut replies = Replies { case, before: vec![before], after: vec![after] };
        if replies.crashes_anew() {
            new.restart();
            replies.before.push(old.call_afresh(&replies.case).await?);
            replies.after.push(new.call_within(&replies.case, scaled(usual)).await?);
        }
        let is_certain = replies.crashes_anew();
        seen.push(replies);
        if is_certain {
            break;
        }
    }
    Ok(seen)
}
