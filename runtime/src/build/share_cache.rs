//! Starts another toolbox's build cache from this one, so that dependencies are not compiled again.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use toolmend_languages::{Languages, Sharing};

use super::BuildDir;
use crate::Toolbox;

impl BuildDir {
    pub fn share_cache(&self, borrower: &Toolbox) -> Result<()> {
        let cache = self.toolbox.data("build");
        if !cache.is_dir() {
            return Ok(());
        }
        copy_cache(self.toolbox.languages(), &cache, &borrower.data("build"))
            .context("cannot copy the build cache")
    }
}

/// Keeps the files' times, which build tools go by.
pub fn copy_cache(languages: Languages, from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (found, source, target) = (entry.metadata()?, entry.path(), to.join(entry.file_name()));
        let is = |way| languages.iter().any(|language| language.sharing(&source) == way);
        if found.is_dir() && !is(Sharing::Skip) {
            copy_cache(languages, &source, &target)?;
        } else if found.is_file() && !(is(Sharing::Link) && fs::hard_link(&source, &target).is_ok())
        {
            fs::copy(&source, &target)?;
            fs::File::open(&target)?.set_modified(found.modified()?)?;
        }
    }
    Ok(())
}
