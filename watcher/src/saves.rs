//! Asks the system to tell of saves in the packs' folders.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use toolmend_languages::pack;
use toolmend_runtime::{Toolbox, files};

/// Tells a folder from an earlier one of the same name.
type Identity = (u64, Option<SystemTime>);

pub struct Saves {
    saved: Arc<Notify>,
    watcher: Option<RecommendedWatcher>,
    watched: BTreeMap<PathBuf, Identity>,
}

impl Saves {
    pub fn new(saved: Arc<Notify>) -> Self {
        Self { saved, watcher: None, watched: BTreeMap::new() }
    }

    /// Adds the folders that are new since the last call.
    pub fn subscribe(&mut self, toolbox: &Toolbox) -> notify::Result<()> {
        let watcher = match self.watcher.take() {
            Some(watcher) => watcher,
            None => notifying(self.saved.clone())?,
        };
        let watcher = self.watcher.insert(watcher);
        self.watched.retain(|folder, _| folder.is_dir());
        for (folder, mode) in folders_to_watch(toolbox) {
            let Ok(found) = folder.metadata() else { continue };
            let identity = (found.ino(), found.created().ok());
            if self.watched.get(&folder) != Some(&identity) {
                watcher.watch(&folder, mode)?;
                self.watched.insert(folder, identity);
            }
        }
        Ok(())
    }
}

fn notifying(saved: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Reading the files causes events too.
        if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
            saved.notify_one();
        }
    })
}

fn folders_to_watch(toolbox: &Toolbox) -> Vec<(PathBuf, RecursiveMode)> {
    let (root, folders) = (toolbox.root(), toolbox.folders());
    let mut wanted = vec![(root.to_owned(), RecursiveMode::NonRecursive)];
    if !folders.is_own_repository() {
        wanted.extend(pack::EDITABLE.map(|name| (root.join(name), RecursiveMode::Recursive)));
    }
    // One by one, which leaves out `.toolmend/`, `.git/` and installed packages.
    let moved = folders.moved().iter().flat_map(|(_, folder)| files::folders(&root.join(folder)));
    wanted.extend(moved.map(|folder| (folder, RecursiveMode::NonRecursive)));
    wanted
}
