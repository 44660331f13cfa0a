//! What a served pack can reach, and which of the user's paths a call names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toolmend_core::case::{Case, WORKSPACE};
use toolmend_sandbox::{Policy, Rules};

use crate::Toolbox;

/// Longer texts are content, and no path.
const MAX_PATH_BYTES: usize = 4096;

pub fn rules(toolbox: &Toolbox, pack: &str) -> Result<Rules> {
    let grants = toolbox.config().settings.pack(pack).grants();
    Policy { grants, ..Policy::default() }.resolve(&toolbox.surroundings(), false)
}

/// What a text would name if it were a path.
pub fn as_path(text: &str, workspace: &Path) -> Option<PathBuf> {
    let text = text.trim_start_matches("file://").replace(WORKSPACE, workspace.to_str()?);
    (!text.is_empty() && text.len() <= MAX_PATH_BYTES).then(|| workspace.join(text))
}

/// The files and folders that a call's arguments name.
pub fn named_paths(case: &Case, workspace: &Path) -> Vec<PathBuf> {
    let paths = case.argument_texts().into_iter().filter_map(|text| as_path(&text, workspace));
    paths.filter_map(|path| path.canonicalize().ok()).collect()
}

/// Whether a call with an `after` check names none of the workspace's files, and so may well mean
/// an empty one.
pub fn needs_new_workspace(case: &Case, workspace: &Path) -> bool {
    case.after.is_some() && named_paths(case, workspace).iter().all(|path| path == workspace)
}
