//! What only a person can do: `approve`, `reject`, `retry`, `fix` and `rollback`.

use std::path::Path;

use anyhow::{Context, Result};
use toolmend_fixer::{Fixer, Receipt};
use toolmend_runtime::text::one_line;
use toolmend_store::{Attempt, Item, ItemId, Micros, Outcome, Status};

use super::{App, read_input};
use crate::terminal::{coloured, indented};

impl App {
    pub(super) async fn approve(&self, id: ItemId) -> Result<bool> {
        self.recover().await;
        if self.store.item(id).await?.status != Status::NeedsReview {
            self.announce(&self.store.change(id, Item::approve).await?);
            return Ok(true);
        }
        let attempts = self.store.attempts(id).await?;
        let held = held_fix(&attempts).with_context(|| {
            format!("{id} has no held fix. Start again with `toolmend retry {id}`")
        })?;
        print_holds(held)?;
        self.land(held).await
    }

    /// Lands this very attempt, or fails if another has taken its place.
    pub(super) async fn land(&self, held: &Attempt) -> Result<bool> {
        say!("Verifying it again.");
        let item = self.repairs().await?.land_held(held.item, held.id).await?;
        self.conclude(&item).await
    }

    pub(super) async fn reject(&self, id: ItemId, reason: Option<&str>) -> Result<()> {
        self.recover().await;
        let reason = self.toolbox.config().secrets.mask(reason.unwrap_or("rejected by a person"));
        self.announce(&self.store.change(id, |item| item.reject(&reason)).await?);
        Ok(())
    }

    pub(super) async fn retry(&self, id: ItemId, budget: Option<f64>) -> Result<()> {
        self.recover().await;
        let item = self
            .store
            .change(id, |item| item.retry(Micros::from_usd(budget.unwrap_or(0.0))))
            .await?;
        let allowance = toolmend_fixer::allowance(&self.toolbox.config().settings, &item).item;
        self.announce(&item);
        say!(
            "It has spent {} of {allowance}; --budget adds to that.",
            self.store.spent_on(id).await?
        );
        Ok(())
    }

    pub(super) async fn fix(&self, id: ItemId, patch: Option<&Path>, force: bool) -> Result<bool> {
        self.store.item(id).await?;
        let item = match patch {
            Some(path) => {
                let patch = read_input(path)?;
                self.repairs().await?.apply_patch(id, &patch, force).await?
            }
            None => {
                let fixer = Fixer::configured(&self.toolbox.config())?;
                self.repairs().await?.attempt_now(id, &fixer).await?
            }
        };
        self.conclude(&item).await
    }

    pub(super) async fn rollback(&self, id: ItemId) -> Result<()> {
        let item = self.repairs().await?.roll_back(id).await?;
        say!("{id} is {}:\n{}", coloured(item.status), indented(&item.reason));
        Ok(())
    }

    pub(super) fn announce(&self, item: &Item) {
        say!("{} is {}. {}", item.id, coloured(item.status), self.next_step(item));
    }

    /// Says how an attempt ended, and whether its fix is live.
    async fn conclude(&self, item: &Item) -> Result<bool> {
        let last = self
            .store
            .attempts(item.id)
            .await?
            .pop()
            .filter(|attempt| item.reason.contains(&attempt.reason));
        if let Some(outcome) = last.and_then(|attempt| attempt.outcome) {
            say!("Outcome: {outcome}");
        }
        say!("{}", indented(&item.reason));
        self.announce(item);
        toolmend_fixer::tidy(&self.toolbox)?;
        Ok(item.status == Status::Resolved)
    }
}

pub(super) fn held_fix(attempts: &[Attempt]) -> Option<&Attempt> {
    attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Held))
}

pub(super) fn print_holds(held: &Attempt) -> Result<()> {
    let receipt: Receipt = serde_json::from_value(held.receipt.clone().unwrap_or_default())?;
    say!("{} was held because:", held.item);
    receipt.holds.iter().for_each(|hold| say!("  - {}", one_line(hold, 2000)));
    Ok(())
}
