//! In a team, a fix is proved on one machine, and its reporter's machine then makes the call again.

use super::Step;
use crate::Status;
use crate::fix::Fix;
use crate::item::Item;

impl Item {
    pub(super) fn confirm(
        &mut self,
        fix: &Fix,
        fault: Option<String>,
        is_second_time: bool,
        now: i64,
    ) -> Step {
        if self.status != Status::Resolved || self.fix.as_ref() != Some(fix) {
            return Ok(());
        }
        match fault {
            None => self.fix = Some(Fix { unconfirmed: None, ..fix.clone() }),
            // The fixer's machine has found the call right, and would again.
            Some(fault) if is_second_time => {
                let remedy = "Report it with `files` or `setup`, or repair it on that machine";
                self.set(
                    Status::Stalled,
                    format!("{fault}, and the fixer cannot see why. {remedy}"),
                );
            }
            Some(fault) => self.reopen(fault, now),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::evidence::Report;
    use crate::item::samples::{evidence, filed, fix, report};
    use crate::item::{Event, Item};
    use crate::{ItemKind, Origin, Status};

    fn status_after(event: Event) -> Status {
        let resolved = Item {
            status: Status::Resolved,
            fix: Some(fix("h", "new", "old")),
            ..filed(ItemKind::Bug, Origin::Agent)
        };
        resolved.apply(event, 1).unwrap().item.status
    }

    #[test]
    fn a_call_that_is_still_wrong_reopens_its_item_once_and_only_under_the_present_fix() {
        for (hash, fault, is_second_time, status) in [
            ("h", None, false, Status::Resolved),
            ("h", Some("wrong"), false, Status::Reopened),
            ("h", Some("wrong"), true, Status::Stalled),
            ("earlier", Some("wrong"), false, Status::Resolved),
        ] {
            let (fix, fault) = (fix(hash, "new", "old"), fault.map(str::to_owned));
            assert_eq!(status_after(Event::CallRepeated { fix, fault, is_second_time }), status);
        }
    }

    #[test]
    fn a_report_from_before_the_fix_reopens_only_with_something_new() {
        let late =
            |call| Report { predates_fix: true, ..report(ItemKind::Bug, Origin::Agent, call) };
        assert_eq!(
            status_after(Event::ReportedAgain(late(evidence(0, Some(0))))),
            Status::Resolved
        );
        assert_eq!(status_after(Event::ReportedAgain(late(evidence(1, None)))), Status::Resolved);
        assert_eq!(
            status_after(Event::ReportedAgain(late(evidence(1, Some(1))))),
            Status::Reopened
        );
    }
}
