//! Judges what became of the reported calls, and so how a fix is proved.

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::{Proof, ProvedBy, Receipt};
use toolmend_core::refusal::Refusal;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::fail_alike;
use toolmend_core::unconfirmed::Unconfirmed;

use super::calls::Replies;
use crate::claim::{Claim, Place, ReportedCall};

/// What a change did to one reported call.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    /// It went wrong before, and is right now.
    Cured,
    /// It was right before, and still is.
    Right,
    /// It has another answer, and nothing says whether that is the right one.
    Changed,
    /// It gives an error that nobody asked for.
    Fails,
    Wrong,
    Unconfirmed(Unconfirmed),
}

/// `is_seen` is false where its author cannot see the new reply.
pub fn weigh(replies: &Replies, is_seen: bool) -> Finding {
    let (case, before, after) = (&replies.case, &replies.before[0], &replies.after[0]);
    // An answer that varies could be right once by luck, so each one must be.
    if !replies.after.iter().all(|reply| case.accepts(reply)) {
        return Finding::Wrong;
    }
    if case.states_answer() || before.is_defect() {
        return match replies.showed_fault() {
            // Nobody has seen that this error is meant, and is not just the next one.
            _ if !is_seen && !case.error && after.kind == ReplyKind::Unmarked => Finding::Fails,
            true => Finding::Cured,
            false if case.accepts(before) => Finding::Right,
            false => Finding::Unconfirmed(Unconfirmed::NotShown {}),
        };
    }
    let all_answer = !replies.after.iter().any(Reply::is_error);
    match (before.is_error(), all_answer) {
        _ if after.agrees_with(before) || (!is_seen && fail_alike(before, after)) => Finding::Wrong,
        (_, false) => Finding::Fails,
        // The error is only no longer marked as one.
        (true, true) if before.text.len() > 3 && after.text.contains(before.text.trim()) => {
            Finding::Fails
        }
        (true, true) if before.kind == ReplyKind::Upstream && replies.case.http.is_empty() => {
            Finding::Unconfirmed(Unconfirmed::NotShown {})
        }
        (true, true) => Finding::Cured,
        (false, true) => Finding::Changed,
    }
}

/// The same for one reply of each release, in the sandbox.
pub fn weigh_once(case: &Case, before: Reply, after: Reply) -> Finding {
    weigh(&Replies { case: case.clone(), before: vec![before], after: vec![after] }, true)
}

/// The finding that stands for a call, from the one in its reporter's workspace.
pub fn in_workspace(
    call: &ReportedCall,
    found: Finding,
    may_lack_grant: bool,
    receipt: &mut Receipt,
) -> Result<Finding, Refusal> {
    let (Place::Workspace { doubt, .. }, tool) = (&call.place, call.case.tool.clone()) else {
        return Ok(found);
    };
    Ok(match found {
        Finding::Wrong if call.binding => {
            return Err(Refusal::WrongInWorkspace { tool, may_lack_grant });
        }
        Finding::Cured if call.binding || call.case.states_answer() => {
            let is_case = receipt.evidence.contains(&Proof::ReportedCallPasses(call.case.clone()));
            receipt.proved_in_workspace |= !is_case;
            receipt.evidence.push(Proof::PassesInWorkspace { tool });
            found
        }
        Finding::Wrong | Finding::Cured => Finding::Unconfirmed(doubt.clone()),
        found => found,
    })
}

