//! Filing, finding and changing items.

use serde_json::Value;
use sqlx::SqliteConnection;

use crate::{Error, Item, ItemId, Kind, Origin, Result, Status, Store, now};

const KEPT_NOTES: i64 = 50;

#[derive(Debug, Clone)]
pub struct Report {
    pub kind: Kind,
    pub origin: Origin,
    pub title: String,
    pub description: String,
    pub context: String,
    pub evidence: Option<Value>,
    /// Whether the evidence says more than "it should not crash".
    pub states_answer: bool,
    /// Equal for reports of the same call, or of the same defect.
    pub keys: Vec<String>,
    /// Why the fixer can do nothing about it. Such an item stalls at once.
    pub beyond_repair: Option<String>,
}

pub struct Filed {
    pub item: Item,
    pub duplicate: bool,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Note {
    pub at: i64,
    pub text: String,
}

impl Report {
    pub(crate) fn title_key(&self) -> String {
        let words: Vec<_> = self.title.split_whitespace().map(str::to_lowercase).collect();
        format!("title:{}", words.join(" "))
    }
}

impl Store {
    /// Creates an item, or joins the earlier one that this report duplicates.
    pub async fn file(&self, report: &Report) -> Result<Filed> {
        let mut transaction = self.begin().await?;
        let earlier = find_duplicate(&mut transaction, report).await?;
        let duplicate = earlier.is_some();
        let mut item = match earlier {
            Some(earlier) => join(&mut transaction, earlier, report).await?,
            None => insert(&mut transaction, report).await?,
        };
        item.stall_if(report.beyond_repair.as_deref());
        save(&mut transaction, &mut item).await?;
        add_keys(
            &mut transaction,
            item.id,
            &[report.keys.clone(), vec![report.title_key()]].concat(),
        )
        .await?;
        self.commit(transaction).await?;
        Ok(Filed { item, duplicate })
    }

    pub async fn item(&self, id: ItemId) -> Result<Item> {
        load(&mut *self.pool().await?.acquire().await?, id).await
    }

    /// Newest first.
    pub async fn items(&self, status: Option<Status>, limit: i64) -> Result<Vec<Item>> {
        let query = match status {
            Some(status) => {
                sqlx::query_as("SELECT * FROM items WHERE status = ? ORDER BY id DESC LIMIT ?")
                    .bind(status)
            }
            None => sqlx::query_as("SELECT * FROM items ORDER BY id DESC LIMIT ?"),
        };
        Ok(query.bind(limit).fetch_all(self.pool().await?).await?)
    }

    /// All that are neither resolved nor rejected, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<Item>> {
        let query =
            "SELECT * FROM items WHERE status IN (SELECT value FROM json_each(?)) ORDER BY id";
        let statuses = sqlx::types::Json(Status::UNFINISHED);
        Ok(sqlx::query_as(query).bind(statuses).fetch_all(self.pool().await?).await?)
    }

    /// The oldest item that the fixer may start now.
    pub async fn next_ready(&self) -> Result<Option<Item>> {
        let query = "SELECT * FROM items WHERE status IN ('open', 'reopened', 'approved')
            AND not_before <= ? AND (approved OR (kind = 'bug' AND origin != 'import'))
            ORDER BY id LIMIT 1";
        Ok(sqlx::query_as(query).bind(now()).fetch_optional(self.pool().await?).await?)
    }

    /// Applies one of [`Item`]'s rules in a transaction.
    pub async fn change(
        &self,
        id: ItemId,
        rule: impl FnOnce(&mut Item) -> Result<()>,
    ) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let mut item = load(&mut transaction, id).await?;
        rule(&mut item)?;
        save(&mut transaction, &mut item).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    /// Makes later reports with these keys duplicates of an item.
    pub async fn add_keys(&self, id: ItemId, keys: &[String]) -> Result<()> {
        add_keys(&mut *self.pool().await?.acquire().await?, id, keys).await
    }

    /// Lets delayed items start again, as after a change of settings.
    pub async fn clear_delays(&self) -> Result<()> {
        let query = "UPDATE items SET not_before = 0
            WHERE status IN ('open', 'reopened', 'approved') AND not_before > 0";
        sqlx::query(query).execute(self.pool().await?).await?;
        Ok(())
    }

    pub async fn notes(&self, id: ItemId) -> Result<Vec<Note>> {
        let query = "SELECT at, text FROM notes WHERE item = ? ORDER BY id";
        Ok(sqlx::query_as(query).bind(id).fetch_all(self.pool().await?).await?)
    }
}

