//! Small values for the life cycle's tests.

use serde_json::json;

use super::{Event, Item};
use crate::attempt::{AttemptResult, Ending, Starter, Ticket};
use crate::evidence::{Evidence, Owner, Report};
use crate::fix::{Fix, FixCommit};
use crate::receipt::Swap;
use crate::{ItemId, ItemKind, Origin, Status};

pub const ID: ItemId = ItemId(1);
pub const MAX_ATTEMPTS: u32 = 3;
pub const FIXER: Starter = Starter::Fixer { max_attempts: MAX_ATTEMPTS };

pub fn evidence(argument: u32, answer: Option<u32>) -> Evidence {
    let case = json!({"tool": "t", "arguments": {"n": argument}, "expected": answer});
    Evidence::new(Owner::Pack("p".into()), serde_json::from_value(case).unwrap())
}

pub fn report(kind: ItemKind, origin: Origin, evidence: Evidence) -> Report {
    Report::new(kind, origin, "title".into()).with_evidence(evidence, None)
}

pub fn filed(kind: ItemKind, origin: Origin) -> Item {
    Item::new(ID, "uuid".into(), &report(kind, origin, evidence(0, Some(0))), 0)
}

pub fn fix(hash: &str, key: &str, predecessor: &str) -> Fix {
    let (key, predecessor) = (Some(key.into()), Some(predecessor.into()));
    Fix {
        commit: Some(FixCommit { item: ID, uuid: "uuid".into(), hash: hash.into() }),
        swaps: vec![Swap { pack: "p".into(), key, predecessor, sha256: None }],
        unconfirmed: None,
    }
}

pub fn ticket(item: &Item, starter: Starter) -> Ticket {
    Ticket { item: ID, attempt: 1, revision: item.revision, starter }
}

pub fn ended(ticket: Ticket, prior: Status, ending: Ending) -> Event {
    Event::AttemptEnded { ticket, prior, result: AttemptResult::new(ending, "why").into() }
}
