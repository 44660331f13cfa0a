//! Opens and migrates the database, and notices when it is taken away.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use toolmend_core::fault::Fault;

pub struct OpenFile {
    pool: SqlitePool,
    inode: u64,
    /// Keeps the inode's number from going to another file. Closing any descriptor of a database
    /// drops SQLite's locks on it, so this is never closed before the process ends.
    _pinned: std::mem::ManuallyDrop<fs::File>,
}

impl OpenFile {
    pub async fn at(path: &Path) -> Result<Self, Fault> {
        let name = path.display();
        let failed = |error: &dyn std::fmt::Display| {
            Fault::machine(
                format!("cannot open the feedback store {name}: {error}"),
                "Check the disk's space. If the file is damaged, restore it or move it away",
            )
        };
        // SQLite has no lock that spans switching to WAL and migrating.
        let lock_path = path.with_extension("lock");
        let was_opened_before = lock_path.exists();
        let lock = tokio::task::spawn_blocking(move || {
            let file = fs::File::create(lock_path)?;
            file.lock().map(|()| file)
        });
        let _lock = lock.await.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;

        let is_empty = || path.metadata().is_ok_and(|found| found.len() == 0);
        if is_empty() {
            return Err(Fault::setup(
                format!("{name} has been emptied, so its items and spending are lost"),
                "Restore it from a backup, or delete it to start again at FB-001",
            ));
        } else if was_opened_before && !path.exists() {
            tracing::warn!("{name} is gone, so a new store starts again at FB-001");
        }

        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(20));
        let pool = SqlitePoolOptions::new().max_connections(3).test_before_acquire(false);
        let pool = pool.connect_with(options).await.map_err(|error| {
            // A full disk leaves an empty file, which is no lost store.
            let _ = is_empty().then(|| fs::remove_file(path));
            failed(&error)
        })?;
        crate::migrations::for_sqlite().run(&pool).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => Fault::setup(
                format!("{name} was written by a newer toolmend"),
                "Upgrade toolmend to open it",
            ),
            error => failed(&error),
        })?;
        let pinned = fs::File::open(path)?;
        Ok(Self {
            pool,
            inode: pinned.metadata()?.ino(),
            _pinned: std::mem::ManuallyDrop::new(pinned),
        })
    }

    /// SQLite would go on writing to a deleted file, where nobody finds it again.
    pub fn pool(&self, path: &Path) -> Result<&SqlitePool, Fault> {
        match path.metadata() {
            Ok(found) if found.ino() == self.inode && found.len() > 0 => Ok(&self.pool),
            _ => Err(Fault::setup(
                format!(
                    "{} was deleted, emptied or moved while toolmend ran, so nothing can be stored",
                    path.display()
                ),
                "Restart toolmend",
            )),
        }
    }
}
