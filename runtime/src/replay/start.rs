//! Starts a release where it can do no harm.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use toolmend_core::case::WORKSPACE;
use toolmend_sandbox::{Jail, Policy, SandboxMode};

use crate::launch::{self, Place};
use crate::release::{Arguments, Release, Releases};
use crate::secrets::names_a_secret;
use crate::worker::{StartFailure, Worker};
use crate::{Toolbox, granted};

/// What a secret is in a replay, for a server that will not start without one.
const NO_SECRET: &str = "placeholder";

/// Whether code gets its pack's `sockets` grant and `sandbox: "off"`. Either reaches far outside
/// the jail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// For code that nobody has accepted yet, and for calls that must have no effect.
    Bare,
    Granted,
}

impl Reach {
    /// The jail of a pack's tests and replays.
    pub fn policy(self, toolbox: &Toolbox, pack: &str) -> Policy {
        let settings = &toolbox.config().settings;
        let (granted, is_granted) = (settings.pack(pack), self == Self::Granted);
        let mode = granted.sandbox.filter(|mode| is_granted || *mode != SandboxMode::Off);
        let mode = mode.unwrap_or(settings.sandbox);
        let mut policy = Policy::for_replay(&toolbox.surroundings(), mode, granted.read);
        policy.grants.sockets = is_granted && granted.sockets;
        policy.hidden = hidden_workspaces(toolbox, pack);
        policy
    }

    /// Whether this keeps anything from the pack.
    pub fn withholds_from(self, toolbox: &Toolbox, pack: &str) -> bool {
        self.policy(toolbox, pack) != Self::Granted.policy(toolbox, pack)
    }
}

/// The reporters' folders that a pack's grants open by their real paths. One stays open if the
/// pack may need it in order to start: it holds the home folder or a path in the pack's arguments.
fn hidden_workspaces(toolbox: &Toolbox, pack: &str) -> Vec<PathBuf> {
    let (settings, around) = (toolbox.config().settings.pack(pack), toolbox.surroundings());
    let grants =
        settings.read.iter().chain(&settings.write).filter(|it| it.starts_with(['/', '~']));
    let opened: Vec<_> = grants.filter_map(|grant| around.expand(grant)).collect();
    let can_hide = |workspace: &&PathBuf| {
        let inside = format!("{}/", workspace.display());
        let mut words = settings.args.iter().chain(settings.set_env.values());
        opened.iter().any(|path| path.starts_with(workspace) || workspace.starts_with(path))
            && !around.home.as_ref().is_some_and(|home| home.starts_with(workspace))
            && !words.any(|word| word.trim_end_matches('/').contains(&inside))
    };
    toolbox.private_workspaces().iter().filter(can_hide).cloned().collect()
}

#[derive(Clone, Copy)]
pub struct Workspace<'a> {
    pub path: &'a Path,
    pub permission: Permission,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Nothing,
    Read,
    Write,
}

impl Permission {
    /// What a served pack may do in some part of the agent's workspace.
    pub fn granted(toolbox: &Toolbox, pack: &str) -> Self {
        let (settings, around) = (granted::grants(toolbox, pack), toolbox.surroundings());
        let opens = |grant: &String| {
            grant.contains(WORKSPACE)
                || around.expand(grant).is_some_and(|path| around.workspace.starts_with(path))
        };
        match (settings.write.iter().any(opens), settings.read.iter().any(opens)) {
            (true, _) => Self::Write,
            (false, true) => Self::Read,
            (false, false) => Self::Nothing,
        }
    }
}

/// What a server finds at a file that its arguments name and that it may write, such as a database.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Store {
    ReadOnly,
    /// A path in its own temporary folder, where nothing is yet.
    New,
}

/// Starts a release in a replay's jail. With no workspace it gets an empty one.
pub async fn start_for_replay(
    toolbox: &Toolbox,
    release: &Release,
    reach: Reach,
    workspace: Option<Workspace<'_>>,
) -> Result<Worker, StartFailure> {
    start_preferring(Store::ReadOnly, toolbox, release, reach, workspace).await
}

