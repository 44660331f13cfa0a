//! The files of `migrations/`. sqlx's macro would list them, but compiles SQLite a second time.

use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

/// In the order of their numbers.
const FILES: [(&str, &str); 4] = [
    ("feedback", include_str!("../../migrations/0001_feedback.sql")),
    ("life cycle", include_str!("../../migrations/0002_life_cycle.sql")),
    ("workspaces", include_str!("../../migrations/0003_workspaces.sql")),
    ("seeing", include_str!("../../migrations/0004_seeing.sql")),
];

pub fn all() -> Migrator {
    let migration = |(version, (name, sql)): (i64, (&'static str, _))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations((1..).zip(FILES).map(migration).collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test]
    async fn each_file_of_the_folder_is_listed() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations");
        let found = Migrator::new(folder).await.unwrap();
        let identity = |it: &Migration| (it.version, it.description.clone(), it.checksum.clone());
        assert!(all().iter().map(identity).eq(found.iter().map(identity)), "complete `FILES`");
    }

    #[test]
    fn a_released_migration_is_never_edited() {
        let first = &all().migrations[0];
        assert_eq!(first.checksum[..8], [0x53, 0x3d, 0x97, 0x8f, 0x4d, 0x5b, 0xbb, 0x74]);
    }
}
