//! Decides which file a call means. A caller can name only files inside the workspace.

use std::path::{Path, PathBuf};

use library::{Failure, Result, context};
use serde::Deserialize;

const SUFFIXES: [&str; 4] = ["db", "db3", "sqlite", "sqlite3"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// The database of calls that name none. The user chose it, so it may lie anywhere.
    db: Option<PathBuf>,
}

/// The database's real path.
pub fn locate(db: Option<&str>) -> Result<PathBuf> {
    let root = context::workspace().canonicalize().map_err(no_workspace)?;
    match (db.filter(|db| !db.is_empty()), context::options::<Options>()?.db) {
        (Some(db), _) => inside(&root, db),
        (None, Some(default)) => root.join(&default).canonicalize().map_err(|error| {
            Failure::upstream(format!(
                "Cannot open the default database {}: {error}. Correct `options.db` or `--db`.",
                default.display()
            ))
        }),
        (None, None) => inside(&root, &only_database(&root)?),
    }
}

fn inside(root: &Path, db: &str) -> Result<PathBuf> {
    let joined = root.join(db);
    // Judged by the nearest part that exists, so the answer never tells what exists outside.
    let nearest = joined.ancestors().find_map(|part| part.canonicalize().ok());
    if !nearest.is_some_and(|real| real.starts_with(root)) {
        let root = root.display();
        let problem = format!("`{db}` is outside the workspace. Give a path within {root}.");
        return Err(Failure::bad_input(problem));
    }
    joined.canonicalize().ok().filter(|path| path.is_file()).ok_or_else(|| {
        Failure::bad_input(format!("There is no file `{db}`. Give its path from the workspace."))
    })
}

fn only_database(root: &Path) -> Result<String> {
    let entries = root.read_dir().map_err(no_workspace)?.flatten();
    let mut names: Vec<String> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.retain(|name| name.rsplit_once('.').is_some_and(|(_, end)| SUFFIXES.contains(&end)));
    names.sort();
    let found = match &names[..] {
        [only] => return Ok(only.clone()),
        [] => "no database".to_owned(),
        several => several[..several.len().min(20)].join(", "),
    };
    Err(Failure::bad_input(format!(
        "Give `db`, the path of a database. The workspace's top folder holds {found}."
    )))
}

fn no_workspace(error: std::io::Error) -> Failure {
    Failure::upstream(format!(
        "Cannot read the workspace: {error}. Check that it exists and that the settings grant \
         this pack `read` on it."
    ))
}
