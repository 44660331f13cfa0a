//! The connection to a team's PostgreSQL.

mod address;
mod confirming;
mod leases;
mod moving;
mod outbox;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use sqlx::migrate::MigrateError;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Connection as _, PgConnection, PgPool};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use toolmend_core::ItemId;
use toolmend_core::fault::Fault;
use toolmend_core::item::Item;

pub use self::confirming::ToConfirm;
pub use self::leases::{Lease, Teammate};
pub(crate) use self::leases::{Preferred, check_is_held};
pub use self::moving::Moved;
use crate::sql::{Connection, Link, News, sql};
use crate::{Error, Result, Store, migrations};

const CHANNEL: &str = "toolmend";
const CONNECT_DEADLINE: Duration = Duration::from_secs(4);
const QUERY_DEADLINE: Duration = Duration::from_secs(20);
const SLOW: Duration = Duration::from_secs(3);

/// In this time a holder finds that the server is back, and renews.
const GRACE: Duration = Duration::from_secs(12);

/// A connection belongs to the event loop that opened it, and toolmend's own loops block and end.
/// Leases are renewed here for the same reason.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the system starts a thread")
});

/// This machine, as one of a team.
pub struct Member {
    /// Asked anew for each try to connect, so that a correction needs no restart.
    pub url: Box<dyn Fn() -> Result<String, Fault> + Send + Sync>,
    pub machine: String,
    pub person: String,
    /// Whether a report from this machine speaks against the item's fix.
    pub serves: Box<dyn Fn(&Item) -> bool + Send + Sync>,
}

pub struct Team {
    pub member: Member,
    state: Mutex<State>,
    connecting: tokio::sync::Mutex<()>,
    changed: Arc<Notify>,
    listening: Once,
    landings: AtomicU64,
    /// Until when this machine leaves an item to the others.
    rests: Mutex<BTreeMap<ItemId, i64>>,
    /// When the server was last found away or slow. No lease could be renewed then.
    troubled_at: Mutex<Option<Instant>>,
}

#[derive(Clone)]
enum State {
    Untried,
    Up(Server),
    /// Until then it is not tried again, so that callers do not each wait for it.
    Away(Fault, Instant),
}

#[derive(Clone)]
struct Server {
    pool: PgPool,
    options: Arc<PgConnectOptions>,
    team: String,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn on_runtime<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    RUNTIME.spawn(work).await.expect("the task is not cancelled")
}

impl Team {
    pub fn new(member: Member, changed: Arc<Notify>) -> Arc<Self> {
        let (connecting, landings, rests, troubled_at) = Default::default();
        let (state, listening) = (State::Untried.into(), Once::new());
        Arc::new(Self {
            member,
            state,
            connecting,
            changed,
            listening,
            landings,
            rests,
            troubled_at,
        })
    }

    /// Tells one team's store from another's.
    pub async fn id(&self) -> Result<String> {
        Ok(self.server().await?.team)
    }

