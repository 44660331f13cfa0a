//! Finding items, and applying events to them.

use toolmend_core::item::{Applied, Event, Item};
use toolmend_core::notice::Notice;
use toolmend_core::{ItemId, Status};

use crate::filing::add_keys;
use crate::sql::{Connection, News, sql};
use crate::team::Preferred;
use crate::{Error, Result, Store, is_unsent, notices, now, rows};

const KEPT_NOTES: i64 = 50;

#[derive(Debug, Clone)]
pub struct Note {
    pub at: i64,
    pub by: Option<String>,
    pub text: String,
}

impl Store {
    pub async fn apply(&self, id: ItemId, event: Event) -> Result<Item> {
        self.apply_all(id, vec![event], &[]).await
    }

    /// Applies all the events or none, and makes later reports with these keys duplicates.
    pub async fn apply_all(&self, id: ItemId, events: Vec<Event>, keys: &[String]) -> Result<Item> {
        let mut transaction = self.begin().await?;
        let mut item = lock(&mut transaction, id).await?;
        for event in events {
            item = apply(&mut transaction, id, event).await?;
        }
        add_keys(&mut transaction, id, keys).await?;
        self.commit(transaction).await?;
        Ok(item)
    }

    pub async fn item(&self, mut id: ItemId) -> Result<Item> {
        if is_unsent(id) {
            match self.unsent_item(id).await? {
                Some(item) => return Ok(item),
                None => id = Box::pin(self.resolve(id)).await?,
            }
        }
        let query = sql("SELECT * FROM items WHERE id = $1").bind(id);
        query.each(&mut self.connect().await?, rows::item).await?.pop().ok_or(Error::Unknown(id))
    }

    pub async fn item_with_uuid(&self, uuid: &str) -> Result<Option<Item>> {
        let query = sql("SELECT * FROM items WHERE uuid = $1").bind(uuid);
        Ok(query.each(&mut self.connect().await?, rows::item).await?.pop())
    }

    /// Newest first.
    pub async fn items(&self, status: Option<Status>, limit: i64) -> Result<Vec<Item>> {
        let query = match status {
            Some(status) => sql("SELECT * FROM items WHERE status = $1 ORDER BY id DESC LIMIT $2")
                .bind(status.to_string()),
            None => sql("SELECT * FROM items ORDER BY id DESC LIMIT $1"),
        };
        query.bind(limit).each(&mut self.connect().await?, rows::item).await
    }

