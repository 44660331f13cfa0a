//! Judges the replies of both releases to the reported calls, the cases and the journal.

use std::collections::{BTreeMap, BTreeSet};

use toolmend_core::case::Case;
use toolmend_core::case_files::add_report;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::{Proof, Receipt};
use toolmend_core::refusal::{Refusal, WrongReply};
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::tree::Tree;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_languages::pack;

use super::reported::{Finding, weigh};
use crate::claim::{Claim, Place, ReportedCall};

const SHOWN_CHANGES: usize = 10;

#[derive(Default)]
pub struct CallsSeen {
    /// In the order of the claim's calls. `None` where no affected pack has the tool.
    pub reported: Vec<Option<Reported>>,
    pub cases: Vec<WrittenCase>,
    /// `None` where there is no journal.
    pub journal: Option<Vec<Replies>>,
    /// The packs whose journal was cut short, because the new release took too long over it.
    pub slowed: Vec<String>,
}

/// What each release replied to a call, each time that it was made.
pub struct Replies {
    pub case: Case,
    pub before: Vec<Reply>,
    pub after: Vec<Reply>,
}

pub struct Reported {
    pub pack: String,
    /// `None` if the sandbox would say nothing about it.
    pub replies: Option<Replies>,
}

/// What the sandbox has shown.
pub struct Judged<'a> {
    /// In the order of the claim's calls.
    pub findings: Vec<Finding>,
    /// The reported calls that have proved to be cases, each with its pack.
    pub cured: Vec<(&'a str, &'a Case)>,
    /// The tools of the new cases that the old release fails.
    pub own_cases: Vec<String>,
}

pub struct WrittenCase {
    pub pack: String,
    pub place: String,
    pub is_new: bool,
    /// Or why its line is no case.
    pub replies: Result<Replies, String>,
}

impl CallsSeen {
    /// The reported calls and new cases of a pack that the new release passes.
    pub fn passing_new_cases<'a>(&'a self, pack: &'a str) -> impl Iterator<Item = &'a Case> {
        let reported = self.reported.iter().flatten().filter(move |it| it.pack == pack);
        let written = self.cases.iter().filter(move |it| it.is_new && it.pack == pack);
        let all = reported.flat_map(|it| &it.replies).chain(written.flat_map(|it| &it.replies));
        all.filter(|replies| replies.ever_passes()).map(|replies| &replies.case)
    }
}

impl Replies {
    /// Whether the old release replied the same way each time.
    pub fn was_steady(&self) -> bool {
        self.before.iter().all(|reply| reply.agrees_with(&self.before[0]))
    }

    /// A case that fails only now and then, on either release, is not broken.
    pub fn is_broken(&self) -> bool {
        self.before.iter().all(|reply| self.case.accepts(reply)) && !self.ever_passes()
    }

    pub fn now_crashes(&self) -> bool {
        self.was_steady() && self.after.iter().all(Reply::is_defect)
    }

    pub fn crashes_anew(&self) -> bool {
        !self.before.iter().any(Reply::is_defect) && self.after.iter().all(Reply::is_defect)
    }

    fn ever_passes(&self) -> bool {
        self.after.iter().any(|reply| self.case.accepts(reply))
    }

    /// Failing for want of the network shows nothing: a made-up answer would then be proof.
    pub(super) fn showed_fault(&self) -> bool {
        self.before.first().is_some_and(|before| {
            !self.case.accepts(before)
                && !before.broken_case
                && (before.kind != ReplyKind::Upstream || !self.case.http.is_empty())
        })
    }

    /// The refusal, if the case itself could not be run. That bans no change.
    fn malformed(&self, place: &str) -> Option<Refusal> {
        let error = self.after.iter().find(|reply| reply.broken_case)?.text.clone();
        Some(Refusal::MalformedCase { place: place.to_owned(), error })
    }

    pub(super) fn wrong(&self) -> Box<WrongReply> {
        let reply = self.after.iter().find(|reply| !self.case.accepts(reply));
        WrongReply { case: self.case.clone(), reply: reply.unwrap_or(&self.after[0]).clone() }
            .into()
    }
}

