//! Items that were first kept elsewhere. They wait for a person, whatever their kind.

use crate::queue::{add_keys, insert, save, with_key};
use crate::{ItemId, Outcome, Report, Result, Status, Store};

pub struct ImportedItem {
    /// The same every time that this item is imported.
    pub identity: String,
    pub report: Report,
    pub status: Status,
    pub resolution_notes: String,
    pub created_at: i64,
    pub updated_at: i64,
    pub attempts: Vec<ImportedAttempt>,
}

pub struct ImportedAttempt {
    pub started_at: i64,
    pub finished_at: i64,
    pub outcome: Outcome,
    pub approach: String,
    pub reason: String,
    pub test_result: String,
}

impl Store {
    /// Adds all of them or none. Each gets its new id, or `None` if it was here already.
    pub async fn import(&self, items: &[ImportedItem]) -> Result<Vec<Option<ItemId>>> {
        let mut transaction = self.begin().await?;
        let mut ids = Vec::new();
        for imported in items {
            let key = format!("import:{}", imported.identity);
            if with_key(&mut transaction, &key, false).await?.is_some() {
                ids.push(None);
                continue;
            }
            let mut item = insert(&mut transaction, &imported.report).await?;
            item.status = imported.status;
            item.resolution_notes.clone_from(&imported.resolution_notes);
            save(&mut transaction, &mut item).await?;
            let dates = sqlx::query("UPDATE items SET created_at = ?, updated_at = ? WHERE id = ?");
            let dates = dates.bind(imported.created_at).bind(imported.updated_at).bind(item.id);
            dates.execute(&mut *transaction).await?;
            add_keys(&mut transaction, item.id, &[key, imported.report.title_key()]).await?;
            for attempt in &imported.attempts {
                sqlx::query(
                    "INSERT INTO attempts (item, author, prior_status, started_at, finished_at,
                        outcome, approach, reason, test_result)
                     VALUES (?, 'import', 'open', ?, ?, ?, ?, ?, ?)",
                )
                .bind(item.id)
                .bind(attempt.started_at)
                .bind(attempt.finished_at)
                .bind(attempt.outcome)
                .bind(&attempt.approach)
                .bind(&attempt.reason)
                .bind(&attempt.test_result)
                .execute(&mut *transaction)
                .await?;
            }
            ids.push(Some(item.id));
        }
        self.commit(transaction).await?;
        Ok(ids)
    }
}
