//! Reports on their way to a team's store. Each has a UUID, so one that is sent twice counts once.

use toolmend_core::evidence::Report;
use toolmend_core::fault::Fault;
use toolmend_core::item::Item;
use toolmend_core::{ItemId, Origin};

use crate::aliases::UNSENT;
use crate::filing::{self, Filed, new_uuid};
use crate::queue::lock;
use crate::sql::{Row, json, sql};
use crate::{Error, Result, Store, now};

const MAX_UNSENT: i64 = 100_000;

/// Sent at one go, so that a long backlog delays nothing else.
const BATCH: i64 = 200;

struct Unsent {
    id: ItemId,
    uuid: String,
    at: i64,
    report: Report,
}

impl Unsent {
    fn of(row: &Row) -> Result<Self> {
        let report = row.json("report")?.ok_or_else(|| Error::unreadable("it has no report"))?;
        let id = ItemId(UNSENT + row.get::<i64>("id")?);
        Ok(Self { id, uuid: row.get("uuid")?, at: row.get("at")?, report })
    }

    fn as_item(&self) -> Item {
        Item::new(self.id, self.uuid.clone(), &self.report, self.at)
    }
}

impl Store {
    pub(crate) async fn file_for_team(&self, report: &Report) -> Result<Filed> {
        let (report, uuid) =
            (Report { by: self.person().map(str::to_owned), ..report.clone() }, new_uuid());
        match self.send(&report, &uuid, None).await {
            // The commit may have been made all the same.
            Err(Error::Away(_) | Error::Database(_)) => self.keep(&report, &uuid).await,
            filed => filed,
        }
    }

    async fn keep(&self, report: &Report, uuid: &str) -> Result<Filed> {
        if self.unsent_count().await? >= MAX_UNSENT {
            let problem = format!("{MAX_UNSENT} reports are waiting for the team's store");
            return Err(Fault::setup(problem, "`toolmend status` says why it is away").into());
        }
        // A defect may recur with every call.
        let defect = report.keys.last().filter(|_| report.origin == Origin::Defect).cloned();
        let insert = sql("INSERT INTO outbox (uuid, at, defect, report) VALUES ($1, $2, $3, $4)
            ON CONFLICT (defect) DO UPDATE SET defect = defect RETURNING *");
        let insert = insert.bind(uuid).bind(now()).bind(defect).bind(json(report));
        let kept = insert.each(&mut self.connect_to_file().await?, Unsent::of).await?.remove(0);
        self.pool().await?;
        Ok(Filed { item: kept.as_item(), duplicate: kept.uuid != uuid })
    }

    /// `made_at` is given for a report that has waited.
    async fn send(&self, report: &Report, uuid: &str, made_at: Option<i64>) -> Result<Filed> {
        let team = self.0.team.as_ref().expect("only a team has an outbox");
        let mut transaction = self.begin().await?;
        let mut arrived = Vec::new();
        if made_at.is_some() {
            transaction.lock(&[uuid.to_owned()]).await?;
            let query = sql("SELECT item FROM arrivals WHERE uuid = $1").bind(uuid);
            arrived = query.each(&mut transaction, |row| row.id("item")).await?;
        }
        let filed = match arrived.pop() {
            Some(id) => Filed { item: lock(&mut transaction, id).await?, duplicate: true },
            None => {
                let had_fix = |item: &Item| {
                    made_at.is_none_or(|at| at > item.updated_at) && (team.member.serves)(item)
                };
                let filed =
                    filing::file(&mut transaction, report, uuid.to_owned(), &had_fix).await?;
                let note = sql("INSERT INTO arrivals (uuid, item) VALUES ($1, $2)");
                note.bind(uuid).bind(filed.item.id).run(&mut transaction).await?;
                filed
            }
        };
        self.commit(transaction).await?;
        if report.evidence.is_some() {
            self.confirm_later(&filed.item).await?;
        }
        Ok(filed)
    }

    /// Sends what has waited, oldest first. It does nothing without a team.
    pub async fn send_outbox(&self) -> Result<()> {
        let Some(team) = &self.0.team else { return Ok(()) };
        let mut after = 0;
        loop {
            let query = sql("SELECT * FROM outbox WHERE id > $1 ORDER BY id LIMIT $2")
                .bind(after)
                .bind(BATCH);
            let waiting = query.each(&mut self.connect_to_file().await?, Unsent::of).await?;
            if waiting.is_empty() {
                return Ok(());
            }
            for Unsent { id, uuid, at, report } in waiting {
                after = id.0 - UNSENT;
                let item = match self.send(&report, &uuid, Some(at)).await {
                    Ok(filed) => filed.item.id,
                    // The item that it duplicates takes no more.
                    Err(Error::Denied(denied)) => denied.id,
                    Err(away @ Error::Away(_)) => return Err(away),
                    Err(error) => {
                        tracing::debug!("{id} stays in the outbox: {error}");
                        continue;
                    }
                };
                self.add_alias(&team.id().await?, id.0, item).await?;
                let delete = sql("DELETE FROM outbox WHERE id = $1").bind(after);
                delete.run(&mut self.connect_to_file().await?).await?;
            }
        }
    }

    pub async fn unsent_count(&self) -> Result<i64> {
        let query = sql("SELECT count(*) AS value FROM outbox");
        Ok(query.value(&mut self.connect_to_file().await?).await?.unwrap_or(0))
    }

    pub(crate) async fn unsent_item(&self, id: ItemId) -> Result<Option<Item>> {
        let query = sql("SELECT * FROM outbox WHERE id = $1").bind(id.0 - UNSENT);
        let found = query.each(&mut self.connect_to_file().await?, Unsent::of).await?;
        Ok(found.first().map(Unsent::as_item))
    }
}
