//! What has been spent. Money is reserved before a request is sent, so no crash loses a charge.

use std::fmt;

use sqlx::SqliteConnection;

use crate::{ItemId, Result, Store, Ticket, now};

const DAY: i64 = 86_400;

/// Millionths of a dollar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, sqlx::Type)]
#[sqlx(transparent)]
pub struct Micros(pub i64);

impl Micros {
    pub fn from_usd(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as i64)
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if (1..10_000).contains(&self.0) { 4 } else { 2 };
        formatter.pad(&format!("${:.digits$}", self.usd()))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// For the item's whole life.
    pub item: Micros,
    pub daily: Micros,
}

/// Money that counts as spent until it is settled.
#[derive(Debug)]
pub struct Charge {
    id: i64,
    pub amount: Micros,
}

#[derive(Debug)]
pub enum Reservation {
    Granted(Charge),
    ItemSpent { spent: Micros },
    DailySpent { until: i64 },
}

impl Store {
    /// Reserves as much of `most` as both limits allow, or nothing if that is under `least`.
    pub async fn reserve(
        &self,
        ticket: &Ticket,
        allowance: Allowance,
        least: Micros,
        most: Micros,
    ) -> Result<Reservation> {
        let mut transaction = self.begin().await?;
        let spent = spent_on(&mut transaction, ticket.item).await?;
        let item_left = (allowance.item.0 - spent.0).max(0);
        let daily_left = (allowance.daily.0 - spent_today(&mut transaction).await?.0).max(0);
        if item_left < least.0 {
            return Ok(Reservation::ItemSpent { spent });
        }
        if daily_left < least.0 {
            return Ok(Reservation::DailySpent { until: midnight() + DAY });
        }
        let amount = Micros(most.0.min(item_left).min(daily_left));
        let insert =
            sqlx::query("INSERT INTO charges (item, attempt, at, micros) VALUES (?, ?, ?, ?)");
        let insert = insert.bind(ticket.item).bind(ticket.attempt).bind(now()).bind(amount);
        let id = insert.execute(&mut *transaction).await?.last_insert_rowid();
        transaction.commit().await?;
        Ok(Reservation::Granted(Charge { id, amount }))
    }

    /// Replaces a reservation with what the request really cost.
    pub async fn settle(&self, charge: Charge, cost: Micros) -> Result<()> {
        let update = sqlx::query("UPDATE charges SET micros = max(?, 0) WHERE id = ?");
        update.bind(cost).bind(charge.id).execute(self.pool().await?).await?;
        Ok(())
    }

    /// Counts spending that belongs to no item toward today's cap, until it is settled.
    pub async fn charge_to_day(&self, amount: Micros) -> Result<Charge> {
        charge_to_day(&mut *self.pool().await?.acquire().await?, amount).await
    }

    /// Like [`Self::charge_to_day`], for as much of `most` as the daily cap has left.
    pub async fn reserve_for_day(&self, daily: Micros, most: Micros) -> Result<Charge> {
        let mut transaction = self.begin().await?;
        let left = daily.0 - spent_today(&mut transaction).await?.0;
        let charge = charge_to_day(&mut transaction, Micros(most.0.min(left).max(0))).await?;
        transaction.commit().await?;
        Ok(charge)
    }

    pub async fn spent_on(&self, id: ItemId) -> Result<Micros> {
        spent_on(&mut *self.pool().await?.acquire().await?, id).await
    }

    /// Since midnight, UTC.
    pub async fn spent_today(&self) -> Result<Micros> {
        spent_today(&mut *self.pool().await?.acquire().await?).await
    }
}

fn midnight() -> i64 {
    now() / DAY * DAY
}

async fn charge_to_day(connection: &mut SqliteConnection, amount: Micros) -> Result<Charge> {
    let insert = sqlx::query("INSERT INTO charges (at, micros) VALUES (?, ?)");
    let inserted = insert.bind(now()).bind(amount).execute(connection).await?;
    Ok(Charge { id: inserted.last_insert_rowid(), amount })
}

async fn spent_on(connection: &mut SqliteConnection, id: ItemId) -> Result<Micros> {
    let query = sqlx::query_scalar("SELECT coalesce(sum(micros), 0) FROM charges WHERE item = ?");
    Ok(query.bind(id).fetch_one(connection).await?)
}

async fn spent_today(connection: &mut SqliteConnection) -> Result<Micros> {
    let query = sqlx::query_scalar("SELECT coalesce(sum(micros), 0) FROM charges WHERE at >= ?");
    Ok(query.bind(midnight()).fetch_one(connection).await?)
}
