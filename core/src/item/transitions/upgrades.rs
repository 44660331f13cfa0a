//! An item that waits for an upgrade of its pack. No attempt is used on the way in or out.

use super::{Step, require};
use crate::Status;
use crate::fix::Fix;
use crate::item::{Item, Seen, Why};

impl Item {
    pub(super) fn hold_for_upgrade(&mut self, seen: Seen, reason: String) -> Step {
        self.check_unchanged(seen)?;
        require(self.is_queued(), Why::NotQueued(self.status))?;
        self.set(Status::NeedsReview, reason);
        Ok(())
    }

    pub(super) fn end_upgrade_hold(&mut self, seen: Seen, fix: Option<Fix>, why: String) -> Step {
        self.check_unchanged(seen)?;
        require(self.status == Status::NeedsReview, Why::ChangedMeanwhile)?;
        match fix {
            Some(fix) => self.resolve(fix, why),
            None => {
                // What was tried for it was tried beside another version.
                self.revision += 1;
                self.requeue(why);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::item::samples::{evidence, filed, fix};
    use crate::item::{Event, Item};
    use crate::{ItemKind, Origin, Status};

    fn after(item: &Item, event: Event) -> Option<Item> {
        item.apply(event, 1).ok().map(|applied| applied.item)
    }

    #[test]
    fn an_upgrade_is_held_and_settled_only_for_the_report_that_it_was_tried_on() {
        let found = |on: &Item| Event::UpgradeFound { seen: on.seen(), reason: "why".into() };
        let ended =
            |on: &Item, fix| Event::PackReplaced { seen: on.seen(), fix, reason: "why".into() };
        let corrected = |item: &Item| {
            let evidence = Some(evidence(0, Some(1)));
            after(item, Event::Amended { description: None, evidence, notes: None }).unwrap()
        };
        let (open, cure) = (filed(ItemKind::Bug, Origin::Agent), Some(fix("h", "new", "old")));
        let held = after(&open, found(&open)).unwrap();
        assert_eq!((held.status, held.attempts_used), (Status::NeedsReview, 0));
        assert_eq!(after(&held, ended(&held, cure.clone())).unwrap().status, Status::Resolved);
        assert_eq!(after(&held, ended(&held, None)).unwrap().status, Status::Open);

        assert_eq!(after(&corrected(&open), found(&open)), None);
        assert_eq!(after(&held, found(&held)), None);
        assert_eq!(after(&corrected(&held), ended(&held, cure.clone())), None);
        assert_eq!(after(&open, ended(&open, cure)), None);
    }
}