/// Sets the receipt's `proof` from a finding for each call. `own_cases` has the tools of the new
/// cases that the old release fails.
pub fn conclude(
    claim: &Claim,
    findings: &[Finding],
    own_cases: &[String],
    receipt: &mut Receipt,
) -> Result<(), Refusal> {
    let mut doubts = Vec::new();
    for (call, finding) in claim.calls.iter().zip(findings) {
        let tool = call.case.tool.clone();
        match finding {
            Finding::Cured | Finding::Right => {}
            Finding::Changed | Finding::Wrong => doubts.push(Unconfirmed::NoCheck {}),
            Finding::Fails => {
                receipt.holds.push(Hold::ReportedCallFails { tool });
                doubts.push(Unconfirmed::NoCheck {});
            }
            Finding::Unconfirmed(why) => {
                let hold = Hold::Unconfirmed { tool, why: why.clone() };
                receipt
                    .holds
                    .extend((why.holds() && !receipt.holds.contains(&hold)).then_some(hold));
                doubts.push(why.clone());
            }
        }
    }
    if claim.is_proved_elsewhere {
        doubts.push(Unconfirmed::ProvedElsewhere {});
    } else if claim.calls.is_empty()
        && !receipt.evidence.iter().any(|it| matches!(it, Proof::Starts { .. }))
    {
        doubts.push(Unconfirmed::NoCall {});
    }
    receipt.proof =
        Some(if doubts.is_empty() { ProvedBy::ReportedCall } else { ProvedBy::OwnCase });
    receipt.unconfirmed = doubts.iter().find(|why| why.holds()).or(doubts.first()).cloned();

    let is_own_enough = |proof: &Proof| match proof {
        Proof::OwnCase { .. } => claim.calls.iter().any(|call| own_cases.contains(&call.case.tool)),
        // Nothing says which tool a test calls, so a person has to look.
        Proof::OwnTest { .. } => doubts.iter().any(Unconfirmed::holds),
        _ => true,
    };
    let needs_own_case = claim.kind == ItemKind::Bug && !claim.calls.is_empty();
    let is_proved = receipt.evidence.iter().any(|proof| !needs_own_case || is_own_enough(proof));
    // No case can reach a service either, unless its pack replays recorded exchanges.
    let is_offline = |why: &Unconfirmed| {
        matches!(why, Unconfirmed::NeedsNetwork { .. } | Unconfirmed::WritesOnline { .. })
    };
    let is_for_a_person = findings.contains(&Finding::Fails) || doubts.iter().any(is_offline);
    match claim.calls.first() {
        _ if is_proved || is_for_a_person || doubts.contains(&Unconfirmed::AwaitsApproval {}) => {}
        _ if claim.is_proved_elsewhere => receipt.holds.push(Hold::ProvedElsewhere {}),
        _ if claim.kind == ItemKind::Improvement => {
            receipt.holds.push(Hold::UnprovenImprovement {})
        }
        Some(call) => return Err(Refusal::NoCaseOfTool { tool: call.case.tool.clone() }),
        None => return Err(Refusal::NoEvidence),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::calls::tests::replies;
    use super::*;

    #[test]
    fn a_call_is_cured_by_its_check_or_by_an_answer_in_place_of_its_failure() {
        let (stated, bare) = (json!({"tool": "t", "expected": "4"}), json!({"tool": "t"}));
        for (case, story, is_seen, finding) in [
            (&stated, "3 > 4 4", false, Finding::Cured),
            (&stated, "3 > 4 5", false, Finding::Wrong),
            (&stated, "4 > 4", false, Finding::Right),
            (&stated, "~ > 4", true, Finding::Unconfirmed(Unconfirmed::NotShown {})),
            (&bare, "% > 4 4", false, Finding::Cured),
            (&bare, "% > %", false, Finding::Wrong),
            (&bare, "% > ?", true, Finding::Fails),
            (&bare, "% > !", true, Finding::Wrong),
            (&bare, "3 > ?", true, Finding::Fails),
            (&bare, "3 > 4 %", true, Finding::Fails),
            (&bare, "3 > 4", true, Finding::Changed),
            (&bare, "! > ?", false, Finding::Cured),
            (&bare, "! > %", true, Finding::Cured),
            (&bare, "! > %", false, Finding::Fails),
        ] {
            assert_eq!(weigh(&replies(case.clone(), story), is_seen), finding, "{case}: {story}");
        }
    }

    #[test]
    fn an_error_that_is_passed_off_as_an_answer_still_fails() {
        let (case, text) = (serde_json::from_value(json!({"tool": "t"})).unwrap(), "bad row");
        let [before, after] =
            [ReplyKind::Unmarked, ReplyKind::Answer].map(|it| Reply::new(it, text));
        assert_eq!(weigh_once(&case, before, after), Finding::Fails);
    }

    #[test]
    fn an_unconfirmed_fix_needs_a_case_of_the_tool_and_is_held_if_the_call_could_not_run() {
        let gone = Finding::Unconfirmed(Unconfirmed::WorkspaceGone {});
        for (finding, own_case, expected) in [
            (Finding::Cured, "", "Proof: reported_call"),
            (Finding::Changed, "t", "Proof: own_case; the reporter's call is unconfirmed"),
            (Finding::Changed, "other", "a new case that calls `t` must fail"),
            (Finding::Fails, "t", "Held: the reported call of `t` now gives an error"),
            (gone.clone(), "t", "Held: the reported call of `t` is unconfirmed"),
            (gone, "other", "a new case that calls `t` must fail"),
        ] {
            let proof = match own_case {
                "" => Proof::PassesInWorkspace { tool: "t".into() },
                _ => Proof::OwnCase { place: "here".into() },
            };
            let mut receipt = Receipt { evidence: vec![proof], ..Receipt::default() };
            let claim = Claim::of_bug(json!([{"tool": "t"}]));
            let found = match conclude(&claim, &[finding], &[own_case.into()], &mut receipt) {
                Ok(()) => receipt
                    .lines()
                    .iter()
                    .map(|(label, text)| format!("{label}: {text}\n"))
                    .collect(),
                Err(refusal) => refusal.to_string(),
            };
            assert!(found.contains(expected), "{found}");
            assert_eq!(found.contains("Held"), expected.contains("Held"), "{found}");
        }
    }
}
