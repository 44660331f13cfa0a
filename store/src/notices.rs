//! What `notify` has yet to send. A notice is stored with the change that it tells of.

use toolmend_core::Receiver;
use toolmend_core::notice::Notice;

use crate::sql::{Connection, Row, sql};
use crate::{Result, Store, now};

const KEPT_NOTICES: i64 = 1000;

/// A notice that never left, as when the network is away, is tried again until it is so old. A
/// team's machine that was off hears of nothing older.
const RETRIED_SECONDS: i64 = 3600;

/// After this, a delivery that has not ended was cut short.
const SENDING_SECONDS: i64 = 15;

/// A receiver, and a hash of its address.
pub struct Recipient {
    pub receiver: Receiver,
    pub address: String,
}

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
    /// A team's webhook hears each event once, from any machine, and each machine's command too.
    fn name_of(&self, to: &Recipient) -> String {
        match (&self.0.team, to.receiver) {
            (None, receiver) => receiver.to_string(),
            (Some(_), Receiver::Url) => format!("url {}", to.address),
            (Some(team), Receiver::Command) => format!("command {}", team.member.machine),
        }
    }

    /// The oldest that this receiver has not been sent, unless it has to wait at this address.
    pub async fn due_notice(&self, to: &Recipient) -> Result<Option<DueNotice>> {
        let (mut connection, mut oldest) = (self.connect().await?, 0);
        if self.is_shared() {
            // It is to hear of what the command that found it has just done.
            let new = sql("INSERT INTO receivers (name, last_notice)
                SELECT $1, (SELECT coalesce(max(id), 0) FROM notices WHERE at < $2 - 60)
                WHERE NOT EXISTS (SELECT 1 FROM receivers WHERE name = $1) ON CONFLICT DO NOTHING");
            new.bind(self.name_of(to)).bind(now()).run(&mut connection).await?;
            oldest = now() - RETRIED_SECONDS;
        }
        let query = sql("SELECT notices.id, at, event, item, title, branch
            FROM receivers JOIN notices ON notices.id > last_notice JOIN items ON items.id = item
            WHERE name = $1 AND (receivers.not_before <= unixepoch() OR address != $2) AND at >= $3
            ORDER BY notices.id LIMIT 1");
        let query = query.bind(self.name_of(to)).bind(&to.address).bind(oldest);
        Ok(query.each(&mut connection, due_notice).await?.pop())
    }

    /// It counts as sent from now on, so that no crash sends it twice. False if another has begun.
    pub async fn begin_delivery(&self, to: &Recipient, due: &DueNotice) -> Result<bool> {
        let update = sql("UPDATE receivers
            SET last_notice = $2, address = $3, is_sending = 1, not_before = unixepoch() + $4
            WHERE name = $1 AND last_notice < $2 RETURNING name");
        let update = update.bind(self.name_of(to)).bind(due.number).bind(&to.address);
        Ok(update.bind(SENDING_SECONDS).first(&mut self.connect().await?).await?.is_some())
    }

    pub async fn end_delivery(&self, to: &Recipient, due: DueNotice, how: Delivery) -> Result<()> {
        let age = now() - due.at;
        let (failure, pause) = match how {
            Delivery::Made => (None, 0),
            Delivery::NeverLeft(problem) if age < RETRIED_SECONDS => {
                (Some(format!("{problem}. It will be tried again")), age.clamp(2, 300))
            }
            Delivery::Failed(problem) | Delivery::NeverLeft(problem) => (Some(problem), 0),
        };
        let update = sql("UPDATE receivers SET last_notice = $2 - $3, is_sending = 0,
                not_before = unixepoch() + $4, failure = $5, failed_at = $6
            WHERE name = $1 AND last_notice = $2");
        let update = update.bind(self.name_of(to)).bind(due.number).bind(pause > 0).bind(pause);
        update.bind(failure).bind(now()).run(&mut self.connect().await?).await
    }

    /// For a receiver that is not set, so that it starts with no backlog once it is.
    pub async fn skip_notices(&self, to: &Recipient) -> Result<()> {
        if self.is_shared() || self.due_notice(to).await?.is_none() {
            return Ok(());
        }
        let skip =
            sql("REPLACE INTO receivers (name, last_notice) SELECT $1, max(id) FROM notices");
        skip.bind(self.name_of(to)).run(&mut self.connect().await?).await
    }

    /// The latest delivery, if it failed or was cut short.
    pub async fn failed_delivery(&self, to: &Recipient) -> Result<Option<FailedDelivery>> {
        let query = sql("SELECT failure, failed_at, not_before, event, item
            FROM receivers LEFT JOIN notices
                ON id = last_notice AND is_sending = 1 AND not_before <= unixepoch()
            WHERE name = $1 AND (failure IS NOT NULL OR event IS NOT NULL)");
        let failed = |row: &Row| {
            let Some(event) = row.get::<Option<String>>("event")? else {
                return Ok(FailedDelivery {
                    problem: row.get("failure")?,
                    at: row.get("failed_at")?,
                });
            };
            let problem = format!("{event} of {}: its sender was killed", row.id("item")?);
            Ok(FailedDelivery { problem, at: row.get("not_before")? })
        };
        Ok(query.bind(self.name_of(to)).each(&mut self.connect().await?, failed).await?.pop())
    }
}

fn due_notice(row: &Row) -> Result<DueNotice> {
    let (event, id) = (row.word("event")?, row.id("item")?);
    let notice = Notice { event, id, title: row.get("title")?, branch: row.get("branch")? };
    Ok(DueNotice { notice, number: row.get("id")?, at: row.get("at")? })
}

pub(crate) async fn add(connection: &mut Connection, notice: &Notice) -> Result<()> {
    // Receivers go by the numbers, so those must be committed in order.
    connection.lock(&["notices".into()]).await?;
    let insert =
        sql("INSERT INTO notices (at, event, item, branch) VALUES ($1, $2, $3, $4) RETURNING id");
    let insert = insert.bind(now()).bind(notice.event.to_string()).bind(notice.id);
    let number: i64 =
        insert.bind(notice.branch.clone()).each(connection, |row| row.get("id")).await?[0];
    sql("DELETE FROM notices WHERE id <= $1").bind(number - KEPT_NOTICES).run(connection).await
}

/// Whether the last that was told of its item was the same. With nothing kept, that is assumed.
pub(crate) async fn is_latest(connection: &mut Connection, notice: &Notice) -> Result<bool> {
    let query = sql("SELECT event AS value FROM notices WHERE item = $1 ORDER BY id DESC LIMIT 1");
    let latest: Option<String> = query.bind(notice.id).value(connection).await?;
    Ok(latest.is_none_or(|event| event == notice.event.to_string()))
}
