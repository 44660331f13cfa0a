//! The queue, the attempt log and the ledger: in a SQLite file, or for a team in PostgreSQL. The
//! journal, the counts of calls and probations are always in the file.
//!
//! Every change is one transaction, on disk before its method returns. The store decides no
//! transition: it gives each event to [`Item::apply`](toolmend_core::item::Item::apply).

mod aliases;
mod attempts;
mod browse;
mod file;
mod filing;
mod import;
mod journal;
mod ledger;
mod migrations;
mod notices;
mod probation;
mod prune;
mod queue;
mod rows;
mod sql;
mod stats;
mod team;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::{Sqlite, SqlitePool, Transaction};
use tokio::sync::{Notify, OnceCell};
use toolmend_core::ItemId;
use toolmend_core::fault::Fault;
use toolmend_core::item::Denied;

use self::aliases::Shadowed;
pub use self::aliases::is_unsent;
pub use self::browse::Search;
use self::file::OpenFile;
pub use self::filing::Filed;
pub use self::import::{ImportedAttempt, ImportedItem};
pub use self::journal::JournalEntry;
pub use self::ledger::{Charge, Spender, next_midnight};
pub use self::notices::{Delivery, DueNotice, FailedDelivery, Recipient};
pub use self::probation::Suspect;
pub use self::prune::OldCommit;
pub use self::queue::Note;
use self::sql::{Connection, Link};
pub use self::stats::{Counted, Repair};
use self::team::Team;
pub use self::team::{Lease, Member, Moved, Teammate, ToConfirm};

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
    /// The team's store cannot be reached now.
    #[error(transparent)]
    Away(Fault),
    #[error("{id} is being worked on by {by}. Wait for that")]
    Held { id: ItemId, by: String },
    #[error("the feedback store failed, and nothing was changed: {0}")]
    Database(String),
}

impl Error {
    fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Database(format!("a row cannot be read: {error}"))
    }
}

/// `None` if a team's store is away.
pub fn unless_away<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Away(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Unusable(fault) | Error::Away(fault) => fault,
            other => Self::unforeseen(other),
        }
    }
}

/// Cheap to clone. The file, and a team's tables, are created and migrated on first use.
#[derive(Clone)]
pub struct Store(Arc<Shared>, Patience);

/// How long a team's store that is away is waited for.
type Patience = Duration;

struct Shared {
    path: PathBuf,
    file: OnceCell<OpenFile>,
    changed: Arc<Notify>,
    team: Option<Arc<Team>>,
    shadowed: OnceCell<Shadowed>,
}

impl Store {
    pub fn at(path: &Path) -> Self {
        Self::new(path, None)
    }

    /// With a member, the queue is that member's team's.
    pub fn new(path: &Path, member: Option<Member>) -> Self {
        let (file, shadowed, changed) =
            (OnceCell::new(), OnceCell::new(), Arc::<Notify>::default());
        let team = member.map(|member| Team::new(member, changed.clone()));
        Self(
            Arc::new(Shared { path: path.to_owned(), file, changed, team, shadowed }),
            Duration::ZERO,
        )
    }

    /// For work that has been paid for, which is to outlast a restart of a team's store.
    pub fn patient(&self) -> Self {
        Self(self.0.clone(), Duration::from_secs(120))
    }

    pub fn is_shared(&self) -> bool {
        self.0.team.is_some()
    }

    /// Whether anything may have been stored. Asking creates nothing.
    pub fn exists(&self) -> bool {
        self.is_shared() || self.is_open() || self.0.path.exists()
    }

    /// Whether this process has used it.
    pub fn is_open(&self) -> bool {
        self.0.file.initialized()
    }

    /// Waits until an item is known to have changed, or for `at_most`. Of other processes' changes,
    /// only those to a team's store are known, and only after [`Self::listen`].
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
    async fn begin_on_file(&self) -> Result<Transaction<'static, Sqlite>> {
        Ok(self.pool().await?.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// To this machine's own file, also in a team.
    async fn connect_to_file(&self) -> Result<Connection> {
        let link = Link::Sqlite(self.pool().await?.acquire().await?);
        Ok(Connection { link, team: None, shadowed: Shadowed::default(), news: None })
    }

    /// To wherever the queue is.
    async fn connect(&self) -> Result<Connection> {
        self.open(false).await
    }

    async fn begin(&self) -> Result<Connection> {
        self.open(true).await
    }

    async fn open(&self, is_transaction: bool) -> Result<Connection> {
        let deadline = Instant::now() + self.1;
        loop {
            match self.open_now(is_transaction).await {
                Err(Error::Away(_)) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                opened => return opened,
            }
        }
    }

    async fn open_now(&self, is_transaction: bool) -> Result<Connection> {
        let (link, shadowed) = match &self.0.team {
            Some(team) => {
                let shadowed =
                    self.0.shadowed.get_or_try_init(|| Box::pin(Shadowed::read(self, team)));
                let shadowed = shadowed.await?.clone();
                (team.link(is_transaction).await?, shadowed)
            }
            None if is_transaction => {
                (Link::SqliteTransaction(self.begin_on_file().await?), Shadowed::default())
            }
            None => return self.connect_to_file().await,
        };
        Ok(Connection { link, team: self.0.team.clone(), shadowed, news: None })
    }

    async fn commit(&self, mut connection: Connection) -> Result<()> {
        Team::announce(&mut connection).await?;
        match (connection.link, &self.0.team) {
            (Link::PostgresTransaction(open), Some(team)) => team.in_time(open.commit()).await?,
            (Link::SqliteTransaction(open), _) => {
                open.commit().await?;
                // What went into a file that was deleted meanwhile must not be acknowledged.
                self.pool().await?;
            }
            _ => {}
        }
        connection.news.inspect(|_| self.0.changed.notify_waiters());
        Ok(())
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
