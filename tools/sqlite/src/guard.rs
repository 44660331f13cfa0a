//! What a connection may do. SQLite's parser decides, so no SQL is inspected here.

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;

pub const MAX_VALUE_BYTES: i32 = 16 << 20;
/// For all calls together: SQLite has one heap in a process.
pub const MAX_HEAP_BYTES: i64 = 128 << 20;
const MAX_SQL_BYTES: i32 = 1 << 20;
const MAX_LIKE_PATTERN_BYTES: i32 = 1000;

/// These only report, whatever their argument.
const REPORTS: &str = "collation_list compile_options database_list foreign_key_check \
    foreign_key_list function_list index_info index_list index_xinfo integrity_check module_list \
    quick_check table_info table_list table_xinfo";

/// These report without an argument, and may change something with one.
const SETTINGS: &str = "application_id auto_vacuum data_version encoding foreign_keys \
    freelist_count journal_mode page_count page_size schema_version user_version";

pub fn restrict(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "hard_heap_limit", MAX_HEAP_BYTES)?;
    connection.pragma_update(None, "query_only", true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_LIKE_PATTERN_BYTES)?;
    connection.authorizer(Some(authorize))
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    let allowed = match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { function_name } => function_name != "load_extension",
        AuthAction::Pragma { pragma_name, pragma_value } => {
            let among = |names: &str| names.split(' ').any(|n| n.eq_ignore_ascii_case(pragma_name));
            among(REPORTS) || (among(SETTINGS) && pragma_value.is_none())
        }
        // An R-tree prepares its writes even to be read. A caller's write is refused by
        // `Statement::readonly`, and no write can run on this read-only connection.
        AuthAction::Insert { .. } | AuthAction::Update { .. } | AuthAction::Delete { .. } => true,
        _ => false,
    };
    if allowed { Authorization::Allow } else { Authorization::Deny }
}