    pub fn rests(&self) -> MutexGuard<'_, BTreeMap<ItemId, i64>> {
        lock(&self.rests)
    }

    pub async fn link(&self, is_transaction: bool) -> Result<Link> {
        let pool = self.server().await?.pool;
        let acquire = on_runtime(async move {
            Ok(match is_transaction {
                true => Link::PostgresTransaction(pool.begin().await?),
                false => Link::Postgres(pool.acquire().await?),
            })
        });
        self.in_time(acquire).await
    }

    /// A server that fails or hangs counts as away from then on.
    pub async fn in_time<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let began = Instant::now();
        let ended = tokio::time::timeout(QUERY_DEADLINE, work).await;
        self.note_if_slow(began);
        let error = match ended {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) if !address::is_loss(&error) => return Err(error.into()),
            Ok(Err(error)) => error,
            Err(_) => sqlx::Error::PoolTimedOut,
        };
        let state = lock(&self.state).clone();
        Err(Error::Away(match state {
            State::Up(server) => self.note_away(address::fault_of(&server.options, &error), began),
            State::Away(fault, _) => fault,
            State::Untried => Fault::unforeseen(error),
        }))
    }

    fn note_if_slow(&self, began: Instant) {
        if began.elapsed() > SLOW {
            *lock(&self.troubled_at) = Some(Instant::now());
        }
    }

    /// Whether the holder of a lease that has run out was able to renew it.
    pub fn has_been_up(&self) -> bool {
        lock(&self.troubled_at).is_none_or(|at| at.elapsed() > GRACE)
    }

    fn note_away(&self, fault: Fault, tried_since: Instant) -> Fault {
        *lock(&self.troubled_at) = Some(Instant::now());
        let pause = Duration::from_millis(500) + tried_since.elapsed().min(CONNECT_DEADLINE);
        *lock(&self.state) = State::Away(fault.clone(), Instant::now() + pause);
        fault
    }

    async fn server(&self) -> Result<Server> {
        let known = || match lock(&self.state).clone() {
            State::Up(server) => Some(Ok(server)),
            State::Away(fault, until) if Instant::now() < until => Some(Err(Error::Away(fault))),
            State::Away(..) | State::Untried => None,
        };
        if let Some(known) = known() {
            return known;
        }
        let (_one_at_a_time, began) = (self.connecting.lock().await, Instant::now());
        if let Some(known) = known() {
            return known;
        }
        let connected = match (self.member.url)().and_then(|url| address::options(&url)) {
            Ok(options) => on_runtime(connect(options)).await,
            Err(fault) => Err(fault),
        };
        self.note_if_slow(began);
        let server = connected.map_err(|fault| Error::Away(self.note_away(fault, began)))?;
        *lock(&self.state) = State::Up(server.clone());
        Ok(server)
    }

    /// PostgreSQL wakes the listeners at the commit.
    pub async fn announce(connection: &mut Connection) -> Result<()> {
        let Some(news) = connection.news.filter(|_| connection.team.is_some()) else {
            return Ok(());
        };
        let word = if news == News::Branch { "branch" } else { "queue" };
        sql("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(word).run(connection).await
    }

    async fn listen_until_lost(&self) -> Result<()> {
        let options = PgConnectOptions::clone(&self.server().await?.options);
        let own = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_DEADLINE);
        let mut listener = PgListener::connect_with(&own.connect_lazy_with(options)).await?;
        listener.listen(CHANNEL).await?;
        while let Some(news) = listener.try_recv().await? {
            self.landings.fetch_add((news.payload() == "branch").into(), Ordering::Relaxed);
            self.changed.notify_waiters();
        }
        Ok(())
    }
}

/// The first connection is made apart from the pool, which would hide why it fails.
async fn connect(options: PgConnectOptions) -> Result<Server, Fault> {
    let failed = |error: sqlx::Error| address::fault_of(&options, &error);
    let first = tokio::time::timeout(CONNECT_DEADLINE, PgConnection::connect_with(&options)).await;
    let mut first = first.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(failed)?;
    let pool = PgPoolOptions::new()
        .max_connections(3)
        .acquire_timeout(CONNECT_DEADLINE)
        .idle_timeout(Duration::from_secs(20))
        .connect_lazy_with(options.clone());

    let (migrator, known) =
        (migrations::for_postgres(), migrations::for_postgres().iter().len() as i64);
    let latest = "SELECT version, description FROM _sqlx_migrations ORDER BY version DESC LIMIT 1";
    let latest: Option<(i64, String)> = sqlx::query_as(latest).fetch_one(&mut first).await.ok();
    match latest {
        Some((version, name)) if version > known => {
            return Err(Fault::setup(
                format!(
                    "the team's store was migrated by a newer toolmend, to schema {version} \
                     ({name}), and this one knows only up to {known}"
                ),
                "Upgrade toolmend on this machine",
            ));
        }
        Some((version, _)) if version == known => {}
        // sqlx holds an advisory lock meanwhile, so machines that start at once take turns.
        _ => migrator.run(&pool).await.map_err(|error| match error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                failed(error)
            }
            other => Fault::setup(
                format!("cannot set up the team's store: {other}"),
                "Give toolmend a database of its own",
            ),
        })?,
    }
    let team =
        sqlx::query_scalar("SELECT id FROM team").fetch_one(&mut first).await.map_err(failed)?;
    let _ = first.close().await;
    Ok(Server { pool, team, options: options.into() })
}

impl Store {
    /// From now on, [`Self::changed`] also returns when a teammate changes an item.
    pub fn listen(&self) {
        let Some(team) = &self.0.team else { return };
        let own = team.clone();
        team.listening.call_once(|| {
            RUNTIME.spawn(async move {
                loop {
                    let _ = own.listen_until_lost().await;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            });
        });
    }

    /// Grows when a fix is heard to have landed, or to have been rolled back.
    pub fn landings(&self) -> u64 {
        self.0.team.as_ref().map_or(0, |team| team.landings.load(Ordering::Relaxed))
    }

    /// The team's host, port and database, and never its password.
    pub fn team_address(&self) -> Option<String> {
        let url = (self.0.team.as_ref()?.member.url)().ok()?;
        Some(address::in_words(&address::options(&url).ok()?))
    }

    pub fn person(&self) -> Option<&str> {
        Some(&self.0.team.as_ref()?.member.person)
    }
}