    /// All that are neither resolved nor rejected, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<Item>> {
        let query = sql("SELECT * FROM items WHERE lane IN ('waiting', 'working') ORDER BY id");
        query.each(&mut self.connect().await?, rows::item).await
    }

    /// Those that a fix has resolved at some time, oldest first. Of a team's, only the latest.
    pub async fn fixed(&self, status: Option<Status>) -> Result<Vec<Item>> {
        let query = sql("SELECT * FROM items INDEXED BY items_with_a_fix
            WHERE fix IS NOT NULL AND status = coalesce($1, status) ORDER BY id")
        .on_postgres(
            "SELECT * FROM (SELECT * FROM items WHERE fix IS NOT NULL
                AND status = coalesce($1, status) ORDER BY id DESC LIMIT 2000) AS latest ORDER BY id",
        );
        let query = query.bind(status.map(|status| status.to_string()));
        query.each(&mut self.connect().await?, rows::item).await
    }

    /// The oldest item that the fixer may start now. In a team, it is this machine's for a moment.
    pub async fn next_ready(&self) -> Result<Option<Item>> {
        if let Some(team) = &self.0.team {
            return self.claim_next(team).await;
        }
        let query = sql("SELECT * FROM items
            WHERE lane = 'working' AND status != 'in_progress' AND not_before <= $1
            ORDER BY id LIMIT 1");
        Ok(query.bind(now()).each(&mut self.connect().await?, rows::item).await?.pop())
    }

    /// Lets a queued item rest for a fault of this machine. In a team, the others need not wait.
    pub async fn delay(&self, id: ItemId, until: i64, reason: String) -> Result<Item> {
        let Some(team) = &self.0.team else {
            return self.apply(id, Event::Delayed { until, reason }).await;
        };
        self.rest(id, until);
        self.prefer(id, Preferred::Any).await?;
        let reason = format!("on the machine of {}, {reason}", team.member.person);
        Ok(Item { not_before: until, ..self.apply(id, Event::Delayed { until: 0, reason }).await? })
    }

    /// Leaves a team's item to the other machines until then.
    pub fn rest(&self, id: ItemId, until: i64) {
        self.0.team.iter().for_each(|team| _ = team.rests().insert(id, until));
    }

    pub fn rests_here(&self, id: ItemId) -> bool {
        self.0.team.as_ref().is_some_and(|team| team.rests().contains_key(&id))
    }

    /// Tells each delayed item that the settings have changed.
    pub async fn settings_changed(&self) -> Result<()> {
        self.0.team.iter().for_each(|team| team.rests().clear());
        let query =
            sql("SELECT id FROM items WHERE not_before > 0 AND not_before > $1").bind(now());
        let delayed = query.each(&mut self.connect().await?, |row| row.id("id")).await?;
        for id in delayed {
            self.apply(id, Event::SettingsChanged).await?;
        }
        Ok(())
    }

    pub async fn notes(&self, id: ItemId) -> Result<Vec<Note>> {
        if is_unsent(id) {
            return Ok(Vec::new());
        }
        let query = sql("SELECT at, person, text FROM notes WHERE item = $1 ORDER BY id");
        query.bind(id).each(&mut self.connect().await?, rows::note).await
    }
}

/// The item, which no other transaction can change until this one ends. Each takes this lock before
/// it touches the item's attempts.
pub(crate) async fn lock(connection: &mut Connection, id: ItemId) -> Result<Item> {
    let query = sql("SELECT * FROM items WHERE id = $1")
        .on_postgres("SELECT * FROM items WHERE id = $1 FOR NO KEY UPDATE");
    query.bind(id).each(connection, rows::item).await?.pop().ok_or(Error::Unknown(id))
}

/// The one way in which a stored item changes.
pub(crate) async fn apply(connection: &mut Connection, id: ItemId, event: Event) -> Result<Item> {
    let before = lock(connection, id).await?;
    let Applied { item, mut notes } = before.apply(event.clone(), now())?;
    rows::save(connection, &item).await?;
    if item.fix != before.fix {
        connection.tell(News::Branch);
    } else if connection.team.is_none()
        || (item.seen(), item.not_before) != (before.seen(), before.not_before)
    {
        connection.tell(News::Queue);
    }
    notes.extend(event.deed().filter(|_| connection.team.is_some()).map(str::to_owned));
    for text in notes {
        add_note(connection, id, Note { at: now(), by: connection.person(), text }).await?;
    }
    if let Some(notice) = Notice::of_change(&before, &event, &item) {
        // A fix that is served again is no news, unless it never was before.
        let is_return = matches!(event, Event::FixChecked { .. });
        if !(is_return && notices::is_latest(connection, &notice).await?) {
            notices::add(connection, &notice).await?;
        }
    }
    Ok(item)
}

pub(crate) async fn add_note(connection: &mut Connection, id: ItemId, note: Note) -> Result<()> {
    let insert = sql("INSERT INTO notes (item, at, person, text) VALUES ($1, $2, $3, $4)");
    insert.bind(id).bind(note.at).bind(note.by).bind(note.text.trim()).run(connection).await?;
    let trim = sql("DELETE FROM notes WHERE item = $1
        AND id <= (SELECT id FROM notes WHERE item = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)");
    trim.bind(id).bind(KEPT_NOTES).run(connection).await
}
