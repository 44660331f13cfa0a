//! Runs one piece of reading, under a deadline.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use library::{Failure, Result, context};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::guard::{self, MAX_HEAP_BYTES, MAX_VALUE_BYTES};
use crate::idle::{self, Version};
use crate::locate::locate;

const QUERY_TIME: Duration = Duration::from_secs(4);
const LOCK_WAIT: Duration = Duration::from_secs(2);
const STEPS_PER_CHECK: i32 = 100;

/// A [`Failure`] that `?` can make from SQLite's errors.
pub struct Problem(Failure);

pub type Reading<T = String> = Result<T, Problem>;

/// The work has its own thread, so the caller is answered on time even while SQLite is inside
/// one long function call, where nothing can interrupt it. It stops once nobody waits.
pub async fn read(
    db: Option<String>,
    work: impl Fn(&Connection) -> Reading + Send + 'static,
) -> Result<String> {
    let waiting = Arc::new(());
    let caller = Arc::downgrade(&waiting);
    let reading = context::blocking(move || {
        read_consistently(&locate(db.as_deref())?, &caller, work)
            .map_err(|Problem(failure)| failure)
    });
    tokio::time::timeout(QUERY_TIME, reading).await.unwrap_or_else(|_| {
        Err(Failure::bad_input(format!(
            "The query was stopped after {QUERY_TIME:?}. Narrow it with WHERE or LIMIT, and check \
             that each join has a condition and each recursion an end."
        )))
    })
}

/// To lock a WAL database, SQLite creates files beside it: litter in a writable folder, and
/// impossible in a read-only one. So a database with no journal is read without locks, and
/// again with them if it changed meanwhile.
fn read_consistently(
    path: &Path,
    caller: &Weak<()>,
    work: impl Fn(&Connection) -> Reading,
) -> Reading {
    let has_sibling = |suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        Path::new(&name).exists()
    };
    let run = |connection: &mut Connection| {
        let caller = caller.clone();
        connection.progress_handler(STEPS_PER_CHECK, Some(move || caller.strong_count() == 0))?;
        work(connection)
    };
    let before = Version::of(path).filter(|_| !has_sibling("-wal") && !has_sibling("-journal"));
    if let Some(before) = before {
        let mut connection = idle::take(&before).map_or_else(|| open(path, "immutable=1"), Ok)?;
        let outcome = run(&mut connection);
        if Version::of(path).is_some_and(|after| after.is_same_as(&before)) {
            idle::keep(before, connection);
            return outcome;
        }
    }
    run(&mut open(path, "mode=ro")?)
}

fn open(path: &Path, mode: &str) -> rusqlite::Result<Connection> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(format!("file:{path}?{mode}"), flags)?;
    connection.busy_timeout(LOCK_WAIT)?;
    guard::restrict(&mut connection)?;
    Ok(connection)
}

pub fn bad_input(message: impl Into<String>) -> Problem {
    Problem(Failure::bad_input(message))
}

pub fn not_a_read() -> Problem {
    bad_input(
        "Only reading is allowed. Send SELECT, WITH, VALUES, EXPLAIN or a PRAGMA that reports.",
    )
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg),
            rusqlite::Error::MultipleStatement => return bad_input("Send one statement a call."),
            other => (other.sqlite_error_code(), other.to_string()),
        };
        let upstream =
            |advice: &str| Self(Failure::upstream(format!("SQLite: {message}. {advice}")));
        match code {
            Some(ErrorCode::AuthorizationForStatementDenied) => not_a_read(),
            Some(ErrorCode::NotADatabase) => {
                bad_input("The file is not a SQLite database, or is encrypted. Check `db`.")
            }
            Some(ErrorCode::OutOfMemory | ErrorCode::TooBig) => bad_input(format!(
                "The query passes the limit of {} MB for a value or {} MB in all. Select less.",
                MAX_VALUE_BYTES >> 20,
                MAX_HEAP_BYTES >> 20
            )),
            Some(ErrorCode::DatabaseBusy) => upstream("Try again when its writer has finished."),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => upstream(
                "Check that the file may be read. If a -wal or -journal file is left beside it, \
                 open the database once with write access, so that SQLite can recover it.",
            ),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::SystemIoFailure | ErrorCode::DiskFull) => {
                upstream("Check the file and the disk.")
            }
            _ => bad_input(format!(
                "SQLite: {message}. Correct the SQL; list_tables and describe_table give the names."
            )),
        }
    }
}
