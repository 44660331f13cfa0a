//! Starts another toolbox's build cache from this one, so that dependencies are not compiled again.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::Workshop;
use crate::Toolbox;

/// Compilers replace these outputs and never rewrite them, so two caches can share them.
const LINKED: [&str; 5] = ["rlib", "rmeta", "so", "o", "a"];

impl Workshop {
    pub fn lend_cache(&self, borrower: &Toolbox) -> Result<()> {
        let cache = self.toolbox.data("build");
        match cache.is_dir() {
            true => {
                copy_cache(&cache, &borrower.data("build")).context("cannot copy the build cache")
            }
            false => Ok(()),
        }
    }
}

/// Keeps the times that cargo goes by, and leaves out incremental state.
pub fn copy_cache(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (found, source, target) = (entry.metadata()?, entry.path(), to.join(entry.file_name()));
        let is_linked =
            source.extension().is_some_and(|end| LINKED.iter().any(|known| end == *known));
        if found.is_dir() && entry.file_name() != "incremental" {
            copy_cache(&source, &target)?;
        } else if found.is_file() && !(is_linked && fs::hard_link(&source, &target).is_ok()) {
            fs::copy(&source, &target)?;
            fs::File::open(&target)?.set_modified(found.modified()?)?;
        }
    }
    Ok(())
}
