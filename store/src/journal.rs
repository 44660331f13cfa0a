//! Failed calls, a sample of pure ones, and the probation of new releases.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::SqliteConnection;

use crate::{ItemId, Result, Store, now};

const KEPT_FAILURES: i64 = 1000;
const KEPT_SAMPLES_PER_TOOL: i64 = 100;

/// A release is on probation until it has passed both marks.
const PROBATION_CALLS: i64 = 50;
const PROBATION_SECONDS: i64 = 600;

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct JournalEntry {
    /// For a failure, the id that its caller was told. For a sample, a hash of the call.
    pub id: String,
    pub pack: String,
    pub release: String,
    pub tool: String,
    pub pure: bool,
    /// A case with no right answer.
    pub call: Value,
    pub failure: Option<String>,
    /// Set for a defect.
    pub cause: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, sqlx::FromRow)]
pub struct Probation {
    pub item: ItemId,
    pub pack: String,
    pub release: String,
    pub predecessor: String,
}

/// A defect that a release showed while on probation.
#[derive(Debug, sqlx::FromRow)]
pub struct Suspect {
    pub id: String,
    pub call: Value,
    #[sqlx(flatten)]
    pub probation: Probation,
}

impl Store {
    /// Writes a batch of entries, and counts calls by release toward the end of probation.
    pub async fn journal(
        &self,
        entries: &[JournalEntry],
        calls: &BTreeMap<String, i64>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        for entry in entries {
            insert(&mut transaction, entry).await?;
        }
        for (release, count) in calls {
            let query = "UPDATE probations SET calls = calls + ? WHERE release = ? AND calls < ?";
            let query = sqlx::query(query).bind(count).bind(release).bind(PROBATION_CALLS);
            query.execute(&mut *transaction).await?;
        }
        let tools: BTreeSet<_> = entries.iter().map(|entry| (&entry.pack, &entry.tool)).collect();
        for (pack, tool) in tools {
            let trim = "DELETE FROM calls WHERE sequence IN (SELECT sequence FROM calls
                WHERE pack = ? AND tool = ? AND failure IS NULL ORDER BY sequence DESC LIMIT -1 OFFSET ?)";
            let trim = sqlx::query(trim).bind(pack).bind(tool).bind(KEPT_SAMPLES_PER_TOOL);
            trim.execute(&mut *transaction).await?;
        }
        if entries.iter().any(|entry| entry.failure.is_some()) {
            let trim = "DELETE FROM calls WHERE sequence IN (SELECT sequence FROM calls
                WHERE failure IS NOT NULL ORDER BY sequence DESC LIMIT -1 OFFSET ?)";
            sqlx::query(trim).bind(KEPT_FAILURES).execute(&mut *transaction).await?;
        }
        self.commit(transaction).await
    }

    pub async fn journal_entry(&self, id: &str) -> Result<Option<JournalEntry>> {
        let query = sqlx::query_as("SELECT * FROM calls WHERE id = ?").bind(id);
        Ok(query.fetch_optional(self.pool().await?).await?)
    }

    /// The distinct calls to a pack's pure tools.
    pub async fn replayable_calls(&self, pack: &str) -> Result<Vec<Value>> {
        let query =
            "SELECT call FROM calls WHERE pack = ? AND pure GROUP BY call ORDER BY min(sequence)";
        Ok(sqlx::query_scalar(query).bind(pack).fetch_all(self.pool().await?).await?)
    }

    pub async fn next_suspect(&self) -> Result<Option<Suspect>> {
        let query = "SELECT id, call, probations.* FROM probations JOIN calls USING (pack, release)
            WHERE suspect ORDER BY sequence LIMIT 1";
        Ok(sqlx::query_as(query).fetch_optional(self.pool().await?).await?)
    }

    pub async fn dismiss(&self, suspect: &Suspect) -> Result<()> {
        let update = sqlx::query("UPDATE calls SET suspect = 0 WHERE id = ?").bind(&suspect.id);
        update.execute(self.pool().await?).await?;
        Ok(())
    }
}

async fn insert(connection: &mut SqliteConnection, entry: &JournalEntry) -> Result<()> {
    sqlx::query(
        "INSERT OR IGNORE INTO calls (id, at, pack, release, tool, pure, call, failure, cause, suspect)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?6 AND ?9 IS NOT NULL AND EXISTS (
            SELECT 1 FROM probations WHERE release = ?4 AND (calls < ?10 OR started_at + ?11 > ?2)))",
    )
    .bind(&entry.id)
    .bind(now())
    .bind(&entry.pack)
    .bind(&entry.release)
    .bind(&entry.tool)
    .bind(entry.pure)
    .bind(&entry.call)
    .bind(&entry.failure)
    .bind(&entry.cause)
    .bind(PROBATION_CALLS)
    .bind(PROBATION_SECONDS)
    .execute(connection)
    .await?;
    Ok(())
}

pub(crate) async fn start_probation(
    connection: &mut SqliteConnection,
    probation: &Probation,
) -> Result<()> {
    let Probation { item, pack, release, predecessor } = probation;
    let query = "INSERT OR REPLACE INTO probations (pack, release, predecessor, item, started_at)
        VALUES (?, ?, ?, ?, ?)";
    let query =
        sqlx::query(query).bind(pack).bind(release).bind(predecessor).bind(item).bind(now());
    query.execute(connection).await?;
    Ok(())
}
