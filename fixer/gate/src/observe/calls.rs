//! Makes the reported calls, the cases and the journal's calls on both releases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use toolmend_core::case::Case;
use toolmend_core::case_files::{NOT_UTF8, undecodable_files, written_cases};
use toolmend_core::fault::Fault;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_languages::pack;
use toolmend_runtime::replay::Replayer;

use super::{Observer, Pair};
use crate::claim::{Claim, ReportedCall};
use crate::rules::calls::{CallsSeen, Replies, Reported, WrittenCase};

/// What the new release gets for a call, besides [`SLOWDOWN`] times what the old one took.
pub(super) const ALLOWANCE: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 10;

/// The same for all of a pack's journal.
const JOURNAL_ALLOWANCE: Duration = Duration::from_secs(60);

/// A journalled call that takes the old release longer is skipped, and after so many the rest are.
const SLOW_JOURNALLED_CALL: Duration = Duration::from_secs(5);
const MAX_SLOW_CALLS: usize = 3;

/// How often a call is made where one reply is not enough to go by.
const TRIES: usize = 3;

/// One pack's two releases, ready for calls.
struct Sides<'a> {
    pair: &'a Pair,
    old: Replayer<'a>,
    new: Replayer<'a>,
}

impl Observer<'_> {
    /// It stops at what is sure to refuse the change, so that one hang is waited for and no more.
    pub async fn calls(
        &self,
        pairs: &[Pair],
        claim: &Claim,
        journal: Option<&BTreeMap<String, Vec<Case>>>,
    ) -> Result<CallsSeen, Fault> {
        let sources = self.build_dir.place(self.new)?;
        let replayer = |release: &Option<_>| {
            Replayer::new(self.toolbox, release.clone(), &sources).with_reach(self.reach)
        };
        let sides = |pair| Sides { pair, old: replayer(&pair.old), new: replayer(&pair.new) };
        let mut packs: Vec<Sides> = pairs.iter().map(sides).collect();

        let mut seen = CallsSeen::default();
        for call in &claim.calls {
            let owns = |sides: &&mut Sides| sides.pair.owns(&call.case, claim.pack.as_deref());
            let reported = match packs.iter_mut().find(owns) {
                Some(sides) if call.runs_in_sandbox => Some(sides.reported(call).await?),
                Some(sides) => Some(Reported { pack: sides.pair.pack.clone(), replies: None }),
                None => None,
            };
            let is_right = |replies: &Replies| replies.after.iter().all(|it| call.case.accepts(it));
            let refuses = call.binds_in_sandbox()
                && !reported.as_ref().and_then(|it| it.replies.as_ref()).is_some_and(is_right);
            seen.reported.push(reported);
            if refuses {
                return Ok(seen);
            }
        }
        for sides in &mut packs {
            if !self.cases(sides, &mut seen.cases).await? {
                return Ok(seen);
            }
        }
        let Some(journal) = journal else { return Ok(seen) };
        for sides in &mut packs {
            let calls = journal.get(&sides.pair.pack).into_iter().flatten();
            let calls =
                calls.filter(|call| !claim.calls.iter().any(|own| own.case.is_same_call(call)));
            if !sides.journal(calls, &mut seen).await? {
                return Ok(seen);
            }
        }
        seen.journal.get_or_insert_default();
        Ok(seen)
    }

    /// False at a case that fails for certain.
    async fn cases(
        &self,
        sides: &mut Sides<'_>,
        seen: &mut Vec<WrittenCase>,
    ) -> Result<bool, Fault> {
        let folder = pack::folder_of(&sides.pair.pack);
        let existing: BTreeSet<&str> =
            written_cases(&self.old.tree, &folder).map(|(_, line)| line.trim()).collect();
        for place in undecodable_files(&self.new.tree, &folder).cloned() {
            tracing::warn!("{place} was not run: {NOT_UTF8}");
            let is_new = self.old.tree.files.get(&place) != self.new.tree.files.get(&place);
            let (pack, replies) = (sides.pair.pack.clone(), Err(NOT_UTF8.to_owned()));
            seen.push(WrittenCase { pack, place, is_new, replies });
        }
        for (place, line) in written_cases(&self.new.tree, &folder) {
            let is_new = !existing.contains(line.trim());
            let replies = match serde_json::from_str(line) {
                Ok(Case { pack: Some(named), .. }) if is_new && named != sides.pair.pack => {
                    Err(format!("it names the pack {named:?}, and lies in another"))
                }
                Ok(case) if is_new => Ok(sides.new_case(case).await?),
                Ok(case) => Ok(sides.existing_case(case).await?),
                Err(error) => Err(error.to_string()),
            };
            if let (Err(error), false) = (&replies, is_new) {
                tracing::warn!("{place} is not a case, and was not run: {error}");
            }
            let fails = replies.as_ref().is_ok_and(Replies::is_broken);
            seen.push(WrittenCase { pack: sides.pair.pack.clone(), place, is_new, replies });
            if fails {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Sides<'_> {
    /// The right answer may take long, and no baseline says how long, so these get the full time.
    /// Each try has a new process, so that none is right or wrong through what another left.
    async fn reported(
        &mut self,
        ReportedCall { case, seen, .. }: &ReportedCall,
    ) -> Result<Reported, Fault> {
        let old_key = self.pair.old.as_ref().map(|old| &old.key);
        let first = match seen {
            Some((key, hang)) if hang.timed_out && Some(key) == old_key => hang.clone(),
            _ => self.old.call_afresh(case).await?,
        };
        let has_standard = case.states_answer() || first.is_error();
        let mut replies = Replies { case: case.clone(), before: vec![first], after: Vec::new() };
        for _ in 0..if has_standard { TRIES } else { 1 } {
            replies.after.push(self.new.call_afresh(case).await?);
            if !replies.after.iter().all(|reply| case.accepts(reply)) {
                break;
            }
        }
        while !has_standard && replies.before.len() < TRIES && replies.was_steady() {
            replies.before.push(self.old.call_afresh(case).await?);
        }
        Ok(Reported { pack: self.pair.pack.clone(), replies: Some(replies) })
    }

    async fn new_case(&mut self, case: Case) -> Result<Replies, Fault> {
        let started = Instant::now();
        let after = self.new.call_afresh(&case).await?;
        let mut before = Vec::new();
        if case.accepts(&after) {
            self.old.restart();
            before.push(self.old.call_within(&case, scaled(started.elapsed())).await?);
        }
        Ok(Replies { case, before, after: vec![after] })
    }

    /// The old release is asked only about a case that the new one fails. Both then start afresh,
    /// since an earlier case may have left something behind.
    async fn existing_case(&mut self, case: Case) -> Result<Replies, Fault> {
        let (mut before, mut after) =
            (Vec::new(), vec![self.new.call_within(&case, ALLOWANCE).await?]);
        while after.len() < TRIES && !after.iter().any(|reply| case.accepts(reply)) {
            let started = Instant::now();
            before.push(self.old.call_afresh(&case).await?);
            if !before.iter().all(|reply| case.accepts(reply)) {
                break;
            }
            self.new.restart();
            after.push(self.new.call_within(&case, scaled(started.elapsed())).await?);
        }
        Ok(Replies { case, before, after })
    }

    /// False at a call that crashes the new release for certain.
    async fn journal(
        &mut self,
        calls: impl Iterator<Item = &Case>,
        seen: &mut CallsSeen,
    ) -> Result<bool, Fault> {
        let (mut slow_calls, mut old_time, mut new_time) = (0, Duration::ZERO, Duration::ZERO);
        let journal = seen.journal.get_or_insert_default();
        // Only the new release has had the cases.
        self.old.restart();
        self.new.restart();
        for case in calls {
            if !self.old.offers(&case.tool) || !self.new.offers(&case.tool) {
                continue;
            }
            let (before, usual) = timed(&mut self.old, case, SLOW_JOURNALLED_CALL).await?;
            slow_calls += usize::from(before.timed_out);
            if slow_calls == MAX_SLOW_CALLS {
                break;
            } else if matches!(before.kind, ReplyKind::Defect | ReplyKind::Upstream) {
                continue;
            }
            let (after, took) = timed(&mut self.new, case, scaled(usual)).await?;
            let mut replies =
                Replies { case: case.clone(), before: vec![before], after: vec![after] };
            if !replies.after[0].agrees_with(&replies.before[0]) {
                self.repeat_on_old(&mut replies).await?;
            }
            if replies.now_crashes() {
                replies.after.push(self.new.call_within(case, scaled(usual)).await?);
            }
            let crashes = replies.now_crashes();
            journal.push(replies);
            (old_time, new_time) = (old_time + usual, new_time + took);
            if crashes {
                return Ok(false);
            } else if new_time > JOURNAL_ALLOWANCE + old_time * SLOWDOWN {
                seen.slowed.push(self.pair.pack.clone());
                break;
            }
        }
        Ok(true)
    }

    /// Asks a fresh process of the old release again, to see whether its reply varies.
    async fn repeat_on_old(&mut self, replies: &mut Replies) -> Result<(), Fault> {
        self.old.restart();
        while replies.before.len() < TRIES && replies.was_steady() {
            replies.before.push(self.old.call(&replies.case).await?);
        }
        Ok(())
    }
}

pub(super) fn scaled(usual: Duration) -> Duration {
    ALLOWANCE + usual * SLOWDOWN
}

pub(super) async fn timed(
    side: &mut Replayer<'_>,
    case: &Case,
    limit: Duration,
) -> Result<(Reply, Duration), Fault> {
    let started = Instant::now();
    Ok((side.call_within(case, limit).await?, started.elapsed()))
}
