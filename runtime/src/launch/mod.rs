//! The command that starts a release, for a server and for a replay alike.

mod data_copy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use toolmend_core::process::Command;
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy, TOOLCHAINS};

use crate::release::{Release, Releases};
use crate::settings::Config;
use crate::worker::{StartFailure, Worker};
use crate::{Toolbox, files};

/// A published server may import or load a great deal before it answers.
const INTERPRETER_START: Duration = Duration::from_secs(120);

/// In a pack's data folder.
const COPY: &str = "app";

/// The variable that holds a pack's `options`.
pub(crate) const OPTIONS: &str = "TOOLMEND_OPTIONS";

/// Where a release runs.
pub struct Place {
    pub data: PathBuf,
    pub workspace: PathBuf,
    /// Those that it is granted.
    pub variables: BTreeMap<String, String>,
    /// Paths in its arguments and variables, and what it is given in their place.
    pub stand_ins: Vec<(String, String)>,
}

impl Place {
    /// The agent's workspace, and the variables that the settings grant.
    pub(crate) fn granted(
        toolbox: &Toolbox,
        config: &Config,
        pack: &str,
        data: PathBuf,
    ) -> Result<Self> {
        let granted = config.settings.pack(pack);
        let mut variables = config.variables(if granted.network { NETWORK_VARIABLES } else { &[] });
        // Node reads no other variable for certificates.
        let certificates = variables.get("SSL_CERT_FILE").cloned();
        variables.extend(certificates.map(|file| ("NODE_EXTRA_CA_CERTS".into(), file)));
        if granted.read.iter().any(|grant| grant == TOOLCHAINS) {
            // A pack has a home folder of its own, where they would look in vain.
            for (manager, place) in toolbox.managers().iter().filter(|(_, place)| place.exists()) {
                variables.extend(
                    manager.variable.map(|name| (name.into(), place.display().to_string())),
                );
            }
        }
        variables.insert(OPTIONS.into(), serde_json::to_string(&granted.options)?);
        variables.extend(config.variables(&granted.env));
        Ok(Self {
            data,
            workspace: toolbox.workspace().to_owned(),
            variables,
            stand_ins: Vec::new(),
        })
    }

    pub fn command(&self, toolbox: &Toolbox, release: &Release) -> Command {
        let (folder, launch) = (Releases::of(toolbox).folder_of(release), &release.launch);
        let copy = self.data.join(COPY);
        let own = |text: &String| expand(text, &named(&[("release", &folder), ("copy", &copy)]));
        let mut names = named(&[("workspace", &self.workspace), ("data", &self.data)]);
        names.extend(self.variables.iter().map(|(name, is)| (format!("${{{name}}}"), is.clone())));
        names.extend(self.stand_ins.iter().cloned());
        let given = |text: &String| expand(text, &names);
        let set_env = release.arguments.set_env.iter();

        let command = Command::new(release.program(&folder))
            .args(launch.args.iter().map(own).chain(release.arguments.args.iter().map(given)))
            .env("PATH", search_path(toolbox, &launch.path))
            .env("LANG", "C.UTF-8")
            .env("HOME", &self.data)
            .env("TOOLMEND_DATA", &self.data)
            .env("TOOLMEND_WORKSPACE", &self.workspace)
            .envs(launch.env.iter().map(|(name, value)| (name.clone(), own(value))).collect())
            .envs(self.variables.clone())
            .envs(set_env.map(|(name, value)| (name.clone(), given(value))).collect());
        // What a published server leaves in its current folder must last too.
        Command { cwd: launch.copy.as_ref().map(|_| self.data.clone()), ..command }
    }

    /// Brings the copy of a release's files up to date, where it has one.
    pub async fn prepare(&self, toolbox: &Toolbox, release: &Release) -> Result<()> {
        let Some(plan) = release.launch.copy.clone() else { return Ok(()) };
        let (from, data) = (Releases::of(toolbox).folder_of(release), self.data.clone());
        let update = move || data_copy::update(&from, &plan, &data, COPY);
        let updated = tokio::task::spawn_blocking(update).await?;
        updated.with_context(|| format!("cannot write to {}", self.data.join(COPY).display()))
    }
}

