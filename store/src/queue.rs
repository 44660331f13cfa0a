//! Filing and finding items, and applying events to them.

use sqlx::SqliteConnection;
use sqlx::types::Json;
use toolmend_core::evidence::Report;
use toolmend_core::item::{Applied, Event, Item};
use toolmend_core::notice::Notice;
use toolmend_core::{ItemId, Status};

use crate::{Error, Result, Store, notices, now, rows};

const KEPT_NOTES: i64 = 50;

pub struct Filed {
    pub item: Item,
    pub duplicate: bool,
}

#[derive(Debug, Clone)]
pub struct Note {
    pub at: i64,
    pub text: String,
}

impl Store {
    /// Creates an item, or joins the earlier one that this report duplicates.
    pub async fn file(&self, report: &Report) -> Result<Filed> {
        let mut transaction = self.begin().await?;
        let earlier = find_duplicate(&mut transaction, report).await?;
        let duplicate = earlier.is_some();
        let item = match earlier {
            Some(id) => apply(&mut transaction, id, Event::ReportedAgain(report.clone())).await?,
            None => insert(&mut transaction, report).await?,
        };
        let keys = [report.keys.clone(), vec![report.title_key()]].concat();
        add_keys(&mut transaction, item.id, &keys).await?;
        self.commit(transaction).await?;
        Ok(Filed { item, duplicate })
    }

    pub async fn apply(&self, id: ItemId, event: Event) -> Result<Item> {
        self.apply_all(id, vec![event], &[]).await
    }

    /// Applies all the events or none, and makes later reports with these keys duplicates.
    pub async fn apply_all(&self, id: ItemId, events: Vec<Event>, keys: &[String]) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let mut item = load(&mut transaction, id).await?;
        for event in events {
            item = apply(&mut transaction, id, event).await?;
        }
        add_keys(&mut transaction, id, keys).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    pub async fn item(&self, id: ItemId) -> Result<Item> {
        load(&mut *self.pool().await?.acquire().await?, id).await
    }

    /// Newest first.
    pub async fn items(&self, status: Option<Status>, limit: i64) -> Result<Vec<Item>> {
        let query = match status {
            Some(status) => {
                sqlx::query("SELECT * FROM items WHERE status = ? ORDER BY id DESC LIMIT ?")
                    .bind(status.to_string())
            }
            None => sqlx::query("SELECT * FROM items ORDER BY id DESC LIMIT ?"),
        };
        Ok(query.bind(limit).try_map(rows::item).fetch_all(self.pool().await?).await?)
    }

    /// All that are neither resolved nor rejected, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<Item>> {
        let query =
            "SELECT * FROM items WHERE status IN (SELECT value FROM json_each(?)) ORDER BY id";
        let query = sqlx::query(query).bind(Json(Status::UNFINISHED));
        Ok(query.try_map(rows::item).fetch_all(self.pool().await?).await?)
    }

    /// Those that a fix has resolved at some time, oldest first.
    pub async fn fixed(&self, status: Option<Status>) -> Result<Vec<Item>> {
        let query = "SELECT * FROM items INDEXED BY items_with_a_fix
            WHERE fix IS NOT NULL AND status = coalesce(?, status) ORDER BY id";
        let query = sqlx::query(query).bind(status.map(|status| status.to_string()));
        Ok(query.try_map(rows::item).fetch_all(self.pool().await?).await?)
    }

    /// The oldest item that the fixer may start now.
    pub async fn next_ready(&self) -> Result<Option<Item>> {
        let query = "SELECT * FROM items
            WHERE lane = 'working' AND status != 'in_progress' AND not_before <= ?
            ORDER BY id LIMIT 1";
        let query = sqlx::query(query).bind(now()).try_map(rows::item);
        Ok(query.fetch_optional(self.pool().await?).await?)
    }

    /// Tells each delayed item that the settings have changed.
    pub async fn settings_changed(&self) -> Result<()> {
        let query = sqlx::query_scalar("SELECT id FROM items WHERE not_before > ?").bind(now());
        for id in query.fetch_all(self.pool().await?).await? {
            self.apply(ItemId(id), Event::SettingsChanged).await?;
        }
        Ok(())
    }

    pub async fn notes(&self, id: ItemId) -> Result<Vec<Note>> {
        let query = "SELECT at, text FROM notes WHERE item = ? ORDER BY id";
        let query = sqlx::query(query).bind(id.0).try_map(rows::note);
        Ok(query.fetch_all(self.pool().await?).await?)
    }
}

