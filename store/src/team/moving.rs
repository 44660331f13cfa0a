//! Carries this machine's own queue into the team's. The file keeps its rows.
//!
//! Each item goes in one transaction and is known by its UUID, so a move can be cut short and run
//! again.

use std::collections::BTreeMap;

use toolmend_core::attempt::Ban;
use toolmend_core::item::Item;
use toolmend_core::{ItemId, digest};

use crate::attempts::add_ban;
use crate::filing::add_keys;
use crate::queue::{Note, add_note, lock};
use crate::sql::{Connection, News, sql};
use crate::{Result, Store, aliases, rows};

#[derive(Default)]
pub struct Moved {
    pub items: usize,
    pub were_there: usize,
    /// Those whose id was taken, with the new one.
    pub renumbered: Vec<(ItemId, ItemId)>,
}

impl Store {
    /// The items in the file that no team's store has been given.
    pub async fn unmoved_count(&self) -> Result<i64> {
        let query =
            sql("SELECT count(*) AS value FROM items WHERE id NOT IN (SELECT alias FROM aliases)");
        Ok(query.value(&mut self.connect_to_file().await?).await?.unwrap_or(0))
    }

    /// The caller holds the repair lock of the file's queue.
    pub async fn move_to_team(&self) -> Result<Moved> {
        let team = self.0.team.as_ref().expect("there is a team to move to");
        let (team_id, mut file) = (team.id().await?, self.connect_to_file().await?);
        let ids: Vec<i64> =
            sql("SELECT id FROM items ORDER BY id").each(&mut file, |row| row.get("id")).await?;
        self.leave_room_for(ids.last().copied().unwrap_or(0)).await?;

        let (mut moved, mut with_fixes) = (Moved::default(), Vec::new());
        for old in ids {
            let item = lock(&mut file, ItemId(old)).await?;
            let mut transaction = self.begin().await?;
            transaction.lock(&["move".into()]).await?;
            let known = sql("SELECT id AS value FROM items WHERE uuid = $1").bind(&item.uuid);
            let known = known.value(&mut transaction).await?;
            let new = match known {
                Some(id) => ItemId(id),
                None => {
                    copy(&mut file, &mut transaction, item.clone(), &team.member.machine).await?
                }
            };
            self.commit(transaction).await?;
            let new = ItemId(aliases::stored(new));
            self.add_alias(&team_id, old, new).await?;
            *(if known.is_some() { &mut moved.were_there } else { &mut moved.items }) += 1;
            moved.renumbered.extend((new.0 != old).then_some((ItemId(old), new)));
            with_fixes.extend(item.fix.is_some().then_some(new));
        }
        for id in with_fixes {
            self.renumber_fix(id).await?;
        }
        copy_other_charges(&mut file, &mut self.connect().await?, &team.member.machine).await?;
        Ok(moved)
    }

    /// No later item may take an id that this machine has given.
    async fn leave_room_for(&self, highest: i64) -> Result<()> {
        let mut transaction = self.begin().await?;
        // Nothing takes an id meanwhile.
        sql("LOCK items IN SHARE ROW EXCLUSIVE MODE").run(&mut transaction).await?;
        let advance =
            sql("SELECT setval('items_id_seq', $1) FROM items_id_seq WHERE $1 >= last_value");
        advance.bind(highest).run(&mut transaction).await?;
        self.commit(transaction).await
    }

    /// A fix names the item that it was made for.
    async fn renumber_fix(&self, id: ItemId) -> Result<()> {
        let mut transaction = self.begin().await?;
        let mut item = lock(&mut transaction, id).await?;
        if let Some(commit) = item.fix.as_mut().and_then(|fix| fix.commit.as_mut()) {
            let query = sql("SELECT id AS value FROM items WHERE uuid = $1").bind(&commit.uuid);
            commit.item = query.value(&mut transaction).await?.map_or(commit.item, ItemId);
            rows::save(&mut transaction, &item).await?;
        }
        self.commit(transaction).await
    }
}

async fn copy(
    file: &mut Connection,
    team: &mut Connection,
    mut item: Item,
    machine: &str,
) -> Result<ItemId> {
    let old = item.id;
    item.reported_by = team.person();
    for sighting in item.evidence.iter_mut().flat_map(|it| it.sightings.values_mut()) {
        sighting.machine = Some(machine.to_owned());
    }
    let is_taken = sql("SELECT id FROM items WHERE id = $1").bind(old).first(team).await?.is_some();
    let id = rows::add(team, item, (!is_taken).then_some(old.0)).await?.id;
    team.tell(News::Queue);

    let keys = sql("SELECT key FROM item_keys WHERE item = $1").bind(old);
    add_keys(team, id, &keys.each(file, |row| row.get("key")).await?).await?;
    for note in sql("SELECT * FROM notes WHERE item = $1 ORDER BY id")
        .bind(old)
        .each(file, rows::note)
        .await?
    {
        add_note(team, id, Note { by: team.person(), ..note }).await?;
    }
    for row in sql("SELECT * FROM bans WHERE item = $1").bind(old).all(file).await? {
        let ban = Ban { fingerprint: row.get("fingerprint")?, scope: row.get("scope")? };
        add_ban(team, id, &ban, &row.get::<String>("reason")?).await?;
    }
    let mut attempts = BTreeMap::<Option<i64>, i64>::new();
    for row in sql("SELECT * FROM attempts WHERE item = $1 ORDER BY id").bind(old).all(file).await?
    {
        let mut insert = sql("INSERT INTO attempts (item, person, wanted_since, started_at, finished_at,
                author, prior_status, outcome, approach, reason, diff, test_result, git_commit, receipt, unjudged)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) RETURNING id");
        insert = insert.bind(id).bind(team.person());
        for column in ["wanted_since", "started_at", "finished_at"] {
            insert = insert.bind(row.get::<Option<i64>>(column)?);
        }
        for column in "author prior_status outcome approach reason diff test_result git_commit receipt unjudged".split(' ') {
            insert = insert.bind(row.get::<Option<String>>(column)?);
        }
        attempts.insert(row.get("id")?, insert.each(team, |row| row.get("id")).await?[0]);
    }
    for row in sql("SELECT * FROM charges WHERE item = $1 ORDER BY id").bind(old).all(file).await? {
        let insert = sql("INSERT INTO charges (item, attempt, at, micros) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(id).bind(attempts.get(&row.get("attempt")?).copied());
        insert.bind(row.get::<i64>("at")?).bind(row.get::<i64>("micros")?).run(team).await?;
    }
    Ok(id)
}

/// Those of chats and drills.
async fn copy_other_charges(
    file: &mut Connection,
    team: &mut Connection,
    machine: &str,
) -> Result<()> {
    for row in sql("SELECT * FROM charges WHERE item IS NULL").all(file).await? {
        let (at, name) = (row.get::<i64>("at")?, row.get::<i64>("id")?.to_string());
        let insert = sql(
            "INSERT INTO charges (at, micros, moved_as) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(at).bind(row.get::<i64>("micros")?);
        insert.bind(digest([machine, &name, &at.to_string()])).run(team).await?;
    }
    Ok(())
}
