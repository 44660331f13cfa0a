//! Watches the files that a call names. What the latest calls overwrote stays in memory, and is
//! stored only if one of them is reported.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::model::JsonObject;
use tokio::task::{JoinHandle, spawn_blocking};
use toolmend_core::case::Case;
use toolmend_runtime::named_files::NamedFiles;
use toolmend_runtime::{Toolbox, granted};

use crate::catalog::{Entry, Source};

const KEPT_EDITS: usize = 32;

/// A pack, and the key of a call to it.
type Key = (String, String);

#[derive(Default)]
pub struct Edits(Mutex<VecDeque<(Key, Arc<NamedFiles>)>>);

/// A call that is under way.
pub enum Watched {
    /// Its pack cannot change the files, so they are stamped while it works.
    Reading(JoinHandle<String>),
    Writing(Key, NamedFiles),
}

impl Edits {
    /// `None` for a pack that can reach no files.
    pub async fn watch(
        toolbox: &Toolbox,
        entry: &Entry,
        arguments: &JsonObject,
    ) -> Option<Watched> {
        let Source::Pack(pack) = &entry.source else { return None };
        let grants = granted::grants_in(&toolbox.last_config().settings, pack);
        if !grants.has_paths() {
            return None;
        }
        let (tool, arguments) = (entry.own_name.clone(), arguments.clone());
        let (pack, workspace) = (pack.clone(), toolbox.workspace().to_owned());
        let call = Case { tool, arguments, ..Case::default() };
        if grants.write.is_empty() {
            let stamp = move || NamedFiles::of(&call, &workspace).stamp_now();
            return Some(Watched::Reading(spawn_blocking(stamp)));
        }
        let look = move || {
            let found = NamedFiles::of(&call, &workspace).with_content();
            Watched::Writing((pack, call.call_key()), found)
        };
        spawn_blocking(look).await.ok()
    }

    /// Returns the stamp of the files as the call left them.
    pub async fn finish(&self, watched: Option<Watched>) -> Option<String> {
        let (key, found) = match watched? {
            Watched::Reading(stamp) => return stamp.await.ok(),
            Watched::Writing(key, found) => (key, found),
        };
        let look = move || (found.stamp_now(), Some(found).filter(NamedFiles::have_changed));
        let (stamp, edited) = spawn_blocking(look).await.ok()?;
        let mut edits = self.lock();
        edits.retain(|(known, _)| *known != key);
        if let Some(found) = edited {
            edits.truncate(KEPT_EDITS - 1);
            edits.push_front((key, Arc::new(found)));
        }
        Some(stamp)
    }

    /// What this call found the last time, if it changed that.
    pub fn found_by(&self, pack: &str, call: &Case) -> Option<Arc<NamedFiles>> {
        let key = (pack.to_owned(), call.call_key());
        self.lock().iter().find(|(known, _)| *known == key).map(|(_, found)| found.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(Key, Arc<NamedFiles>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