pub fn judge<'a>(
    seen: &'a CallsSeen,
    claim: &Claim,
    receipt: &mut Receipt,
) -> Result<Judged<'a>, Refusal> {
    let (mut findings, mut cured) = (Vec::new(), Vec::new());
    for (call, reported) in claim.calls.iter().zip(&seen.reported) {
        let mut found = None;
        match reported {
            Some(Reported { pack, replies: Some(replies) }) => {
                found = Some(judge_report(call, replies, receipt)?);
                let is_case =
                    receipt.evidence.contains(&Proof::ReportedCallPasses(call.case.clone()));
                cured.extend(is_case.then_some((&**pack, &replies.case)));
            }
            None if call.binding => {
                return Err(Refusal::ReportedToolUntouched { tool: call.case.tool.clone() });
            }
            _ => {}
        }
        findings.push(match (found, &call.place) {
            (Some(found @ (Finding::Cured | Finding::Changed | Finding::Fails)), _) => found,
            (_, Place::Nowhere(why)) => Finding::Unconfirmed(why.clone()),
            (Some(Finding::Wrong), _) if !call.case.states_answer() => Finding::Wrong,
            (None | Some(Finding::Wrong), _) => Finding::Unconfirmed(Unconfirmed::NotShown {}),
            (Some(found), _) => found,
        });
    }
    let mut named: BTreeSet<&str> = claim.calls.iter().map(|call| &*call.case.tool).collect();
    let shown = judge_cases(&seen.cases, claim, receipt)?;
    // A report in prose is about the tools that it names, and those that its cases show wrong.
    if claim.calls.is_empty() {
        named.extend(
            claim.words.split(|c: char| !c.is_alphanumeric() && c != '_').chain(shown.clone()),
        );
    }
    if let Some(journal) = &seen.journal {
        judge_journal(journal, &named, receipt)?;
    }
    receipt.holds.extend(seen.slowed.iter().map(|pack| Hold::MuchSlower { pack: pack.clone() }));
    Ok(Judged { findings, cured, own_cases: shown.into_iter().map(str::to_owned).collect() })
}

fn judge_report(
    call: &ReportedCall,
    replies: &Replies,
    receipt: &mut Receipt,
) -> Result<Finding, Refusal> {
    let (case, binding, found) = (&replies.case, call.binds_in_sandbox(), weigh(replies, true));
    if let Some(refusal) = replies.malformed("the reported call").filter(|_| binding) {
        return Err(refusal);
    }
    let has_standard = case.states_answer() || replies.before[0].is_defect();
    match (&found, has_standard) {
        (Finding::Wrong, true) if binding => {
            return Err(Refusal::ReportedCallWrong(replies.wrong()));
        }
        (Finding::Wrong, false) if binding => {
            return Err(Refusal::ReportedCallUnchanged(replies.wrong()));
        }
        (Finding::Cured, true) => receipt.evidence.push(Proof::ReportedCallPasses(case.clone())),
        (Finding::Cured | Finding::Changed | Finding::Fails, false) if replies.was_steady() => {
            receipt.evidence.push(Proof::ReportedCallChanged(case.clone()));
            receipt.unchecked_call = Some(case.clone());
        }
        _ => {}
    }
    Ok(found)
}

/// Returns the tools of the new cases that the old release fails.
fn judge_cases<'a>(
    cases: &'a [WrittenCase],
    claim: &Claim,
    receipt: &mut Receipt,
) -> Result<Vec<&'a str>, Refusal> {
    let mut shown = Vec::new();
    for WrittenCase { place, is_new, replies, .. } in cases {
        let place = place.clone();
        match (replies, is_new) {
            (Err(error), true) => {
                return Err(Refusal::MalformedCase { place, error: error.clone() });
            }
            (Ok(replies), _) if replies.ever_passes() => {
                receipt.cases_passed += 1;
                let is_reported = claim.calls.iter().any(|call| call.case == replies.case);
                if *is_new && !is_reported && replies.showed_fault() {
                    receipt.evidence.push(Proof::OwnCase { place });
                    shown.push(&*replies.case.tool);
                }
            }
            (Ok(replies), true) => {
                let malformed = replies.malformed(&place);
                return Err(
                    malformed.unwrap_or(Refusal::NewCaseFails { place, wrong: replies.wrong() })
                );
            }
            (Ok(replies), false) if replies.is_broken() => {
                return Err(Refusal::CaseBroken { place, wrong: replies.wrong() });
            }
            (_, false) => {}
        }
    }
    Ok(shown)
}

/// Journalled calls are the user's own data. The holds, which are committed, only count them.
fn judge_journal(
    journal: &[Replies],
    named: &BTreeSet<&str>,
    receipt: &mut Receipt,
) -> Result<(), Refusal> {
    let (mut now_errors, mut unnamed) = (BTreeMap::new(), BTreeMap::new());
    receipt.calls_replayed = Some(journal.len());
    for replies in journal.iter().filter(|replies| replies.was_steady()) {
        let Some(after) = replies.after.iter().find(|reply| !reply.is_defect()) else {
            return Err(Refusal::JournalledCallCrashes(replies.wrong()));
        };
        let (case, before) = (&replies.case, &replies.before[0]);
        if after.agrees_with(before) {
            continue;
        }
        match [before, after].map(|reply| reply.kind == ReplyKind::Answer) {
            [true, false] => *now_errors.entry(case.tool.clone()).or_default() += 1,
            [_, true] if !named.contains(&*case.tool) => {
                *unnamed.entry(case.tool.clone()).or_default() += 1;
            }
            _ => {}
        }
        receipt.answers_changed += 1;
        if receipt.changed_answers.len() < SHOWN_CHANGES {
            let change = format!("{case}: the old binary {before}, the new one {after}");
            receipt.changed_answers.push(change);
        }
    }
    let holds = &mut receipt.holds;
    holds.extend(unnamed.into_iter().map(|(tool, count)| Hold::OtherAnswersChange { tool, count }));
    holds.extend(
        now_errors.into_iter().map(|(tool, count)| Hold::AnswersBecomeErrors { tool, count }),
    );
    Ok(())
}