pub(crate) async fn load(connection: &mut SqliteConnection, id: ItemId) -> Result<Item> {
    let query = sqlx::query("SELECT * FROM items WHERE id = ?").bind(id.0).try_map(rows::item);
    query.fetch_optional(connection).await?.ok_or(Error::Unknown(id))
}

/// The one way in which a stored item changes.
pub(crate) async fn apply(
    connection: &mut SqliteConnection,
    id: ItemId,
    event: Event,
) -> Result<Item> {
    let before = load(connection, id).await?;
    let Applied { item, notes } = before.apply(event.clone(), now())?;
    rows::save(connection, &item).await?;
    if let Some(notice) = Notice::of_change(&before, &event, &item) {
        // A fix that is served again is no news, unless it never was before.
        let is_return = matches!(event, Event::FixChecked { .. });
        if !(is_return && notices::is_latest(connection, &notice).await?) {
            notices::add(connection, &notice).await?;
        }
    }
    for note in notes {
        let insert = sqlx::query("INSERT INTO notes (item, at, text) VALUES (?, ?, ?)");
        insert.bind(id.0).bind(now()).bind(note.trim()).execute(&mut *connection).await?;
        let trim = "DELETE FROM notes WHERE id IN
            (SELECT id FROM notes WHERE item = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
        sqlx::query(trim).bind(id.0).bind(KEPT_NOTES).execute(&mut *connection).await?;
    }
    Ok(item)
}

pub(crate) async fn insert(connection: &mut SqliteConnection, report: &Report) -> Result<Item> {
    let (uuid, now) = (uuid::Uuid::new_v4().to_string(), now());
    let query = sqlx::query(
        "INSERT INTO items (uuid, kind, origin, title, description, context, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, '', ?5, ?6, ?6)",
    )
    .bind(&uuid)
    .bind(report.kind.to_string())
    .bind(report.origin.to_string())
    .bind(&report.title)
    .bind(&report.context)
    .bind(now);
    let id = ItemId(query.execute(&mut *connection).await?.last_insert_rowid());
    let item = Item::new(id, uuid, report, now);
    rows::save(connection, &item).await?;
    if let Some(notice) = Notice::of_new(&item) {
        notices::add(connection, &notice).await?;
    }
    Ok(item)
}

pub(crate) async fn add_keys(
    connection: &mut SqliteConnection,
    id: ItemId,
    keys: &[String],
) -> Result<()> {
    for key in keys {
        let query = sqlx::query("INSERT OR IGNORE INTO item_keys (key, item) VALUES (?, ?)");
        query.bind(key).bind(id.0).execute(&mut *connection).await?;
    }
    Ok(())
}

/// Which of the items with a key count.
#[derive(Clone, Copy)]
pub(crate) enum Among<'a> {
    All,
    WithoutEvidence,
    /// Those about this pack, or about none.
    Pack(Option<&'a str>),
}

/// The oldest item with this key.
pub(crate) async fn with_key(
    connection: &mut SqliteConnection,
    key: &str,
    among: Among<'_>,
) -> Result<Option<ItemId>> {
    let query = "SELECT item FROM item_keys JOIN items ON items.id = item
        WHERE key = ?1 AND (NOT ?2 OR evidence IS NULL) AND coalesce(pack = ?3, TRUE)
        ORDER BY item LIMIT 1";
    let pack = if let Among::Pack(pack) = among { pack } else { None };
    let query = sqlx::query_scalar(query).bind(key);
    let query = query.bind(matches!(among, Among::WithoutEvidence)).bind(pack);
    Ok(query.fetch_optional(connection).await?.map(ItemId))
}

async fn find_duplicate(
    connection: &mut SqliteConnection,
    report: &Report,
) -> Result<Option<ItemId>> {
    let same_pack = Among::Pack(report.evidence.as_ref().and_then(|evidence| evidence.pack()));
    for key in report.keys.iter().chain(&report.packless_keys) {
        if let Some(id) = with_key(connection, key, same_pack).await? {
            return Ok(Some(id));
        }
    }
    // Two different calls are two bugs, whatever their titles.
    let among = if report.evidence.is_some() { Among::WithoutEvidence } else { Among::All };
    with_key(connection, &report.title_key(), among).await
}
