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
use toolmend_core::request::Grants;
use toolmend_core::tree::{File, Tree};
use toolmend_languages::{Confined, Language, Site, Target};
use toolmend_sandbox::{Jail, Kernel, NETWORK_VARIABLES, Policy, SandboxMode};

use super::{Part, ResolvedTree};
use crate::disk::{self, FileLock};
use crate::release::Releases;
use crate::settings::{Config, ShellOrWords};
use crate::{Lock, Toolbox};

const BUILD_DEADLINE: Duration = Duration::from_secs(40 * 60);

/// A build's messages are read whole, up to this.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub struct BuildDir {
    /// With the settings of the moment at which the lock was taken.
    pub(super) toolbox: Toolbox,
    pub(super) config: std::sync::Arc<Config>,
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
        Releases::of(&self.toolbox).prune()?;
        self.prune_environments()
    }

    pub(super) fn sources(&self) -> PathBuf {
        self.toolbox.data("build/src")
    }

    /// A pack that is a project of its own has its own cache, since its build may be a stranger's.
    pub(super) fn site(&self, project: &str) -> Site<'_> {
        let site = self.toolbox.site(&self.config, "build");
        let cache = match project {
            "" => site.cache,
            own => self.toolbox.data("build/own").join(own),
        };
        Site { project: project.to_owned(), cache, ..site }
    }

    pub(super) fn target<'a>(&'a self, resolved: &ResolvedTree, part: Part<'a>) -> Target<'a> {
        let (pack, folder) = (part.pack.unwrap_or_default(), &part.unit.folder);
        let inside =
            |(path, file): (&String, &File)| (path[folder.len() + 1..].into(), file.clone());
        let settings = self.config.settings.pack(pack);
        Target {
            site: self.site(&part.project.folder),
            unit: part.unit,
            pack,
            files: Tree { files: resolved.tree.under(folder).map(inside).collect() },
            lock: &part.project.layout.lock,
            environments: self.environments(),
            entry: settings.entry,
            test: settings.test.map(ShellOrWords::words),
        }
    }

    /// `read` is what it needs besides the toolchain and the sources.
    pub(super) fn build_policy(
        &self,
        language: &dyn Language,
        site: &Site,
        read: &[PathBuf],
    ) -> Result<Policy, Fault> {
        if language.conventions().build_moves_files
            && self.config.settings.sandbox != SandboxMode::Off
        {
            Kernel::probe().check_moves()?;
        }
        fs::create_dir_all(&site.cache)?;
        Ok(Policy {
            mode: self.config.settings.sandbox,
            own_read: [&language.toolchain(site)?.readable, read, &[self.sources()]].concat(),
            own_write: vec![site.cache.clone()],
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
        disk::check_space(&self.toolbox.data(""))?;
        Ok(Output { stdout, ..output? })
    }

    /// Runs other people's code, which can write only its current folder.
    pub(super) async fn run_in_folder(
        &self,
        Confined { command, read }: Confined,
        network: bool,
    ) -> Result<Output, Fault> {
        let policy = Policy {
            mode: self.config.settings.sandbox,
            grants: Grants { network, ..Grants::default() },
            own_read: read,
            own_write: Vec::from_iter(command.cwd.clone()),
            changes_metadata: true,
            hidden: Vec::new(),
        };
        let proxies = self.config.variables(if network { NETWORK_VARIABLES } else { &[] });
        self.run_confined(&policy, command.envs(proxies), |_| {}).await
    }

    /// Runs a command that downloads. It is not confined, so it must run nobody's code.
    pub async fn run_trusted(&self, command: Command) -> Result<Output, Fault> {
        let command = (command.envs(self.config.variables(NETWORK_VARIABLES)))
            .envs(self.config.variables(&["HOME"]));
        let (around, policy) = (self.toolbox.surroundings(), Policy::trusted());
        Ok(Jail::run_once(&around, &policy, command, "", BUILD_DEADLINE).await?)
    }

    /// Runs these with [`Self::run_trusted`] until one succeeds. Packages that have to be built are
    /// then built in a jail.
    pub(super) async fn run_with_network(
        &self,
        language: &dyn Language,
        alternatives: Vec<Command>,
    ) -> Result<(), Fault> {
        let mut last = None;
        for command in alternatives {
            let output = self.run_trusted(command.clone()).await?;
            if output.succeeded() {
                return Ok(());
            }
            last = Some((command, output));
        }
        let Some((command, mut output)) = last else { return Ok(()) };
        if !self.config.only_built_packages
            && let Some(building) = language.by_building(&command, &output)
        {
            output = self.run_in_folder(building, true).await?;
        }
        if output.succeeded() { Ok(()) } else { Err(language.blame(&output)) }
    }
}
