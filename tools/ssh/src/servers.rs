//! The servers that the user has allowed, and how `ssh` is to reach each.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use library::{Failure, Result, context};
use serde::{Deserialize, Serialize};

const HOW_TO_ADD: &str = "The user adds servers to `SSH_SERVERS` in settings.local.json, as \
    {\"web\": {\"host\": ..., \"user\": ..., \"key_file\": ...}}, or lists hosts of ~/.ssh/config \
    in this pack's `options.config_hosts`.";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The hosts of `~/.ssh/config` that may be used.
    config_hosts: Vec<String>,
    pub idle_seconds: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { config_hosts: Vec::new(), idle_seconds: 3600 }
    }
}

/// An entry of `SSH_SERVERS`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    host: String,
    user: Option<String>,
    port: Option<u16>,
    key_file: Option<String>,
    // Any type, because the parser's complaint about a number would quote it.
    sudo_password: Option<serde_json::Value>,
}

// Not `Debug`: it holds a password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub alias: String,
    /// For people to read.
    pub address: String,
    /// The arguments of `ssh`, ending with the host.
    pub arguments: Vec<String>,
    pub key_file: Option<PathBuf>,
    pub sudo_password: Option<String>,
}

pub struct Servers {
    entries: BTreeMap<String, serde_json::Value>,
    config_hosts: Vec<String>,
}

impl Servers {
    pub fn load(options: &Options) -> Result<Self> {
        let json = context::env("SSH_SERVERS").unwrap_or_else(|| "{}".to_owned());
        let entries = serde_json::from_str(&json).map_err(|_| {
            Failure::upstream(format!("`SSH_SERVERS` is not a JSON object. {HOW_TO_ADD}"))
        })?;
        Ok(Self { entries, config_hosts: options.config_hosts.clone() })
    }

    pub fn aliases(&self) -> Vec<&str> {
        let from_config = self.config_hosts.iter().filter(|host| !self.entries.contains_key(*host));
        self.entries.keys().chain(from_config).map(String::as_str).collect()
    }

    /// What the caller may choose from.
    pub fn choices(&self) -> String {
        match self.aliases().join(", ").as_str() {
            "" => format!("No servers are set up. {HOW_TO_ADD}"),
            aliases => format!("The servers are: {aliases}."),
        }
    }

    pub async fn get(&self, alias: &str) -> Result<Server> {
        if let Some(entry) = self.entries.get(alias) {
            let server = Entry::deserialize(entry).map_err(|error| error.to_string());
            server.and_then(|entry| from_entry(alias, entry)).map_err(|problem| {
                Failure::upstream(format!(
                    "Correct `SSH_SERVERS.{alias}` in the settings: {problem}."
                ))
            })
        } else if self.config_hosts.iter().any(|host| host == alias) {
            from_config(alias).await
        } else {
            Err(Failure::bad_input(format!("There is no server `{alias}`. {}", self.choices())))
        }
    }
}

fn from_entry(alias: &str, entry: Entry) -> Result<Server, String> {
    let Entry { host, user, port, key_file, sudo_password } = entry;
    let sudo_password = match sudo_password {
        None => None,
        Some(serde_json::Value::String(text)) if !text.contains(char::is_control) => Some(text),
        Some(_) => return Err("`sudo_password` must be a string of one line".to_owned()),
    };
    let key_file = key_file.as_deref().map(expand_home);
    if key_file.as_ref().is_some_and(|file| file.is_relative()) {
        return Err("`key_file` must start with / or ~/".to_owned());
    }

    let port = port.unwrap_or(22).to_string();
    let mut address = format!("{host}:{port}");
    let mut arguments = ["-F", "/dev/null", "-p", &port].map(String::from).to_vec();
    if let Some(user) = user {
        address = format!("{user}@{address}");
        arguments.extend(["-l".to_owned(), user]);
    }
    if let Some(file) = &key_file {
        arguments.push(format!("-oIdentityFile={}", config_path(file)));
        arguments.push("-oIdentitiesOnly=yes".to_owned());
    }
    let known_hosts = config_path(&expand_home("~/.ssh/known_hosts"));
    arguments.extend(host_key_options(&known_hosts, false));
    arguments.extend(["--".to_owned(), host]);
    let sudo_password = sudo_password.filter(|password| !password.is_empty());
    Ok(Server { alias: alias.to_owned(), address, arguments, key_file, sudo_password })
}

/// Lets `ssh` read its own configuration, with its patterns and includes.
async fn from_config(alias: &str) -> Result<Server> {
    let config = expand_home("~/.ssh/config").to_string_lossy().into_owned();
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.args(["-G", "-F", &config, "--", alias]).stdin(std::process::Stdio::null());
    ssh.envs(context::env("PATH").map(|path| ("PATH", path))).kill_on_drop(true);
    let output = ssh.output().await.map_err(|error| cannot_run_ssh(&error))?;
    if !output.status.success() {
        return Err(Failure::upstream(format!(
            "{}\nHosts of ~/.ssh/config need \"~/.ssh\" in this pack's `read` grant and \"HOME\" in \
             its `env` grant.",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    let resolved = String::from_utf8_lossy(&output.stdout);
    let resolved: BTreeMap<_, _> =
        resolved.lines().filter_map(|line| line.split_once(' ')).collect();
    let value = |key| resolved.get(key).copied().unwrap_or_default();

    let mut arguments = vec!["-F".to_owned(), config];
    let strict = value("stricthostkeychecking") == "true";
    arguments.extend(host_key_options(value("userknownhostsfile"), strict));
    arguments.extend(["--", alias].map(String::from));
    let address = format!("{}@{}:{}", value("user"), value("hostname"), value("port"));
    Ok(Server { alias: alias.to_owned(), address, arguments, key_file: None, sudo_password: None })
}

/// A changed key is refused whatever the user's configuration says. New keys go to the first
/// file: under toolmend the pack's own, since it cannot write to `~/.ssh`.
fn host_key_options(users_files: &str, refuse_new_hosts: bool) -> [String; 2] {
    let own = context::env("TOOLMEND_DATA").map(|data| Path::new(&data).join("known_hosts"));
    let own = own.as_deref().map(config_path).unwrap_or_default();
    [
        format!("-oUserKnownHostsFile={own} {users_files}"),
        format!("-oStrictHostKeyChecking={}", if refuse_new_hosts { "yes" } else { "accept-new" }),
    ]
}

/// A path as `ssh_config` spells it.
fn config_path(path: &Path) -> String {
    let path = path.to_string_lossy();
    format!("\"{}\"", path.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), context::env("HOME")) {
        (Some(rest), Some(home)) => Path::new(&home).join(rest),
        _ => path.into(),
    }
}

pub fn cannot_run_ssh(error: &io::Error) -> Failure {
    Failure::upstream(format!(
        "Cannot run `ssh`: {error}. Install the OpenSSH client (`apt install openssh-client`)."
    ))
}
