//! Where the pack keeps its files.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use library::{Failure, Result, context};

/// A folder that lasts across swaps.
pub fn scratch(name: &str) -> Result<PathBuf> {
    private_folder(&context::env("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from), name)
}

/// A folder that lasts across restarts.
pub fn lasting(name: &str) -> Result<PathBuf> {
    private_folder(&context::data_dir(), name)
}

/// Run alone, the pack's `base` is shared by all users, and what lies there gets executed.
fn private_folder(base: &Path, name: &str) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let own = base.join(format!("repl-{user}"));
    let folder = own.join(name);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(unusable(&folder))?;
    let found = own.symlink_metadata().map_err(unusable(&own))?;
    if !found.is_dir() || found.uid() != user {
        let own = own.display();
        return Err(Failure::upstream(format!("{own} is another user's. Set TMPDIR elsewhere.")));
    }
    Ok(folder)
}

/// Keeps other calls and workers from setting up `folder` until the result is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let file = File::create(folder.join("lock")).map_err(unusable(folder))?;
    file.lock().map_err(unusable(folder))?;
    Ok(file)
}

pub fn unusable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| {
        let path = path.display();
        Failure::upstream(format!("Cannot use {path}: {error}. Check its disk and permissions."))
    }
}
