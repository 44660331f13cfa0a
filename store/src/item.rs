//! An item, and the rules of who may move it where. Nothing that an agent can call
//! approves, resolves, or restores budget or attempts.

use serde_json::Value;

use crate::{Error, ItemId, Kind, Micros, Origin, Result, Status, now};

#[derive(Debug, Clone, PartialEq, sqlx::FromRow)]
pub struct Item {
    pub id: ItemId,
    pub uuid: String,
    pub kind: Kind,
    pub origin: Origin,
    pub title: String,
    pub description: String,
    pub context: String,
    /// A case: the reported call and its right answer.
    pub evidence: Option<Value>,
    pub status: Status,
    /// Why it has this status.
    pub reason: String,
    pub resolution_notes: String,
    pub reports: i64,
    pub approved: bool,
    pub rejected_by_person: bool,
    /// Grows whenever an attempt that is under way must not land.
    pub revision: i64,
    /// True from the moment that its fix can no longer be withdrawn.
    pub landing: bool,
    pub extra_micros: Micros,
    pub attempts_used: i64,
    pub not_before: i64,
    pub reopened_at: Option<i64>,
    pub created_at: i64,
    pub updated_at: i64,
}

impl Item {
    /// Only a bug that was reported here starts by itself.
    pub fn needs_approval(&self) -> bool {
        !self.approved && (self.kind != Kind::Bug || self.origin == Origin::Import)
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.status, Status::Open | Status::Reopened | Status::Approved)
    }

    pub fn needs_person(&self) -> bool {
        matches!(self.status, Status::NeedsReview | Status::Stalled)
            || (self.is_queued() && self.needs_approval())
    }

    /// `FB-007-1a2b3c4d`: unique among teammates, for branch and file names.
    pub fn slug(&self) -> String {
        format!("{}-{}", self.id, &self.uuid[..8])
    }

    pub fn set_status(&mut self, status: Status, reason: impl Into<String>) {
        self.status = status;
        self.reason = reason.into();
        self.not_before = 0;
    }

    pub fn stall_if(&mut self, reason: Option<&str>) {
        if let (Some(reason), true) = (reason, self.is_queued()) {
            self.set_status(Status::Stalled, reason);
        }
    }

    /// Back into the queue after an attempt, as it was before.
    pub(crate) fn requeue(&mut self, reason: impl Into<String>) {
        let waiting = if self.reopened_at.is_some() { Status::Reopened } else { Status::Open };
        self.set_status(if self.approved { Status::Approved } else { waiting }, reason);
    }

    /// An agent adds detail or corrects the evidence.
    pub fn amend(&mut self, description: Option<&str>, evidence: Option<Value>) -> Result<()> {
        let description = description.filter(|text| !self.description.contains(text));
        let evidence = evidence.filter(|evidence| self.evidence.as_ref() != Some(evidence));
        if description.is_none() && evidence.is_none() {
            return Ok(());
        }
        self.check_not_landing()?;
        // A person approved other words, or an attempt is proving another answer.
        let invalidates = evidence.is_some() || self.kind != Kind::Bug;
        if let Some(description) = description {
            self.description = format!("{}\n\n{description}", self.description).trim().to_owned();
        }
        self.evidence = evidence.or(self.evidence.take());
        if invalidates {
            self.revision += 1;
            self.approved &= self.kind == Kind::Bug;
            if !matches!(self.status, Status::Resolved | Status::Rejected | Status::Stalled) {
                self.requeue("the report was changed");
            }
        }
        Ok(())
    }

    pub fn withdraw(&mut self) -> Result<()> {
        if self.status == Status::Rejected {
            return Ok(());
        }
        self.close("withdrawn by its reporter")
    }

    pub fn reject(&mut self, reason: &str) -> Result<()> {
        self.close(reason)?;
        self.rejected_by_person = true;
        Ok(())
    }

    fn close(&mut self, reason: &str) -> Result<()> {
        self.check_not_landing()?;
        if self.status == Status::Resolved {
            return self.refuse(
                "is resolved and its fix is live. A person can undo it with `toolmend rollback ID`",
            );
        }
        self.revision += 1;
        self.set_status(Status::Rejected, reason);
        Ok(())
    }

    /// Spending and attempts so far still count.
    pub fn reopen(&mut self, reason: &str) -> Result<()> {
        if self.rejected_by_person {
            return self.refuse("was rejected by a person. Only `toolmend retry ID` reopens it");
        }
        if matches!(self.status, Status::Resolved | Status::Rejected | Status::Stalled) {
            self.approved = false;
            self.reopened_at = Some(now());
            self.set_status(Status::Reopened, reason);
        }
        Ok(())
    }

    pub fn approve(&mut self) -> Result<()> {
        match self.status {
            Status::Open | Status::Reopened | Status::Approved => {
                self.approved = true;
                self.set_status(Status::Approved, "");
                Ok(())
            }
            Status::Stalled | Status::Rejected => {
                self.refuse("is not in the queue. Put it back with `toolmend retry ID`")
            }
            status => self.refuse(&format!("is {status}, so there is nothing to approve")),
        }
    }

    /// A person gives it fresh attempts, and perhaps more money.
    pub fn retry(&mut self, more: Micros) -> Result<()> {
        if matches!(self.status, Status::InProgress | Status::Resolved) {
            return self.refuse(&format!("is {}, so there is nothing to retry", self.status));
        }
        self.extra_micros.0 += more.0;
        self.attempts_used = 0;
        self.rejected_by_person = false;
        self.approved |= self.origin == Origin::Import && self.kind == Kind::Bug;
        if self.status.is_settled() {
            self.reopened_at = Some(now());
        }
        self.requeue("");
        Ok(())
    }

    fn check_not_landing(&self) -> Result<()> {
        if self.landing {
            self.refuse("has a fix that is landing now. Wait for it")
        } else {
            Ok(())
        }
    }

    fn refuse(&self, why: &str) -> Result<()> {
        let id = self.id.to_string();
        Err(Error::NotAllowed(format!("{id} {}", why.replace("ID", &id))))
    }
}
