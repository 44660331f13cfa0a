//! The one place where cargo runs: a private copy of the sources and its target folder.
//!
//! Saved files and candidates take turns here, under a lock. Two checkouts sharing a target
//! folder would get each other's binaries, and two target folders would double the cold build.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message, MetadataCommand};
use sha2::{Digest, Sha256};

use super::{Layout, Package, Progress, Toolchain};
use crate::Toolbox;
use crate::disk::{self, FileLock};
use crate::release::{Release, Releases};
use crate::sandbox::{Command, Exit, Jail, NETWORK_VARIABLES, Output, Policy};
use crate::text::shorten;
use crate::tree::Tree;
use crate::worker::Worker;

pub(super) const BUILD_DEADLINE: Duration = Duration::from_secs(40 * 60);
const KEPT_LAYOUTS: usize = 20;

/// A toolbox need not define the profile.
pub(super) const PROFILE: [&str; 4] =
    ["--profile", "pack", "--config", "profile.pack.inherits=\"dev\""];

/// The sources are at fault, as opposed to the machine.
#[derive(Debug)]
pub struct BuildFailure(pub String);

impl fmt::Display for BuildFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&shorten(self.0.trim(), 6000))
    }
}

impl std::error::Error for BuildFailure {}

/// Sources with their layout.
#[derive(Clone)]
pub struct Loaded {
    pub tree: Tree,
    pub layout: Layout,
}

impl Loaded {
    pub fn key(&self, pack: &str) -> Option<String> {
        Some(self.layout.pack(pack)?.key(&self.tree))
    }
}

pub struct Workshop {
    pub(super) toolbox: Toolbox,
    _lock: FileLock,
}

impl Workshop {
    pub async fn enter(toolbox: &Toolbox) -> Result<Self> {
        let lock = FileLock::acquire(&toolbox.data("build.lock")).await?;
        Ok(Self { toolbox: toolbox.clone(), _lock: lock })
    }

    /// `None` while it is in use.
    pub fn try_enter(toolbox: &Toolbox) -> Result<Option<Self>> {
        let lock = FileLock::try_acquire(&toolbox.data("build.lock"))?;
        Ok(lock.map(|lock| Self { toolbox: toolbox.clone(), _lock: lock }))
    }

    pub(super) fn sources(&self) -> PathBuf {
        self.toolbox.data("build/src")
    }

    pub(super) fn target(&self) -> PathBuf {
        self.toolbox.data("build/target")
    }

    /// Finds the packages of a tree. Cargo is asked only about manifests that are new here.
    pub async fn load(&self, tree: Tree) -> Result<Loaded> {
        let layouts = self.toolbox.data("build/layouts");
        let cached = layouts.join(Layout::cache_key(&tree));
        if let Ok(layout) = serde_json::from_slice(&fs::read(&cached).unwrap_or_default()) {
            return Ok(Loaded { tree, layout });
        }

        let lock_path = self.sources().join("Cargo.lock");
        let mut placed = tree.clone();
        // Where no lock file is kept, the last resolution keeps versions from drifting.
        if let (None, Ok(last)) = (tree.text("Cargo.lock"), fs::read(&lock_path)) {
            placed.write("Cargo.lock", last);
        }
        placed.mirror_to(&self.sources())?;
        let arguments = ["metadata", "--no-deps", "--offline", "--format-version", "1"];
        let described = self.run_cargo(self.cargo()?.args(arguments), |_| {}).await?;
        ensure!(described.succeeded(), BuildFailure(described.stderr));
        self.fetch().await?;
        let metadata = MetadataCommand::parse(&described.stdout)?;
        let layout = Layout::new(&metadata, fs::read_to_string(lock_path)?)?;
        disk::write_atomically(&cached, &serde_json::to_vec(&layout)?, 0o644)?;
        disk::keep_newest(&layouts, KEPT_LAYOUTS)?;
        Ok(Loaded { tree, layout })
    }

    /// Puts sources on the bench, and returns where they are.
    pub fn place(&self, loaded: &Loaded) -> Result<PathBuf> {
        let mut tree = loaded.tree.clone();
        tree.write("Cargo.lock", &loaded.layout.lock);
        tree.mirror_to(&self.sources())?;
        Ok(self.sources())
    }

