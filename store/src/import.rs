//! Items that were first kept elsewhere. They wait for a person, whatever their kind.

use toolmend_core::evidence::Report;
use toolmend_core::item::{Event, Item};
use toolmend_core::{Outcome, Status};

use crate::filing::{Among, add_keys, insert, new_uuid, with_key};
use crate::queue::apply;
use crate::sql::sql;
use crate::{Result, Store};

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
    /// Adds all of them or none. Each is returned as it is stored, or as `None` if it was here already.
    pub async fn import(&self, items: &[ImportedItem]) -> Result<Vec<Option<Item>>> {
        let mut transaction = self.begin().await?;
        transaction.lock(&["import".into()]).await?;
        let mut stored = Vec::new();
        for imported in items {
            let key = format!("import:{}", imported.identity);
            if with_key(&mut transaction, &key, Among::All).await?.is_some() {
                stored.push(None);
                continue;
            }
            let report = Report { by: transaction.person(), ..imported.report.clone() };
            let id = insert(&mut transaction, &report, new_uuid()).await?.id;
            let (status, resolution_notes) = (imported.status, imported.resolution_notes.clone());
            let item =
                apply(&mut transaction, id, Event::Imported { status, resolution_notes }).await?;
            let dates = sql("UPDATE items SET created_at = $1, updated_at = $2 WHERE id = $3");
            let dates = dates.bind(imported.created_at).bind(imported.updated_at).bind(item.id);
            dates.run(&mut transaction).await?;
            add_keys(&mut transaction, item.id, &[key, imported.report.title_key()]).await?;
            for attempt in &imported.attempts {
                sql("INSERT INTO attempts (item, author, prior_status, started_at, finished_at,
                        outcome, approach, reason, test_result)
                     VALUES ($1, 'import', 'open', $2, $3, $4, $5, $6, $7)")
                .bind(item.id)
                .bind(attempt.started_at)
                .bind(attempt.finished_at)
                .bind(attempt.outcome.to_string())
                .bind(&attempt.approach)
                .bind(&attempt.reason)
                .bind(&attempt.test_result)
                .run(&mut transaction)
                .await?;
            }
            stored.push(Some(item));
        }
        self.commit(transaction).await?;
        Ok(stored)
    }
}
