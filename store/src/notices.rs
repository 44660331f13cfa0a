//! What `notify` has yet to send. A notice is stored with the change that it tells of.

use sqlx::SqliteConnection;
use toolmend_core::notice::Notice;
use toolmend_core::{ItemId, Receiver};

use crate::{Result, Store, now, rows};

const KEPT_NOTICES: i64 = 1000;

/// Before each further try of a notice that never left, as when the network is away.
const RETRY_SECONDS: [i64; 6] = [2, 10, 60, 300, 900, 1800];

pub struct DueNotice {
    pub notice: Notice,
    number: i64,
    failed_tries: usize,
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
    /// The oldest that this receiver has not been sent, unless it has to wait.
    pub async fn due_notice(&self, receiver: Receiver) -> Result<Option<DueNotice>> {
        let query = "SELECT notices.id, failed_tries, event, item, title, branch
            FROM receivers JOIN notices ON notices.id > last_notice JOIN items ON items.id = item
            WHERE name = ? AND receivers.not_before <= ? ORDER BY notices.id LIMIT 1";
        let query = sqlx::query_as(query).bind(receiver.to_string()).bind(now());
        let found: Option<(_, u32, String, _, _, _)> =
            query.fetch_optional(self.pool().await?).await?;
        let Some((number, tries, event, item, title, branch)) = found else { return Ok(None) };
        let notice = Notice { event: rows::parse(&event)?, id: ItemId(item), title, branch };
        Ok(Some(DueNotice { notice, number, failed_tries: tries as usize }))
    }

    /// It counts as sent from now on, so that no crash sends it twice.
    pub async fn begin_delivery(&self, receiver: Receiver, due: &DueNotice) -> Result<()> {
        let update = sqlx::query("UPDATE receivers SET last_notice = ? WHERE name = ?");
        update.bind(due.number).bind(receiver.to_string()).execute(self.pool().await?).await?;
        Ok(())
    }

    pub async fn end_delivery(&self, to: Receiver, due: DueNotice, how: Delivery) -> Result<()> {
        let (failure, pause) = match how {
            Delivery::Made => (None, None),
            Delivery::Failed(problem) => (Some(problem), None),
            Delivery::NeverLeft(problem) => (Some(problem), RETRY_SECONDS.get(due.failed_tries)),
        };
        sqlx::query(
            "UPDATE receivers SET last_notice = ?, failed_tries = ?, not_before = ?, failure = ?,
                failed_at = ? WHERE name = ?",
        )
        .bind(due.number - i64::from(pause.is_some()))
        .bind(pause.map_or(0, |_| due.failed_tries as i64 + 1))
        .bind(pause.map_or(0, |pause| now() + pause))
        .bind(&failure)
        .bind(failure.as_ref().map(|_| now()))
        .bind(to.to_string())
        .execute(self.pool().await?)
        .await?;
        Ok(())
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
    let insert = sqlx::query("INSERT INTO notices (event, item, branch) VALUES (?, ?, ?)");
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
