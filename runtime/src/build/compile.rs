//! Builds a pack, and makes a release of it once it has started and listed its tools.

use anyhow::Context;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::tree::Tree;
use toolmend_languages::Built;

use super::{BuildDir, Part, ResolvedTree};
use crate::listing::Listing;
use crate::release::{Release, Releases, hash_of};
use crate::replay::{Reach, start_for_replay};
use crate::worker::StartFailure;
use crate::{disk, files};

/// Hears how a build is going.
pub trait Progress: Sync {
    fn building(&self, _pack: &str) {}
    fn compiled(&self, _unit: &str) {}
    /// With the key that went live, or why the old one still is.
    fn finished(&self, _pack: &str, _result: &Result<String, Fault>) {}
}

#[derive(Default)]
pub struct Silent;

impl Progress for Silent {}

impl BuildDir {
    /// The release of a pack for these sources. A known key is never built again.
    pub async fn release(
        &self,
        resolved: &ResolvedTree,
        pack: &str,
        reach: Reach,
        progress: &dyn Progress,
    ) -> Result<Release, Fault> {
        let part = resolved.pack(pack).with_context(|| format!("there is no {pack} pack"))?;
        let (releases, key) = (Releases::of(&self.toolbox), part.key(&resolved.tree));
        if let Some(known) = releases.get(pack, &key).filter(|known| releases.is_intact(known)) {
            return Ok(known);
        }

        progress.building(pack);
        self.place(resolved)?;
        let (language, site) = (part.project.language, self.site(&part.project.folder));
        let read = |output: &Output| language.read_build(&site, pack, output);
        let Built { files: outputs, launch } =
            self.compile(part, language.build(&site, part.unit)?, progress, read).await?;
        let mut own = Tree::default();
        for (from, to) in outputs {
            own.files.insert(to, files::read(&from).context("the build's output is missing")?);
        }

        let (sha256, folders) = (hash_of(&own), part.unit.folders.clone());
        let listing = Listing::default();
        let mut release = Release { pack: pack.to_owned(), key, sha256, folders, launch, listing };
        let folder = releases.folder_of(&release);
        disk::remove(&folder)?;
        files::write_read_only(&own, &folder)?;
        release.listing = self.list(&release, reach).await?;
        releases.describe(&release, &resolved.tree)?;
        Ok(release)
    }

    /// Runs a compiling command on the placed sources. What it lacks is downloaded once.
    pub(super) async fn compile<T>(
        &self,
        Part { project, .. }: Part<'_>,
        command: Command,
        progress: &dyn Progress,
        read: impl Fn(&Output) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (language, site) = (project.language, self.site(&project.folder));
        let policy = self.build_policy(language, &site)?;
        let tell =
            |line: &str| language.progress(line).iter().for_each(|unit| progress.compiled(unit));
        let output = self.run_confined(&policy, command.clone(), tell).await?;
        match read(&output) {
            Err(fault)
                if !fault.is_patchs() && output.exit != toolmend_core::process::Exit::TimedOut =>
            {
                self.run_with_network(language, language.fetch(&site)?).await?;
                // The download may have made folders that the first jail could not be given.
                read(&self.run_confined(&self.build_policy(language, &site)?, command, tell).await?)
            }
            result => result,
        }
    }

    /// A release is at fault only if it fails twice, while the live one starts in between.
    async fn list(&self, release: &Release, reach: Reach) -> Result<Listing, Fault> {
        let pack = &release.pack;
        let try_listing = async |release: &Release| {
            let worker = start_for_replay(&self.toolbox, release, reach, None).await?;
            worker.listing().await.map_err(|error| StartFailure::Program(format!("{error:#}")))
        };
        match try_listing(release).await {
            Err(StartFailure::Program(_)) => {}
            listed => return listed.map_err(|failure| failure.of_known_release(pack)),
        }
        if let Some(live) = Releases::of(&self.toolbox).live(pack) {
            try_listing(&live).await.map_err(|failure| failure.of_known_release(pack))?;
        }
        try_listing(release).await.map_err(|failure| match failure {
            StartFailure::Program(problem) => {
                Fault::patch(format!("the {pack} pack compiles but does not serve MCP: {problem}"))
            }
            StartFailure::Machine(fault) => fault,
        })
    }
}
