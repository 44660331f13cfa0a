//! Everything that can happen to an item.

use std::fmt;

use crate::attempt::{AttemptResult, Starter, Ticket};
use crate::evidence::{Evidence, Report};
use crate::fix::{Absence, Fix};
use crate::money::Micros;
use crate::{ItemId, Status};

/// The most calls that one item holds as evidence.
pub(super) const MAX_CALLS: usize = 50;

#[derive(Debug, Clone)]
pub enum Event {
    // What an agent can cause. None of it approves, resolves, or restores money or attempts.
    ReportedAgain(Report),
    Amended {
        description: Option<String>,
        evidence: Option<Evidence>,
        notes: Option<String>,
    },
    Withdrawn,
    Reopened,

    // A person's decisions. With `seen`, one applies only to what was on the screen.
    Approved {
        seen: Option<Seen>,
    },
    Rejected {
        reason: String,
        seen: Option<Seen>,
    },
    Retried {
        more: Micros,
        seen: Option<Seen>,
    },
    Imported {
        status: Status,
        resolution_notes: String,
    },

    // What the host does or finds.
    AttemptBegan {
        seen: Seen,
        starter: Starter,
    },
    LandingBegan {
        ticket: Ticket,
    },
    AttemptEnded {
        ticket: Ticket,
        prior: Status,
        result: Box<AttemptResult>,
    },
    AttemptsSpent {
        allowed: u32,
        last_reason: String,
    },
    /// The call gives what the report asks, and no release is known to have got it wrong.
    NotReproduced {
        seen: Seen,
        reply: String,
    },
    /// What went wrong is not in the tool's code.
    NoPatchHelps {
        seen: Seen,
        remedy: String,
    },
    /// The call gives what the report asks, thanks to this fix.
    Cured {
        seen: Seen,
        fix: Fix,
    },
    /// A newer release of its pack gives what the report asks.
    UpgradeFound {
        seen: Seen,
        reason: String,
    },
    /// The pack whose upgrade is held is on another version now, or gone. `fix` has cured the call.
    PackReplaced {
        seen: Seen,
        fix: Option<Fix>,
        reason: String,
    },
    /// A commit with the item's trailer has reached HEAD by some other way than a landing.
    Merged {
        fix: Fix,
        written_at: i64,
        approach: String,
        absence: Option<Absence>,
    },
    FixChecked {
        fix: Fix,
        absence: Option<Absence>,
    },
    /// Its reporter's machine has made the call under this fix.
    CallRepeated {
        fix: Fix,
        /// What is still wrong, if anything.
        fault: Option<String>,
        /// Whether it has said so before, to no avail.
        is_second_time: bool,
    },
    /// Its fix failed probation, and could not be rolled back.
    RollbackFailed {
        reason: String,
    },
    Delayed {
        until: i64,
        reason: String,
    },
    SettingsChanged,
}

impl Event {
    /// What a team's notes say that someone did.
    pub fn deed(&self) -> Option<&'static str> {
        Some(match self {
            Self::Amended { .. } => "Updated by their agent",
            Self::Withdrawn => "Withdrawn by their agent",
            Self::Reopened => "Reopened by their agent",
            Self::Approved { .. } => "Approved",
            Self::Rejected { .. } => "Rejected",
            Self::Retried { .. } => "Retried",
            Self::AttemptBegan { starter: Starter::Approval, .. } => "Approved its fix",
            _ => return None,
        })
    }
}

/// The state of an item that a decision was based on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Seen {
    pub(super) status: Status,
    pub(super) revision: i64,
    /// A description only grows, so its length stands for it.
    pub(super) description: usize,
}

/// An item after an event, and what to add to its notes.
#[derive(Debug)]
pub struct Applied<T> {
    pub item: T,
    pub notes: Vec<String>,
}

/// An event that the item's state does not allow. Nothing has changed.
#[derive(Debug, Clone, PartialEq)]
pub struct Denied {
    pub id: ItemId,
    pub why: Why,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Why {
    ChangedMeanwhile,
    ChangedWhileRead,
    Landing,
    FixIsLive,
    StoppedByPerson,
    Foreign,
    TooManyCalls,
    NotQueued(Status),
    NothingToApprove(Status),
    NothingToRetry(Status),
    NothingToRollBack,
    AlreadyResolved,
    NeedsApproval,
    OutOfAttempts,
    /// The merged commit is from before the item was reopened or rolled back.
    EarlierFix,
}

impl fmt::Display for Denied {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id;
        let why = match self.why {
            Why::ChangedMeanwhile => {
                format!("changed meanwhile. Look at it again with `toolmend show {id}`")
            }
            Why::ChangedWhileRead => "changed while you read it, so nothing was done".into(),
            Why::Landing => "has a fix that is landing now. Wait for it".into(),
            Why::FixIsLive => format!(
                "is resolved and its fix is live. A person can undo it with `toolmend rollback {id}`"
            ),
            Why::StoppedByPerson => {
                format!("was stopped by a person. Only `toolmend retry {id}` reopens it")
            }
            Why::Foreign => {
                "is about a tool that is in no pack, so the fixer cannot edit it. Tell its authors"
                    .into()
            }
            Why::TooManyCalls => {
                format!("has {MAX_CALLS} calls as evidence. Wait for its fix, then try yours again")
            }
            Why::NotQueued(status) => {
                format!("is {status}, not in the queue. Put it back with `toolmend retry {id}`")
            }
            Why::NothingToApprove(status) => format!("is {status}, so there is nothing to approve"),
            Why::NothingToRetry(status) => format!("is {status}, so there is nothing to retry"),
            Why::NothingToRollBack => {
                "has no fix that is live, so there is nothing to roll back".into()
            }
            Why::AlreadyResolved => "is resolved already. Report it again to reopen it".into(),
            Why::NeedsApproval => format!("waits for approval. Run `toolmend approve {id}` first"),
            Why::OutOfAttempts => format!("has used its attempts. Run `toolmend retry {id}`"),
            Why::EarlierFix => "was reopened after that commit was written".into(),
        };
        write!(formatter, "{id} {why}")
    }
}

impl std::error::Error for Denied {}
