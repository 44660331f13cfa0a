//! The fixes that are on probation, and the defects that they are suspected of.

use sqlx::SqliteConnection;
use sqlx::types::Json;
use toolmend_core::ItemId;
use toolmend_core::case::Case;
use toolmend_core::receipt::Swap;

use crate::{Result, Store, now};

/// A fix is on probation until its pack has passed both marks.
const PROBATION_CALLS: i64 = 50;
const PROBATION_SECONDS: i64 = 600;

/// After so many replays that could not be run, a suspect is dropped.
const MAX_FAILED_REPLAYS: i64 = 5;

/// A defect that a pack showed while this item's fix was on probation.
#[derive(Debug)]
pub struct Suspect {
    call_id: String,
    pub call: Case,
    pub item: ItemId,
    pub pack: String,
    pub release: String,
    pub predecessor: String,
}

impl Store {
    /// The oldest defect, with the newest fix that may have caused it.
    pub async fn next_suspect(&self) -> Result<Option<Suspect>> {
        let query =
            "SELECT id, calls.call, suspects.item, calls.pack, probations.release, predecessor
            FROM suspects JOIN calls ON calls.id = suspects.call
            JOIN probations ON (probations.pack, probations.item) = (calls.pack, suspects.item)
            WHERE is_teams = ? ORDER BY failed_replays, sequence, probations.rowid DESC LIMIT 1";
        let found =
            sqlx::query_as(query).bind(self.is_shared()).fetch_optional(self.pool().await?).await?;
        Ok(found.map(|(call_id, Json(call), item, pack, release, predecessor)| Suspect {
            call_id,
            call,
            item: ItemId(item),
            pack,
            release,
            predecessor,
        }))
    }

    pub async fn dismiss(&self, suspect: &Suspect) -> Result<()> {
        let delete = sqlx::query("DELETE FROM suspects WHERE call = ? AND item = ?");
        delete.bind(&suspect.call_id).bind(suspect.item.0).execute(self.pool().await?).await?;
        Ok(())
    }

    /// Puts a suspect that could not be replayed behind the others.
    pub async fn defer(&self, suspect: &Suspect) -> Result<()> {
        let update = "UPDATE suspects SET failed_replays = failed_replays + 1
            WHERE call = ? AND item = ? RETURNING failed_replays";
        let update = sqlx::query_scalar(update).bind(&suspect.call_id).bind(suspect.item.0);
        let failures: Vec<i64> = update.fetch_all(self.pool().await?).await?;
        match failures.first() >= Some(&MAX_FAILED_REPLAYS) {
            true => self.dismiss(suspect).await,
            false => Ok(()),
        }
    }

    pub async fn start_probation(&self, item: ItemId, swaps: &[Swap]) -> Result<()> {
        for swap in swaps.iter().filter(|swap| swap.key.is_some() && swap.predecessor.is_some()) {
            let insert = "INSERT OR REPLACE INTO probations
                (pack, release, predecessor, item, started_at, is_teams) VALUES (?, ?, ?, ?, ?, ?)";
            let insert =
                sqlx::query(insert).bind(&swap.pack).bind(&swap.key).bind(&swap.predecessor);
            insert
                .bind(item.0)
                .bind(now())
                .bind(self.is_shared())
                .execute(self.pool().await?)
                .await?;
        }
        Ok(())
    }

    pub async fn end_probation(&self, item: ItemId) -> Result<()> {
        for delete in
            ["DELETE FROM probations WHERE item = ?", "DELETE FROM suspects WHERE item = ?"]
        {
            sqlx::query(delete).bind(item.0).execute(self.pool().await?).await?;
        }
        Ok(())
    }
}

/// Suspects each of the pack's fixes that is on probation of this defect.
pub(crate) async fn suspect(
    connection: &mut SqliteConnection,
    pack: &str,
    call: &str,
) -> Result<()> {
    let insert = "INSERT OR IGNORE INTO suspects (call, item) SELECT ?, item FROM probations
        WHERE pack = ? AND (calls < ? OR started_at > ?)";
    let insert = sqlx::query(insert).bind(call).bind(pack).bind(PROBATION_CALLS);
    insert.bind(now() - PROBATION_SECONDS).execute(connection).await?;
    Ok(())
}

pub(crate) async fn count(connection: &mut SqliteConnection, pack: &str, calls: i64) -> Result<()> {
    let update =
        sqlx::query("UPDATE probations SET calls = calls + ? WHERE pack = ? AND calls < ?");
    update.bind(calls).bind(pack).bind(PROBATION_CALLS).execute(connection).await?;
    Ok(())
}
