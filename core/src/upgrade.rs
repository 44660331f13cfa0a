//! A newer release of an adopted pack that cures a report, and waits for a person.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::attempt::{Attempt, Ban, last_held};
use crate::case::Case;
use crate::evidence::Evidence;
use crate::hold::Hold;
use crate::item::Item;
use crate::reply::Reply;
use crate::text::one_line;
use crate::{ItemId, ItemKind, Origin, Status};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    pub pack: String,
    /// The server's own name.
    pub package: String,
    /// The version that the pack was on. For git this is a commit's hash, like the next.
    pub from: String,
    pub to: String,
    /// How it was locked when it passed: without the pins of `adopt`, or as of its release date.
    pub is_unpinned: bool,
    pub is_dated: bool,
}

impl Upgrade {
    /// The one that the item waits for now.
    pub fn held<'a>(item: &Item, attempts: &'a [Attempt]) -> Option<&'a Self> {
        Self::of(last_held(attempts).filter(|_| item.status == Status::NeedsReview)?)
    }

    pub fn of(attempt: &Attempt) -> Option<&Self> {
        attempt.receipt.as_ref()?.holds.iter().find_map(|hold| match hold {
            Hold::Upgrade(upgrade) => Some(upgrade),
            _ => None,
        })
    }

    /// What keeps this version from being offered again for the item.
    pub fn ban(&self, item: &Item) -> Ban {
        Ban { fingerprint: format!("upgrade {} {}", self.pack, self.to), scope: item.uuid.clone() }
    }

    pub fn next_step(&self, id: ItemId) -> String {
        format!(
            "`toolmend approve {id}` upgrades {} to {}. \
             `toolmend retry {id}` has the fixer repair {} instead.",
            self.pack,
            short_version(&self.to),
            short_version(&self.from)
        )
    }
}

impl fmt::Display for Upgrade {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (short_version(&self.from), short_version(&self.to));
        write!(formatter, "an upgrade of the {} pack from {from} to {to}", self.pack)
    }
}

/// Fit to print, with a commit's hash shortened.
pub fn short_version(version: &str) -> String {
    let is_hash = version.len() >= 40 && version.chars().all(|c| c.is_ascii_hexdigit());
    one_line(if is_hash { &version[..10] } else { version }, 60)
}

/// Whether a release could be seen to cure the item. Without a right answer, only a crash that
/// filed itself can be known to be gone.
pub fn can_be_judged(item: &Item) -> bool {
    let mut calls = item.evidence.iter().flat_map(Evidence::calls);
    item.kind == ItemKind::Bug && calls.any(|case| is_judged(case, item.origin))
}

fn is_judged(case: &Case, origin: Origin) -> bool {
    case.states_answer() || origin == Origin::Defect
}

/// A reported call, and what the live release made of it in the sandbox.
pub struct Observed<'a> {
    pub case: &'a Case,
    pub reply: &'a Reply,
    pub shows_fault: bool,
}

/// The calls that a newer release must get right: those that show the fault, and those that are
/// right now. `None` where passing them would prove nothing.
pub fn calls_to_pass<'a>(origin: Origin, calls: &[Observed<'a>]) -> Option<Vec<&'a Case>> {
    let is_right = |call: &Observed| call.case.accepts(call.reply);
    let mut faulty = calls.iter().filter(|call| call.shows_fault).peekable();
    let is_telling = faulty.peek().is_some()
        && faulty.all(|call| is_judged(call.case, origin) && !is_right(call));
    let wanted = calls.iter().filter(|call| call.shows_fault || is_right(call));
    is_telling.then(|| wanted.map(|call| call.case).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reply::ReplyKind::{Answer, Defect, Upstream};

    #[test]
    fn a_release_is_tried_only_on_calls_whose_passing_means_something() {
        let case = |fields| serde_json::from_value::<Case>(fields).unwrap();
        let (open, stated) =
            (case(json!({"tool": "t"})), case(json!({"tool": "t", "expected": "a"})));
        let [right, wrong, crash, offline] =
            [(Answer, "a"), (Answer, "b"), (Defect, ""), (Upstream, "")]
                .map(|(kind, text)| Reply::new(kind, text));
        let faulty = |case, reply| Observed { case, reply, shows_fault: true };
        let other = |case, reply| Observed { case, reply, shows_fault: false };
        let table = [
            (Origin::Agent, vec![faulty(&stated, &wrong)], Some(1)),
            (Origin::Defect, vec![faulty(&open, &crash)], Some(1)),
            (Origin::Agent, vec![faulty(&open, &crash)], None),
            (Origin::Defect, vec![faulty(&open, &wrong)], None),
            (Origin::Agent, vec![faulty(&stated, &wrong), faulty(&open, &wrong)], None),
            (Origin::Agent, vec![faulty(&stated, &wrong), other(&stated, &right)], Some(2)),
            (Origin::Agent, vec![faulty(&stated, &wrong), other(&stated, &offline)], Some(1)),
            (Origin::Agent, vec![other(&stated, &wrong)], None),
        ];
        for (row, (origin, calls, count)) in table.into_iter().enumerate() {
            assert_eq!(calls_to_pass(origin, &calls).map(|calls| calls.len()), count, "row {row}");
        }
    }
}
