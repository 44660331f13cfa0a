//! The attempt log, and the ban on repeats.

use toolmend_core::attempt::{Attempt, AttemptResult, Ban, Ending, Starter, Ticket, Unjudged};
use toolmend_core::item::{Denied, Event, Item, Why};
use toolmend_core::{ItemId, Status};

use crate::queue::{apply, lock};
use crate::sql::{Connection, json, sql};
use crate::team::Preferred;
use crate::{Error, Result, Store, is_unsent, ledger, now, rows, team};

macro_rules! attempts_where {
    ($condition:literal) => {
        concat!(
            "SELECT *, (SELECT CAST(coalesce(sum(micros), 0) AS BIGINT) FROM charges
                WHERE charges.item = attempts.item AND attempt = attempts.id) AS cost
             FROM attempts WHERE ",
            $condition,
            " ORDER BY id"
        )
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
        team::check_is_held(&mut transaction, seen.id).await?;
        let attempt = open_entry(&mut transaction, seen, author).await?;
        self.commit(transaction).await?;
        Ok(Ticket { item: item.id, attempt, revision: item.revision, starter })
    }

    /// Notes a running attempt's submission, or with `None` that it is not to be judged again.
    pub async fn set_unjudged(&self, ticket: &Ticket, unjudged: Option<&Unjudged>) -> Result<()> {
        let preferred = unjudged.map_or(Preferred::ItsReporters, |_| Preferred::ThisMachine);
        self.prefer(ticket.item, preferred).await?;
        let update = sql("UPDATE attempts SET unjudged = $1 WHERE id = $2");
        update.bind(unjudged.map(json)).bind(ticket.attempt).run(&mut self.connect().await?).await
    }

    /// Whether its item still wants it, and no other machine has taken that over.
    pub async fn is_wanted(&self, ticket: &Ticket) -> Result<bool> {
        let item = self.item(ticket.item).await?;
        Ok(item.still_wants(ticket.revision)
            && is_running(&mut self.connect().await?, ticket).await?)
    }

    /// From here on the fix cannot be withdrawn. An attempt that has been ended lands nothing.
    pub async fn begin_landing(&self, ticket: &Ticket) -> Result<()> {
        let mut transaction = self.begin().await?;
        apply(&mut transaction, ticket.item, Event::LandingBegan { ticket: *ticket }).await?;
        check_is_running(&mut transaction, ticket).await?;
        self.commit(transaction).await
    }

    /// Ending an attempt twice changes nothing, so recovery may repeat it.
    pub async fn end_attempt(&self, ticket: &Ticket, result: &AttemptResult) -> Result<Item> {
        match &result.ending {
            Ending::Landed(fix) => self.start_probation(ticket.item, &fix.swaps).await?,
            Ending::RolledBack { .. } => self.end_probation(ticket.item).await?,
            _ => {}
        }
        let mut transaction = self.begin().await?;
        let before = lock(&mut transaction, ticket.item).await?;
        let Some(prior) = close_entry(&mut transaction, ticket.attempt, result).await? else {
            return Ok(before);
        };
        if let Some(ban) = &result.ban {
            add_ban(&mut transaction, ticket.item, ban, &result.reason).await?;
        }
        let ended = Event::AttemptEnded { ticket: *ticket, prior, result: result.clone().into() };
        let item = apply(&mut transaction, ticket.item, ended).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    /// Logs a refused submission as an entry of its own. Its attempt goes on under the new ticket.
    pub async fn log_and_go_on(&self, ticket: &Ticket, refused: &AttemptResult) -> Result<Ticket> {
        let mut transaction = self.begin().await?;
        lock(&mut transaction, ticket.item).await?;
        check_is_running(&mut transaction, ticket).await?;
        close_entry(&mut transaction, ticket.attempt, refused).await?;
        let next = sql(
            "INSERT INTO attempts (item, author, person, prior_status, started_at, wanted_since)
            SELECT item, author, person, prior_status, $1, wanted_since FROM attempts WHERE id = $2
            RETURNING id",
        );
        let next = next.bind(now()).bind(ticket.attempt);
        let attempt = next.each(&mut transaction, |row| row.get("id")).await?[0];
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

    /// The running attempts, but for those on a teammate's machine that is alive. Under the repair
    /// lock, they are all of a process that died.
    pub async fn possibly_abandoned_attempts(&self) -> Result<Vec<Attempt>> {
        let query = sql(attempts_where!("outcome IS NULL")).on_postgres(attempts_where!(
            "outcome IS NULL AND (SELECT has_run_out(lease_until) OR lease_holder = $1
                FROM items WHERE items.id = item)"
        ));
        let machine = self.0.team.as_ref().map(|team| team.member.machine.clone());
        query.bind(machine).each(&mut self.connect().await?, rows::attempt).await
    }

    /// The caller holds the repair lock.
    pub async fn end_abandoned_attempts(&self, result: &AttemptResult) -> Result<()> {
        for Attempt { item, .. } in self.possibly_abandoned_attempts().await? {
            match self.take_over(item, result).await {
                Err(Error::Held { .. }) => {}
                lease => lease?.release().await,
            }
        }
        Ok(())
    }

    pub(crate) async fn end_attempts_of(&self, item: ItemId, result: &AttemptResult) -> Result<()> {
        let query = sql("SELECT id FROM attempts WHERE item = $1 AND outcome IS NULL").bind(item);
        let running = query.each(&mut self.connect().await?, |row| row.get("id")).await?;
        for attempt in running {
            let revision = self.item(item).await?.revision;
            let ticket = Ticket { item, attempt, revision, starter: Starter::default() };
            self.end_attempt(&ticket, result).await?;
        }
        Ok(())
    }

    pub async fn running_attempts(&self) -> Result<Vec<Attempt>> {
        sql(attempts_where!("outcome IS NULL"))
            .each(&mut self.connect().await?, rows::attempt)
            .await
    }

    /// Oldest first.
    pub async fn attempts(&self, id: ItemId) -> Result<Vec<Attempt>> {
        if is_unsent(id) {
            return Ok(Vec::new());
        }
        sql(attempts_where!("item = $1"))
            .bind(id)
            .each(&mut self.connect().await?, rows::attempt)
            .await
    }

    /// Records a draft that failed before it could reach the gate.
    pub async fn ban(&self, id: ItemId, ban: &Ban, reason: &str) -> Result<()> {
        add_ban(&mut self.connect().await?, id, ban, reason).await
    }

    /// Why this patch failed before, if it did. A rollback's ban holds for every item.
    pub async fn banned(&self, id: ItemId, ban: &Ban) -> Result<Option<String>> {
        let query = sql("SELECT reason AS value FROM bans
            WHERE fingerprint = $2 AND (scope = '' OR (item = $1 AND scope = $3))");
        query
            .bind(id)
            .bind(&ban.fingerprint)
            .bind(&ban.scope)
            .value(&mut self.connect().await?)
            .await
    }
}

async fn is_running(connection: &mut Connection, ticket: &Ticket) -> Result<bool> {
    let query = sql("SELECT id FROM attempts WHERE id = $1 AND outcome IS NULL");
    Ok(query.bind(ticket.attempt).first(connection).await?.is_some())
}

/// A machine that was frozen past its lease finds its attempt ended.
pub(crate) async fn check_is_running(connection: &mut Connection, ticket: &Ticket) -> Result<()> {
    let denied = Denied { id: ticket.item, why: Why::ChangedMeanwhile };
    is_running(connection, ticket).await?.then_some(()).ok_or(denied.into())
}

pub(crate) async fn add_ban(
    connection: &mut Connection,
    id: ItemId,
    ban: &Ban,
    reason: &str,
) -> Result<()> {
    let insert = sql("INSERT INTO bans VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING").bind(id);
    insert.bind(&ban.fingerprint).bind(&ban.scope).bind(reason).run(connection).await
}

async fn open_entry(connection: &mut Connection, before: &Item, author: &str) -> Result<i64> {
    let insert =
        sql("INSERT INTO attempts (item, author, person, prior_status, started_at, wanted_since)
        VALUES ($1, $2, $3, $4, $5, $6) RETURNING id");
    let insert = insert.bind(before.id).bind(author).bind(connection.person());
    let insert = insert.bind(before.status.to_string()).bind(now()).bind(before.reopened_at);
    Ok(insert.each(connection, |row| row.get("id")).await?[0])
}

/// Returns the item's status before the attempt, or `None` if it had ended already.
async fn close_entry(
    connection: &mut Connection,
    attempt: i64,
    result: &AttemptResult,
) -> Result<Option<Status>> {
    ledger::refund_unsent(connection, attempt).await?;
    let update =
        sql("UPDATE attempts SET finished_at = $1, outcome = $2, approach = $3, reason = $4,
            diff = $5, test_result = $6, git_commit = $7, receipt = $8,
            unjudged = CASE WHEN $9 = 0 THEN unjudged END
         WHERE id = $10 AND outcome IS NULL RETURNING prior_status")
        .bind(now())
        .bind(result.ending.outcome().to_string())
        .bind(&result.approach)
        .bind(&result.reason)
        .bind(&result.diff)
        .bind(&result.test_result)
        .bind(result.commit.clone())
        .bind(result.receipt.as_ref().map(json))
        .bind(result.ending.is_authors())
        .bind(attempt);
    Ok(update.each(connection, |row| row.word("prior_status")).await?.pop())
}
