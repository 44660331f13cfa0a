//! One try at an item: who started it, and how it ended.

use serde::{Deserialize, Serialize};

use crate::fault::Blame;
use crate::fix::Fix;
use crate::money::Micros;
use crate::receipt::Receipt;
use crate::request::Request;
use crate::{ItemId, Outcome, Status};

/// An entry of the attempt log.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub id: i64,
    pub item: ItemId,
    /// A model's name, or the command that a person ran.
    pub author: String,
    /// In a team, the person on whose machine it ran.
    pub by: Option<String>,
    pub prior_status: Status,
    pub started_at: i64,
    pub finished_at: Option<i64>,
    /// `None` while it runs.
    pub outcome: Option<Outcome>,
    pub approach: String,
    pub reason: String,
    pub diff: String,
    pub test_result: String,
    pub git_commit: Option<String>,
    pub receipt: Option<Receipt>,
    pub unjudged: Option<Unjudged>,
    pub cost: Micros,
}

/// A paid submission that the gate has not judged. The next attempt starts from it, for free.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unjudged {
    pub commit: String,
    pub approach: String,
    pub request: Request,
    /// The item's revision when it was written.
    pub revision: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Starter {
    /// The configured fixer. Only its attempts are counted and capped.
    Fixer {
        max_attempts: u32,
    },
    /// A person's own patch.
    #[default]
    Patch,
    Approval,
    Rollback,
}

/// A running attempt, and the state of the item that it began from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub item: ItemId,
    pub attempt: i64,
    pub revision: i64,
    #[serde(default)]
    pub starter: Starter,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Landed(Fix),
    Held,
    Refused,
    Repeated,
    GaveUp,
    /// The author found the tool right, and its reason explains why.
    NotABug,
    /// The author ran out of steps, tries or time.
    NoSubmission,
    OverBudget,
    /// Not the patch's doing. With no time to try again, the item waits for a person.
    Failed {
        blame: Blame,
        retry_at: Option<i64>,
    },
    /// The process ended, the item or the settings changed, or the day's money is spent.
    Interrupted {
        retry_at: i64,
    },
    /// A person gave up a landing that could not finish.
    Aborted,
    /// `is_reverted` is false where the commit has to be reverted by hand.
    RolledBack {
        by_person: bool,
        is_reverted: bool,
    },
}

/// Everything that the end of an attempt records, in one transaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttemptResult {
    pub ending: Ending,
    pub reason: String,
    pub approach: String,
    pub diff: String,
    pub test_result: String,
    pub commit: Option<String>,
    pub receipt: Option<Receipt>,
    pub ban: Option<Ban>,
}

/// How a failed change is recognised if it comes again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ban {
    pub fingerprint: String,
    /// The evidence and base that it holds for. Empty means all.
    pub scope: String,
}

impl Ban {
    /// The same change may be right with a grant or a package that it lacked.
    pub fn with_request(self, request: &Request) -> Self {
        match request.is_empty() {
            true => self,
            false => Self {
                scope: crate::digest([self.scope, serde_json::json!(request).to_string()]),
                ..self
            },
        }
    }
}

impl Ending {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Landed(_) => Outcome::Resolved,
            Self::Held => Outcome::Held,
            Self::Refused => Outcome::Refused,
            Self::Repeated => Outcome::Repeated,
            Self::GaveUp => Outcome::GaveUp,
            Self::NotABug => Outcome::NotABug,
            Self::OverBudget => Outcome::OverBudget,
            Self::NoSubmission | Self::Failed { .. } => Outcome::Error,
            Self::Interrupted { .. } | Self::Aborted => Outcome::Interrupted,
            Self::RolledBack { .. } => Outcome::RolledBack,
        }
    }

    /// Whether the author had its say and was answered. Only then is an attempt used.
    pub fn is_authors(&self) -> bool {
        matches!(
            self,
            Self::Landed(_)
                | Self::Held
                | Self::Refused
                | Self::Repeated
                | Self::GaveUp
                | Self::NotABug
                | Self::NoSubmission
        )
    }
}

impl AttemptResult {
    pub fn new(ending: Ending, reason: impl Into<String>) -> Self {
        Self {
            ending,
            reason: reason.into(),
            approach: String::new(),
            diff: String::new(),
            test_result: String::new(),
            commit: None,
            receipt: None,
            ban: None,
        }
    }

    pub fn interrupted(reason: impl Into<String>) -> Self {
        Self::new(Ending::Interrupted { retry_at: 0 }, reason)
    }
}

/// The fix that waits for approval, if the item needs review.
pub fn last_held(attempts: &[Attempt]) -> Option<&Attempt> {
    attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Held))
}
