//! Every state against every event.

use std::collections::HashSet;

use super::samples::*;
use super::{Event, Item};
use crate::attempt::{Ending, Starter};
use crate::fault::Blame;
use crate::fix::{Absence, Fix};
use crate::money::Micros;
use crate::{ItemKind, Origin, Status};

/// The status after each event: **O**pen, **A**pproved, **R**eopened, in **P**rogress, **H**eld for
/// review, **S**talled, **F**ixed, or **X** for rejected. A dot is an event that is denied.
const TABLE: &str = "
                  bug wish approved reopened imported working landing held gave_up unserved fixed withdrawn rejected undone
same_report        O   O      A        R        O        P       P     H      S       R       R       R        X       S
other_report       O   O      O        R        O        O       P     R      S       R       R       R        X       S
more_words         O   O      O        R        O        P       P     H      S       S       F       X        X       S
corrected_call     O   O      O        R        O        O       P     R      S       R       R       R        X       S
withdraw           X   X      X        X        X        X       .     X      X       X       .       X        X       X
reopen             O   O      A        R        O        P       P     H      R       R       R       R        .       .
approve            A   A      A        A        A        .       .     .      .       .       .       .        .       .
reject             X   X      X        X        X        X       .     X      X       X       .       X        X       X
retry              O   O      A        R        A        .       .     R      R       R       .       R        R       R
import             .   .      .        .        F        .       .     .      .       .       .       .        .       .
begin_fixer        P   .      P        P        .        .       .     .      .       .       .       .        .       .
begin_patch        P   .      P        P        .        .       .     P      P       P       .       .        .       P
begin_approval     .   .      .        .        .        .       .     P      .       .       .       .        .       .
begin_rollback     .   .      .        P        .        .       .     .      .       P       P       .        .       .
begin_landing      .   .      .        .        .        P       P     .      .       .       .       .        .       .
end_landed         O   O      A        R        O        F       F     H      S       S       F       X        X       S
end_held           O   O      A        R        O        H       H     H      S       S       F       X        X       S
end_refused        O   O      A        R        O        O       O     H      S       S       F       X        X       S
end_repeated       O   O      A        R        O        O       O     H      S       S       F       X        X       S
end_silent         O   O      A        R        O        O       O     H      S       S       F       X        X       S
end_gave_up        O   O      A        R        O        S       S     H      S       S       F       X        X       S
end_not_a_bug      O   O      A        R        O        X       X     H      S       S       F       X        X       S
end_over_budget    O   O      A        R        O        S       S     H      S       S       F       X        X       S
end_outage         O   O      A        R        O        O       O     H      S       S       F       X        X       S
end_bad_setup      O   O      A        R        O        S       S     H      S       S       F       X        X       S
end_interrupted    O   O      A        R        O        O       O     H      S       S       F       X        X       S
end_aborted        O   O      A        R        O        S       S     H      S       S       F       X        X       S
end_host_undid     O   O      A        R        O        R       R     H      S       S       F       X        X       S
end_person_undid   O   O      A        R        O        S       S     H      S       S       F       X        X       S
attempts_spent     S   S      S        S        S        P       P     H      S       S       F       X        X       S
not_reproduced     X   X      X        X        X        .       .     .      .       .       .       .        .       .
no_patch_helps     X   X      X        X        X        .       .     .      .       .       .       .        .       .
upgrade_found      H   H      H        H        H        .       .     .      .       .       .       .        .       .
pack_replaced      .   .      .        .        .        .       .     O      .       .       .       .        .       .
cured              F   F      F        F        F        .       .     F      F       F       .       .        .       F
merged             F   F      F        F        F        .       .     F      F       .       .       .        .       F
fix_is_served      O   O      A        R        O        P       P     H      S       F       F       X        X       S
fix_is_absent      O   O      A        R        O        P       P     H      S       S       S       X        X       S
call_is_right      O   O      A        R        O        P       P     H      S       S       F       X        X       S
call_is_wrong      O   O      A        R        O        P       P     H      S       S       R       X        X       S
rollback_failed    S   S      S        S        S        P       P     H      S       S       S       X        X       S
delay              O   O      A        R        O        P       P     H      S       S       F       X        X       S
settings_changed   O   O      A        R        O        P       P     H      S       S       F       X        X       S
";

