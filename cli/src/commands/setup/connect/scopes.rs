//! The places in which a host lists its servers, and how toolmend takes their place there.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value};

use super::edit;
use super::hosts::Profile;
use super::launch::{Launch, root_of};
use super::merge::{ENTRY, Syntax, read_json};
use crate::arguments::Host;
use crate::commands::App;

/// One table of servers in one file.
pub struct Scope {
    pub file: PathBuf,
    /// All but toolmend's own entry.
    pub servers: Map<String, Value>,
    /// Whether toolmend's entry there names the workspace, as it must where the host may start
    /// it in any folder.
    pub pins_workspace: bool,
    pub is_for_all_projects: bool,
    within: Vec<String>,
    syntax: Syntax,
    /// The toolbox that toolmend's own entry names.
    connected_to: Option<PathBuf>,
}

impl Scope {
    /// The host's name, and its scopes in the order in which one hides the next.
    pub fn all_of(app: &App, host: Host, file: Option<&Path>) -> Result<(&'static str, Vec<Self>)> {
        let profile = Profile::of(host, &app.toolbox)?;
        let given = file.map(std::path::absolute).transpose()?;
        if let Some(given) = &given {
            ensure!(given.exists(), "there is no file {}", given.display());
        }
        let (project_file, user_file) = match given {
            Some(_) if given == profile.user_file => (None, given),
            Some(_) => (given, None),
            None => (
                profile.project_file.filter(|it| Some(it) != profile.user_file.as_ref()),
                profile.user_file,
            ),
        };
        let is_claude_code = matches!(host, Host::ClaudeCode);
        let open = |file: &PathBuf, within: Vec<String>, is_for_all_projects: bool| {
            let saved = read(file)?;
            let servers =
                profile.syntax.servers(&saved, &Vec::from_iter(within.iter().map(|key| &**key)));
            let mut servers =
                servers.map_err(|error| anyhow!("{}, {error}. Mend it first", file.display()))?;
            let own_entry = servers.shift_remove(ENTRY);
            let connected_to = own_entry.and_then(|it| root_of(&it, app.toolbox.workspace()));
            let pins_workspace =
                profile.needs_workspace && !(is_claude_code && is_for_all_projects);
            let (file, syntax) = (file.clone(), profile.syntax);
            anyhow::Ok(Self {
                file,
                servers,
                pins_workspace,
                is_for_all_projects,
                within,
                syntax,
                connected_to,
            })
        };

        let mut scopes = Vec::new();
        let project = app.toolbox.workspace().to_string_lossy().into_owned();
        // Claude Code keeps a person's own servers for each project in their one file.
        let personal = user_file.as_ref().or(project_file.as_ref()).filter(|_| is_claude_code);
        if let Some(file) = personal {
            scopes.push(open(file, vec!["projects".into(), project.clone()], false)?);
        }
        if let Some(file) = &project_file {
            let mut scope = open(file, Vec::new(), false)?;
            let local = app.toolbox.workspace().join(".claude/settings.local.json");
            if let Some(file) = personal {
                scope.mark_declined(&read_json(&read(file)?)?["projects"][&project]);
                scope.mark_declined(&read_json(&read(&local)?).unwrap_or_default());
            }
            scopes.push(scope);
        }
        scopes.extend(user_file.map(|file| open(&file, Vec::new(), true)).transpose()?);
        Ok((profile.name, scopes))
    }

    /// Claude Code asks before it runs a server from a project's shared file, and notes a no.
    fn mark_declined(&mut self, answers: &Value) {
        let declined = answers["disabledMcpjsonServers"].as_array().into_iter().flatten();
        for name in declined.filter_map(Value::as_str) {
            if let Some(Value::Object(entry)) = self.servers.get_mut(name) {
                entry.insert("disabled".into(), true.into());
            }
        }
    }

    /// Fails if the host already starts toolmend for another toolbox here.
    pub fn check_toolbox(&self, root: &Path) -> Result<()> {
        let other = self.connected_to.as_deref().filter(|it| *it != root);
        other.map_or(Ok(()), |other| {
            Err(anyhow!(
                "{} points at the toolbox {}. Adopt into that one with --root, or remove its entry",
                self.file.display(),
                other.display()
            ))
        })
    }

    /// Copies the file to a new one beside it, which only its owner can read.
    pub fn back_up(&self) -> Result<PathBuf> {
        let name = |number: u32| {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            PathBuf::from(format!("{}.toolmend-backup{suffix}", self.file.display()))
        };
        let backup =
            (1..).map(name).find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        let copy = || {
            let mut file =
                fs::File::options().write(true).create_new(true).mode(0o600).open(&backup)?;
            file.write_all(&fs::read(&self.file)?).and_then(|()| file.sync_all())
        };
        copy().with_context(|| format!("cannot write {}", backup.display()))?;
        Ok(backup)
    }

    /// Replaces these servers with toolmend. The file is read again, since the host may be running.
    pub fn hand_over(&self, app: &App, names: &[&str]) -> Result<()> {
        let within: Vec<_> = self.within.iter().map(String::as_str).collect();
        let workspace = self.pins_workspace.then(|| app.toolbox.workspace());
        let launch = Launch::personal(&app.toolbox, workspace)?;
        let is_connected = self.connected_to.as_deref() == Some(app.toolbox.root());
        edit(&self.file, |saved| {
            let text = if is_connected {
                saved.to_owned()
            } else {
                self.syntax.merge(saved, &within, &launch)?
            };
            self.syntax.remove(&text, &within, names)
        })
    }
}

fn read(file: &Path) -> Result<String> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => {
            let text = read.with_context(|| format!("cannot read {}", file.display()))?;
            Ok(text.trim_start_matches('\u{feff}').to_owned())
        }
    }
}
