//! The feedback queue, the attempt log, the ledger and the journal, in one SQLite file.
//!
//! Every change is one transaction, on disk before its method returns. The store decides no
//! transition: it gives each event to [`Item::apply`](toolmend_core::item::Item::apply).

mod attempts;
mod browse;
mod file;
mod import;
mod journal;
mod ledger;
mod migrations;
mod notices;
mod probation;
mod prune;
mod queue;
mod rows;
mod stats;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::{Sqlite, SqlitePool, Transaction};
use tokio::sync::{Notify, OnceCell};
use toolmend_core::ItemId;
use toolmend_core::fault::Fault;
use toolmend_core::item::Denied;

pub use self::browse::Search;
use self::file::OpenFile;
pub use self::import::{ImportedAttempt, ImportedItem};
pub use self::journal::JournalEntry;
pub use self::ledger::{Charge, Spender, next_midnight};
pub use self::notices::{Delivery, DueNotice, FailedDelivery};
pub use self::probation::Suspect;
pub use self::prune::OldCommit;
pub use self::queue::{Filed, Note};
pub use self::stats::{Counted, Repair};

const DAY: i64 = 86_400;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no item {0}. List the items to see their ids")]
    Unknown(ItemId),
    #[error(transparent)]
    Denied(#[from] Denied),
    /// The file cannot be used, for a reason that names its remedy.
    #[error(transparent)]
    Unusable(#[from] Fault),
    #[error("the feedback store failed, and nothing was changed: {0}")]
    Database(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Unusable(fault) => fault,
            other => Self::unforeseen(other),
        }
    }
}

/// Cheap to clone. The file is created and migrated on first use.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    file: OnceCell<OpenFile>,
    changed: Notify,
}

impl Store {
    pub fn at(path: &Path) -> Self {
        let (file, changed) = (OnceCell::new(), Notify::new());
        Self(Arc::new(Shared { path: path.to_owned(), file, changed }))
    }

    /// Whether anything was ever stored. Asking creates nothing.
    pub fn exists(&self) -> bool {
        self.is_open() || self.0.path.exists()
    }

    /// Whether this process has used it.
    pub fn is_open(&self) -> bool {
        self.0.file.initialized()
    }

    /// Waits until this process changes an item, or for `at_most`: another process may have.
    pub async fn changed(&self, at_most: Duration) {
        let _ = tokio::time::timeout(at_most, self.0.changed.notified()).await;
    }

    /// What SQLite finds damaged in the file, if anything.
    pub async fn damage(&self) -> Result<Option<String>> {
        let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check");
        Ok(Some(check.fetch_one(self.pool().await?).await?).filter(|verdict| verdict != "ok"))
    }

    async fn pool(&self) -> Result<&SqlitePool> {
        let path = &self.0.path;
        Ok(self.0.file.get_or_try_init(|| Box::pin(OpenFile::at(path))).await?.pool(path)?)
    }

    /// Takes the write lock at once, so that what is read inside still holds at the commit.
    async fn begin(&self) -> Result<Transaction<'static, Sqlite>> {
        Ok(self.pool().await?.begin_with("BEGIN IMMEDIATE").await?)
    }

    async fn commit(&self, transaction: Transaction<'static, Sqlite>) -> Result<()> {
        transaction.commit().await?;
        self.0.changed.notify_waiters();
        // What went into a file that was deleted meanwhile must not be acknowledged.
        self.pool().await.map(drop)
    }
}

/// Seconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// A stored time in RFC 3339.
pub fn timestamp(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

#[cfg(test)]
mod tests;
