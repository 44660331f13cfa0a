//! What has been spent. Money is reserved before a request is sent, so no crash loses a charge.

use std::ops::RangeInclusive;

use sqlx::SqliteConnection;
use toolmend_core::ItemId;
use toolmend_core::attempt::Ticket;
use toolmend_core::money::{Allowance, Micros, Shortfall};

use crate::{DAY, Result, Store, now};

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
        let (spent, item, attempt) = match spender {
            Spender::Attempt(Ticket { item, attempt, .. }) => {
                (spent_on(&mut transaction, item).await?, Some(item.0), Some(attempt))
            }
            Spender::Other { spent } => (spent, None, None),
        };
        let amount = match allowance.grant(spent, spent_today(&mut transaction).await?, wanted) {
            Ok(amount) => amount,
            Err(shortfall) => return Ok(Err(shortfall)),
        };
        let insert = sqlx::query(
            "INSERT INTO charges (item, attempt, at, micros, is_sent)
             VALUES (?1, ?2, ?3, ?4, ?2 IS NULL)",
        );
        let insert = insert.bind(item).bind(attempt).bind(now()).bind(amount.0);
        let id = insert.execute(&mut *transaction).await?.last_insert_rowid();
        transaction.commit().await?;
        Ok(Ok(Charge { id, amount }))
    }

    /// An attempt's request is about to leave. Until then, the attempt's end gives the money back.
    pub async fn mark_sent(&self, charge: &Charge) -> Result<()> {
        let update = sqlx::query("UPDATE charges SET is_sent = 1 WHERE id = ?");
        update.bind(charge.id).execute(self.pool().await?).await?;
        Ok(())
    }

    /// Replaces a reservation with what the request really cost.
    pub async fn settle(&self, charge: Charge, cost: Micros) -> Result<()> {
        let update = sqlx::query("UPDATE charges SET micros = max(?, 0), is_sent = 1 WHERE id = ?");
        update.bind(cost.0).bind(charge.id).execute(self.pool().await?).await?;
        Ok(())
    }

    pub async fn spent_on(&self, id: ItemId) -> Result<Micros> {
        spent_on(&mut *self.pool().await?.acquire().await?, id).await
    }

    /// Since midnight, UTC.
    pub async fn spent_today(&self) -> Result<Micros> {
        spent_today(&mut *self.pool().await?.acquire().await?).await
    }
}

/// When the daily cap starts afresh.
pub fn next_midnight() -> i64 {
    (now() / DAY + 1) * DAY
}

pub(crate) async fn refund_unsent(connection: &mut SqliteConnection, attempt: i64) -> Result<()> {
    let update = "UPDATE charges SET micros = 0
        WHERE item = (SELECT item FROM attempts WHERE id = ?1) AND attempt = ?1 AND NOT is_sent";
    sqlx::query(update).bind(attempt).execute(connection).await?;
    Ok(())
}

async fn spent_on(connection: &mut SqliteConnection, id: ItemId) -> Result<Micros> {
    let query = sqlx::query_scalar("SELECT coalesce(sum(micros), 0) FROM charges WHERE item = ?");
    Ok(Micros(query.bind(id.0).fetch_one(connection).await?))
}

async fn spent_today(connection: &mut SqliteConnection) -> Result<Micros> {
    let query = sqlx::query_scalar("SELECT coalesce(sum(micros), 0) FROM charges WHERE at >= ?");
    Ok(Micros(query.bind(next_midnight() - DAY).fetch_one(connection).await?))
}
