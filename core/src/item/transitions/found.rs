//! Fixes that the host finds outside an attempt.

use super::{Step, require};
use crate::Status;
use crate::fix::{Absence, Fix};
use crate::item::{Item, Seen, Why};

impl Item {
    pub(super) fn resolve(&mut self, fix: Fix, reason: String) {
        (self.fix, self.stopped_by_person) = (Some(fix), false);
        self.set(Status::Resolved, reason);
    }

    fn check_unfinished(&self) -> Step {
        let is_idle =
            self.is_queued() || matches!(self.status, Status::NeedsReview | Status::Stalled);
        require(is_idle, Why::ChangedMeanwhile)
    }

    pub(super) fn turn_away(&mut self, seen: Seen, reason: String) -> Step {
        self.check_unchanged(seen)?;
        require(self.is_queued(), Why::NotQueued(self.status))?;
        self.set(Status::Rejected, reason);
        Ok(())
    }

    pub(super) fn cure(&mut self, seen: Seen, fix: Fix) -> Step {
        self.check_unchanged(seen)?;
        self.check_unfinished()?;
        let reason = self.credit(&fix);
        self.resolve(fix, reason);
        Ok(())
    }

    fn credit(&self, fix: &Fix) -> String {
        match &fix.commit {
            Some(own) if own.item == self.id => format!("fixed in commit {:.10}", own.hash),
            Some(other) => format!("fixed with {}, in commit {:.10}", other.item, other.hash),
            None => "an edit to its pack has cured the call".into(),
        }
    }

    pub(super) fn merge(&mut self, fix: &Fix, written: i64, approach: String) -> Step {
        self.check_unfinished()?;
        // Times are whole seconds. A fix that is held now may share one with the reopening.
        let is_earlier = self.reopened_at.is_some_and(|reopened| {
            written < reopened || (written == reopened && self.status != Status::NeedsReview)
        });
        let is_known = self.fix.as_ref().is_some_and(|known| known.commit == fix.commit);
        require(!is_earlier && !is_known && !self.awaits_its_fix, Why::EarlierFix)?;
        let hash = fix.commit.as_ref().map_or("", |commit| &commit.hash);
        self.resolve(fix.clone(), format!("its fix reached HEAD in commit {hash:.10}"));
        self.resolution_notes = approach;
        Ok(())
    }

    pub(super) fn follow_fix(&mut self, checked: &Fix, absence: Option<Absence>, now: i64) -> Step {
        if !self.counts_as_fixed() || self.fix.as_ref() != Some(checked) {
            return Ok(());
        }
        match absence {
            Some(absence) => {
                self.set(Status::Stalled, absence.to_string());
                self.awaits_its_fix = true;
            }
            None if !self.awaits_its_fix => {}
            None if checked.commit.as_ref().is_some_and(|commit| commit.item == self.id) => {
                self.set(Status::Resolved, self.credit(checked));
            }
            // No case pins a call that another change cured, so only a replay can tell.
            None => {
                self.reopened_at = Some(now);
                self.requeue("its pack has changed, so its call is tried again");
            }
        }
        Ok(())
    }

    pub(super) fn give_up_on_fix(&mut self, reason: String) -> Step {
        if self.counts_as_fixed() || self.is_queued() {
            self.set(Status::Stalled, reason);
        }
        Ok(())
    }
}
