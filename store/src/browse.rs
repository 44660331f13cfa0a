//! What a page of the queue, or of an item, shows. Only a search reads more as the queue grows.

use std::collections::BTreeMap;

use toolmend_core::item::Item;
use toolmend_core::{ItemId, Lane};

use crate::sql::{json, sql};
use crate::{Result, Store, is_unsent, rows};

#[derive(Default)]
pub struct Search<'a> {
    pub lane: Option<Lane>,
    /// Each must be in the id, title, description, pack or tool. ASCII's case does not count.
    pub words: &'a str,
    pub before: Option<ItemId>,
}

macro_rules! newest_where {
    ($condition:literal) => {
        sql(concat!(
            "SELECT * FROM items WHERE ", $condition,
            " AND id < $2 AND NOT EXISTS (SELECT 1 FROM json_each($3) WHERE NOT instr(lower(
                concat_ws(' ', printf('FB-%03d', items.id), title, description, pack,
                    foreign_owner, evidence ->> 'tool')), lower(value)))
            ORDER BY id DESC LIMIT $4"
        ))
        .on_postgres(concat!(
            "SELECT * FROM items WHERE ", $condition,
            r#" AND id < $2 AND NOT EXISTS (SELECT 1 FROM json_array_elements_text($3::json) AS word
                WHERE strpos(lower(concat_ws(' ', to_char(id, 'FM"FB-"999999000'), title, description,
                    pack, foreign_owner, substring(evidence FROM '^[{]"tool":"([^"]*)'))), lower(word)) = 0)
            ORDER BY id DESC LIMIT $4"#
        ))
    };
}

impl Store {
    /// Newest first.
    pub async fn search(&self, search: &Search<'_>, limit: usize) -> Result<Vec<Item>> {
        let query = match search.lane {
            Some(_) => newest_where!("lane = $1"),
            None => newest_where!("$1 IS NULL"),
        };
        let words = search.words.split(|c: char| c.is_whitespace() || c.is_control());
        let query = query
            .bind(search.lane.map(|lane| lane.to_string()))
            .bind(search.before.unwrap_or(ItemId(i64::MAX)))
            .bind(json(&Vec::from_iter(words.filter(|word| !word.is_empty()))))
            .bind(limit as i64);
        query.each(&mut self.connect().await?, rows::item).await
    }

    pub async fn count(&self, lane: Lane) -> Result<i64> {
        let query = sql(
            "SELECT CAST(coalesce(sum(items), 0) AS BIGINT) AS value FROM lanes WHERE lane = $1",
        );
        Ok(query.bind(lane.to_string()).value(&mut self.connect().await?).await?.unwrap_or(0))
    }

    pub async fn keep_wrong_answer(&self, id: ItemId, call_key: &str, answer: &str) -> Result<()> {
        let insert = sql("INSERT INTO wrong_answers VALUES ($1, $2, $3)
            ON CONFLICT (item, call) DO UPDATE SET answer = $3");
        insert.bind(id).bind(call_key).bind(answer).run(&mut self.connect().await?).await
    }

    /// By the key of each call.
    pub async fn wrong_answers(&self, id: ItemId) -> Result<BTreeMap<String, String>> {
        if is_unsent(id) {
            return Ok(BTreeMap::new());
        }
        let query = sql("SELECT call, answer FROM wrong_answers WHERE item = $1").bind(id);
        let mut connection = self.connect().await?;
        let found = query.each(&mut connection, |row| Ok((row.get("call")?, row.get("answer")?)));
        Ok(found.await?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use toolmend_core::attempt::{AttemptResult, Ending, Starter};
    use toolmend_core::evidence::Report;
    use toolmend_core::item::Event;
    use toolmend_core::{ItemKind, Origin};

    use super::*;

    crate::tests::on_both_engines!(lanes_follow_their_items_and_a_search_takes_its_words_as_text);

    async fn lanes_follow_their_items_and_a_search_takes_its_words_as_text(store: Store) {
        for (kind, title) in [
            (ItemKind::Feature, "50% Off"),
            (ItemKind::Bug, "off by one"),
            (ItemKind::Bug, "it's \"so\""),
        ] {
            store.file(&Report::new(kind, Origin::Agent, title.into())).await.unwrap();
        }
        let second = store.item(ItemId(2)).await.unwrap();
        let _lease = store.hold(second.id).await.unwrap();
        let ticket = store.begin_attempt(&second, Starter::Patch, "test").await.unwrap();
        store.end_attempt(&ticket, &AttemptResult::new(Ending::Held, "")).await.unwrap();
        store.apply(ItemId(3), Event::Withdrawn).await.unwrap();
        let found = async |lane, words, before: Option<i64>| {
            let search = Search { lane, words, before: before.map(ItemId) };
            Vec::from_iter(store.search(&search, 9).await.unwrap().iter().map(|item| item.id.0))
        };
        for (lane, ids) in
            [(Lane::Waiting, &[2, 1][..]), (Lane::Working, &[]), (Lane::Rejected, &[3])]
        {
            assert_eq!(found(Some(lane), "", None).await, ids);
            assert_eq!(store.count(lane).await.unwrap(), ids.len() as i64);
        }
        for (words, ids) in [
            ("OFF", &[2, 1][..]),
            ("one off", &[2]),
            ("%", &[1]),
            ("'s \"", &[3]),
            ("fb-002", &[2]),
            ("_", &[]),
        ] {
            assert_eq!(found(None, words, None).await, ids, "{words}");
        }
        assert_eq!(found(None, "", Some(3)).await, [2, 1]);
    }
}
