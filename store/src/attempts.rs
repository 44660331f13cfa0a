//! The attempt log, and the ban on repeats.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::SqliteConnection;

use crate::journal::start_probation;
use crate::queue::{load, save};
use crate::{Error, Item, ItemId, Micros, Outcome, Probation, Result, Status, Store, now};

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Attempt {
    pub id: i64,
    pub item: ItemId,
    /// A model's name, or the command that a person ran.
    pub author: String,
    pub prior_status: Status,
    pub started_at: i64,
    pub finished_at: Option<i64>,
    /// `None` while it runs.
    pub outcome: Option<Outcome>,
    pub approach: String,
    pub reason: String,
    pub diff: String,
    pub test_result: String,
    pub git_commit: Option<String>,
    pub receipt: Option<Value>,
    pub cost: Micros,
}

/// A running attempt, and the state of the item that it began from.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    pub item: ItemId,
    pub attempt: i64,
    revision: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ban {
    pub fingerprint: String,
    /// The evidence and base that it holds for. Empty means all.
    pub scope: String,
}

/// Where an item goes when an attempt ends, unless it was withdrawn or changed meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Next {
    Settle(Status),
    /// Back to where it was, not to start before this time.
    Requeue {
        not_before: i64,
    },
    /// Into the queue again after a fix was undone.
    Reopen,
}

/// Everything that the end of an attempt records, in one transaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub next: Next,
    /// Whether it counts toward `max_attempts`.
    pub counts: bool,
    pub approach: String,
    pub reason: String,
    pub diff: String,
    pub test_result: String,
    pub commit: Option<String>,
    pub receipt: Option<Value>,
    pub ban: Option<Ban>,
    pub probations: Vec<Probation>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        let next = match outcome {
            Outcome::Resolved => Next::Settle(Status::Resolved),
            Outcome::Held => Next::Settle(Status::NeedsReview),
            Outcome::GaveUp | Outcome::OverBudget => Next::Settle(Status::Stalled),
            Outcome::RolledBack => Next::Reopen,
            _ => Next::Requeue { not_before: 0 },
        };
        Self {
            outcome,
            next,
            counts: !matches!(outcome, Outcome::Interrupted | Outcome::RolledBack),
            approach: String::new(),
            reason: reason.into(),
            diff: String::new(),
            test_result: String::new(),
            commit: None,
            receipt: None,
            ban: None,
            probations: Vec::new(),
        }
    }
}

impl Ticket {
    fn is_current(&self, item: &Item) -> bool {
        item.status == Status::InProgress && item.revision == self.revision
    }
}

macro_rules! select_attempts {
    ($condition:literal) => {
        concat!(
            "SELECT *, (SELECT coalesce(sum(micros), 0) FROM charges
                WHERE charges.item = attempts.item AND attempt = attempts.id) AS cost
             FROM attempts WHERE ",
            $condition,
            " ORDER BY id"
        )
    };
}

impl Store {
    /// Marks an item `in_progress`, provided that it is still as the caller last saw it.
    pub async fn begin_attempt(&self, seen: &Item, author: &str) -> Result<Ticket> {
        let mut transaction = self.begin().await?;
        let mut item = load(&mut transaction, seen.id).await?;
        if (item.status, item.revision) != (seen.status, seen.revision) {
            return Err(Error::NotAllowed(format!(
                "{} changed meanwhile. Look at it again",
                item.id
            )));
        }
        let insert =
            "INSERT INTO attempts (item, author, prior_status, started_at) VALUES (?, ?, ?, ?)";
        let insert = sqlx::query(insert).bind(item.id).bind(author).bind(item.status).bind(now());
        let attempt = insert.execute(&mut *transaction).await?.last_insert_rowid();
        item.set_status(Status::InProgress, "");
        save(&mut transaction, &mut item).await?;
        self.commit(transaction).await?;
        Ok(Ticket { item: item.id, attempt, revision: item.revision })
    }

    /// False once the item has been withdrawn, rejected or changed.
    pub async fn is_wanted(&self, ticket: &Ticket) -> Result<bool> {
        Ok(ticket.is_current(&self.item(ticket.item).await?))
    }

    /// The point after which a fix cannot be withdrawn. False if it already was.
    pub async fn begin_landing(&self, ticket: &Ticket) -> Result<bool> {
        let claim = |item: &mut Item| {
            item.landing = ticket.is_current(item);
            Ok(())
        };
        Ok(self.change(ticket.item, claim).await?.landing)
    }

