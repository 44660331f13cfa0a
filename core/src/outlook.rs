//! What happens next to an item, decided once and worded for an agent or for a person.

use std::fmt;

use crate::item::Item;
use crate::text::{one_line, shorten};
use crate::unconfirmed::Unconfirmed;
use crate::{ItemId, Origin, Status};

/// Why no repair would start on this machine now.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    SwitchedOff,
    /// What is wrong with the model's settings.
    NoModel(String),
    NoWatcher,
    NoFixerInTeam,
}

/// What brings a teammate's fix to this machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    ByItself,
    ByCommand,
    AsItsReasonSays,
}

/// What the machine says about repairs.
#[derive(Debug, Clone)]
pub struct Conditions {
    pub obstacle: Option<Obstacle>,
    /// Whether any process is at work on an attempt.
    pub is_repairing: bool,
    pub now: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outlook {
    Live,
    /// By the fix of another item, or with `None` by a person's own edit or upgrade.
    LiveThrough(Option<ItemId>),
    ResolvedElsewhere,
    Held,
    AwaitsItsFix,
    /// It is resolved for the team, and not on this machine.
    Arriving(Arrival),
    Stalled,
    Closed,
    Working,
    NeedsApproval,
    Blocked(Obstacle),
    Delayed {
        seconds: i64,
    },
    Queued,
}

impl Outlook {
    pub fn of(item: &Item, conditions: &Conditions) -> Self {
        let Conditions { obstacle, is_repairing, now } = conditions.clone();
        let fixed_for = item.fix.as_ref().map(|fix| fix.commit.as_ref().map(|commit| commit.item));
        match (item.status, obstacle) {
            (Status::Resolved, _) => match fixed_for {
                None if item.origin == Origin::Import && item.reason.is_empty() => {
                    Self::ResolvedElsewhere
                }
                Some(other) if other != Some(item.id) => Self::LiveThrough(other),
                _ => Self::Live,
            },
            (Status::NeedsReview, _) => Self::Held,
            (Status::Stalled, _) if item.awaits_its_fix => Self::AwaitsItsFix,
            (Status::Stalled, _) => Self::Stalled,
            (Status::Rejected, _) => Self::Closed,
            (Status::InProgress, Some(obstacle)) if !is_repairing => Self::Blocked(obstacle),
            (Status::InProgress, _) => Self::Working,
            _ if item.needs_approval() => Self::NeedsApproval,
            (_, Some(obstacle)) => Self::Blocked(obstacle),
            _ if item.not_before > now => Self::Delayed { seconds: item.not_before - now },
            _ => Self::Queued,
        }
    }

    /// Whether the item may settle within so many seconds. A person may approve at any moment.
    pub fn is_worth_waiting(&self, at_most: i64) -> bool {
        match self {
            Self::Working | Self::Queued | Self::NeedsApproval => true,
            Self::Arriving(how) => *how == Arrival::ByItself,
            Self::Delayed { seconds } => *seconds <= at_most,
            _ => false,
        }
    }

    pub fn for_agent(&self, item: &Item) -> String {
        let (id, reason) = (item.id, shorten(item.reason.trim_end_matches('.'), 1500));
        match self {
            Self::Live | Self::LiveThrough(_) => match unconfirmed(item) {
                None => {
                    "The fix is live. Retry your call now; `find_tools` shows any new tool.".into()
                }
                Some(why) => format!(
                    "The fix is live, but your call is unconfirmed, since {why}. Retry it and \
                     check the answer; `find_tools` shows any new tool."
                ),
            },
            Self::Held => format!(
                "A fix is held and not live, because {reason}. \
                 Do not retry until a person runs `toolmend approve {id}`."
            ),
            Self::AwaitsItsFix | Self::Arriving(Arrival::AsItsReasonSays) => {
                format!("Do not retry yet: {reason}.")
            }
            Self::Arriving(Arrival::ByItself) => {
                format!("Do not retry yet: {reason}. Wait again.")
            }
            Self::Arriving(Arrival::ByCommand) => {
                format!("Do not retry yet: {reason}. A person can run `toolmend follow`.")
            }
            Self::Stalled => format!(
                "Work has stopped: {reason}. Do not retry; a person can run `toolmend retry {id}`."
            ),
            Self::Closed => format!("It is closed: {reason}."),
            Self::Working => "The fixer is working on it. Wait for it before you retry.".into(),
            Self::NeedsApproval => {
                format!("Nothing starts until a person runs `toolmend approve {id}`.")
            }
            Self::Queued => "It is queued for the fixer. Wait for it before you retry.".into(),
            Self::ResolvedElsewhere | Self::Blocked(_) | Self::Delayed { .. } => {
                self.for_person(item)
            }
        }
    }

    pub fn for_person(&self, item: &Item) -> String {
        let id = item.id;
        match self {
            Self::Live => {
                let caveat = unconfirmed(item).filter(|_| item.evidence.is_some());
                let caveat = caveat.map_or("", |_| ", and the reported call is unconfirmed");
                format!("The fix is live{caveat}. `toolmend rollback {id}` undoes it.")
            }
            Self::LiveThrough(Some(other)) => {
                format!("The fix of {other} cured it too, and is live.")
            }
            Self::LiveThrough(None) => "The change that cured it is live.".into(),
            Self::ResolvedElsewhere => "It was resolved before it was imported.".into(),
            Self::Held => format!(
                "Read the fix with `toolmend show {id} --diff`, \
                 then `toolmend approve {id}` or `toolmend reject {id}`."
            ),
            Self::AwaitsItsFix => format!(
                "Its fix is not served now. Bring it back and run `toolmend build`, \
                 or start anew with `toolmend retry {id}`."
            ),
            Self::Arriving(Arrival::AsItsReasonSays) => {
                format!("It is not resolved on this machine: {}.", one_line(&item.reason, 2000))
            }
            Self::Arriving(Arrival::ByItself) => "Its fix is on its way to this machine.".into(),
            Self::Arriving(Arrival::ByCommand) => {
                "`toolmend follow` brings its fix to this machine.".into()
            }
            Self::Stalled => format!(
                "Go on with `toolmend retry {id} [--budget USD]` or \
                 `toolmend fix {id} --patch FILE`, or `toolmend reject {id}`."
            ),
            Self::Closed => {
                format!("It is closed. `toolmend retry {id}` puts it back in the queue.")
            }
            Self::Working => "The fixer is working on it.".into(),
            Self::NeedsApproval => format!("Nothing starts until `toolmend approve {id}`."),
            Self::Blocked(obstacle @ Obstacle::NoWatcher) => format!(
                "It is queued, but nothing will start: {obstacle}. `toolmend serve` or \
                 `toolmend watch` will start it, or run `toolmend fix {id}`."
            ),
            Self::Blocked(obstacle) => format!("It is queued, but nothing will start: {obstacle}."),
            Self::Delayed { seconds } => format!(
                "It is delayed by {seconds} s: {}.",
                one_line(item.reason.trim_end_matches('.'), 1500)
            ),
            Self::Queued => "It is queued for the fixer.".into(),
        }
    }
}

fn unconfirmed(item: &Item) -> Option<&Unconfirmed> {
    item.fix.as_ref()?.unconfirmed.as_ref()
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SwitchedOff => formatter.write_str("`feedback_agent` is false in the settings"),
            Self::NoModel(problem) => formatter.write_str(&one_line(problem, 300)),
            Self::NoWatcher => formatter.write_str("no watcher is running"),
            Self::NoFixerInTeam => {
                formatter.write_str("no machine of the team that can repair is watching now")
            }
        }
    }
}
