//! What has been spent. Money is reserved before a request is sent, so no crash loses a charge.

use std::ops::RangeInclusive;

use toolmend_core::ItemId;
use toolmend_core::attempt::Ticket;
use toolmend_core::money::{Allowance, Micros, Shortfall};

use crate::attempts::check_is_running;
use crate::sql::{Connection, sql};
use crate::{DAY, Result, Store, is_unsent, now};

#[derive(Debug, Clone, Copy)]
pub enum Spender {
    /// Its item's whole life counts toward its own cap.
    Attempt(Ticket),
    /// A chat or a drill, which keeps count of its own spending.
    Other { spent: Micros },
}

/// Money that counts as spent until it is settled.
#[derive(Debug)]
pub struct Charge {
    id: i64,
    pub amount: Micros,
}

impl Store {
    /// Checks the caps and charges in one transaction, so that two spenders cannot pass one.
    pub async fn reserve(
        &self,
        spender: Spender,
        allowance: Allowance,
        wanted: RangeInclusive<Micros>,
    ) -> Result<Result<Charge, Shortfall>> {
        let mut transaction = self.begin().await?;
        if self.is_shared() {
            sql("SELECT id FROM team FOR UPDATE").run(&mut transaction).await?;
        }
        let (spent, item, attempt) = match spender {
            Spender::Attempt(ticket @ Ticket { item, attempt, .. }) => {
                check_is_running(&mut transaction, &ticket).await?;
                (spent_on(&mut transaction, item).await?, Some(item), Some(attempt))
            }
            Spender::Other { spent } => (spent, None, None),
        };
        let amount = match allowance.grant(spent, spent_today(&mut transaction).await?, wanted) {
            Ok(amount) => amount,
            Err(shortfall) => return Ok(Err(shortfall)),
        };
        let insert = sql("INSERT INTO charges (item, attempt, at, micros, is_sent)
            VALUES ($1, $2, unixepoch(), $3, $4) RETURNING id");
        let insert = insert.bind(item).bind(attempt).bind(amount.0).bind(attempt.is_none());
        let id = insert.each(&mut transaction, |row| row.get("id")).await?[0];
        self.commit(transaction).await?;
        Ok(Ok(Charge { id, amount }))
    }

    /// An attempt's request is about to leave. Until then, the attempt's end gives the money back,
    /// and after that this is false.
    pub async fn mark_sent(&self, charge: &Charge) -> Result<bool> {
        let update =
            sql("UPDATE charges SET is_sent = 1 WHERE id = $1 AND micros = $2 RETURNING id");
        let update = update.bind(charge.id).bind(charge.amount.0);
        Ok(update.first(&mut self.connect().await?).await?.is_some())
    }

    /// Replaces a reservation with what the request really cost.
    pub async fn settle(&self, charge: Charge, cost: Micros) -> Result<()> {
        let update = sql("UPDATE charges SET micros = $1, is_sent = 1 WHERE id = $2");
        update.bind(cost.0.max(0)).bind(charge.id).run(&mut self.connect().await?).await
    }

    pub async fn spent_on(&self, id: ItemId) -> Result<Micros> {
        if is_unsent(id) {
            return Ok(Micros(0));
        }
        spent_on(&mut self.connect().await?, id).await
    }

    /// Since midnight, UTC.
    pub async fn spent_today(&self) -> Result<Micros> {
        spent_today(&mut self.connect().await?).await
    }
}

/// When the daily cap starts afresh.
pub fn next_midnight() -> i64 {
    (now() / DAY + 1) * DAY
}

pub(crate) async fn refund_unsent(connection: &mut Connection, attempt: i64) -> Result<()> {
    let update = sql("UPDATE charges SET micros = 0
        WHERE item = (SELECT item FROM attempts WHERE id = $1) AND attempt = $1 AND is_sent = 0");
    update.bind(attempt).run(connection).await
}

async fn spent_on(connection: &mut Connection, id: ItemId) -> Result<Micros> {
    let query = sql(
        "SELECT CAST(coalesce(sum(micros), 0) AS BIGINT) AS value FROM charges WHERE item = $1",
    );
    Ok(Micros(query.bind(id).value(connection).await?.unwrap_or(0)))
}

/// By the store's clock, on which a team's machines agree.
async fn spent_today(connection: &mut Connection) -> Result<Micros> {
    let query = sql("SELECT CAST(coalesce(sum(micros), 0) AS BIGINT) AS value FROM charges
        WHERE at >= unixepoch() / $1 * $1");
    Ok(Micros(query.bind(DAY).value(connection).await?.unwrap_or(0)))
}
