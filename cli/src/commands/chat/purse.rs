//! What a chat may spend. No request leaves unless its worst case fits the chat's cap and the day's.

use anyhow::{Result, ensure};
use toolmend_store::{Charge, Micros};

use crate::commands::App;

/// A reply with less room than this is not worth paying for.
const LEAST_OUTPUT_TOKENS: u64 = 512;
const MOST_OUTPUT_TOKENS: u64 = 8000;

pub struct Purse {
    app: App,
    pub cap: Micros,
    pub spent: Micros,
}

impl Purse {
    pub fn new(app: App, cap: Micros) -> Self {
        Self { app, cap, spent: Micros(0) }
    }

    /// Charges a request's worst case, and returns the output cap that this pays for.
    pub async fn reserve(&mut self, (input, per_token): (Micros, f64)) -> Result<(Charge, u64)> {
        let with_output = |tokens: u64| Micros(input.0 + (tokens as f64 * per_token).ceil() as i64);
        let least = with_output(LEAST_OUTPUT_TOKENS);
        let daily = Micros::from_usd(self.app.toolbox.config().settings.budget.daily_usd);
        let left = Micros((self.cap.0 - self.spent.0).max(0));
        let left_today = Micros((daily.0 - self.app.store.spent_today().await?.0).max(0));
        ensure!(
            least <= left,
            "the next request could cost {least}, and {left} is left of this chat's cap of {}. \
             Start a chat with a higher --budget",
            self.cap
        );
        ensure!(
            least <= left_today,
            "the next request could cost {least}, and {left_today} is left of today's cap of \
             {daily}. Raise `budget.daily_usd`, or wait until midnight UTC"
        );

        let amount = with_output(MOST_OUTPUT_TOKENS).min(left).min(left_today);
        let max_tokens = match per_token {
            0.0 => MOST_OUTPUT_TOKENS,
            _ => MOST_OUTPUT_TOKENS.min(((amount.0 - input.0) as f64 / per_token) as u64),
        };
        let charge = self.app.store.charge_to_day(amount).await?;
        self.spent.0 += amount.0;
        Ok((charge, max_tokens))
    }

    /// Lowers a charge to the real cost. If the ledger fails, the day keeps the worst case.
    pub async fn settle(&mut self, charge: Charge, cost: Micros) {
        self.spent.0 += cost.0 - charge.amount.0;
        if let Err(error) = self.app.store.settle(charge, cost).await {
            tracing::warn!("{error}");
        }
    }
}
