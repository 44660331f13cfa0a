//! One way to query both engines. SQL is written with `$1` for both, and has a second text only
//! where they differ.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Transaction, Type};
use toolmend_core::{ItemId, UnknownWord};

use crate::aliases::{self, Shadowed};
use crate::team::Team;
use crate::{Error, Result};

pub struct Connection {
    pub(crate) link: Link,
    pub(crate) team: Option<Arc<Team>>,
    pub(crate) shadowed: Shadowed,
    /// What other machines are to be woken for at the commit.
    pub(crate) news: Option<News>,
}

pub enum Link {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
    Postgres(PoolConnection<Postgres>),
    PostgresTransaction(Transaction<'static, Postgres>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Queue,
    /// A fix has landed or was rolled back.
    Branch,
}

#[derive(Clone)]
pub enum Param {
    Number(Option<i64>),
    Text(Option<String>),
}

#[must_use]
pub struct Sql {
    text: &'static str,
    for_postgres: Option<&'static str>,
    params: Vec<Param>,
}

pub struct Row {
    cells: Cells,
    shadowed: Shadowed,
}

enum Cells {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

pub fn sql(text: &'static str) -> Sql {
    Sql { text, for_postgres: None, params: Vec::new() }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

macro_rules! fetch_all {
    ($text:expr, $params:expr, $connection:expr) => {{
        let bound = $params.into_iter().fold(sqlx::query($text), |query, param| match param {
            Param::Number(number) => query.bind(number),
            Param::Text(text) => query.bind(text),
        });
        bound.fetch_all($connection)
    }};
}

impl Sql {
    pub fn on_postgres(self, text: &'static str) -> Self {
        Self { for_postgres: Some(text), ..self }
    }

    pub fn bind(mut self, param: impl Into<Param>) -> Self {
        self.params.push(param.into());
        self
    }

    pub async fn all(self, connection: &mut Connection) -> Result<Vec<Row>> {
        let team = connection.team.as_deref();
        let cells = match &mut connection.link {
            Link::Sqlite(link) => self.on_file(link).await,
            Link::SqliteTransaction(link) => self.on_file(link).await,
            Link::Postgres(link) => self.on_server(link, team).await,
            Link::PostgresTransaction(link) => self.on_server(link, team).await,
        };
        let row = |cells| Row { cells, shadowed: connection.shadowed.clone() };
        Ok(cells?.into_iter().map(row).collect())
    }

    pub async fn run(self, connection: &mut Connection) -> Result<()> {
        self.all(connection).await.map(drop)
    }

    pub async fn first(self, connection: &mut Connection) -> Result<Option<Row>> {
        Ok(self.all(connection).await?.into_iter().next())
    }

    /// The column `value` of the first row.
    pub async fn value<T: Cell>(self, connection: &mut Connection) -> Result<Option<T>> {
        self.first(connection).await?.map(|row| row.get("value")).transpose()
    }

    pub async fn each<T>(
        self,
        connection: &mut Connection,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.all(connection).await?.iter().map(read).collect()
    }

    async fn on_file(self, link: &mut sqlx::SqliteConnection) -> Result<Vec<Cells>> {
        let rows = fetch_all!(self.text, self.params, link).await?;
        Ok(rows.into_iter().map(Cells::Sqlite).collect())
    }

    async fn on_server(
        mut self,
        link: &mut sqlx::PgConnection,
        team: Option<&Team>,
    ) -> Result<Vec<Cells>> {
        // PostgreSQL's text cannot hold it.
        for param in &mut self.params {
            if let Param::Text(Some(text)) = param {
                *text = text.replace('\0', "\u{fffd}");
            }
        }
        let fetching = fetch_all!(self.for_postgres.unwrap_or(self.text), self.params, link);
        let rows = team.expect("only a team has a server").in_time(fetching).await?;
        Ok(rows.into_iter().map(Cells::Postgres).collect())
    }
}

impl Connection {
    /// In a team, the person at this machine.
    pub fn person(&self) -> Option<String> {
        Some(self.team.as_ref()?.member.person.clone())
    }

    pub fn tell(&mut self, news: News) {
        self.news = self.news.max(Some(news));
    }

    /// Makes other transactions wait that name one of these. SQLite's has the whole file already.
    pub async fn lock(&mut self, names: &[String]) -> Result<()> {
        const LOCK: &str = "SELECT pg_advisory_xact_lock(hash) FROM (
            SELECT DISTINCT hashtextextended(name, 0) AS hash
            FROM json_array_elements_text($1::json) AS name ORDER BY hash) AS in_order";
        match self.team {
            Some(_) => sql(LOCK).bind(json(&names)).run(self).await,
            None => Ok(()),
        }
    }
}

/// What both engines can give.
pub trait Cell:
    for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres>
{
}

impl Cell for i64 {}
impl Cell for String {}
impl Cell for Option<i64> {}
impl Cell for Option<String> {}

impl Row {
    pub fn get<T: Cell>(&self, column: &str) -> Result<T> {
        Ok(match &self.cells {
            Cells::Sqlite(row) => row.try_get(column)?,
            Cells::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.get::<i64>(column)? != 0)
    }

    pub fn id(&self, column: &str) -> Result<ItemId> {
        Ok(self.id_here(self.get(column)?))
    }

    pub fn id_here(&self, stored: i64) -> ItemId {
        self.shadowed.id_here(stored)
    }

    pub fn word<T: std::str::FromStr<Err = UnknownWord>>(&self, column: &str) -> Result<T> {
        self.get::<String>(column)?.parse().map_err(Error::unreadable)
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let text: Option<String> = self.get(column)?;
        text.map(|text| serde_json::from_str(&text).map_err(Error::unreadable)).transpose()
    }
}

macro_rules! params {
    ($($kind:ty => |$value:ident| $param:expr;)*) => {$(
        impl From<$kind> for Param {
            fn from($value: $kind) -> Self {
                $param
            }
        }
    )*};
}

params! {
    i64 => |number| Self::Number(Some(number));
    Option<i64> => |number| Self::Number(number);
    bool => |truth| Self::Number(Some(truth.into()));
    ItemId => |id| Self::Number(Some(aliases::stored(id)));
    Option<ItemId> => |id| Self::Number(id.map(aliases::stored));
    String => |text| Self::Text(Some(text));
    &String => |text| Self::Text(Some(text.clone()));
    &str => |text| Self::Text(Some(text.to_owned()));
    Option<String> => |text| Self::Text(text);
    Option<&str> => |text| Self::Text(text.map(str::to_owned));
}
