//! What only a person can do: `approve`, `reject`, `retry`, `fix`, `rollback` and `abort`.

use std::path::Path;

use anyhow::{Context, Result};
use toolmend_core::attempt::{Attempt, last_held};
use toolmend_core::fix::Fix;
use toolmend_core::item::{Event, Item, Seen};
use toolmend_core::money::Micros;
use toolmend_core::text::one_line;
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, Outcome, Status};
use toolmend_fixer::{Author, RepairLock, newer_release};
use toolmend_model::Fixer;
use toolmend_runtime::upgrade_trials::DueTrial;

use super::{App, forks, read_input};
use crate::keyboard::Keyboard;
use crate::terminal::{coloured, indented};

impl App {
    pub(super) async fn approve(&self, id: ItemId) -> Result<bool> {
        let before = self.store.item(id).await?;
        let was_upgrade = Upgrade::held(&before, &self.store.attempts(id).await?).is_some();
        self.recover().await;
        let item = self.store.item(id).await?;
        if item.status != Status::NeedsReview {
            // Its pack has been upgraded or removed meanwhile.
            if was_upgrade {
                say!("{}", indented(&item.reason));
                self.announce(&item).await;
                return Ok(item.status == Status::Resolved);
            }
            return self.decide(id, Event::Approved { seen: None }).await.map(|_| true);
        }
        let attempts = self.store.attempts(id).await?;
        let held = last_held(&attempts).with_context(|| {
            format!("{id} has no held fix. Start again with `toolmend retry {id}`")
        })?;
        print_holds(held);
        let was_held = |other: &&Attempt| other.outcome == Some(Outcome::Held);
        let differs =
            |other: &Attempt| other.diff != held.diff || Upgrade::of(other) != Upgrade::of(held);
        let keyboard = Keyboard::open(None)?;
        if attempts.iter().filter(was_held).any(differs)
            && keyboard.is_terminal()
            && !keyboard.confirm("This fix has replaced an earlier one. Have you read it?").await?
        {
            say!("Read it with `toolmend show {id} --diff`.");
            return Ok(false);
        }
        self.land(held).await
    }

    /// Lands this very attempt, or fails if another has taken its place.
    pub(super) async fn land(&self, held: &Attempt) -> Result<bool> {
        if let Some(upgrade) = Upgrade::of(held) {
            self.pushing_if(true, Box::pin(forks::approve_upgrade(self, held, upgrade))).await?;
            return Ok(self.store.item(held.item).await?.status == Status::Resolved);
        }
        say!("Verifying it again.");
        self.repair(held.item, Author::HeldFix { attempt: held.id }).await
    }

    pub(super) async fn reject(
        &self,
        id: ItemId,
        reason: Option<&str>,
        seen: Option<Seen>,
    ) -> Result<()> {
        self.recover().await;
        let reason = self.toolbox.config().secrets.mask(reason.unwrap_or("rejected by a person"));
        self.decide(id, Event::Rejected { reason, seen }).await.map(drop)
    }

    pub(super) async fn retry(&self, id: ItemId, budget: Option<f64>) -> Result<()> {
        self.recover().await;
        let more = Micros::from_usd(budget.unwrap_or(0.0));
        let item = self.decide(id, Event::Retried { more, seen: None }).await?;
        let (spent, allowance) = (self.store.spent_on(id).await?, self.allowance(&item));
        say!("It has spent {spent} of {allowance}; --budget adds to that.");
        Ok(())
    }

    pub(super) async fn fix(&self, id: ItemId, patch: Option<&Path>, force: bool) -> Result<bool> {
        self.recover().await;
        let item = self.store.item(id).await?;
        match patch {
            Some(path) => self.repair(id, Author::Patch { diff: &read_input(path)?, force }).await,
            None => {
                // Trying a newer release needs no model.
                if DueTrial::of(&self.toolbox, &item).is_none() {
                    Fixer::configured(&self.toolbox.config())?;
                }
                self.repair(id, Author::Fixer).await
            }
        }
    }

    pub(super) async fn rollback(&self, id: ItemId, shown: Option<&Fix>) -> Result<()> {
        self.mention_running_repair();
        let item = toolmend_fixer::roll_back(&self.toolbox, &self.store, id, shown).await?;
        self.take_in().await;
        say!("{id} is {}:\n{}", coloured(item.status), indented(&item.reason));
        Ok(())
    }

    pub(super) async fn abort(&self) -> Result<()> {
        match RepairLock::abort_landing(&self.toolbox, &self.store).await? {
            Some(item) => {
                say!("{}", indented(&item.reason));
                self.announce(&item).await;
            }
            None => say!("The landing is given up. `git status` shows what it left."),
        }
        Ok(())
    }

    pub(super) async fn decide(&self, id: ItemId, decision: Event) -> Result<Item> {
        let item = newer_release::decide(&self.store, id, decision).await?;
        self.announce(&item).await;
        Ok(item)
    }

    pub(super) fn allowance(&self, item: &Item) -> Micros {
        self.toolbox.config().settings.budget.allowance(item).own
    }

    async fn announce(&self, item: &Item) {
        say!("{} is {}. {}", item.id, coloured(item.status), self.next_step(item).await);
    }

    /// Makes one attempt, says how it ended, and returns whether the fix is live.
    async fn repair(&self, id: ItemId, author: Author<'_>) -> Result<bool> {
        self.mention_running_repair();
        let latest = async || anyhow::Ok(self.store.attempts(id).await?.pop());
        let before = latest().await?.map(|attempt| attempt.id);
        let item = toolmend_fixer::repair(&self.toolbox, &self.store, id, author).await?;
        self.take_in().await;
        let made = latest().await?.filter(|attempt| Some(attempt.id) != before);
        if let Some(outcome) = made.and_then(|attempt| attempt.outcome) {
            say!("Outcome: {outcome}");
        }
        say!("{}", indented(&item.reason));
        self.announce(&item).await;
        toolmend_fixer::tidy(&self.toolbox, &self.store).await?;
        Ok(item.status == Status::Resolved)
    }
}

pub(super) fn print_holds(held: &Attempt) {
    say!("{} was held because:", held.item);
    for hold in held.receipt.iter().flat_map(|receipt| &receipt.holds) {
        say!("  - {}", one_line(&hold.to_string(), 2000));
    }
}