fn first_fix() -> Fix {
    fix("first", "new", "old")
}

fn state(name: &str) -> Item {
    let (start, events): (_, &[&str]) = match name {
        "bug" => return filed(ItemKind::Bug, Origin::Agent),
        "wish" => return filed(ItemKind::Feature, Origin::Agent),
        "imported" => return filed(ItemKind::Bug, Origin::Import),
        "approved" => ("wish", &["approve"]),
        "reopened" => ("fixed", &["same_report"]),
        "working" => ("bug", &["begin_fixer"]),
        "landing" => ("working", &["begin_landing"]),
        "held" => ("working", &["end_held"]),
        "gave_up" => ("working", &["end_gave_up"]),
        "unserved" => ("fixed", &["fix_is_absent"]),
        "fixed" => ("landing", &["end_landed"]),
        "withdrawn" => ("bug", &["withdraw"]),
        "rejected" => ("bug", &["reject"]),
        "undone" => ("fixed", &["begin_rollback", "end_person_undid"]),
        _ => panic!("no state {name}"),
    };
    events.iter().fold(state(start), |item, name| item.apply(event(name, &item), 1).unwrap().item)
}

fn event(name: &str, item: &Item) -> Event {
    let (seen, ticket) = (item.seen(), ticket(item, FIXER));
    let again = |call| Event::ReportedAgain(report(item.kind, Origin::Agent, call));
    let amend = |description, evidence| Event::Amended { description, evidence, notes: None };
    let begin = |starter| Event::AttemptBegan { seen, starter };
    let end = |ending| ended(ticket, Status::Open, ending);
    let repeated = |fault| Event::CallRepeated { fix: first_fix(), fault, is_second_time: false };
    let absent = Some(Absence::OtherSources { pack: "p".into() });
    match name {
        "same_report" => again(evidence(0, Some(0))),
        "other_report" => again(evidence(1, Some(1))),
        "more_words" => amend(Some("more".into()), None),
        "corrected_call" => amend(None, Some(evidence(0, Some(9)))),
        "withdraw" => Event::Withdrawn,
        "reopen" => Event::Reopened,
        "approve" => Event::Approved { seen: Some(seen) },
        "reject" => Event::Rejected { reason: "no".into(), seen: None },
        "retry" => Event::Retried { more: Micros(0), seen: Some(seen) },
        "import" => Event::Imported { status: Status::Resolved, resolution_notes: String::new() },
        "begin_fixer" => begin(FIXER),
        "begin_patch" => begin(Starter::Patch),
        "begin_approval" => begin(Starter::Approval),
        "begin_rollback" => begin(Starter::Rollback),
        "begin_landing" => Event::LandingBegan { ticket },
        "end_landed" => end(Ending::Landed(first_fix())),
        "end_held" => end(Ending::Held),
        "end_refused" => end(Ending::Refused),
        "end_repeated" => end(Ending::Repeated),
        "end_silent" => end(Ending::NoSubmission),
        "end_gave_up" => end(Ending::GaveUp),
        "end_not_a_bug" => end(Ending::NotABug),
        "end_over_budget" => end(Ending::OverBudget),
        "end_outage" => end(Ending::Failed { blame: Blame::Provider, retry_at: Some(9) }),
        "end_bad_setup" => end(Ending::Failed { blame: Blame::Setup, retry_at: None }),
        "end_interrupted" => end(Ending::Interrupted { retry_at: 0 }),
        "end_aborted" => end(Ending::Aborted),
        "end_host_undid" => end(Ending::RolledBack { by_person: false, is_reverted: true }),
        "end_person_undid" => end(Ending::RolledBack { by_person: true, is_reverted: true }),
        "attempts_spent" => Event::AttemptsSpent { allowed: 0, last_reason: String::new() },
        "not_reproduced" => Event::NotReproduced { seen, reply: "answers".into() },
        "no_patch_helps" => Event::NoPatchHelps { seen, remedy: "grant it".into() },
        "upgrade_found" => Event::UpgradeFound { seen, reason: "newer".into() },
        "pack_replaced" => Event::PackReplaced { seen, fix: None, reason: "gone".into() },
        "cured" => Event::Cured { seen, fix: first_fix() },
        "merged" => {
            let (fix, approach) = (fix("second", "newer", "new"), String::new());
            Event::Merged { fix, written_at: 2, approach, absence: None }
        }
        "fix_is_served" => Event::FixChecked { fix: first_fix(), absence: None },
        "fix_is_absent" => Event::FixChecked { fix: first_fix(), absence: absent },
        "call_is_right" => repeated(None),
        "call_is_wrong" => repeated(Some("wrong".into())),
        "rollback_failed" => Event::RollbackFailed { reason: "conflict".into() },
        "delay" => Event::Delayed { until: 9, reason: "later".into() },
        "settings_changed" => Event::SettingsChanged,
        _ => panic!("no event {name}"),
    }
}

