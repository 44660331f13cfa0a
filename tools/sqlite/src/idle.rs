//! Keeps the last lock-free connection, so that a run of queries parses the schema once.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use rusqlite::config::DbConfig;

/// A second write within a file system's tick would leave the file's time as it is.
pub const COARSEST_TICK: Duration = Duration::from_secs(2);

static IDLE: Mutex<Option<(Version, Connection)>> = Mutex::new(None);

/// Differs once a file is written or replaced.
pub struct Version {
    file: (u64, u64),
    size: u64,
    changed: Duration,
    is_settled: bool,
}

impl Version {
    pub fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        let changed = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32);
        let is_settled = SystemTime::UNIX_EPOCH + changed + COARSEST_TICK < SystemTime::now();
        Some(Self { file: (found.dev(), found.ino()), size: found.len(), changed, is_settled })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.file, self.size, self.changed) == (other.file, other.size, other.changed)
    }
}

pub fn take(version: &Version) -> Option<Connection> {
    let (kept, connection) = IDLE.lock().unwrap_or_else(PoisonError::into_inner).take()?;
    kept.is_same_as(version).then_some(connection)
}

pub fn keep(version: Version, connection: Connection) {
    // `query` turns this off for itself.
    let is_reset = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true).is_ok();
    if version.is_settled && is_reset {
        *IDLE.lock().unwrap_or_else(PoisonError::into_inner) = Some((version, connection));
    }
}
