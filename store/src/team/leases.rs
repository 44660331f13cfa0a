//! One machine at a time works on an item. It holds a lease, which ends when it stops renewing it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;
use toolmend_core::ItemId;
use toolmend_core::attempt::AttemptResult;
use toolmend_core::item::{Denied, Item, Why};

use super::{RUNTIME, Team};
use crate::filing::new_uuid;
use crate::sql::{Connection, News, Row, json, sql};
use crate::{Error, Result, Store, aliases, now, rows};

const LEASE_SECONDS: i64 = 15;
const RENEWAL: Duration = Duration::from_secs(3);

/// A watcher that has not said so for this long is gone.
const PRESENT_SECONDS: i64 = 20;

/// Without a team it is nothing: the repair lock is enough.
pub struct Lease(Option<Held>);

struct Held {
    store: Store,
    item: ItemId,
    token: String,
    renewing: AbortHandle,
}

/// The machine that gets an item, for as long as it watches and can repair.
pub(crate) enum Preferred {
    ThisMachine,
    /// If its call needs their files.
    ItsReporters,
    Any,
}

/// A machine that is watching.
pub struct Teammate {
    pub person: String,
    pub can_repair: bool,
}

impl Store {
    /// The caller holds the repair lock, so this machine's earlier lease is no obstacle.
    pub async fn hold(&self, id: ItemId) -> Result<Lease> {
        let stopped = AttemptResult::interrupted("the machine that held it stopped answering");
        self.take_over(id, &stopped).await
    }

    /// Ends with `result` what the last holder left running.
    pub(crate) async fn take_over(&self, item: ItemId, result: &AttemptResult) -> Result<Lease> {
        let lease = match &self.0.team {
            Some(team) => Lease(Some(self.lease(team, item).await?)),
            None => Lease(None),
        };
        self.end_attempts_of(item, result).await?;
        Ok(lease)
    }

    async fn lease(&self, team: &Team, item: ItemId) -> Result<Held> {
        let (mut connection, token) = (self.connect().await?, new_uuid());
        let take = sql(
            "UPDATE items SET lease_holder = $2, lease_token = $3, lease_until = unixepoch() + $4
            WHERE id = $1 AND (lease_holder = $2 OR lease_until = 0 OR ($5 = 1 AND has_run_out(lease_until)))
            RETURNING id",
        );
        let take = take.bind(item).bind(&team.member.machine).bind(&token).bind(LEASE_SECONDS);
        if take.bind(team.has_been_up()).first(&mut connection).await?.is_none() {
            let holder = sql("SELECT coalesce(person, 'another machine') AS value
                FROM items LEFT JOIN machines ON machines.id = lease_holder WHERE items.id = $1");
            let by = holder.bind(item).value(&mut connection).await?;
            return Err(by.map_or(Error::Unknown(item), |by| Error::Held { id: item, by }));
        }
        let (store, own) = (self.clone(), token.clone());
        let renewing = RUNTIME.spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                if let Err(error) = store.end_lease_in(item, &own, LEASE_SECONDS).await {
                    tracing::debug!("{item}: cannot renew its lease: {error}");
                }
            }
        });
        Ok(Held { store: self.clone(), item, token, renewing: renewing.abort_handle() })
    }

    async fn end_lease_in(&self, item: ItemId, token: &str, seconds: i64) -> Result<()> {
        let mut transaction = self.begin().await?;
        let update =
            sql("UPDATE items SET lease_until = CASE WHEN $3 > 0 THEN unixepoch() + $3 ELSE 0 END,
                lease_token = CASE WHEN $3 > 0 THEN lease_token END
            WHERE id = $1 AND lease_token = $2 RETURNING lane AS value");
        let lane: Option<String> =
            update.bind(item).bind(token).bind(seconds).value(&mut transaction).await?;
        if seconds == 0 && lane.is_some_and(|lane| lane == "working") {
            transaction.tell(News::Queue);
        }
        self.commit(transaction).await
    }

    pub(crate) async fn claim_next(&self, team: &Arc<Team>) -> Result<Option<Item>> {
        let resting = {
            let mut rests = team.rests();
            rests.retain(|_, until| *until > now());
            json(&Vec::from_iter(rests.keys().copied().map(aliases::stored)))
        };
        let claim = sql("UPDATE items SET lease_holder = $1, lease_until = unixepoch() + $2,
                lease_token = CASE WHEN lease_holder = $1 THEN lease_token END
            WHERE id = (SELECT id FROM items AS own
                WHERE lane = 'working' AND status != 'in_progress' AND not_before <= $3
                    AND (has_run_out(lease_until) OR lease_holder = $1)
                    AND id NOT IN (SELECT json_array_elements_text($4::json)::BIGINT)
                    AND (same_call IS NULL OR id = (SELECT min(id) FROM items
                        WHERE lane = 'working' AND same_call = own.same_call))
                    AND coalesce(kept_on, files_on, '') NOT IN (SELECT id FROM machines
                        WHERE id != $1 AND can_repair = 1 AND seen_at > unixepoch() - $5)
                ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING *");
        let claim = claim.bind(&team.member.machine).bind(LEASE_SECONDS).bind(now()).bind(resting);
        Ok(claim.bind(PRESENT_SECONDS).each(&mut self.connect().await?, rows::item).await?.pop())
    }

    pub(crate) async fn prefer(&self, id: ItemId, preferred: Preferred) -> Result<()> {
        let Some(team) = &self.0.team else { return Ok(()) };
        let update =
            sql("UPDATE items SET kept_on = $2 WHERE id = $1").bind(id).bind(match preferred {
                Preferred::ThisMachine => Some(&*team.member.machine),
                Preferred::ItsReporters => None,
                Preferred::Any => Some(""),
            });
        update.run(&mut self.connect().await?).await
    }

    /// Tells the team that this machine is watching.
    pub async fn say_present(&self, can_repair: bool) -> Result<()> {
        let Some(team) = &self.0.team else { return Ok(()) };
        let upsert = sql("INSERT INTO machines VALUES ($1, $2, $3, unixepoch()) ON CONFLICT (id)
            DO UPDATE SET person = $2, can_repair = $3, seen_at = unixepoch()");
        let upsert = upsert.bind(&team.member.machine).bind(&team.member.person).bind(can_repair);
        upsert.run(&mut self.connect().await?).await
    }

    pub async fn teammates(&self) -> Result<Vec<Teammate>> {
        let query = sql("SELECT * FROM machines WHERE seen_at > unixepoch() - $1 ORDER BY person");
        let teammate = |row: &Row| {
            Ok(Teammate { person: row.get("person")?, can_repair: row.flag("can_repair")? })
        };
        query.bind(PRESENT_SECONDS).each(&mut self.connect().await?, teammate).await
    }
}

/// A machine may have lost the lease while it reproduced the report.
pub(crate) async fn check_is_held(connection: &mut Connection, id: ItemId) -> Result<()> {
    let Some(team) = connection.team.clone() else { return Ok(()) };
    let query = sql("SELECT id FROM items WHERE id = $1 AND lease_holder = $2").bind(id);
    let is_held = query.bind(&team.member.machine).first(connection).await?.is_some();
    is_held.then_some(()).ok_or(Denied { id, why: Why::ChangedMeanwhile }.into())
}

impl Lease {
    /// One that is only dropped runs out by itself.
    pub async fn release(self) {
        if let Some(held) = &self.0 {
            held.renewing.abort();
            let _ = held.store.end_lease_in(held.item, &held.token, 0).await;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}