/// A server that does not start with the one kind of store is tried with the other.
pub(super) async fn start_preferring(
    store: Store,
    toolbox: &Toolbox,
    release: &Release,
    reach: Reach,
    workspace: Option<Workspace<'_>>,
) -> Result<Worker, StartFailure> {
    let start = async |store| {
        let confined = confine(toolbox, release, reach, workspace, store).await;
        let (jail, place) = confined.map_err(|error| StartFailure::Machine(error.into()))?;
        let command = place.command(toolbox, release);
        Worker::start(Arc::new(jail), command, launch::patience(release), None).await
    };
    match start(store).await {
        Err(first) if !stores(toolbox, release).is_empty() => {
            start(if store == Store::New { Store::ReadOnly } else { Store::New })
                .await
                .or(Err(first))
        }
        started => started,
    }
}

fn stores(toolbox: &Toolbox, release: &Release) -> Vec<String> {
    let config = toolbox.config();
    let (home, grants) =
        (config.home().unwrap_or_default(), config.settings.pack(&release.pack).write);
    let in_workspace = |grant: &str| {
        PathBuf::from(grant.replace(WORKSPACE, &toolbox.workspace().to_string_lossy()))
    };
    let is_granted = |path: &Path| {
        let full = |grant: &String| {
            Path::new(grant)
                .strip_prefix("~")
                .map_or_else(|_| in_workspace(grant), |it| home.join(it))
        };
        grants.iter().any(|grant| path.starts_with(full(grant)))
    };
    let Arguments { args, set_env } = &release.arguments;
    let paths =
        args.iter().chain(set_env.values()).map(|word| word.rsplit('=').next().unwrap_or(word));
    let is_store = |path: &Path| path.is_absolute() && !path.is_dir() && is_granted(path);
    paths.filter(|path| is_store(Path::new(path))).map(str::to_owned).collect()
}

async fn confine(
    toolbox: &Toolbox,
    release: &Release,
    reach: Reach,
    workspace: Option<Workspace<'_>>,
    store: Store,
) -> Result<(Jail, Place)> {
    let (around, mut policy) = (toolbox.surroundings(), reach.policy(toolbox, &release.pack));
    // Toolmend's own SDK starts with nothing. A published server checks what it is given.
    let is_demanding = release.launch.copy.is_some();
    if is_demanding {
        let writable = toolbox.config().settings.pack(&release.pack).write;
        policy.grants.read.extend(Policy::for_replay(&around, policy.mode, writable).grants.read);
    }
    policy.own_read.extend(release.launch.read.iter().cloned());
    policy.own_read.push(Releases::of(toolbox).folder_of(release));
    match workspace {
        Some(Workspace { path, permission: Permission::Read }) => policy.own_read.push(path.into()),
        Some(Workspace { path, permission: Permission::Write }) => {
            policy.own_write.push(path.into())
        }
        Some(Workspace { permission: Permission::Nothing, .. }) | None => {}
    }
    policy.changes_metadata = is_demanding || !policy.own_write.is_empty();
    let jail = Jail::start(&around, &policy).await?;

    let workspace = match workspace {
        Some(Workspace { path, .. }) => path.to_owned(),
        None if is_demanding => empty_repository(jail.scratch())?,
        None => jail.scratch().to_owned(),
    };
    let variables = if is_demanding { harmless_variables(toolbox, release) } else { [].into() };
    let replaced = |real: &PathBuf| (real.display().to_string(), workspace.display().to_string());
    let mut stand_ins: Vec<_> = policy.hidden.iter().map(replaced).collect();
    for path in if store == Store::New { stores(toolbox, release) } else { Vec::new() } {
        let name = path.rsplit('/').next().unwrap_or_default();
        let new = jail.scratch().join(format!("{}-{name}", stand_ins.len()));
        stand_ins.push((path, new.display().to_string()));
    }
    let place = Place { data: jail.scratch().to_owned(), workspace, variables, stand_ins };
    place.prepare(toolbox, release).await?;
    Ok((jail, place))
}

/// An agent's project is mostly a repository, and some servers start in nothing else.
fn empty_repository(scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("workspace");
    let mut options = git2::RepositoryInitOptions::new();
    git2::Repository::init_opts(&folder, options.external_template(false).initial_head("main"))?;
    Ok(folder)
}

pub(super) fn harmless_variables(toolbox: &Toolbox, release: &Release) -> BTreeMap<String, String> {
    let config = toolbox.config();
    let mut variables = config.variables(&config.settings.pack(&release.pack).env);
    for (name, value) in &mut variables {
        if names_a_secret(name) || config.secrets.mask(value) != *value {
            *value = NO_SECRET.to_owned();
        }
    }
    variables
}
