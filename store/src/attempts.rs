//! The attempt log, and the ban on repeats.

use sqlx::SqliteConnection;
use sqlx::types::Json;
use toolmend_core::attempt::{Attempt, AttemptResult, Ban, Ending, Starter, Ticket, Unjudged};
use toolmend_core::item::{Event, Item};
use toolmend_core::{ItemId, Status};

use crate::queue::{apply, load};
use crate::{Result, Store, ledger, now, probation, rows};

macro_rules! select_attempts {
    ($condition:literal) => {
        sqlx::query(concat!(
            "SELECT *, (SELECT coalesce(sum(micros), 0) FROM charges
                WHERE charges.item = attempts.item AND attempt = attempts.id) AS cost
             FROM attempts WHERE ",
            $condition,
            " ORDER BY id"
        ))
    };
}

impl Store {
    /// Begins an attempt, provided that the item is still as the caller last saw it.
    pub async fn begin_attempt(
        &self,
        seen: &Item,
        starter: Starter,
        author: &str,
    ) -> Result<Ticket> {
        let mut transaction = self.begin().await?;
        let began = Event::AttemptBegan { seen: seen.seen(), starter };
        let item = apply(&mut transaction, seen.id, began).await?;
        let attempt = open_entry(&mut transaction, seen, author).await?;
        self.commit(transaction).await?;
        Ok(Ticket { item: item.id, attempt, revision: item.revision, starter })
    }

    /// Notes a running attempt's submission, or with `None` that it is not to be judged again.
    pub async fn set_unjudged(&self, ticket: &Ticket, unjudged: Option<&Unjudged>) -> Result<()> {
        let update = sqlx::query("UPDATE attempts SET unjudged = ? WHERE id = ?");
        update.bind(unjudged.map(Json)).bind(ticket.attempt).execute(self.pool().await?).await?;
        Ok(())
    }

    /// Ending an attempt twice changes nothing, so recovery may repeat it.
    pub async fn end_attempt(&self, ticket: &Ticket, result: &AttemptResult) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let Some(prior) = close_entry(&mut transaction, ticket.attempt, result).await? else {
            return load(&mut transaction, ticket.item).await;
        };
        if let Some(ban) = &result.ban {
            add_ban(&mut transaction, ticket.item, ban, &result.reason).await?;
        }
        match &result.ending {
            Ending::Landed(fix) => probation::start(&mut transaction, ticket.item, fix).await?,
            Ending::RolledBack { .. } => probation::end(&mut transaction, ticket.item).await?,
            _ => {}
        }
        let ended = Event::AttemptEnded { ticket: *ticket, prior, result: result.clone().into() };
        let item = apply(&mut transaction, ticket.item, ended).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    /// Logs a refused submission as an entry of its own. Its attempt goes on under the new ticket.
    pub async fn log_and_go_on(&self, ticket: &Ticket, refused: &AttemptResult) -> Result<Ticket> {
        let mut transaction = self.begin().await?;
        close_entry(&mut transaction, ticket.attempt, refused).await?;
        let next = "INSERT INTO attempts (item, author, prior_status, started_at, wanted_since)
            SELECT item, author, prior_status, ?, wanted_since FROM attempts WHERE id = ?";
        let next = sqlx::query(next).bind(now()).bind(ticket.attempt);
        let attempt = next.execute(&mut *transaction).await?.last_insert_rowid();
        self.commit(transaction).await?;
        Ok(Ticket { attempt, ..*ticket })
    }

    /// Applies an event that took no attempt, and logs it like one.
    pub async fn apply_and_log(
        &self,
        seen: &Item,
        event: Event,
        author: &str,
        result: &AttemptResult,
    ) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let item = apply(&mut transaction, seen.id, event).await?;
        let attempt = open_entry(&mut transaction, seen, author).await?;
        close_entry(&mut transaction, attempt, result).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    /// Ends the attempts of a process that died. The caller holds the repair lock.
    pub async fn end_abandoned_attempts(&self, result: &AttemptResult) -> Result<()> {
        for Attempt { id: attempt, item, .. } in self.running_attempts().await? {
            let revision = self.item(item).await?.revision;
            let ticket = Ticket { item, attempt, revision, starter: Starter::default() };
            self.end_attempt(&ticket, result).await?;
        }
        Ok(())
    }

    pub async fn running_attempts(&self) -> Result<Vec<Attempt>> {
        let query = select_attempts!("outcome IS NULL").try_map(rows::attempt);
        Ok(query.fetch_all(self.pool().await?).await?)
    }

    /// Oldest first.
    pub async fn attempts(&self, id: ItemId) -> Result<Vec<Attempt>> {
        let query = select_attempts!("item = ?").bind(id.0).try_map(rows::attempt);
        Ok(query.fetch_all(self.pool().await?).await?)
    }

    /// Records a draft that failed before it could reach the gate.
    pub async fn ban(&self, id: ItemId, ban: &Ban, reason: &str) -> Result<()> {
        add_ban(&mut *self.pool().await?.acquire().await?, id, ban, reason).await
    }

    /// Why this patch failed before, if it did. A rollback's ban holds for every item.
    pub async fn banned(&self, id: ItemId, ban: &Ban) -> Result<Option<String>> {
        let query = "SELECT reason FROM bans \
             WHERE fingerprint = ?2 AND (scope = '' OR (item = ?1 AND scope = ?3))";
        let query = sqlx::query_scalar(query).bind(id.0).bind(&ban.fingerprint).bind(&ban.scope);
        Ok(query.fetch_optional(self.pool().await?).await?)
    }
}

async fn add_ban(
    connection: &mut SqliteConnection,
    id: ItemId,
    ban: &Ban,
    reason: &str,
) -> Result<()> {
    let insert = sqlx::query("INSERT OR IGNORE INTO bans VALUES (?, ?, ?, ?)").bind(id.0);
    insert.bind(&ban.fingerprint).bind(&ban.scope).bind(reason).execute(connection).await?;
    Ok(())
}

async fn open_entry(connection: &mut SqliteConnection, before: &Item, author: &str) -> Result<i64> {
    let insert = "INSERT INTO attempts (item, author, prior_status, started_at, wanted_since)
        VALUES (?, ?, ?, ?, ?)";
    let insert = sqlx::query(insert).bind(before.id.0).bind(author);
    let insert = insert.bind(before.status.to_string()).bind(now()).bind(before.reopened_at);
    Ok(insert.execute(connection).await?.last_insert_rowid())
}

/// Returns the item's status before the attempt, or `None` if it had ended already.
async fn close_entry(
    connection: &mut SqliteConnection,
    attempt: i64,
    result: &AttemptResult,
) -> Result<Option<Status>> {
    ledger::refund_unsent(connection, attempt).await?;
    let prior: Vec<String> = sqlx::query_scalar(
        "UPDATE attempts SET finished_at = ?, outcome = ?, approach = ?, reason = ?, diff = ?,
            test_result = ?, git_commit = ?, receipt = ?, unjudged = iif(?, NULL, unjudged)
         WHERE id = ? AND outcome IS NULL RETURNING prior_status",
    )
    .bind(now())
    .bind(result.ending.outcome().to_string())
    .bind(&result.approach)
    .bind(&result.reason)
    .bind(&result.diff)
    .bind(&result.test_result)
    .bind(&result.commit)
    .bind(result.receipt.as_ref().map(Json))
    .bind(result.ending.is_authors())
    .bind(attempt)
    .fetch_all(connection)
    .await?;
    Ok(prior.first().map(|status| rows::parse(status)).transpose()?)
}
