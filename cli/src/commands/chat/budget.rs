//! What a chat may spend. No request leaves unless its worst case fits the chat's cap and the day's.

use anyhow::{Result, bail};
use toolmend_core::money::{Micros, Shortfall};
use toolmend_model::{
    Client, Conversation, Meter, ModelError, ModelReply, Reservation, Unaffordable,
};
use toolmend_store::{Charge, Spender};

use crate::commands::App;

const MOST_OUTPUT_TOKENS: u64 = 8000;

pub struct ChatBudget {
    app: App,
    pub cap: Micros,
    pub spent: Micros,
}

impl ChatBudget {
    pub fn new(app: App, cap: Micros) -> Self {
        Self { app, cap, spent: Micros(0) }
    }

    pub async fn reserve(
        &mut self,
        client: &Client,
        conversation: &Conversation,
    ) -> Result<Reservation> {
        let meter = self.meter();
        match meter.reserve(client, conversation, MOST_OUTPUT_TOKENS).await? {
            Ok(reservation) => {
                self.spent.0 += reservation.charge.amount.0;
                Ok(reservation)
            }
            Err(Unaffordable { shortfall: Shortfall::Own { spent }, least }) => bail!(
                "the next request could cost {least}, and {} is left of this chat's cap of {}. \
                 Start a chat with a higher --budget",
                self.cap.less(spent),
                self.cap
            ),
            Err(Unaffordable { shortfall: Shortfall::Daily { spent }, least }) => bail!(
                "the next request could cost {least}, and {} is left of today's cap of {}. \
                 Raise `budget.daily_usd`, or wait until midnight UTC",
                meter.allowance.daily.less(spent),
                meter.allowance.daily
            ),
        }
    }

    /// Lowers a charge to the real cost. If the ledger fails, the worst case stands.
    pub async fn settle(
        &mut self,
        charge: Charge,
        client: &Client,
        answered: &Result<ModelReply, ModelError>,
    ) {
        let reserved = charge.amount;
        match self.meter().settle(charge, client, answered).await {
            Ok(cost) => self.spent.0 += cost.0 - reserved.0,
            Err(error) => tracing::warn!("{error}"),
        }
    }

    fn meter(&self) -> Meter<'_> {
        let allowance = self.app.toolbox.config().settings.budget.with_own_cap(self.cap);
        Meter { store: &self.app.store, spender: Spender::Other { spent: self.spent }, allowance }
    }
}
