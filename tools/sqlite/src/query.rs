use library::{Failure, Result, Value, tool};
use rusqlite::config::DbConfig;
use rusqlite::params_from_iter;
use rusqlite::types::Value as SqlValue;

use crate::database::{self, bad_input, not_a_read};
use crate::tsv;

const MAX_ROWS: usize = 1_000_000;

/// Runs one read-only SQL statement on a SQLite database and gives the rows as TSV with a
/// header. A null is NULL, and tabs and line breaks are escaped. A last line in brackets says
/// if more rows follow. Stops after 4 seconds.
#[tool(reads)]
pub async fn query(
    /// Put strings in 'single quotes'; "double quotes" are for names.
    sql: String,
    /// The file, relative to the workspace. Optional if there is a default or only one.
    db: Option<String>,
    /// A string, number, boolean or null for each ? in the SQL. "10" is text, so to compare it as a
    /// number, write CAST(? AS NUMERIC).
    #[default]
    #[schemars(extend("items" = {"type": ["string", "number", "boolean", "null"]}))]
    params: Vec<Value>,
    /// The most rows to give.
    #[default(100)]
    limit: usize,
    /// Rows to skip.
    #[default]
    offset: usize,
) -> Result<String> {
    if !(1..=MAX_ROWS).contains(&limit) {
        return Err(Failure::bad_input(format!("Use a limit from 1 to {MAX_ROWS}.")));
    }
    if sql.contains('\0') {
        return Err(Failure::bad_input("SQLite stops reading at a NUL character. Use char(0)."));
    }
    let params: Vec<SqlValue> = params.into_iter().map(bindable).collect::<Result<_>>()?;
    database::read(db, move |connection| {
        // SQLite would read a misspelt "column" as a string. Old views may rely on that,
        // so it stays on for a query that has no such name to misspell.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, !sql.contains('"'))?;
        let mut statement = connection.prepare(&sql)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(not_a_read());
        }
        let (wanted, given) = (statement.parameter_count(), params.len());
        if wanted != given {
            return Err(bad_input(format!(
                "The SQL has {wanted} placeholder(s) and `params` has {given}. Make them agree."
            )));
        }
        tsv::page(&mut statement, params_from_iter(&params), offset, limit)
    })
    .await
}

fn bindable(value: Value) -> Result<SqlValue> {
    let bound = match value {
        Value::Null => Some(SqlValue::Null),
        Value::Bool(truth) => Some(truth.into()),
        Value::String(text) => Some(text.into()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(SqlValue::Real),
        Value::Number(number) => number.as_i64().map(SqlValue::Integer),
        Value::Array(_) | Value::Object(_) => None,
    };
    bound.ok_or_else(|| {
        Failure::bad_input(
            "Each of `params` must be a string, a boolean, null or a number of 64 bits. \
             For a list, write IN (?, ?, ?) and pass its items one by one.",
        )
    })
}
