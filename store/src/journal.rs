//! Failed calls, and a sample of pure ones.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};
use toolmend_core::case::Case;
use toolmend_core::sighting::AnswerHash;

use crate::{Result, Store, now, probation};

const KEPT_FAILURES: i64 = 1000;
const KEPT_ANSWERS: i64 = 2000;
const SEARCHED_FAILURES: i64 = 20;
const KEPT_SAMPLES_PER_TOOL: i64 = 100;

#[derive(Debug, Clone)]
pub struct JournalEntry {
    /// For a failure, the id that its caller was told. For a sample, a hash of the call.
    pub id: String,
    pub pack: String,
    pub release: String,
    pub tool: String,
    pub pure: bool,
    /// A case with no right answer.
    pub call: Case,
    pub failure: Option<String>,
    /// Set for a defect.
    pub cause: Option<String>,
    /// `None` in format 1.
    pub workspace: Option<String>,
}

impl Store {
    /// Writes a batch of entries, and counts calls by pack toward the end of probation.
    pub async fn journal(
        &self,
        entries: &[JournalEntry],
        calls: &BTreeMap<String, i64>,
    ) -> Result<()> {
        let mut transaction = self.begin_on_file().await?;
        for entry in entries {
            insert(&mut transaction, entry).await?;
        }
        for (pack, count) in calls {
            probation::count(&mut transaction, pack, *count).await?;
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
        transaction.commit().await?;
        // A suspect is work for the watcher.
        self.0.changed.notify_waiters();
        Ok(())
    }

    /// By a hash of each call, its latest answer, or `None` if it has failed since.
    pub async fn note_answers(&self, answers: &[(String, Option<AnswerHash>)]) -> Result<()> {
        let mut transaction = self.begin_on_file().await?;
        for (call, answer) in answers {
            let query = match answer {
                Some(answer) => {
                    sqlx::query("INSERT OR REPLACE INTO answers (call, answer) VALUES (?, ?)")
                        .bind(call)
                        .bind(Json(answer))
                }
                None => sqlx::query("DELETE FROM answers WHERE call = ?").bind(call),
            };
            query.execute(&mut *transaction).await?;
        }
        let trim = "DELETE FROM answers WHERE sequence <= (SELECT max(sequence) FROM answers) - ?";
        sqlx::query(trim).bind(KEPT_ANSWERS).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn answer_to(&self, call: &str) -> Result<Option<AnswerHash>> {
        let query = sqlx::query_scalar("SELECT answer FROM answers WHERE call = ?").bind(call);
        Ok(query.fetch_optional(self.pool().await?).await?.map(|Json(answer)| answer))
    }

    pub async fn journal_entry(&self, id: &str) -> Result<Option<JournalEntry>> {
        let query = sqlx::query("SELECT * FROM calls WHERE id = ?").bind(id).try_map(entry_of);
        Ok(query.fetch_optional(self.pool().await?).await?)
    }

    /// The latest failure of this very call, on this release and in this workspace.
    pub async fn failure_of(
        &self,
        (pack, release): (&str, &str),
        call: &Case,
        workspace: &str,
    ) -> Result<Option<JournalEntry>> {
        let query = "SELECT * FROM calls WHERE pack = ? AND tool = ? AND release = ?
            AND workspace = ? AND failure IS NOT NULL ORDER BY sequence DESC LIMIT ?";
        let query = sqlx::query(query).bind(pack).bind(&call.tool).bind(release);
        let query = query.bind(workspace).bind(SEARCHED_FAILURES).try_map(entry_of);
        let latest: Vec<JournalEntry> = query.fetch_all(self.pool().await?).await?;
        Ok(latest.into_iter().find(|entry| entry.call.is_same_call(call)))
    }

    /// By pack, the distinct calls to pure tools that met no defect.
    pub async fn replayable_calls(&self) -> Result<BTreeMap<String, Vec<Case>>> {
        let query = "SELECT pack, call FROM calls WHERE pure AND cause IS NULL
            GROUP BY pack, call ORDER BY min(sequence)";
        let mut calls = BTreeMap::<String, Vec<Case>>::new();
        for (pack, Json(call)) in sqlx::query_as(query).fetch_all(self.pool().await?).await? {
            calls.entry(pack).or_default().push(call);
        }
        Ok(calls)
    }
}

async fn insert(connection: &mut SqliteConnection, entry: &JournalEntry) -> Result<()> {
    sqlx::query(
        "INSERT OR IGNORE INTO calls (id, at, pack, release, tool, pure, call, failure, cause, workspace)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(&entry.id)
    .bind(now())
    .bind(&entry.pack)
    .bind(&entry.release)
    .bind(&entry.tool)
    .bind(entry.pure)
    .bind(Json(&entry.call))
    .bind(&entry.failure)
    .bind(&entry.cause)
    .bind(&entry.workspace)
    .execute(&mut *connection)
    .await?;
    match entry.cause {
        Some(_) => probation::suspect(connection, &entry.pack, &entry.id).await,
        None => Ok(()),
    }
}

fn entry_of(row: SqliteRow) -> sqlx::Result<JournalEntry> {
    Ok(JournalEntry {
        id: row.try_get("id")?,
        pack: row.try_get("pack")?,
        release: row.try_get("release")?,
        tool: row.try_get("tool")?,
        pure: row.try_get("pure")?,
        call: row.try_get::<Json<_>, _>("call")?.0,
        failure: row.try_get("failure")?,
        cause: row.try_get("cause")?,
        workspace: row.try_get("workspace")?,
    })
}
