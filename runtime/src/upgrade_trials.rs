//! Which items are still to be tried on their pack's newest release.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use toolmend_core::item::Item;
use toolmend_core::{digest, upgrade};
use toolmend_languages::registry::Origin;
use toolmend_sandbox::SandboxMode;

use crate::{Toolbox, disk};

const FOLDER: &str = "upgrade-trials";
const KEPT_RECORDS: usize = 1000;

/// A trial that a crash cut short is made once more. It may have been the crash's cause.
const MAX_STARTS: u32 = 2;

/// After this, there may be another release to try.
const RECORD_LIFETIME: Duration = Duration::from_secs(86_400);

/// A trial that one state of a report is owed, on one version of its pack.
pub struct DueTrial {
    pub pack: String,
    pub origin: Origin,
    /// Holds the number of starts that are used up.
    record: PathBuf,
    starts: u32,
}

impl DueTrial {
    pub fn of(toolbox: &Toolbox, item: &Item) -> Option<Self> {
        let pack = item.pack().filter(|_| item.is_queued() && upgrade::can_be_judged(item))?;
        let settings = &toolbox.config().settings;
        let own = settings.pack(pack);
        // With no sandbox, code that nobody has accepted would have the whole machine.
        if !own.enabled || !own.try_upgrade || settings.sandbox == SandboxMode::Off {
            return None;
        }
        let origin = saved_origin(toolbox, pack).filter(Origin::follows_releases)?;
        let name = digest([&item.uuid, &item.revision.to_string(), &origin.version]);
        let record = toolbox.data(FOLDER).join(name);
        let is_recent = disk::age(&record).is_none_or(|age| age < RECORD_LIFETIME);
        let starts = fs::read_to_string(&record).ok().filter(|_| is_recent);
        let starts = starts.and_then(|text| text.parse().ok()).unwrap_or(0);
        (starts < MAX_STARTS).then(|| Self { pack: pack.to_owned(), origin, record, starts })
    }

    pub fn note_start(&self) -> Result<()> {
        self.note(self.starts + 1)
    }

    pub fn note_end(&self) -> Result<()> {
        self.note(MAX_STARTS)
    }

    fn note(&self, starts: u32) -> Result<()> {
        disk::write_atomically(&self.record, starts.to_string().as_bytes(), 0o644)?;
        self.record.parent().map_or(Ok(()), |folder| disk::keep_newest(folder, KEPT_RECORDS))
    }
}

/// Where a pack came from, by the user's files. `None` if it is gone or was not adopted.
pub fn saved_origin(toolbox: &Toolbox, pack: &str) -> Option<Origin> {
    let saved = fs::read(toolbox.root().join(Origin::path(pack))).ok()?;
    serde_json::from_slice(&saved).ok().filter(|_| toolbox.pack_folder(pack).is_dir())
}