    /// The release of a pack for these sources. A known key is never built again.
    pub async fn release(
        &self,
        loaded: &Loaded,
        pack: &str,
        progress: &dyn Progress,
    ) -> Result<Release> {
        let package =
            loaded.layout.pack(pack).with_context(|| format!("there is no {pack} pack"))?;
        let releases = Releases::of(&self.toolbox);
        let key = package.key(&loaded.tree);
        if let Some(known) = releases.get(pack, &key) {
            return Ok(known);
        }

        progress.building(pack);
        self.place(loaded)?;
        let binary = package.binary.as_deref().unwrap_or_default();
        let artifacts = self.compile(package, &["build", "--bin", binary], progress).await?;
        let built = artifacts.iter().rev().find_map(|artifact| artifact.executable.as_ref());
        let bytes = fs::read(built.context("cargo built no binary")?)?;
        disk::write_atomically(&releases.binary(pack, &key), &bytes, 0o555)?;

        let listed =
            async { Worker::on_trial(&self.toolbox, pack, &key, None).await?.listing().await };
        let listing = listed.await.map_err(|error| {
            BuildFailure(format!("the {pack} pack compiles but does not serve MCP: {error:#}"))
        })?;
        let release = Release {
            pack: pack.to_owned(),
            key,
            sha256: hex::encode(Sha256::digest(&bytes)),
            folders: package.folders.clone(),
            listing,
        };
        releases.describe(&release, &loaded.tree)?;
        Ok(release)
    }

    /// Deletes releases that are in no pack's history: old ones, and failed candidates.
    pub fn prune(&self) -> Result<()> {
        Releases::of(&self.toolbox).prune()
    }

    /// Runs a compiling subcommand on the placed sources.
    pub(super) async fn compile(
        &self,
        package: &Package,
        subcommand: &[&str],
        progress: &dyn Progress,
    ) -> Result<Vec<Artifact>> {
        let command =
            self.cargo()?.args(subcommand).args(package.spec(&self.sources())).args(PROFILE);
        let command = command.args(["--offline", "--message-format=json"]);
        let mut fetched = false;
        loop {
            let (mut artifacts, mut errors) = (Vec::new(), String::new());
            let collect = |line: &str| match serde_json::from_str(line) {
                Ok(Message::CompilerArtifact(artifact)) => {
                    progress.compiled(&artifact.target.name);
                    artifacts.push(artifact);
                }
                Ok(Message::CompilerMessage(said))
                    if said.message.level == DiagnosticLevel::Error =>
                {
                    errors += &said.message.rendered.unwrap_or(said.message.message);
                }
                _ => {}
            };
            let output = self.run_cargo(command.clone(), collect).await?;
            // A failure of the machine must not count against the sources.
            self.check_disk_space()?;
            match output.exit {
                Exit::Code(0) => return Ok(artifacts),
                Exit::Code(_) if !errors.is_empty() => bail!(BuildFailure(errors)),
                // Cargo's cache may have been emptied since this layout was resolved.
                Exit::Code(_) if !std::mem::replace(&mut fetched, true) => self.fetch().await?,
                exit => bail!("cargo {exit}: {}", shorten(&output.stderr, 3000)),
            }
        }
    }

    fn check_disk_space(&self) -> Result<()> {
        let disk = rustix::fs::statvfs(self.target())?;
        ensure!(
            disk.f_bavail.saturating_mul(disk.f_frsize) > 16 << 20,
            "the disk that holds {} is full. Free some space",
            self.target().display()
        );
        Ok(())
    }

    /// Resolves the lock file and downloads crates. It runs none of their code, so it alone
    /// runs outside the sandbox.
    async fn fetch(&self) -> Result<()> {
        let config = self.toolbox.config();
        let fetch = self.cargo()?.args(["fetch", "--target", "host-tuple"]);
        let fetch =
            fetch.envs(config.variables(NETWORK_VARIABLES)).envs(config.variables(&["HOME"]));
        let mut stderr = String::new();
        for command in [fetch.clone().args(["--offline"]), fetch] {
            let output =
                Jail::run_once(&self.toolbox, &Policy::trusted(), command, "", BUILD_DEADLINE)
                    .await?;
            if output.succeeded() {
                return Ok(());
            }
            stderr = output.stderr;
        }
        bail!("cargo could not fetch the dependencies: {}", shorten(stderr.trim(), 3000))
    }

    pub(super) fn cargo(&self) -> Result<Command> {
        Ok(Toolchain::find(&self.toolbox)?.cargo(&self.target()).cwd(self.sources()))
    }

    pub(super) fn build_policy(&self) -> Result<Policy> {
        fs::create_dir_all(self.target())?;
        Ok(Policy {
            mode: self.toolbox.config().settings.sandbox,
            own_read: [Toolchain::find(&self.toolbox)?.readable, vec![self.sources()]].concat(),
            own_write: vec![self.target()],
            changes_metadata: true,
            ..Policy::default()
        })
    }

    async fn run_cargo(
        &self,
        command: Command,
        on_line: impl FnMut(&str) + Send,
    ) -> Result<Output> {
        let jail = Jail::start(&self.toolbox, &self.build_policy()?).await?;
        let output = jail.spawn(command)?.output("", BUILD_DEADLINE, on_line).await;
        jail.close().await;
        output
    }
}
