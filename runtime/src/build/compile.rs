//! Builds a pack into the folder of a release.

use std::path::Path;

use anyhow::Context;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Exit, Output};
use toolmend_core::tree::Tree;
use toolmend_languages::{Built, Purpose, Site, Target};

use super::{BuildDir, Part, ResolvedTree};
use crate::listing::Listing;
use crate::release::{Arguments, Release, Releases, hash_of};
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
    /// The release of a pack for these sources, if it was built before and is undamaged.
    pub(super) fn known(&self, resolved: &ResolvedTree, pack: &str) -> Option<Release> {
        let releases = Releases::of(&self.toolbox);
        releases.get(pack, &resolved.key(pack)?).filter(|known| releases.is_intact(known))
    }

    /// A release that has its files, and is yet to be started and described.
    pub(super) async fn assemble(
        &self,
        resolved: &ResolvedTree,
        pack: &str,
        progress: &dyn Progress,
    ) -> Result<Release, Fault> {
        let part = resolved.pack(pack).with_context(|| format!("there is no {pack} pack"))?;
        part.project.check()?;
        progress.building(pack);
        self.place(resolved)?;
        let (language, target) = (part.project.language, self.target(resolved, part));
        let (command, read) =
            (language.build(&target)?, |built: &_| language.read_build(&target, built));
        let Built { files: outputs, written, launch } =
            self.compile(part, &target, (Purpose::Serving, command), progress, read).await?;
        let mut own = Tree::default();
        for (from, to) in outputs {
            own.files.extend(read_output(&target.site, &from, &to)?.files);
        }
        own.files.extend(written.files);

        let settings = self.config.settings.pack(pack);
        let release = Release {
            pack: pack.to_owned(),
            key: part.key(&resolved.tree),
            sha256: hash_of(&own),
            folders: part.unit.folders.clone(),
            launch,
            arguments: Arguments { args: settings.args, set_env: settings.set_env },
            listing: Listing::default(),
        };
        let folder = Releases::of(&self.toolbox).folder_of(&release);
        disk::remove(&folder)?;
        // Syncing hundreds of files would slow each save. Damage shows in the hash, and is mended.
        match own.files.len() {
            1 => files::write_read_only(&own, &folder)?,
            _ => files::write(&own, &folder)?,
        }
        Ok(release)
    }

    /// Runs a compiling command on the placed sources. What it lacks is downloaded once.
    pub(super) async fn compile<T>(
        &self,
        Part { project, .. }: Part<'_>,
        target: &Target<'_>,
        (purpose, command): (Purpose, Command),
        progress: &dyn Progress,
        read: impl Fn(&Output) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (language, site) = (project.language, &target.site);
        let packages = self.install(language, target, purpose).await?;
        let policy = || self.build_policy(language, site, &packages);
        let tell =
            |line: &str| language.progress(line).iter().for_each(|unit| progress.compiled(unit));
        let output = self.run_confined(&policy()?, command.clone(), tell).await?;
        match read(&output) {
            Err(fault) if !fault.is_patchs() && output.exit != Exit::TimedOut => {
                self.run_with_network(language, language.fetch(site)?).await?;
                // The download may have made folders that the first jail could not be given.
                read(&self.run_confined(&policy()?, command, tell).await?)
            }
            result => result,
        }
    }
}

/// A file or a folder that a build made, under the name `to`. The build could have left a link
/// there, to what it cannot read itself.
fn read_output(site: &Site, from: &Path, to: &str) -> Result<Tree, Fault> {
    let real = from.canonicalize().context("the build's output is missing")?;
    let is_in = |folder: &Path| folder.canonicalize().is_ok_and(|top| real.starts_with(top));
    if !is_in(&site.cache) && !is_in(&site.sources) {
        return Err(Fault::patch("the build's output is a link that leads out of the build"));
    }
    let inside = || files::read_all(&real).files.into_iter();
    let files = match files::read(&real) {
        Some(file) => [(to.to_owned(), file)].into(),
        None => inside().map(|(path, file)| (format!("{to}/{path}"), file)).collect(),
    };
    Ok(Tree { files })
}
