//! `queue --interactive`. A decision applies to what was on the screen, or not at all.

use anyhow::Result;
use console::style;
use toolmend_core::attempt::{Attempt, last_held};
use toolmend_core::item::{Event, Item};
use toolmend_core::money::Micros;
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, Status};

use super::App;
use super::decide::print_holds;
use crate::arguments::dollars;
use crate::keyboard::Keyboard;
use crate::terminal::print_error;

enum Decision {
    Approve,
    Retry(Micros),
    Reject(String),
    Skip,
    Quit,
}

impl App {
    /// False if a fix that was approved did not go live.
    pub(super) async fn triage(&self) -> Result<bool> {
        self.recover().await;
        let (keyboard, waiting) = (Keyboard::open(None)?, self.waiting_for_person().await?);
        let mut all_landed = true;
        'queue: for (position, &id) in (1..).zip(&waiting) {
            loop {
                let item = self.store.item(id).await?;
                if !item.needs_person() {
                    break;
                }
                let attempts = self.store.attempts(id).await?;
                let held = last_held(&attempts).filter(|_| item.status == Status::NeedsReview);
                say!("{}", style(format!("── {position} of {} ──", waiting.len())).dim());
                self.present(&item, &attempts, held).await?;

                // An agent may reword an item while a person reads it.
                let seen = Some(item.seen());
                let is_upgrade = held.and_then(Upgrade::of).is_some();
                let decided = match (choose(&keyboard, &item, is_upgrade).await?, held) {
                    (Decision::Quit, _) => break 'queue,
                    (Decision::Skip, _) => Ok(()),
                    (Decision::Approve, Some(held)) => {
                        self.land(held).await.map(|is_live| all_landed &= is_live)
                    }
                    (Decision::Approve, None) => {
                        self.decide(id, Event::Approved { seen }).await.map(drop)
                    }
                    (Decision::Retry(more), _) => {
                        self.decide(id, Event::Retried { more, seen }).await.map(drop)
                    }
                    (Decision::Reject(reason), _) => self.reject(id, nonempty(&reason), seen).await,
                };
                let stands = decided.inspect_err(print_error).is_ok();
                say!("");
                if stands {
                    break;
                }
            }
        }
        match self.waiting_for_person().await?.len() {
            0 => say!("Nothing needs a person."),
            1 => say!("1 item still needs a person."),
            count => say!("{count} items still need a person."),
        }
        Ok(all_landed)
    }

    async fn waiting_for_person(&self) -> Result<Vec<ItemId>> {
        let items = self.store.unfinished().await?;
        Ok(items.iter().filter(|item| item.needs_person()).map(|item| item.id).collect())
    }

    /// Ends with what the decision is about, since a long diff pushes the rest off the screen.
    async fn present(
        &self,
        item: &Item,
        attempts: &[Attempt],
        held: Option<&Attempt>,
    ) -> Result<()> {
        self.print_item(item).await?;
        for (number, attempt) in (1..).zip(attempts) {
            self.print_attempt(number, attempt, held.is_some_and(|held| held.id == attempt.id));
        }
        say!("");
        if let Some(held) = held {
            print_holds(held);
            match Upgrade::of(held) {
                Some(_) => say!(
                    "Approving upgrades the pack. Trying again has the fixer repair it instead."
                ),
                None => say!("Approving verifies this fix again and makes it live."),
            }
        } else if item.status == Status::Stalled {
            say!("Work has stopped. Trying again gives it fresh attempts.");
        } else {
            let allowance = self.allowance(item);
            say!("Approving lets the fixer start, with a budget of {allowance}.");
        }
        Ok(())
    }
}

/// Backing out of a follow-up question returns to the first.
async fn choose(keyboard: &Keyboard, item: &Item, is_upgrade: bool) -> Result<Decision> {
    let is_stalled = item.status == Status::Stalled;
    let go_on = match (is_stalled, is_upgrade) {
        (true, _) => "[t]ry again",
        (_, true) => "[a]pprove, [t]ry again",
        _ => "[a]pprove",
    };
    let question = format!("{}: {go_on}, [r]eject, [s]kip or [q]uit? ", item.id);
    while let Some(answer) = keyboard.ask(&question).await? {
        let decision = match answer.to_lowercase().as_str() {
            "a" | "approve" if !is_stalled => Some(Decision::Approve),
            "t" | "try" | "try again" | "retry" if is_stalled || is_upgrade => {
                ask_for_dollars(keyboard).await?.map(Decision::Retry)
            }
            "r" | "reject" => {
                keyboard.ask("Reason for the reporter (optional): ").await?.map(Decision::Reject)
            }
            "s" | "skip" => Some(Decision::Skip),
            "q" | "quit" => Some(Decision::Quit),
            _ => {
                say!("Type one of the letters in brackets, then Enter.");
                None
            }
        };
        if let Some(decision) = decision {
            return Ok(decision);
        }
    }
    Ok(Decision::Quit)
}

async fn ask_for_dollars(keyboard: &Keyboard) -> Result<Option<Micros>> {
    while let Some(answer) = keyboard.ask("Dollars to add to its budget [0]: ").await? {
        match nonempty(&answer).map_or(Ok(0.0), dollars) {
            Ok(amount) => return Ok(Some(Micros::from_usd(amount))),
            Err(problem) => print_error(&anyhow::Error::msg(problem)),
        }
    }
    Ok(None)
}

fn nonempty(answer: &str) -> Option<&str> {
    Some(answer).filter(|answer| !answer.is_empty())
}