pub(crate) async fn load(connection: &mut SqliteConnection, id: ItemId) -> Result<Item> {
    let query = sqlx::query_as("SELECT * FROM items WHERE id = ?").bind(id);
    query.fetch_optional(connection).await?.ok_or(Error::Unknown(id))
}

pub(crate) async fn save(connection: &mut SqliteConnection, item: &mut Item) -> Result<()> {
    item.updated_at = now();
    sqlx::query(
        "UPDATE items SET description = ?, evidence = ?, status = ?, reason = ?,
            resolution_notes = ?, reports = ?, approved = ?, rejected_by_person = ?, revision = ?,
            landing = ?, extra_micros = ?, attempts_used = ?, not_before = ?, reopened_at = ?,
            updated_at = ?
         WHERE id = ?",
    )
    .bind(&item.description)
    .bind(&item.evidence)
    .bind(item.status)
    .bind(&item.reason)
    .bind(&item.resolution_notes)
    .bind(item.reports)
    .bind(item.approved)
    .bind(item.rejected_by_person)
    .bind(item.revision)
    .bind(item.landing)
    .bind(item.extra_micros)
    .bind(item.attempts_used)
    .bind(item.not_before)
    .bind(item.reopened_at)
    .bind(item.updated_at)
    .bind(item.id)
    .execute(connection)
    .await?;
    Ok(())
}

pub(crate) async fn insert(connection: &mut SqliteConnection, report: &Report) -> Result<Item> {
    let query = sqlx::query(
        "INSERT INTO items (uuid, kind, origin, title, description, context, evidence, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8)",
    )
    .bind(uuid::Uuid::new_v4().to_string())
    .bind(report.kind)
    .bind(report.origin)
    .bind(&report.title)
    .bind(&report.description)
    .bind(&report.context)
    .bind(&report.evidence)
    .bind(now());
    let id = ItemId(query.execute(&mut *connection).await?.last_insert_rowid());
    load(connection, id).await
}

pub(crate) async fn add_keys(
    connection: &mut SqliteConnection,
    id: ItemId,
    keys: &[String],
) -> Result<()> {
    for key in keys {
        let query = sqlx::query("INSERT OR IGNORE INTO item_keys (key, item) VALUES (?, ?)");
        query.bind(key).bind(id).execute(&mut *connection).await?;
    }
    Ok(())
}

/// The oldest item with this key; with `bare`, only among those that lack evidence.
pub(crate) async fn with_key(
    connection: &mut SqliteConnection,
    key: &str,
    bare: bool,
) -> Result<Option<Item>> {
    let query = "SELECT items.* FROM item_keys JOIN items ON items.id = item
        WHERE key = ? AND (NOT ? OR evidence IS NULL) ORDER BY item LIMIT 1";
    Ok(sqlx::query_as(query).bind(key).bind(bare).fetch_optional(connection).await?)
}

async fn find_duplicate(
    connection: &mut SqliteConnection,
    report: &Report,
) -> Result<Option<Item>> {
    for key in &report.keys {
        if let Some(item) = with_key(connection, key, false).await? {
            return Ok(Some(item));
        }
    }
    // Two different calls are two bugs, whatever their titles.
    with_key(connection, &report.title_key(), report.evidence.is_some()).await
}

async fn join(connection: &mut SqliteConnection, mut item: Item, report: &Report) -> Result<Item> {
    item.reports += 1;
    let closed = matches!(item.status, Status::Resolved | Status::Rejected);
    let reopens = closed && !item.rejected_by_person;
    if reopens {
        item.reopen("reported again")?;
    }
    let knows_more = item.is_queued() && (report.states_answer || item.evidence.is_none());
    if reopens || knows_more {
        item.amend(None, report.evidence.clone())?;
    }
    if report.origin != Origin::Defect {
        let note = format!("Reported again: {}\n{}", report.title, report.description);
        let insert = sqlx::query("INSERT INTO notes (item, at, text) VALUES (?, ?, ?)");
        insert.bind(item.id).bind(now()).bind(note.trim()).execute(&mut *connection).await?;
        let trim = "DELETE FROM notes WHERE id IN
            (SELECT id FROM notes WHERE item = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
        sqlx::query(trim).bind(item.id).bind(KEPT_NOTES).execute(connection).await?;
    }
    Ok(item)
}
