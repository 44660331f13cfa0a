//! One server's entry in a host's configuration, in the form that all hosts come down to.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::MountSettings;

use crate::commands::adopt::options::WORKSPACE;
use crate::commands::adopt::secrets::{Vault, is_variable_name, looks_like_a_key};

/// Keys whose effect toolmend would lose, each with what it does.
const UNSUPPORTED: [(&[&str], &str); 3] = [
    (
        &["includeTools", "excludeTools", "enabled_tools", "disabled_tools", "disabledTools"],
        "the host limits its tools",
    ),
    (&["oauth", "auth", "authProviderType", "headersHelper"], "the host signs in to it"),
    (&["envFile"], "its variables are in a file of the host's"),
];

/// The host's placeholders have become toolmend's. Its literal secrets are still in it.
pub struct Entry {
    pub server: MountSettings,
    pub folder: Option<String>,
}

impl Entry {
    /// An error says why it must stay in the host.
    pub fn read(toolbox: &Toolbox, vault: &mut Vault, name: &str, entry: &Value) -> Result<Self> {
        let read = MountSettings::read(entry);
        ensure!(!read.disabled, "it is turned off");
        let is_set = |key: &&str| entry.get(*key).is_some_and(|it| *it != Value::Array(Vec::new()));
        if let Some((_, why)) = UNSUPPORTED.iter().find(|(keys, _)| keys.iter().any(is_set)) {
            bail!(*why);
        }
        read.problem.clone().map_or(Ok(()), |problem| Err(anyhow::Error::msg(problem)))?;
        ensure!(
            !read.has_old_transport(),
            "toolmend mounts only stdio and Streamable HTTP servers"
        );
        let (command, url) = (read.command.as_deref(), read.url.as_deref());
        ensure!(command.is_some() != url.is_some(), "it needs either a command or a URL");

        let mut resolve = |text: &str| resolve(toolbox, vault, name, text);
        let mut table = |pairs: BTreeMap<String, String>| -> Result<BTreeMap<_, _>> {
            pairs.into_iter().map(|(key, value)| Ok((key, resolve(&value)?))).collect()
        };
        let (env, headers) = (table(variables(toolbox, &read))?, table(read.headers.clone())?);
        let server = MountSettings {
            command: command.map(&mut resolve).transpose()?,
            args: read.args.iter().map(|word| resolve(word)).collect::<Result<_>>()?,
            url: url.map(&mut resolve).transpose()?,
            env,
            headers,
            call_timeout_seconds: read.call_timeout_seconds,
            ..MountSettings::default()
        };
        Ok(Self { server, folder: read.cwd.as_deref().map(resolve).transpose()? })
    }

    /// With its secrets in the vault.
    pub fn as_mount(&self, toolbox: &Toolbox, vault: &mut Vault, name: &str) -> MountSettings {
        let mut mount = self.server.clone();
        mount.cwd.clone_from(&self.folder);
        let workspace = toolbox.workspace().to_string_lossy();
        let texts = mount.args.iter_mut().chain(mount.env.values_mut());
        for text in texts.chain(&mut mount.command).chain(&mut mount.cwd) {
            *text = text.replace(WORKSPACE, &workspace);
        }

        vault.protect_arguments(name, &mut mount.args);
        for (variable, value) in &mut mount.env {
            *value = vault.protect(name, variable, value);
        }
        for (header, value) in &mut mount.headers {
            *value = vault.protect(name, &format!("{name}_{header}"), value);
        }
        mount.url = mount.url.map(|url| vault.protect(name, &format!("{name}_url"), &url));
        mount
    }
}

/// With those that the host would have passed on: Codex's `env_vars`, and a container's `-e NAME`.
fn variables(toolbox: &Toolbox, entry: &MountSettings) -> BTreeMap<String, String> {
    let passed = entry.args.windows(2).filter(|pair| pair[0] == "-e" || pair[0] == "--env");
    let names = passed.map(|pair| &pair[1]).chain(&entry.env_vars);
    let names = names.filter(|name| toolbox.config().variable(name).is_some());
    names.map(|name| (name.clone(), format!("${{{name}}}"))).chain(entry.env.clone()).collect()
}

/// A variable that is set now goes into the vault, since a host may not pass it on to toolmend.
fn resolve(toolbox: &Toolbox, vault: &mut Vault, server: &str, text: &str) -> Result<String> {
    let config = toolbox.config();
    let bare = text.strip_prefix('$').filter(|name| config.variable(name).is_some());
    let text = bare.map_or_else(|| text.to_owned(), |name| format!("${{{name}}}"));
    // Text that is a secret in itself is stored whole.
    let is_spelt_out = has_own_secret(&text);
    let mut pieces = text.split("${");
    let mut resolved = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').context("its entry has a `${` with no `}`")?;
        let named = inside.trim_start_matches("env:");
        let (name, default) = named.split_once(":-").map_or((named, None), |(n, d)| (n, Some(d)));
        resolved += &match (name, config.variable(name)) {
            ("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", _) => WORKSPACE.to_owned(),
            ("userHome", _) => config.home().unwrap_or_default().to_string_lossy().into_owned(),
            ("pathSeparator" | "/", _) => "/".to_owned(),
            _ if !is_variable_name(name) || name == "workspaceFolderBasename" => {
                bail!("only the host knows its ${{{inside}}}")
            }
            (_, Some(value)) if is_spelt_out || value.starts_with('/') => value.to_owned(),
            (_, Some(value)) => vault.keep(server, name, value),
            (_, None) => default.map_or_else(|| format!("${{{name}}}"), str::to_owned),
        };
        resolved += rest;
    }
    Ok(resolved)
}

/// Whether a URL holds a key besides its placeholders.
fn has_own_secret(text: &str) -> bool {
    let literal: String = text.split(['{', '}']).step_by(2).collect();
    literal.contains("://") && looks_like_a_key(&literal)
}