/// The files of a release that its server has rewritten and would keep, by their paths in the pack.
pub fn overwritten_files(toolbox: &Toolbox, release: &Release) -> Vec<String> {
    let Some(plan) = &release.launch.copy else { return Vec::new() };
    let data = toolbox.data("data").join(&release.pack);
    data_copy::overwritten(&Releases::of(toolbox).folder_of(release), plan, &data, COPY)
}

/// Whether a pack has stored anything, which no replay in the sandbox would find.
pub fn has_data(toolbox: &Toolbox, release: &Release) -> bool {
    let data = toolbox.data("data").join(&release.pack);
    let mut entries = std::fs::read_dir(&data).into_iter().flatten().flatten();
    entries.any(|entry| match &release.launch.copy {
        Some(plan) if entry.file_name() == COPY => data_copy::has_data(plan, &entry.path()),
        _ => true,
    })
}

/// Whether starting a release would leave the live one all that it reads from their shared copy.
pub(crate) fn can_start_beside_live(toolbox: &Toolbox, release: &Release) -> bool {
    let releases = Releases::of(toolbox);
    let (Some(plan), Some(live)) = (&release.launch.copy, releases.live(&release.pack)) else {
        return false;
    };
    let files = |release| files::read_all(&releases.folder_of(release).join(&plan.folder));
    !plan.is_run && files(&live).changed_paths(&files(release)).iter().all(|it| plan.is_code(it))
}

/// The jail of a served release, but for its data folder.
pub(crate) fn granted_policy(toolbox: &Toolbox, config: &Config, release: &Release) -> Policy {
    let granted = config.settings.pack(&release.pack);
    Policy {
        mode: granted.sandbox.unwrap_or(config.settings.sandbox),
        grants: granted.grants(),
        own_read: [&[Releases::of(toolbox).folder(&release.pack)], &release.launch.read[..]]
            .concat(),
        own_write: Vec::new(),
        changes_metadata: release.launch.copy.is_some(),
        hidden: Vec::new(),
    }
}

/// Starts a release with all its grants, and with an empty data folder in place of its own.
pub(crate) async fn start_without_data(
    toolbox: &Toolbox,
    release: &Release,
) -> Result<Worker, StartFailure> {
    let config = toolbox.config();
    let confine = async {
        let policy = granted_policy(toolbox, &config, release);
        let jail = Jail::start(&toolbox.surroundings(), &policy).await?;
        let place = Place::granted(toolbox, &config, &release.pack, jail.scratch().to_owned())?;
        place.prepare(toolbox, release).await?;
        anyhow::Ok((Arc::new(jail), place.command(toolbox, release)))
    };
    let (jail, command) = confine.await.map_err(|error| StartFailure::Machine(error.into()))?;
    Worker::start(jail, command, patience(release), None).await
}

/// How long a release may take to start, if not the usual time.
pub fn patience(release: &Release) -> Option<Duration> {
    release.launch.copy.as_ref().map(|_| INTERPRETER_START)
}

/// `PATH`, with a pack's own programs first.
pub fn search_path(toolbox: &Toolbox, own: &[PathBuf]) -> String {
    let own = own.iter().map(|folder| format!("{}:", folder.display()));
    own.collect::<String>() + toolbox.config().path()
}

fn named(paths: &[(&str, &Path)]) -> Vec<(String, String)> {
    paths.iter().map(|(name, path)| (format!("{{{name}}}"), path.display().to_string())).collect()
}

/// In one pass, so that a value cannot bring in another.
fn expand(mut text: &str, names: &[(String, String)]) -> String {
    let mut expanded = String::new();
    loop {
        let found = names.iter().filter_map(|(name, value)| Some((text.find(name)?, name, value)));
        let Some((at, name, value)) = found.min() else { return expanded + text };
        expanded.extend([&text[..at], value]);
        text = &text[at + name.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_not_expanded_again_and_an_unknown_name_stays() {
        let names = [("{data}".into(), "/${KEY}".into()), ("${KEY}".into(), "{data}".into())];
        assert_eq!(expand("{data}/a ${KEY} ${OTHER} {", &names), "/${KEY}/a {data} ${OTHER} {");
    }
}
