//! The team's items that were reported on this machine, whose fixes it has yet to try.

use toolmend_core::digest;
use toolmend_core::fix::Fix;
use toolmend_core::item::Item;

use crate::sql::{Row, json, sql};
use crate::{Result, Store, now, rows};

/// So many of the latest reports are followed.
const MOST: i64 = 500;

pub struct ToConfirm {
    pub item: Item,
    /// Whether its present fix has been found wrong here before.
    pub has_failed: bool,
}

fn name_of(fix: Option<&Fix>) -> String {
    fix.and_then(|it| it.commit.as_ref()).map_or_else(|| digest(["an edit"]), |it| it.hash.clone())
}

impl Store {
    pub(super) async fn confirm_later(&self, item: &Item) -> Result<()> {
        let upsert = sql(
            "INSERT INTO to_confirm (uuid, at) VALUES ($1, $2) ON CONFLICT DO UPDATE SET at = $2",
        );
        upsert.bind(&item.uuid).bind(now()).run(&mut self.connect_to_file().await?).await
    }

    /// Those that are resolved for the team.
    pub async fn to_confirm(&self) -> Result<Vec<ToConfirm>> {
        let query =
            sql("SELECT uuid, failed_fix FROM to_confirm ORDER BY at DESC, rowid DESC LIMIT $1")
                .bind(MOST);
        let read =
            |row: &Row| Ok((row.get::<String>("uuid")?, row.get::<Option<String>>("failed_fix")?));
        let own = query.each(&mut self.connect_to_file().await?, read).await?;
        if own.is_empty() || !self.is_shared() {
            return Ok(Vec::new());
        }
        let query = sql("SELECT * FROM items WHERE status = 'resolved'
            AND uuid = ANY (ARRAY (SELECT json_array_elements_text($1::json))) ORDER BY id");
        let query = query.bind(json(&Vec::from_iter(own.iter().map(|it| &it.0))));
        let items = query.each(&mut self.connect().await?, rows::item).await?;
        let with_past = |item: Item| {
            let has_failed = own.contains(&(item.uuid.clone(), Some(name_of(item.fix.as_ref()))));
            ToConfirm { item, has_failed }
        };
        Ok(items.into_iter().map(with_past).collect())
    }

    pub async fn awaits_confirmation(&self, item: &Item) -> Result<bool> {
        let query = sql(
            "SELECT 1 FROM (SELECT uuid FROM to_confirm ORDER BY at DESC, rowid DESC LIMIT $2) WHERE uuid = $1",
        );
        let query = query.bind(&item.uuid).bind(MOST);
        Ok(self.is_shared() && query.first(&mut self.connect_to_file().await?).await?.is_some())
    }

    /// Notes what came of its call under its present fix.
    pub async fn note_confirmation(&self, item: &Item, is_right: bool) -> Result<()> {
        let change = match is_right {
            true => sql("DELETE FROM to_confirm WHERE uuid = $1"),
            false => sql("UPDATE to_confirm SET failed_fix = $2 WHERE uuid = $1"),
        };
        let change = change.bind(&item.uuid).bind(name_of(item.fix.as_ref()));
        change.run(&mut self.connect_to_file().await?).await
    }
}
