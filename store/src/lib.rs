//! The feedback queue, the attempt log, the ledger and the journal, in one SQLite file.
//!
//! Every change is one transaction, on disk before its method returns. The rules of who may
//! move an item where are plain functions in [`Item`].

mod attempts;
mod import;
mod item;
mod journal;
mod ledger;
mod queue;
mod vocabulary;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool, Transaction};
use tokio::sync::{Notify, OnceCell};

pub use self::attempts::{Attempt, Ban, Ending, Next, Ticket};
pub use self::import::{ImportedAttempt, ImportedItem};
pub use self::item::Item;
pub use self::journal::{JournalEntry, Probation, Suspect};
pub use self::ledger::{Allowance, Charge, Micros, Reservation};
pub use self::queue::{Filed, Note, Report};
pub use self::vocabulary::{ItemId, Kind, Origin, Outcome, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no item {0}. List the items to see their ids")]
    Unknown(ItemId),
    /// The request is against the rules; the message says what to do instead.
    #[error("{0}")]
    NotAllowed(String),
    #[error("{} was written by a newer toolmend. Upgrade toolmend to open it", .0.display())]
    Newer(PathBuf),
    #[error("cannot open the feedback store {}: {}", .0.display(), .1)]
    Open(PathBuf, String),
    #[error("the feedback store failed, and nothing was changed: {0}")]
    Database(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

/// Cheap to clone. The file is created and migrated on first use.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    pool: OnceCell<SqlitePool>,
    changed: Notify,
}

impl Store {
    pub fn at(path: &Path) -> Self {
        Self(Arc::new(Shared {
            path: path.to_owned(),
            pool: OnceCell::new(),
            changed: Notify::new(),
        }))
    }

    /// Waits until this process changes an item, or for `at_most`: another process may have.
    pub async fn changed(&self, at_most: Duration) {
        let _ = tokio::time::timeout(at_most, self.0.changed.notified()).await;
    }

    /// SQLite's own verdict on the file: "ok", or what is damaged.
    pub async fn integrity(&self) -> Result<String> {
        Ok(sqlx::query_scalar("PRAGMA integrity_check").fetch_one(self.pool().await?).await?)
    }

    async fn pool(&self) -> Result<&SqlitePool> {
        self.0.pool.get_or_try_init(|| Box::pin(open(&self.0.path))).await
    }

    /// Takes the write lock at once, so that what is read inside still holds at the commit.
    async fn begin(&self) -> Result<Transaction<'static, Sqlite>> {
        Ok(self.pool().await?.begin_with("BEGIN IMMEDIATE").await?)
    }

    async fn commit(&self, transaction: Transaction<'static, Sqlite>) -> Result<()> {
        transaction.commit().await?;
        self.0.changed.notify_waiters();
        Ok(())
    }
}

async fn open(path: &Path) -> Result<SqlitePool> {
    let failed = |error: &dyn std::fmt::Display| Error::Open(path.to_owned(), error.to_string());
    // SQLite has no lock that spans switching to WAL and migrating.
    let lock_path = path.with_extension("lock");
    let lock = tokio::task::spawn_blocking(move || {
        let file = std::fs::File::create(lock_path)?;
        file.lock().map(|()| file)
    });
    let _lock = lock.await.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;

    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(20));
    let pool = SqlitePoolOptions::new().max_connections(3).test_before_acquire(false);
    let pool = pool.connect_with(options).await.map_err(|error| failed(&error))?;
    match sqlx::migrate!("../migrations").run(&pool).await {
        Ok(()) => Ok(pool),
        Err(MigrateError::VersionMissing(_)) => Err(Error::Newer(path.to_owned())),
        Err(error) => Err(failed(&error)),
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
