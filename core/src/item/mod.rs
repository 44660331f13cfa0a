//! An item is one reported bug or wish. It changes only through [`Item::apply`].

mod event;
#[cfg(test)]
mod random_orders;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod table;
mod transitions;

pub use self::event::{Applied, Denied, Event, Seen, Why};
use crate::evidence::{Evidence, Report};
use crate::fix::Fix;
use crate::money::Micros;
use crate::{ItemId, ItemKind, Origin, Status};

#[derive(Debug, Clone, PartialEq)]
pub struct Item {
    pub id: ItemId,
    pub uuid: String,
    pub kind: ItemKind,
    pub origin: Origin,
    /// In a team, who made the first report.
    pub reported_by: Option<String>,
    pub title: String,
    pub description: String,
    pub context: String,
    pub evidence: Option<Evidence>,
    pub status: Status,
    /// Why it has this status, in words.
    pub reason: String,
    pub resolution_notes: String,
    pub reports: i64,
    pub approved: bool,
    /// A person rejected it, rolled it back or aborted it, so only a person can start it again.
    pub stopped_by_person: bool,
    /// A person has retried it after it was closed, so that no rule of thumb turns it away again.
    pub is_insisted_on: bool,
    /// Grows whenever an attempt that is under way no longer answers the item.
    pub revision: i64,
    /// True from the moment that its fix can no longer be withdrawn.
    pub landing: bool,
    /// The latest fix that resolved it, unless that was rolled back.
    pub fix: Option<Fix>,
    /// It is stalled only because that fix is not served now.
    pub awaits_its_fix: bool,
    pub extra_micros: Micros,
    pub attempts_used: i64,
    pub not_before: i64,
    pub reopened_at: Option<i64>,
    pub created_at: i64,
    pub updated_at: i64,
}

impl Item {
    pub fn new(id: ItemId, uuid: String, report: &Report, now: i64) -> Self {
        let mut item = Self {
            id,
            uuid,
            kind: report.kind,
            origin: report.origin,
            reported_by: report.by.clone(),
            title: report.title.clone(),
            description: report.description.clone(),
            context: report.context.clone(),
            evidence: report.evidence.clone(),
            status: Status::Open,
            reason: String::new(),
            resolution_notes: String::new(),
            reports: 1,
            approved: false,
            stopped_by_person: false,
            is_insisted_on: false,
            revision: 0,
            landing: false,
            fix: None,
            awaits_its_fix: false,
            extra_micros: Micros(0),
            attempts_used: 0,
            not_before: 0,
            reopened_at: None,
            created_at: now,
            updated_at: now,
        };
        item.stall_if_foreign();
        item
    }

    /// Only a bug that was reported here starts by itself.
    pub fn needs_approval(&self) -> bool {
        !self.approved && (self.kind != ItemKind::Bug || self.origin == Origin::Import)
    }

    pub fn is_queued(&self) -> bool {
        Status::QUEUED.contains(&self.status)
    }

    /// Whether the fixer may start it.
    pub fn is_ready(&self, now: i64) -> bool {
        self.is_queued() && !self.needs_approval() && self.not_before <= now
    }

    pub fn needs_person(&self) -> bool {
        matches!(self.status, Status::NeedsReview | Status::Stalled)
            || (self.is_queued() && self.needs_approval())
    }

    /// Whether an attempt that began at this revision may still land.
    pub fn still_wants(&self, revision: i64) -> bool {
        self.status == Status::InProgress && self.revision == revision
    }

    /// This resolved item as a machine sees it that does not have its fix yet. It is never stored.
    pub fn still_arriving(self, reason: String) -> Self {
        Self { status: Status::InProgress, awaits_its_fix: true, reason, ..self }
    }

    pub fn is_arriving(&self) -> bool {
        self.status == Status::InProgress && self.awaits_its_fix
    }

    /// The pack of the reported tool.
    pub fn pack(&self) -> Option<&str> {
        self.evidence.as_ref()?.pack()
    }

    pub fn slug(&self) -> String {
        self.id.slug(&self.uuid)
    }

    /// Where its fix is committed first.
    pub fn branch(&self) -> String {
        format!("fix/{}", self.slug())
    }

    pub fn seen(&self) -> Seen {
        Seen { status: self.status, revision: self.revision, description: self.description.len() }
    }
}
