//! What `notify` has yet to send. A notice is stored with the change that it tells of.

use sqlx::SqliteConnection;
use toolmend_core::notice::Notice;
use toolmend_core::{ItemId, Receiver};

use crate::{Result, Store, now, rows};

const KEPT_NOTICES: i64 = 1000;

/// A notice that never left, as when the network is away, is tried again until it is so old.
const RETRIED_SECONDS: i64 = 3600;

pub struct DueNotice {
    pub notice: Notice,
    number: i64,
    at: i64,
}

pub enum Delivery {
    Made,
    /// It may have arrived all the same, so it is not sent again.
    Failed(String),
    NeverLeft(String),
}

pub struct FailedDelivery {
    pub problem: String,
    pub at: i64,
}

impl Store {
    /// The oldest that this receiver has not been sent, unless it has to wait at this address.
    pub async fn due_notice(&self, receiver: Receiver, address: &str) -> Result<Option<DueNotice>> {
        let query = "SELECT notices.id, at, event, item, title, branch
            FROM receivers JOIN notices ON notices.id > last_notice JOIN items ON items.id = item
            WHERE name = ? AND (receivers.not_before <= ? OR address != ?)
            ORDER BY notices.id LIMIT 1";
        let query = sqlx::query_as(query).bind(receiver.to_string()).bind(now()).bind(address);
        let found: Option<(_, _, String, _, _, _)> =
            query.fetch_optional(self.pool().await?).await?;
        let Some((number, at, event, item, title, branch)) = found else { return Ok(None) };
        let notice = Notice { event: rows::parse(&event)?, id: ItemId(item), title, branch };
        Ok(Some(DueNotice { notice, number, at }))
    }

    /// It counts as sent from now on, so that no crash sends it twice.
    pub async fn begin_delivery(&self, to: Receiver, address: &str, due: &DueNotice) -> Result<()> {
        let update =
            "UPDATE receivers SET last_notice = ?, address = ?, is_sending = 1 WHERE name = ?";
        let update = sqlx::query(update).bind(due.number).bind(address).bind(to.to_string());
        update.execute(self.pool().await?).await?;
        Ok(())
    }

    pub async fn end_delivery(&self, to: Receiver, due: DueNotice, how: Delivery) -> Result<()> {
        let age = now() - due.at;
        let (failure, pause) = match how {
            Delivery::Made => (None, None),
            Delivery::NeverLeft(problem) if age < RETRIED_SECONDS => {
                (Some(format!("{problem}. It will be tried again")), Some(age.clamp(2, 300)))
            }
            Delivery::Failed(problem) | Delivery::NeverLeft(problem) => (Some(problem), None),
        };
        sqlx::query(
            "UPDATE receivers SET last_notice = ?, is_sending = 0, not_before = ?, failure = ?,
                failed_at = ? WHERE name = ?",
        )
        .bind(due.number - i64::from(pause.is_some()))
        .bind(pause.map_or(0, |pause| now() + pause))
        .bind(&failure)
        .bind(failure.as_ref().map(|_| now()))
        .bind(to.to_string())
        .execute(self.pool().await?)
        .await?;
        Ok(())
    }

    /// A delivery that has begun and not ended. If no process is at it, it was cut short.
    pub async fn unended_delivery(&self, receiver: Receiver) -> Result<Option<FailedDelivery>> {
        let query = "SELECT event, item, at FROM receivers JOIN notices ON id = last_notice
            WHERE name = ? AND is_sending";
        let query = sqlx::query_as::<_, (String, _, _)>(query).bind(receiver.to_string());
        Ok(query.fetch_optional(self.pool().await?).await?.map(|(event, item, at)| {
            let problem = format!("{event} of {}: its sender was killed", ItemId(item));
            FailedDelivery { problem, at }
        }))
    }

    /// For a receiver that is not set, so that it starts with no backlog once it is.
    pub async fn skip_notices(&self, receiver: Receiver) -> Result<()> {
        let skip = "REPLACE INTO receivers (name, last_notice)
            SELECT ?, coalesce(max(id), 0) FROM notices";
        sqlx::query(skip).bind(receiver.to_string()).execute(self.pool().await?).await?;
        Ok(())
    }

    /// The latest delivery, if it failed.
    pub async fn failed_delivery(&self, receiver: Receiver) -> Result<Option<FailedDelivery>> {
        let query = "SELECT failure, failed_at FROM receivers WHERE name = ? AND failure NOT NULL";
        let query = sqlx::query_as(query).bind(receiver.to_string());
        let found = query.fetch_optional(self.pool().await?).await?;
        Ok(found.map(|(problem, at)| FailedDelivery { problem, at }))
    }
}

pub(crate) async fn add(connection: &mut SqliteConnection, notice: &Notice) -> Result<()> {
    let insert = sqlx::query("INSERT INTO notices (at, event, item, branch) VALUES (?, ?, ?, ?)")
        .bind(now());
    let insert = insert.bind(notice.event.to_string()).bind(notice.id.0).bind(&notice.branch);
    let number = insert.execute(&mut *connection).await?.last_insert_rowid();
    let trim = sqlx::query("DELETE FROM notices WHERE id <= ?");
    trim.bind(number - KEPT_NOTICES).execute(connection).await?;
    Ok(())
}

/// Whether the last that was told of its item was the same. With nothing kept, that is assumed.
pub(crate) async fn is_latest(connection: &mut SqliteConnection, notice: &Notice) -> Result<bool> {
    let query = "SELECT event = ? FROM notices WHERE item = ? ORDER BY id DESC LIMIT 1";
    let query = sqlx::query_scalar(query).bind(notice.event.to_string()).bind(notice.id.0);
    Ok(query.fetch_optional(connection).await?.unwrap_or(true))
}
