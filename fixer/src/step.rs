//! The step that the running repair is at, in a file for other processes to read.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolmend_core::{ItemId, Step};
use toolmend_runtime::{Lock, Toolbox};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AtStep {
    pub id: ItemId,
    pub step: Step,
}

fn path(toolbox: &Toolbox) -> PathBuf {
    toolbox.data("step.json")
}

/// A process that is killed leaves the file, but not the lock.
pub fn current(toolbox: &Toolbox) -> Option<AtStep> {
    let noted = serde_json::from_slice(&fs::read(path(toolbox)).ok()?).ok();
    noted.filter(|_| toolbox.is_locked(Lock::Repair))
}

/// The caller holds the repair lock. A repair goes on without the file.
pub(crate) fn note(toolbox: &Toolbox, id: ItemId, step: Step) {
    let staged = path(toolbox).with_extension("new");
    let _ = fs::write(&staged, serde_json::json!(AtStep { id, step }).to_string())
        .and_then(|()| fs::rename(staged, path(toolbox)));
}

pub(crate) fn clear(toolbox: &Toolbox) {
    let _ = fs::remove_file(path(toolbox));
}
