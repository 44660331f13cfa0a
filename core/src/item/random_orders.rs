//! Agents, people, the host and git act on one item in seeded random orders.

use fastrand::Rng;

use super::samples::*;
use super::{Event, Item};
use crate::attempt::{Ending, Starter, Ticket};
use crate::case::Case;
use crate::fault::Blame;
use crate::fix::{FixCommit, Served};
use crate::hold::{Hold, unwaived};
use crate::money::{Allowance, Micros};
use crate::{ItemKind, Origin, Status};

const BUDGET: Micros = Micros(1000);

/// The pack as served: its release, and whether its sources hold the latest fix.
#[derive(Default)]
struct Checkout {
    release: u32,
    has_fix: bool,
}

impl Served for Checkout {
    fn key(&self, _: &str) -> Option<String> {
        Some(self.release.to_string())
    }

    fn descends_from(&self, _: &str, _: &FixCommit) -> bool {
        self.has_fix
    }
}

struct Running {
    ticket: Ticket,
    prior: Status,
    /// The calls that its fix is proved against.
    calls: Vec<Case>,
    holds: Vec<Hold>,
    is_landing: bool,
}

struct World {
    random: Rng,
    item: Item,
    notes: String,
    checkout: Checkout,
    running: Option<Running>,
    /// The holds that a person is shown, and the calls that the held fix was proved against.
    held: (Vec<Hold>, Vec<Case>),
    reported: Vec<Case>,
    proved: Vec<Case>,
    is_stopped: bool,
    answered_attempts: u32,
    spent: Micros,
    clock: i64,
}

fn calls(item: &Item) -> Vec<Case> {
    item.evidence.iter().flat_map(|evidence| evidence.calls().cloned()).collect()
}

impl World {
    fn new(seed: u64) -> Self {
        let kind = if seed.is_multiple_of(3) { ItemKind::Feature } else { ItemKind::Bug };
        let item = filed(kind, Origin::Agent);
        Self {
            random: Rng::with_seed(seed),
            reported: calls(&item),
            item,
            notes: String::new(),
            checkout: Checkout::default(),
            running: None,
            held: Default::default(),
            proved: Vec::new(),
            is_stopped: false,
            answered_attempts: 0,
            spent: Micros(0),
            clock: 0,
        }
    }

    fn apply(&mut self, event: Event) -> bool {
        self.clock += 1;
        let Ok(applied) = self.item.apply(event, self.clock) else { return false };
        self.item = applied.item;
        self.notes.extend(applied.notes);
        true
    }

    fn agent_acts(&mut self) {
        let answer = self.random.bool().then(|| self.random.u32(0..2));
        let found = evidence(self.random.u32(0..3), answer);
        let (call, before) = (found.call.clone(), self.item.clone());
        let (event, brings_call) = match self.random.u8(0..5) {
            0 => (Event::Withdrawn, false),
            1 => (Event::Reopened, false),
            2 => {
                let description = Some(format!("at {}.", self.clock));
                (Event::Amended { description, evidence: None, notes: None }, false)
            }
            3 => (Event::Amended { description: None, evidence: Some(found), notes: None }, true),
            _ => (Event::ReportedAgain(report(self.item.kind, Origin::Agent, found)), true),
        };
        if self.apply(event) && brings_call && call.states_answer() {
            self.reported.push(call);
        }
        let item = &self.item;
        assert!(item.approved <= before.approved, "an agent approved");
        assert_eq!(item.extra_micros, before.extra_micros, "an agent added money");
        assert_eq!(item.attempts_used, before.attempts_used, "an agent restored attempts");
        assert!(item.status != Status::Resolved || before.status == Status::Resolved);
    }

    fn person_acts(&mut self) {
        match self.random.u8(0..8) {
            0 => self.is_stopped |= self.apply(Event::Rejected { reason: "no".into(), seen: None }),
            1 => {
                if self.apply(Event::Retried { more: Micros(100), seen: None }) {
                    (self.is_stopped, self.answered_attempts) = (false, 0);
                }
            }
            2 => self.begin(Starter::Rollback),
            3 => self.begin(Starter::Patch),
            4 | 5 => self.begin(Starter::Approval),
            _ => drop(self.apply(Event::Approved { seen: None })),
        }
    }

    fn begin(&mut self, starter: Starter) {
        let (prior, seen) = (self.item.status, self.item.seen());
        if self.running.is_some() || !self.apply(Event::AttemptBegan { seen, starter }) {
            return;
        }
        assert!(starter != FIXER || !self.is_stopped, "the fixer started against a person's will");
        let calls = match starter {
            Starter::Approval => self.held.1.clone(),
            _ => calls(&self.item),
        };
        let found = ["a", "b"].into_iter().filter(|_| self.random.u8(0..4) == 0);
        let holds = found.map(|tool| Hold::ToolRemoved { tool: tool.into() }).collect();
        let (ticket, is_landing) = (ticket(&self.item, starter), starter == Starter::Rollback);
        self.running = Some(Running { ticket, prior, calls, holds, is_landing });
    }

