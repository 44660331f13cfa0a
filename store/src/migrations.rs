//! The files of `migrations/`. sqlx's macro would list them, but compiles SQLite a second time.

use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

/// In the order of their numbers.
const FOR_SQLITE: &[(&str, &str)] = &[
    ("feedback", include_str!("../../migrations/0001_feedback.sql")),
    ("life cycle", include_str!("../../migrations/0002_life_cycle.sql")),
    ("workspaces", include_str!("../../migrations/0003_workspaces.sql")),
    ("seeing", include_str!("../../migrations/0004_seeing.sql")),
    ("team", include_str!("../../migrations/0005_team.sql")),
];

const FOR_POSTGRES: &[(&str, &str)] =
    &[("team", include_str!("../../migrations/postgres/0001_team.sql"))];

pub fn for_sqlite() -> Migrator {
    migrator(FOR_SQLITE)
}

pub fn for_postgres() -> Migrator {
    migrator(FOR_POSTGRES)
}

fn migrator(files: &[(&'static str, &'static str)]) -> Migrator {
    let migration = |(version, &(name, sql)): (i64, &(&'static str, _))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations((1..).zip(files).map(migration).collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test]
    async fn each_file_of_the_folder_is_listed() {
        let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations");
        let identity = |it: &Migration| (it.version, it.description.clone(), it.checksum.clone());
        for (folder, listed) in [("", for_sqlite()), ("postgres", for_postgres())] {
            let found = Migrator::new(top.join(folder)).await.unwrap();
            assert!(listed.iter().map(identity).eq(found.iter().map(identity)), "{folder}");
        }
    }

    #[test]
    fn a_released_migration_is_never_edited() {
        let first = &for_sqlite().migrations[0];
        assert_eq!(first.checksum[..8], [0x53, 0x3d, 0x97, 0x8f, 0x4d, 0x5b, 0xbb, 0x74]);
    }
}
