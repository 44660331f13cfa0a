use library::{Result, tool};
use rusqlite::{Connection, OptionalExtension};

use crate::database::{self, Reading, bad_input};
use crate::tsv;

const TABLES: &str = r"
    SELECT name, type FROM sqlite_schema
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY name";

const DEFINITION: &str = "
    SELECT name, sql FROM sqlite_schema
    WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";

const COLUMNS: &str = r#"
    SELECT name, type, "notnull" AS not_null, dflt_value AS "default", pk AS primary_key
    FROM pragma_table_xinfo(?1) WHERE hidden != 1 ORDER BY cid"#;

const INDEXES: &str = r#"
    SELECT list.name, list."unique", list.partial,
        group_concat(coalesce(part.name, '(expression)'), ', ' ORDER BY part.seqno) AS columns
    FROM pragma_index_list(?1) AS list, pragma_index_info(list.name) AS part
    GROUP BY list.name ORDER BY list.name"#;

const FOREIGN_KEYS: &str = r#"
    SELECT group_concat("from", ', ' ORDER BY seq) AS columns, "table" AS parent,
        coalesce(group_concat("to", ', ' ORDER BY seq), '(primary key)') AS parent_columns,
        on_update, on_delete
    FROM pragma_foreign_key_list(?1) GROUP BY id ORDER BY 1"#;

/// Lists the tables and views of a SQLite database, as TSV.
#[tool(reads)]
pub async fn list_tables(
    /// The file, relative to the workspace. Optional if there is a default or only one.
    db: Option<String>,
) -> Result<String> {
    database::read(db, |connection| tsv::table(&mut connection.prepare(TABLES)?, [])).await
}

/// Describes a table or view of a SQLite database: its columns, indexes and foreign keys,
/// each as TSV, and the SQL that defines it.
#[tool(reads)]
pub async fn describe_table(
    name: String,
    /// The file, relative to the workspace. Optional if there is a default or only one.
    db: Option<String>,
) -> Result<String> {
    database::read(db, move |connection| {
        let (name, definition) = find(connection, &name)?;
        let rows = |sql| tsv::table(&mut connection.prepare(sql)?, [&name]);
        let mut description = rows(COLUMNS)?;
        for (title, sql) in [("Indexes", INDEXES), ("Foreign keys", FOREIGN_KEYS)] {
            let section = rows(sql)?;
            if section.lines().count() > 1 {
                description += &format!("\n{title}:\n{section}");
            }
        }
        Ok(format!("{description}\nDefinition:\n{definition}\n"))
    })
    .await
}

/// The stored name and SQL of a table, named as it is or with the quotes that SQL would need.
fn find(connection: &Connection, name: &str) -> Reading<(String, String)> {
    for spelling in [name, name.trim().trim_matches(['"', '\'', '`', '[', ']'])] {
        let found = connection.query_row(DEFINITION, [spelling], |row| row.try_into());
        if let Some(found) = found.optional()? {
            return Ok(found);
        }
    }
    Err(bad_input(format!("There is no table or view `{name}`. list_tables gives the names.")))
}
