//! Starts a release where it can do no harm.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use toolmend_sandbox::{Jail, Policy, SandboxMode};

use crate::Toolbox;
use crate::launch::{self, Place};
use crate::release::{Release, Releases};
use crate::secrets::names_a_secret;
use crate::worker::{StartFailure, Worker};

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
        policy
    }

    /// Whether this keeps anything from the pack.
    pub fn withholds_from(self, toolbox: &Toolbox, pack: &str) -> bool {
        self.policy(toolbox, pack) != Self::Granted.policy(toolbox, pack)
    }
}

#[derive(Clone, Copy)]
pub enum Workspace<'a> {
    ReadOnly(&'a Path),
    /// One that was made for this call.
    Writable(&'a Path),
}

/// Starts a release in a replay's jail. With no workspace it gets an empty one.
pub async fn start_for_replay(
    toolbox: &Toolbox,
    release: &Release,
    reach: Reach,
    workspace: Option<Workspace<'_>>,
) -> Result<Worker, StartFailure> {
    let confined = confine(toolbox, release, reach, workspace).await;
    let (jail, place) = confined.map_err(|error| StartFailure::Machine(error.into()))?;
    Worker::start(Arc::new(jail), place.command(toolbox, release), launch::patience(release)).await
}

async fn confine(
    toolbox: &Toolbox,
    release: &Release,
    reach: Reach,
    workspace: Option<Workspace<'_>>,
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
        Some(Workspace::ReadOnly(path)) => policy.own_read.push(path.into()),
        Some(Workspace::Writable(path)) => policy.own_write.push(path.into()),
        None => {}
    }
    policy.changes_metadata = is_demanding || !policy.own_write.is_empty();
    let jail = Jail::start(&around, &policy).await?;

    let workspace = match workspace {
        Some(Workspace::ReadOnly(path) | Workspace::Writable(path)) => path.to_owned(),
        None if is_demanding => empty_repository(jail.scratch())?,
        None => jail.scratch().to_owned(),
    };
    let variables = if is_demanding { harmless_variables(toolbox, release) } else { [].into() };
    let place = Place { data: jail.scratch().to_owned(), workspace, variables };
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

fn harmless_variables(toolbox: &Toolbox, release: &Release) -> BTreeMap<String, String> {
    let config = toolbox.config();
    let mut variables = config.variables(&config.settings.pack(&release.pack).env);
    for (name, value) in &mut variables {
        if names_a_secret(name) || config.secrets.mask(value) != *value {
            *value = NO_SECRET.to_owned();
        }
    }
    variables
}
