//! Installs a pack's packages once for each lock file, and removes those that nothing uses.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use toolmend_core::fault::Fault;
use toolmend_core::text::one_line;
use toolmend_languages::{Environment, Language, Purpose, Target};

use super::BuildDir;
use crate::release::Releases;
use crate::{disk, files};

/// The ending of the file that marks an environment as whole. It lies beside the folder, where no
/// install script can write it, and its time is that of the last use.
const COMPLETE: &str = "complete";

/// How long an environment that no release needs, such as one for tests, is kept.
const UNUSED_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

impl BuildDir {
    pub(super) fn environments(&self) -> PathBuf {
        self.toolbox.data("environments")
    }

    /// Returns what a jail must read in order to use the packages.
    pub(super) async fn install(
        &self,
        language: &dyn Language,
        target: &Target<'_>,
        purpose: Purpose,
    ) -> Result<Vec<PathBuf>, Fault> {
        let mut needed = target.unit.needs.clone();
        let Some(environment) = language.environment(target, purpose)? else { return Ok(needed) };
        let folder = environment.folder.clone();
        let mark = folder.with_extension(COMPLETE);
        if !(mark.exists() && folder.exists()) {
            tracing::info!("installing the packages of {}", target.pack);
            disk::remove(&mark)?;
            if let Err(fault) = self.fill(language, environment).await {
                disk::remove(&folder)?;
                return Err(fault);
            }
        }
        fs::write(mark, "\n")?;
        needed.push(folder);
        Ok(needed)
    }

    async fn fill(&self, language: &dyn Language, environment: Environment) -> Result<(), Fault> {
        let Environment { folder, files, download, finish } = environment;
        disk::remove(&folder)?;
        files::mirror(&files, &folder)?;
        self.run_with_network(language, vec![download]).await?;
        let Some(finish) = finish else { return Ok(()) };
        let finished = self.run_in_folder(finish, false).await?;
        if !finished.succeeded() && !finished.stderr.trim().is_empty() {
            let said = one_line(&finished.stderr, 600);
            tracing::warn!("an install script failed in the sandbox, which has no network: {said}");
        }
        Ok(())
    }

    pub(super) fn prune_environments(&self) -> Result<()> {
        let releases = Releases::of(&self.toolbox);
        let mut used = Vec::new();
        for (pack, state) in releases.states() {
            let kept = state.history.iter().filter_map(|key| releases.get(&pack, key));
            used.extend(kept.flat_map(|release| release.launch.read));
        }
        for entry in fs::read_dir(self.environments()).into_iter().flatten().flatten() {
            let (folder, mark) = (entry.path(), entry.path().with_extension(COMPLETE));
            let is_recent = disk::age(&mark).is_some_and(|age| age < UNUSED_LIFETIME);
            if folder.is_dir() && !is_recent && !used.contains(&folder) {
                disk::remove(&mark)?;
                disk::remove(&folder)?;
            }
        }
        Ok(())
    }
}
