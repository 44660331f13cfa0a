//! A report becomes an item, or joins the one that it duplicates.

use toolmend_core::evidence::Report;
use toolmend_core::item::{Event, Item};
use toolmend_core::notice::Notice;
use toolmend_core::{ItemId, digest};

use crate::queue::{apply, lock};
use crate::sql::{Connection, News, sql};
use crate::{Result, Store, notices, now, rows};

pub struct Filed {
    pub item: Item,
    pub duplicate: bool,
}

/// Which of the items with a key count.
#[derive(Clone, Copy)]
pub(crate) enum Among<'a> {
    All,
    WithoutEvidence,
    /// Those about this pack, or about none.
    Pack(Option<&'a str>),
}

impl Store {
    /// It is on disk when this returns: in the queue, or in the outbox if a team's store is away.
    pub async fn file(&self, report: &Report) -> Result<Filed> {
        if self.is_shared() {
            return Box::pin(self.file_for_team(report)).await;
        }
        let mut transaction = self.begin().await?;
        let filed = file(&mut transaction, report, new_uuid(), &|_| true).await?;
        self.commit(transaction).await?;
        Ok(filed)
    }
}

pub(crate) fn new_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// `had_fix` says whether the reporter had an item's fix when they made the report.
pub(crate) async fn file(
    connection: &mut Connection,
    report: &Report,
    uuid: String,
    had_fix: &(dyn Fn(&Item) -> bool + Sync),
) -> Result<Filed> {
    let keys = [report.keys.clone(), vec![report.title_key()]].concat();
    // Two machines may meet one bug at once.
    let all_keys = keys.iter().chain(&report.packless_keys);
    connection.lock(&Vec::from_iter(all_keys.map(|key| digest([key])))).await?;
    let earlier = find_duplicate(connection, report).await?;
    let item = match earlier {
        Some(id) => {
            let predates_fix = !had_fix(&lock(connection, id).await?);
            apply(connection, id, Event::ReportedAgain(Report { predates_fix, ..report.clone() }))
                .await?
        }
        None => insert(connection, report, uuid).await?,
    };
    add_keys(connection, item.id, &keys).await?;
    Ok(Filed { item, duplicate: earlier.is_some() })
}

pub(crate) async fn insert(
    connection: &mut Connection,
    report: &Report,
    uuid: String,
) -> Result<Item> {
    let item = rows::add(connection, Item::new(ItemId(0), uuid, report, now()), None).await?;
    connection.tell(News::Queue);
    if let Some(notice) = Notice::of_new(&item) {
        notices::add(connection, &notice).await?;
    }
    Ok(item)
}

fn as_stored(connection: &Connection, key: &str) -> String {
    if connection.team.is_some() { digest([key]) } else { key.to_owned() }
}

pub(crate) async fn add_keys(
    connection: &mut Connection,
    id: ItemId,
    keys: &[String],
) -> Result<()> {
    for key in keys {
        let insert =
            sql("INSERT INTO item_keys (key, item) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(as_stored(connection, key)).bind(id).run(connection).await?;
    }
    Ok(())
}

/// The oldest item with this key.
pub(crate) async fn with_key(
    connection: &mut Connection,
    key: &str,
    among: Among<'_>,
) -> Result<Option<ItemId>> {
    let query = "SELECT item FROM item_keys JOIN items ON items.id = item
        WHERE key = $1 AND ($2 = 0 OR evidence IS NULL) AND coalesce(pack = $3, TRUE)
        ORDER BY item LIMIT 1";
    let pack = if let Among::Pack(pack) = among { pack } else { None };
    let query = sql(query).bind(as_stored(connection, key));
    let query = query.bind(matches!(among, Among::WithoutEvidence)).bind(pack);
    Ok(query.each(connection, |row| row.id("item")).await?.pop())
}

async fn find_duplicate(connection: &mut Connection, report: &Report) -> Result<Option<ItemId>> {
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
