//! One process of a release, with the copies that it may write.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use toolmend_core::case::{Case, WORKSPACE, name_workspace, replace_path};
use toolmend_core::fault::Fault;
use toolmend_core::request::Grants;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_sandbox::{Jail, Policy, Rules};

use super::copy::{self, Budget};
use super::{Access, Outcome, RealWorkspace};
use crate::launch::{self, Place};
use crate::named_files::ORIGINALS;
use crate::release::{Release, Releases};
use crate::replay::Reach;
use crate::replay::shell::Shell;
use crate::replay::start::harmless_variables;
use crate::replay::workspace::CaseWorkspace;
use crate::worker::{StartFailure, Worker};
use crate::{Toolbox, granted};

pub struct Run<'a> {
    toolbox: &'a Toolbox,
    release: &'a Release,
    access: Access,
    /// Each copy lies at its own absolute path under this one's folder.
    mirror: CaseWorkspace,
    /// What was copied.
    roots: Vec<PathBuf>,
    /// What the served pack may do.
    granted: Rules,
}

impl<'a> Run<'a> {
    pub async fn prepare(
        toolbox: &'a Toolbox,
        release: &'a Release,
        case: &Case,
        workspace: &RealWorkspace,
    ) -> Result<Outcome<Self>> {
        let access = workspace.access;
        let (granted, mirror) = (granted::rules(toolbox, &release.pack)?, CaseWorkspace::create()?);
        let mut run = Self { toolbox, release, access, mirror, roots: Vec::new(), granted };
        let written = if access == Access::Copy { run.written_roots(case) } else { Vec::new() };
        let (data, rules, into) = (run.data(), run.granted.clone(), run.mirror.path());
        run.roots = [&written[..], std::slice::from_ref(&data)].concat();

        let (originals, kept) = (workspace.originals.clone(), toolbox.data(ORIGINALS));
        let too_large = Unconfirmed::TooLarge { pack: release.pack.clone() };
        let copy = move || -> Result<Outcome<()>> {
            let mut budget = Budget::default();
            let mut listed = vec![copy::list(&data, None, &mut budget)];
            listed.extend(written.iter().map(|root| copy::list(root, Some(&rules), &mut budget)));
            if budget.is_passed() {
                return Ok(Err(too_large));
            }
            std::fs::create_dir_all(copy::mirrored(&into, &data))?;
            listed.iter().try_for_each(|listing| listing.copy_under(&into))?;
            let are_put_back = originals.iter().all(|(path, original)| {
                written.iter().any(|root| Path::new(path).starts_with(root))
                    && copy::put_back(&into, path.as_ref(), original, &kept).is_ok()
            });
            Ok(if are_put_back { Ok(()) } else { Err(Unconfirmed::Changed {}) })
        };
        Ok(tokio::task::spawn_blocking(copy).await??.map(|()| run))
    }

    fn data(&self) -> PathBuf {
        self.toolbox.data("data").join(&self.release.pack)
    }

    /// The workspace if any of it may be written, and each other such grant that something names.
    fn written_roots(&self, case: &Case) -> Vec<PathBuf> {
        let (workspace, arguments) = (self.toolbox.workspace(), &self.release.arguments);
        let overlaps = |path: &Path| path.starts_with(workspace) || workspace.starts_with(path);
        let given = arguments.args.iter().chain(arguments.set_env.values()).cloned();
        let words: Vec<String> = given.chain(case.argument_texts()).collect();
        let is_named = |path: &Path| {
            let path = path.to_string_lossy();
            words.iter().any(|word| replace_path(word, &path, "") != *word)
        };
        let grants = granted::grants(self.toolbox, &self.release.pack).write;
        let around = self.toolbox.surroundings();
        let mut roots: Vec<_> = grants.iter().filter_map(|grant| around.expand(grant)).collect();
        let writes_workspace = case.after.is_some() || roots.iter().any(|root| overlaps(root));
        let is_device = |root: &Path| root.starts_with("/dev") || root.starts_with("/proc");
        roots.retain(|root| !overlaps(root) && !is_device(root) && is_named(root));
        roots.extend(writes_workspace.then(|| workspace.to_owned()));
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        roots
    }

    /// Where the release finds a path of the user's.
    fn find(&self, path: &Path) -> PathBuf {
        match self.roots.iter().any(|root| path.starts_with(root)) {
            true => copy::mirrored(&self.mirror.path(), path),
            false => path.to_owned(),
        }
    }