fn letter(status: Status) -> &'static str {
    match status {
        Status::Open => "O",
        Status::Approved => "A",
        Status::Reopened => "R",
        Status::InProgress => "P",
        Status::NeedsReview => "H",
        Status::Stalled => "S",
        Status::Resolved => "F",
        Status::Rejected => "X",
    }
}

/// The names of the states, and each event's name with its row.
fn table() -> (Vec<&'static str>, Vec<(&'static str, Vec<&'static str>)>) {
    let mut lines = TABLE.trim().lines().map(str::split_whitespace);
    let states = lines.next().unwrap().collect();
    (states, lines.map(|mut words| (words.next().unwrap(), words.collect())).collect())
}

#[test]
fn each_event_leads_from_each_state_where_the_table_says() {
    let (states, rows) = table();
    for (name, row) in rows {
        let after = |item: Item| item.apply(event(name, &item), 3).map(|next| next.item.status);
        let found: Vec<_> = states.iter().map(|s| after(state(s)).map_or(".", letter)).collect();
        assert_eq!(found, row, "{name} from {states:?}");
    }
}

#[test]
fn the_table_has_every_status_and_every_kind_of_event() {
    let (states, rows) = table();
    let statuses: HashSet<_> = states.iter().map(|name| letter(state(name).status)).collect();
    assert_eq!(statuses.len(), 8);

    let kinds = rows.iter().map(|(name, _)| std::mem::discriminant(&event(name, &state("bug"))));
    let declared = include_str!("transitions.rs").matches("            Event::").count();
    assert_eq!(kinds.collect::<HashSet<_>>().len(), declared);
}

#[test]
fn only_an_answered_author_uses_an_attempt() {
    let working = state("working");
    let uses_one = |name: &&str| {
        working.apply(event(name, &working), 3).is_ok_and(|next| next.item.attempts_used == 1)
    };
    let using: Vec<_> = table().1.into_iter().map(|row| row.0).filter(uses_one).collect();
    let answered = ["landed", "held", "refused", "repeated", "silent", "gave_up", "not_a_bug"];
    assert_eq!(using, answered.map(|ending| format!("end_{ending}")));
}

fn after(start: &str, events: &[&str]) -> Option<Status> {
    let step = |item: Item, name: &&str| Some(item.apply(event(name, &item), 3).ok()?.item);
    events.iter().try_fold(state(start), step).map(|item| item.status)
}

#[test]
fn an_agent_cannot_undo_an_abort() {
    assert_eq!(after("landing", &["end_aborted", "reopen"]), None);
}

#[test]
fn a_held_fix_that_is_merged_does_not_answer_a_later_report() {
    assert_eq!(after("held", &["other_report", "merged"]), None);
}

#[test]
fn a_call_that_an_edit_cured_is_replayed_when_its_pack_changes_again() {
    let (fix, bug) = (Fix { commit: None, ..first_fix() }, state("bug"));
    let checked = |absence| Event::FixChecked { fix: fix.clone(), absence };
    let stashed = checked(Some(Absence::OtherSources { pack: "p".into() }));
    let events = [Event::Cured { seen: bug.seen(), fix: fix.clone() }, stashed, checked(None)];
    let item = events.into_iter().fold(bug, |item, event| item.apply(event, 1).unwrap().item);
    assert_eq!(item.status, Status::Reopened);
}
