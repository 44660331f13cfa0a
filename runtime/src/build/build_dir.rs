//! The one place where builds run: a private copy of the sources, and a cache beside it.
//!
//! Saved files and candidates take turns here, under a lock. Two checkouts sharing a cache would
//! get each other's output, and two caches would double the cold build.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_languages::{Language, Site};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

use crate::disk::{self, FileLock};
use crate::release::Releases;
use crate::settings::Config;
use crate::{Lock, Toolbox};

const BUILD_DEADLINE: Duration = Duration::from_secs(40 * 60);

/// A build's messages are read whole, up to this.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub struct BuildDir {
    /// With the settings of the moment at which the lock was taken.
    pub(super) toolbox: Toolbox,
    config: std::sync::Arc<Config>,
    _lock: FileLock,
}

impl BuildDir {
    pub async fn enter(toolbox: &Toolbox) -> Result<Self> {
        Ok(Self::holding(toolbox.lock(Lock::Build).await?, toolbox))
    }

    /// `None` while it is in use.
    pub fn try_enter(toolbox: &Toolbox) -> Result<Option<Self>> {
        Ok(toolbox.try_lock(Lock::Build)?.map(|lock| Self::holding(lock, toolbox)))
    }

    fn holding(lock: FileLock, toolbox: &Toolbox) -> Self {
        let toolbox = toolbox.snapshot();
        Self { config: toolbox.config(), toolbox, _lock: lock }
    }

    /// Deletes releases that are in no pack's history: old ones, and failed candidates.
    pub fn prune(&self) -> Result<()> {
        Releases::of(&self.toolbox).prune()
    }

    pub(super) fn sources(&self) -> PathBuf {
        self.toolbox.data("build/src")
    }

    pub(super) fn cache(&self) -> PathBuf {
        self.toolbox.data("build/target")
    }

    pub(super) fn site(&self, project: &str) -> Site<'_> {
        Site { project: project.to_owned(), ..self.toolbox.site(&self.config, "build") }
    }

    pub(super) fn build_policy(
        &self,
        language: &dyn Language,
        site: &Site,
    ) -> Result<Policy, Fault> {
        fs::create_dir_all(self.cache())?;
        Ok(Policy {
            mode: self.config.settings.sandbox,
            own_read: [language.toolchain(site)?.readable, vec![self.sources()]].concat(),
            own_write: vec![self.cache()],
            changes_metadata: true,
            ..Policy::default()
        })
    }

    /// Runs a command that may run the sources' code, with no network.
    pub(super) async fn run_confined(
        &self,
        policy: &Policy,
        command: Command,
        mut on_line: impl FnMut(&str) + Send,
    ) -> Result<Output, Fault> {
        let mut stdout = String::new();
        let collect = |line: &str| {
            on_line(line);
            if stdout.len() < MAX_OUTPUT_BYTES {
                stdout += line;
            }
        };
        let jail = Jail::start(&self.toolbox.surroundings(), policy).await?;
        let output = jail.spawn(command)?.output("", BUILD_DEADLINE, collect).await;
        jail.close().await;
        // A full disk can look like anything, and must not count against the sources.
        disk::check_space(&self.cache())?;
        Ok(Output { stdout, ..output? })
    }

    /// Runs these until one succeeds. They download and run none of the sources' code, so they
    /// alone run outside the sandbox.
    pub(super) async fn run_with_network(
        &self,
        language: &dyn Language,
        alternatives: Vec<Command>,
    ) -> Result<(), Fault> {
        let (around, mut outcome) = (self.toolbox.surroundings(), Ok(()));
        for command in alternatives {
            let command = (command.envs(self.config.variables(NETWORK_VARIABLES)))
                .envs(self.config.variables(&["HOME"]));
            let output =
                Jail::run_once(&around, &Policy::trusted(), command, "", BUILD_DEADLINE).await?;
            if output.succeeded() {
                return Ok(());
            }
            outcome = Err(language.blame(&output));
        }
        outcome
    }
}