    /// Ending an attempt twice changes nothing, so recovery may repeat it.
    pub async fn end_attempt(&self, ticket: &Ticket, ending: &Ending) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let mut item = load(&mut transaction, ticket.item).await?;
        if let Some(prior) = record(&mut transaction, ticket, ending).await? {
            item.landing = false;
            item.attempts_used += i64::from(ending.counts);
            if ticket.is_current(&item) {
                advance(&mut item, prior, ending);
            }
            save(&mut transaction, &mut item).await?;
        }
        self.commit(transaction).await?;
        Ok(item)
    }

    /// Ends the attempts of a process that died. The caller holds the repair lock.
    pub async fn end_abandoned_attempts(&self) -> Result<()> {
        for attempt in self.running_attempts().await? {
            let revision = self.item(attempt.item).await?.revision;
            let ticket = Ticket { item: attempt.item, attempt: attempt.id, revision };
            let ending = Ending::new(Outcome::Interrupted, "toolmend stopped during the attempt");
            self.end_attempt(&ticket, &ending).await?;
        }
        Ok(())
    }

    pub async fn running_attempts(&self) -> Result<Vec<Attempt>> {
        Ok(sqlx::query_as(select_attempts!("outcome IS NULL"))
            .fetch_all(self.pool().await?)
            .await?)
    }

    /// Oldest first.
    pub async fn attempts(&self, id: ItemId) -> Result<Vec<Attempt>> {
        Ok(sqlx::query_as(select_attempts!("item = ?"))
            .bind(id)
            .fetch_all(self.pool().await?)
            .await?)
    }

    /// Records a draft that failed before it could reach the gate.
    pub async fn ban(&self, id: ItemId, ban: &Ban, reason: &str) -> Result<()> {
        add_ban(&mut *self.pool().await?.acquire().await?, id, ban, reason).await
    }

    /// Why this patch failed before, if it did.
    pub async fn banned(&self, id: ItemId, ban: &Ban) -> Result<Option<String>> {
        let query =
            "SELECT reason FROM bans WHERE item = ? AND fingerprint = ? AND scope IN (?, '')";
        let query = sqlx::query_scalar(query).bind(id).bind(&ban.fingerprint).bind(&ban.scope);
        Ok(query.fetch_optional(self.pool().await?).await?)
    }
}

async fn add_ban(
    connection: &mut SqliteConnection,
    id: ItemId,
    ban: &Ban,
    reason: &str,
) -> Result<()> {
    let insert = sqlx::query("INSERT OR IGNORE INTO bans VALUES (?, ?, ?, ?)").bind(id);
    insert.bind(&ban.fingerprint).bind(&ban.scope).bind(reason).execute(connection).await?;
    Ok(())
}

/// Returns the item's status before the attempt, or `None` if it had ended already.
async fn record(
    connection: &mut SqliteConnection,
    ticket: &Ticket,
    ending: &Ending,
) -> Result<Option<Status>> {
    let prior: Vec<Status> = sqlx::query_scalar(
        "UPDATE attempts SET finished_at = ?, outcome = ?, approach = ?, reason = ?, diff = ?,
            test_result = ?, git_commit = ?, receipt = ?
         WHERE id = ? AND outcome IS NULL RETURNING prior_status",
    )
    .bind(now())
    .bind(ending.outcome)
    .bind(&ending.approach)
    .bind(&ending.reason)
    .bind(&ending.diff)
    .bind(&ending.test_result)
    .bind(&ending.commit)
    .bind(&ending.receipt)
    .bind(ticket.attempt)
    .fetch_all(&mut *connection)
    .await?;
    let Some(&prior) = prior.first() else { return Ok(None) };

    if let Some(ban) = &ending.ban {
        add_ban(connection, ticket.item, ban, &ending.reason).await?;
    }
    if ending.outcome == Outcome::RolledBack {
        let end = sqlx::query("DELETE FROM probations WHERE item = ?");
        end.bind(ticket.item).execute(&mut *connection).await?;
    }
    for probation in &ending.probations {
        start_probation(connection, probation).await?;
    }
    Ok(Some(prior))
}

fn advance(item: &mut Item, prior: Status, ending: &Ending) {
    match ending.next {
        Next::Settle(status) => item.set_status(status, &ending.reason),
        Next::Requeue { not_before } => {
            item.set_status(prior, &ending.reason);
            item.not_before = not_before;
        }
        Next::Reopen => {
            item.reopened_at = Some(now());
            item.approved = false;
            item.set_status(Status::Reopened, &ending.reason);
        }
    }
    if ending.outcome == Outcome::Resolved {
        item.resolution_notes.clone_from(&ending.approach);
    }
}