    fn host_acts(&mut self) {
        let Some(mut running) = self.running.take() else { return self.begin(FIXER) };
        let ticket = running.ticket;
        let ending = if running.is_landing {
            self.finish_landing(&running)
        } else if let Some(ending) = self.judge(&running) {
            ending
        } else if self.apply(Event::LandingBegan { ticket }) {
            let shown = if ticket.starter == Starter::Approval { &self.held.0[..] } else { &[] };
            assert!(running.holds.iter().all(|hold| shown.contains(hold)), "a hold went unseen");
            running.is_landing = true;
            return self.running = Some(running);
        } else {
            Ending::Interrupted { retry_at: 0 }
        };
        self.answered_attempts += u32::from(ticket.starter == FIXER && ending.is_authors());
        assert!(self.apply(ended(ticket, running.prior, ending)));
    }

    /// `None` where the fix may land.
    fn judge(&mut self, running: &Running) -> Option<Ending> {
        if running.ticket.starter == FIXER {
            let own = Micros(BUDGET.0 + self.item.extra_micros.0);
            let wanted = Micros(10)..=Micros(self.random.i64(10..400));
            match (Allowance { own, daily: Micros(i64::MAX) }).grant(self.spent, Micros(0), wanted)
            {
                Ok(granted) => self.spent.0 += granted.0,
                Err(_) => return Some(Ending::OverBudget),
            }
        }
        let shown =
            if running.ticket.starter == Starter::Approval { &self.held.0[..] } else { &[] };
        match self.random.u8(0..10) {
            0 => Some(Ending::Refused),
            1 => Some(Ending::GaveUp),
            2 => Some(Ending::Failed { blame: Blame::Machine, retry_at: Some(0) }),
            3 if running.ticket.starter == FIXER => Some(Ending::NotABug),
            _ if unwaived(&running.holds, shown).next().is_none() => None,
            _ => {
                self.held = (running.holds.clone(), running.calls.clone());
                Some(Ending::Held)
            }
        }
    }

    fn finish_landing(&mut self, running: &Running) -> Ending {
        let (old, new) = (self.checkout.release.to_string(), self.clock.to_string());
        let is_fix = running.ticket.starter != Starter::Rollback;
        self.checkout = Checkout { release: self.clock as u32, has_fix: is_fix };
        if is_fix {
            (self.proved, self.is_stopped) = (running.calls.clone(), false);
            return Ending::Landed(fix(&new, &new, &old));
        }
        let by_person = self.random.bool();
        self.is_stopped |= by_person;
        Ending::RolledBack { by_person, is_reverted: true }
    }

    /// Recovery finishes a landing that had begun, and ends any other attempt.
    fn crash(&mut self) {
        match self.running.take() {
            Some(running) if running.is_landing => {
                assert!(self.apply(Event::LandingBegan { ticket: running.ticket }));
                self.running = Some(running);
                self.host_acts();
            }
            Some(Running { ticket, prior, .. }) => {
                assert!(self.apply(ended(ticket, prior, Ending::Interrupted { retry_at: 0 })));
            }
            None => {}
        }
    }

    /// A rebase or a change of branch gives another release, with or without the fix.
    fn git_moves(&mut self) {
        self.clock += 1;
        self.checkout = Checkout { release: self.clock as u32, has_fix: self.random.bool() };
        self.clock += 1;
    }

    fn check(&mut self) {
        // Whoever tells the status looks at what is served first.
        if let Some(fix) = self.item.fix.clone() {
            let absence = fix.absence(self.item.pack(), &self.checkout);
            self.apply(Event::FixChecked { fix, absence });
        }
        let (item, known) = (&self.item, calls(&self.item));
        for call in &self.reported {
            let note = format!("{call} should {}", call.expectation());
            let is_kept = known.iter().any(|known| known.keeps(call)) || self.notes.contains(&note);
            assert!(is_kept, "evidence was lost: {note}");
        }
        if item.status == Status::Resolved {
            assert!(self.checkout.has_fix, "resolved, but not served");
            assert_eq!(known, self.proved, "resolved by a fix for other calls");
        }
        assert!(!self.is_stopped || !item.is_queued(), "a person's decision was undone");
        assert!(self.answered_attempts <= MAX_ATTEMPTS, "too many attempts");
        assert!(self.spent.0 <= BUDGET.0 + item.extra_micros.0, "too much was spent");
        assert!(item.status != Status::InProgress || self.running.is_some(), "nobody works on it");
    }
}

#[test]
fn no_order_of_events_breaks_a_promise() {
    let mut reached = std::collections::HashSet::new();
    for seed in 0..600 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..80 {
            match world.random.u8(0..20) {
                0..4 => world.agent_acts(),
                4..9 => world.person_acts(),
                9..17 => world.host_acts(),
                17 => world.crash(),
                _ => world.git_moves(),
            }
            world.check();
            reached.insert(world.item.status.to_string());
        }
    }
    assert_eq!(reached.len(), 8);
}
