//! Notices when a jail's rules have gone stale. Landlock holds a file and not its name, so one
//! that is saved by a rename is closed from then on.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Rules;

type Stamp = Option<(u64, i64, i64)>;

pub struct Stamps {
    files: Vec<(PathBuf, Stamp)>,
    /// Those that are granted entry by entry.
    folders: Vec<(PathBuf, Stamp)>,
}

fn identity(path: &Path) -> Stamp {
    let found = super::policy::as_granted(path)?.metadata().ok()?;
    Some((found.ino(), 0, 0))
}

fn last_change(folder: &Path) -> Stamp {
    folder.metadata().ok().map(|found| (found.ino(), found.mtime(), found.mtime_nsec()))
}

impl Stamps {
    pub fn take(rules: &Rules) -> Self {
        let take = |paths: &[PathBuf], stamp: fn(&Path) -> Stamp| {
            let paths = paths.iter().filter(|_| rules.confined);
            paths.map(|path| (path.clone(), stamp(path))).collect()
        };
        Self { files: take(&rules.named, identity), folders: take(&rules.list, last_change) }
    }

    pub fn has_lost_a_file(&self) -> bool {
        self.files.iter().any(|(path, then)| identity(path) != *then)
    }

    pub fn has_missed_an_entry(&self) -> bool {
        self.folders.iter().any(|(path, then)| last_change(path) != *then)
    }
}