/// Keeps the cured calls as cases of their packs.
pub fn add_cases(tree: &mut Tree, cured: &[(&str, &Case)], slug: &str) {
    for (pack, case) in cured {
        add_report(tree, &pack::folder_of(pack), slug, case);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `4 4 > ! 5`: the old replies, then the new. `!` crashes, `?` is bad input, `~` is upstream,
    /// `%` is an unmarked error, and with `#` the case's setup failed.
    pub(crate) fn replies(case: Value, story: &str) -> Replies {
        let read = |side: &str| -> Vec<Reply> {
            let kind = |word| match word {
                "!" => ReplyKind::Defect,
                "?" => ReplyKind::BadInput,
                "~" => ReplyKind::Upstream,
                "%" => ReplyKind::Unmarked,
                _ => ReplyKind::Answer,
            };
            let reply = |word| match word {
                "#" => Reply::of_broken_case("no setup"),
                _ => Reply::new(kind(word), word),
            };
            side.split_whitespace().map(reply).collect()
        };
        let (before, after) = story.split_once('>').unwrap();
        Replies {
            case: serde_json::from_value(case).unwrap(),
            before: read(before),
            after: read(after),
        }
    }

    /// The refusal, or else the holds and the evidence.
    fn verdict(seen: CallsSeen, claim: &Claim) -> String {
        let mut receipt = Receipt::default();
        if let Err(refusal) = judge(&seen, claim, &mut receipt) {
            return format!("{refusal}; bans: {}", refusal.bans());
        }
        let evidence = receipt.evidence.iter().map(Proof::to_string);
        receipt.holds.iter().map(Hold::to_string).chain(evidence).collect::<Vec<_>>().join("; ")
    }

    #[track_caller]
    fn check(found: String, expected: &str) {
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{found:?}");
    }

    #[test]
    fn a_reported_call_must_come_out_right_each_time_or_else_change() {
        let (stated, bare) = (json!({"tool": "t", "expected": "4"}), json!({"tool": "t"}));
        for (case, story, expected) in [
            (&stated, "3 > 4 4 4", "failed before and passes now"),
            (&stated, "3 > 4 5", "answers \"5\", but it should give \"4\"; bans: true"),
            (&stated, "~ > 4 4 4", ""),
            (&stated, "# > 4 4 4", ""),
            (&stated, "3 > #", "is not a case: no setup; bans: false"),
            (&bare, "! > ? ? ?", "failed before and passes now"),
            (&bare, "3 3 3 > 4", "changed; the report gave no right answer"),
            (&bare, "3 2 > 4", ""),
            (&bare, "3 > 3", "must change; bans: true"),
        ] {
            let reported =
                Reported { pack: "p".into(), replies: Some(replies(case.clone(), story)) };
            let seen = CallsSeen { reported: vec![Some(reported)], ..CallsSeen::default() };
            check(verdict(seen, &Claim::of_bug(json!([case]))), expected);
        }
        let untouched = CallsSeen { reported: vec![None], ..CallsSeen::default() };
        check(
            verdict(untouched, &Claim::of_bug(json!([stated]))),
            "no pack that the patch affects",
        );
    }

    #[test]
    fn only_a_case_that_always_passed_and_always_fails_bans() {
        for (is_new, story, expected) in [
            (false, "4 4 > 5 5 5", "should give \"4\"; bans: true"),
            (false, "4 > 5 4", ""),
            (false, "4 5 > 5 5", ""),
            (true, "> 5", "should give \"4\"; bans: false"),
            (true, "5 > 4", "the author's own case here"),
            (true, "4 > 4", ""),
            (true, "> #", "here is not a case: no setup; bans: false"),
            (true, "# > 4", ""),
            (false, "# > #", ""),
        ] {
            let replies = Ok(replies(json!({"tool": "t", "expected": "4"}), story));
            let cases =
                vec![WrittenCase { pack: "p".into(), place: "here".into(), is_new, replies }];
            check(
                verdict(CallsSeen { cases, ..CallsSeen::default() }, &Claim::of_bug(json!([]))),
                expected,
            );
        }
    }

    #[test]
    fn the_journal_refuses_a_new_crash_and_holds_other_tools_changes() {
        let claim = Claim { words: "named is off".into(), ..Claim::of_bug(json!([])) };
        for (tool, story, expected) in [
            ("named", "1 1 1 > 2", ""),
            ("other", "1 1 1 > 2", "changes answers of `other`, which the report did not name"),
            ("other", "1 7 > 2", ""),
            ("named", "1 1 1 > ?", "turns answers of `named` into errors (1 in"),
            ("named", "1 1 1 > ! !", "now crashes"),
            ("other", "1 1 1 > ! 1", ""),
        ] {
            let journal = Some(vec![replies(json!({"tool": tool}), story)]);
            check(verdict(CallsSeen { journal, ..CallsSeen::default() }, &claim), expected);
        }
    }
}
