//! Tools that read the SQLite databases of a workspace.

mod database;
mod guard;
mod idle;
mod locate;
mod query;
mod schema;
mod tsv;

use std::path::PathBuf;
use std::process::ExitCode;

use library::{Pack, json};

const USAGE: &str = "Usage: pack-sqlite [--db FILE] [--root DIR]
Serves SQLite databases, read-only, over MCP on stdio.
  --db FILE   an existing database, for calls that name none
  --root DIR  the folder whose databases calls may name (default: FILE's, else the current one)";

fn pack() -> Pack {
    library::pack![schema::list_tables, schema::describe_table, query::query]
}

fn configured_by_flags() -> Option<Pack> {
    let (mut pack, mut root) = (pack(), None);
    let mut arguments = std::env::args_os().skip(1);
    while let Some(flag) = arguments.next() {
        let path = PathBuf::from(arguments.next()?).canonicalize().ok()?;
        if flag == "--root" && path.is_dir() {
            root = Some(path);
        } else if flag == "--db" && path.is_file() {
            pack = pack.with_options(json!({"db": path.to_str()?}));
            root = root.or(path.parent().map(PathBuf::from));
        } else {
            return None;
        }
    }
    Some(match root {
        Some(root) => pack.with_workspace(&root),
        None => pack,
    })
}

fn main() -> ExitCode {
    let Some(pack) = configured_by_flags() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    pack.serve()
}

#[cfg(test)]
mod tests;
