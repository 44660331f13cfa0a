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
use super::{Access, Outcome};
use crate::launch::{self, Place};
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
        access: Access,
    ) -> Result<Outcome<Self>> {
        let (granted, mirror) = (granted::rules(toolbox, &release.pack)?, CaseWorkspace::create()?);
        let mut run = Self { toolbox, release, access, mirror, roots: Vec::new(), granted };
        let written = if access == Access::Copy { run.written_roots(case) } else { Vec::new() };
        let (data, rules, into) = (run.data(), run.granted.clone(), run.mirror.path());
        run.roots = [&written[..], std::slice::from_ref(&data)].concat();

        let copy = move || {
            let mut budget = Budget::default();
            let mut listed = vec![copy::list(&data, None, &mut budget)];
            listed.extend(written.iter().map(|root| copy::list(root, Some(&rules), &mut budget)));
            if !budget.is_passed() {
                std::fs::create_dir_all(copy::mirrored(&into, &data))?;
                listed.iter().try_for_each(|listing| listing.copy_under(&into))?;
            }
            anyhow::Ok(!budget.is_passed())
        };
        Ok(match tokio::task::spawn_blocking(copy).await?? {
            true => Ok(run),
            false => Err(Unconfirmed::TooLarge { pack: release.pack.clone() }),
        })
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
        let (mirror, workspace) = (self.mirror.path(), self.toolbox.workspace().to_string_lossy());
        let secrets = &self.toolbox.config().secrets;
        let as_reported = |text: &str| {
            secrets.mask(&name_workspace(&text.replace(&*mirror.to_string_lossy(), ""), &workspace))
        };
        let called = called.map(|outcome| outcome.map(|reply| reply.with_texts(&as_reported)));
        let mirror = self.mirror;
        tokio::task::spawn_blocking(move || drop(mirror)).await.map_err(Fault::unforeseen)?;
        called
    }

    async fn start_and_call(&self, case: &Case, deadline: Duration) -> Result<Outcome, Fault> {
        let (toolbox, release, place) = (self.toolbox, self.release, self.place()?);
        place.prepare(toolbox, release).await?;
        let jail = Arc::new(Jail::start(&toolbox.surroundings(), &self.policy()).await?);
        let command = place.command(toolbox, release);
        let worker = match Worker::start(jail, command, launch::patience(release)).await {
            Ok(worker) => worker,
            Err(StartFailure::Machine(fault)) => return Err(fault),
            Err(_) => return Ok(Err(Unconfirmed::DoesNotStart {})),
        };
        let case = case.clone().with_texts(&|text| {
            let stand_ins = place.stand_ins.iter();
            let moved = stand_ins
                .fold(text.to_owned(), |text, (real, copy)| replace_path(&text, real, copy));
            moved.replace(WORKSPACE, &place.workspace.to_string_lossy())
        });
        let mut reply = match self.access {
            Access::Online => worker.call_live(&case, deadline).await,
            Access::ReadOnly | Access::Copy => worker.replay(&case, deadline).await,
        };
        let after =
            case.after.as_ref().filter(|_| self.access == Access::Copy && !reply.is_defect());
        if let Some(after) = after {
            let shell = Shell { toolbox, release, workspace: &place.workspace };
            reply.after = shell.after(&after.shell).await?.ok();
        }
        Ok(Ok(reply))
    }
}