    fn stand_ins(&self) -> Vec<(String, String)> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        self.roots.iter().map(|root| (text(root), text(&self.find(root)))).collect()
    }

    fn policy(&self) -> Policy {
        let (toolbox, pack) = (self.toolbox, &self.release.pack);
        let Grants { read, write, network, .. } = granted::grants(toolbox, pack);
        let (mut read, is_online) = ([read, write].concat(), self.access == Access::Online);
        read.retain(|grant| is_online || !toolbox.surroundings().is_credential(grant));

        let mut own_write = vec![self.find(&self.data())];
        for root in self.roots.iter().filter(|root| **root != self.data()) {
            let inside = self.granted.write.iter().filter(|path| path.starts_with(root));
            let whole = Some(root).filter(|root| self.granted.may_write(root));
            own_write.extend(inside.chain(whole).map(|path| self.find(path)));
        }
        let own = [Releases::of(toolbox).folder_of(self.release), self.mirror.path()];
        Policy {
            mode: Reach::Bare.policy(toolbox, pack).mode,
            grants: Grants { read, network: network && is_online, ..Grants::default() },
            own_read: [&own[..], &self.release.launch.read].concat(),
            own_write,
            // Without namespaces, that would let it change the modes and times of the real files.
            changes_metadata: false,
            hidden: Vec::new(),
        }
    }

    fn place(&self) -> Result<Place> {
        let (toolbox, config, pack) = (self.toolbox, self.toolbox.config(), &self.release.pack);
        let mut place = Place::granted(toolbox, &config, pack, self.find(&self.data()))?;
        if self.access != Access::Online {
            let options = config.secrets.mask_json(config.settings.pack(pack).options.into());
            place.variables = harmless_variables(toolbox, self.release);
            place.variables.insert(launch::OPTIONS.into(), options.to_string());
        }
        Ok(Place {
            workspace: self.find(toolbox.workspace()),
            stand_ins: self.stand_ins(),
            ..place
        })
    }

    pub async fn call(self, case: &Case, deadline: Duration) -> Result<Outcome, Fault> {
        let called = self.start_and_call(case, deadline).await;
        let as_reported = |text: &str| self.as_reported(text);
        let called = called.map(|outcome| outcome.map(|reply| reply.with_texts(&as_reported)));
        self.clear_away().await?;
        called
    }

    /// With its secrets masked, and the user's paths for those of the copies.
    pub fn as_reported(&self, text: &str) -> String {
        let text = text.replace(&*self.mirror.path().to_string_lossy(), "");
        let workspace = self.toolbox.workspace().to_string_lossy();
        self.toolbox.config().secrets.mask(&name_workspace(&text, &workspace))
    }

    pub async fn clear_away(self) -> Result<(), Fault> {
        let mirror = self.mirror;
        tokio::task::spawn_blocking(move || drop(mirror)).await.map_err(Fault::unforeseen)
    }

    async fn start_and_call(&self, case: &Case, deadline: Duration) -> Result<Outcome, Fault> {
        let (toolbox, release, place) = (self.toolbox, self.release, self.place()?);
        place.prepare(toolbox, release).await?;
        let jail = Arc::new(Jail::start(&toolbox.surroundings(), &self.policy()).await?);
        let command = place.command(toolbox, release);
        let worker = match Worker::start(jail, command, launch::patience(release), None).await {
            Ok(worker) => worker,
            Err(StartFailure::Machine(fault)) => return Err(fault),
            Err(_) => return Ok(Err(Unconfirmed::DoesNotStart {})),
        };
        let moved = case.clone().with_texts(&|text| self.in_copies(text));
        let mut reply = match self.access {
            Access::Online => worker.call_live(&moved, deadline).await,
            Access::ReadOnly | Access::Copy => worker.replay(&moved, deadline).await,
        };
        if !reply.is_defect() {
            reply.after = self.after(case).await?;
        }
        Ok(Ok(reply))
    }

    /// What a case's `after` prints. It runs only in a copy.
    pub async fn after(&self, case: &Case) -> Result<Option<String>, Fault> {
        let after = case.after.as_ref().filter(|_| self.access == Access::Copy);
        let Some(after) = after else { return Ok(None) };
        let workspace = &self.find(self.toolbox.workspace());
        let shell = Shell { toolbox: self.toolbox, release: self.release, workspace };
        Ok(shell.after(&self.in_copies(&after.shell)).await?.ok())
    }

    fn in_copies(&self, text: &str) -> String {
        let moved = (self.stand_ins().iter())
            .fold(text.to_owned(), |text, (real, copy)| replace_path(&text, real, copy));
        moved.replace(WORKSPACE, &self.find(self.toolbox.workspace()).to_string_lossy())
    }
}
