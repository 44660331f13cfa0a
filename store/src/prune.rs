//! Keeps the store bounded. What an item has spent, and what was tried for it, stays.

use toolmend_core::ItemId;

use crate::sql::{Row, sql};
use crate::{DAY, Result, Store, now};

/// The bulk of an item's attempts goes once it has been resolved or rejected for this long.
const KEPT_DAYS: i64 = 90;

/// Of an item's attempts that tried nothing and cost nothing, as in an outage.
const KEPT_EMPTY_ATTEMPTS: i64 = 20;

macro_rules! of_closed_items {
    ($statement:literal) => {
        concat!(
            $statement,
            " item IN (SELECT id FROM items
                WHERE status IN ('resolved', 'rejected') AND updated_at < $1)"
        )
    };
}

/// A commit that toolmend made for an item that has long been closed.
pub struct OldCommit {
    pub item: ItemId,
    pub uuid: String,
    pub hash: String,
}

impl Store {
    /// Returns the commits whose branches may go too.
    pub async fn prune(&self) -> Result<Vec<OldCommit>> {
        let long_ago = now() - KEPT_DAYS * DAY;
        let mut transaction = self.begin().await?;
        transaction.lock(&["prune".into()]).await?;
        for statement in [
            of_closed_items!(
                "UPDATE attempts SET diff = '', test_result = '', unjudged = NULL
                 WHERE (diff != '' OR test_result != '') AND"
            ),
            // A ban from a rollback has no scope, and holds for ever.
            of_closed_items!("DELETE FROM bans WHERE scope != '' AND"),
            of_closed_items!("DELETE FROM wrong_answers WHERE"),
            "DELETE FROM charges WHERE at < $1 AND (item IS NULL OR micros = 0)",
            // An attempt's charges become one.
            "UPDATE charges SET micros = sums.total FROM (
                SELECT min(id) AS first, CAST(sum(micros) AS BIGINT) AS total FROM charges WHERE at < $1
                GROUP BY item, attempt HAVING count(*) > 1) AS sums WHERE id = sums.first",
            "DELETE FROM charges WHERE at < $1
                AND id NOT IN (SELECT min(id) FROM charges WHERE at < $1 GROUP BY item, attempt)",
        ] {
            sql(statement).bind(long_ago).run(&mut transaction).await?;
        }

        let empty = "SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY item ORDER BY id DESC) AS age FROM attempts
            WHERE outcome IN ('error', 'interrupted') AND author != 'import' AND diff = ''
                AND id NOT IN (SELECT attempt FROM charges WHERE micros > 0 AND attempt IS NOT NULL)
        ) AS aged WHERE age > $1";
        let empty = sql(empty).bind(KEPT_EMPTY_ATTEMPTS);
        for attempt in empty.each(&mut transaction, |row| row.get::<i64>("id")).await? {
            for delete in
                ["DELETE FROM charges WHERE attempt = $1", "DELETE FROM attempts WHERE id = $1"]
            {
                sql(delete).bind(attempt).run(&mut transaction).await?;
            }
        }
        if self.is_shared() {
            for delete in
                ["DELETE FROM arrivals WHERE at < $1", "DELETE FROM machines WHERE seen_at < $1"]
            {
                sql(delete).bind(long_ago).run(&mut transaction).await?;
            }
        }

        let commits = of_closed_items!(
            "SELECT item, uuid, git_commit FROM attempts JOIN items ON items.id = item
             WHERE git_commit IS NOT NULL AND"
        );
        let old = |row: &Row| {
            Ok(OldCommit {
                item: row.id("item")?,
                uuid: row.get("uuid")?,
                hash: row.get("git_commit")?,
            })
        };
        let commits = sql(commits).bind(long_ago).each(&mut transaction, old).await?;
        self.commit(transaction).await?;

        let mut file = self.connect_to_file().await?;
        for delete in [
            "DELETE FROM suspects WHERE item IN (SELECT item FROM probations WHERE started_at < $1)",
            "DELETE FROM probations WHERE started_at < $1",
            "DELETE FROM to_confirm WHERE at < $1",
        ] {
            sql(delete).bind(long_ago).run(&mut file).await?;
        }
        Ok(commits)
    }
}
