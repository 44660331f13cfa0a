//! The settings and variables in force, kept in step with their files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toolmend_languages::Machine;

use super::dotenv::parse_dotenv;
use super::parse::{merge, parse_settings};
use super::{LOCAL_SETTINGS, Settings};
use crate::folders::{Folders, OWN_SETTINGS};
use crate::secrets::{Secrets, is_secret_entry, names_a_secret, secrets_in_url};

#[derive(Clone, Default)]
pub struct Config {
    pub settings: Settings,
    pub secrets: Secrets,
    /// Why these are the last good settings and not the current ones.
    pub problem: Option<String>,
    /// Refuses a package that is published only as source, since its build gets the network.
    pub only_built_packages: bool,
    variables: BTreeMap<String, String>,
    /// The names that `.env` sets.
    saved: BTreeSet<String>,
}

impl Config {
    /// Combines checked settings with the variables of the process and of `.env`.
    pub fn new(settings: Value, dotenv: BTreeMap<String, String>) -> Result<Self> {
        let mut secret_values = Vec::new();
        collect_secrets(&settings, &mut secret_values);
        let mut config = Self { settings: serde_json::from_value(settings)?, ..Self::default() };

        let inherited: Vec<(String, String)> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let key_name = config.settings.model.as_ref().and_then(|model| model.api_key_env.as_ref());
        let from_file = dotenv.iter().filter(|(name, value)| is_secret_entry(name, value));
        let by_name = (inherited.iter().map(|(name, value)| (name, value)).chain(&dotenv))
            .filter(|(name, _)| names_a_secret(name) || key_name == Some(name));
        secret_values.extend(from_file.chain(by_name).map(|(_, value)| value.clone()));
        if let Some(url) = &config.settings.store_url {
            let named = inherited.iter().map(|(name, value)| (name, value)).chain(&dotenv);
            let filled_in = named.filter(|(name, _)| url.contains(&format!("{{{name}")));
            let urls = filled_in.map(|(_, value)| value).chain([url]);
            secret_values.extend(urls.flat_map(|url| secrets_in_url(url)));
        }
        config.secrets = Secrets::new(secret_values.iter().map(String::as_str));

        config.saved = dotenv.iter().filter(|it| !it.1.is_empty()).map(|it| it.0.clone()).collect();
        config.variables = dotenv;
        for (name, value) in inherited.into_iter().filter(|(_, value)| !value.is_empty()) {
            // Hosts often hand over a bare PATH, so the one in `.env` goes before it.
            let value = match config.variables.get(&name) {
                Some(extra) if name == "PATH" => format!("{extra}:{value}"),
                _ => value,
            };
            config.variables.insert(name, value);
        }
        if !config.settings.ssh_servers.is_empty() {
            let servers = serde_json::to_string(&config.settings.ssh_servers)?;
            config.variables.insert("SSH_SERVERS".to_owned(), servers);
        }
        Ok(config)
    }

    /// A variable from the environment or `.env`, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Those of the named variables that are set.
    pub fn variables<S: AsRef<str>>(&self, names: &[S]) -> BTreeMap<String, String> {
        let set = |name: &S| Some((name.as_ref().to_owned(), self.variable(name.as_ref())?.into()));
        names.iter().filter_map(set).collect()
    }

    /// The variables that are set, but not by `.env`.
    pub fn unsaved_variables(&self) -> impl Iterator<Item = &str> {
        let names = self.variables.keys().filter(|name| !self.saved.contains(*name));
        names.map(String::as_str).filter(|name| self.variable(name).is_some())
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }

    pub fn path(&self) -> &str {
        self.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    /// Looks for an executable on `PATH`, unless `name` is a path already.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let runnable = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
        };
        std::env::split_paths(self.path()).map(|folder| folder.join(name)).find(runnable)
    }
}

impl Machine for Config {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variable(name)
    }

    fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.find_program(name)
    }

    fn home(&self) -> Option<PathBuf> {
        self.home()
    }

    fn path(&self) -> &str {
        self.path()
    }
}

fn collect_secrets(settings: &Value, found: &mut Vec<String>) {
    for (name, value) in settings.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(text) if names_a_secret(name) && !text.contains("${") => {
                found.push(text.trim_start_matches("Bearer ").to_owned());
            }
            _ => collect_secrets(value, found),
        }
    }
}

/// Enough of a file's metadata to notice any save.
type Stamp = Option<(u64, u64, i64, i64)>;

pub(crate) struct ConfigFiles {
    paths: Vec<PathBuf>,
    loaded: Mutex<(Vec<Stamp>, Arc<Config>)>,
}

impl ConfigFiles {
    pub(crate) fn load(root: &Path, settings_file: &str) -> Result<Self> {
        let paths = [settings_file, LOCAL_SETTINGS, ".env"].map(|name| root.join(name));
        let paths = paths.to_vec();
        let loaded = Mutex::new((stamps(&paths), Arc::new(read(&paths, false)?)));
        Ok(Self { paths, loaded })
    }

    pub(crate) fn fixed(config: Arc<Config>) -> Self {
        Self { paths: Vec::new(), loaded: Mutex::new((Vec::new(), config)) }
    }

    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub(crate) fn last_seen(&self) -> Arc<Config> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    pub(crate) fn current(&self) -> Arc<Config> {
        let now = stamps(&self.paths);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if loaded.0 != now {
            let config = read(&self.paths, true).unwrap_or_else(|error| Config {
                problem: Some(format!("{error:#}")),
                ..Config::clone(&loaded.1)
            });
            *loaded = (now, Arc::new(config));
        }
        loaded.1.clone()
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(stamp)).collect()
}

fn read(paths: &[PathBuf], reloading: bool) -> Result<Config> {
    let mut settings = serde_json::json!({});
    let mut dotenv = BTreeMap::new();
    for path in paths {
        let name = name_of(path);
        let bytes = match fs::read(path) {
            // Without that one there would be no pack, and fixes would need no review.
            Err(error) if error.kind() == io::ErrorKind::NotFound && name != OWN_SETTINGS => {
                continue;
            }
            read => read.with_context(|| format!("cannot read {name}"))?,
        };
        if name == ".env" {
            dotenv = parse_dotenv(&bytes)?;
        } else {
            // An editor empties a file before it writes. Defaults must not apply in between.
            ensure!(
                !(reloading && bytes.is_empty()),
                "{name} is empty. Write {{}} for the defaults"
            );
            merge(&mut settings, parse_settings(name, &bytes)?);
        }
    }
    let config = Config::new(settings, dotenv)?;
    let root = paths[0].parent().context("a file has a folder")?;
    Folders::check(&config.settings, name_of(&paths[0]), root)?;
    Ok(config)
}

/// The settings that would be in force here if the committed file had this content.
pub(crate) fn with_committed(root: &Path, name: &str, content: &[u8]) -> Result<Settings> {
    let mut settings = serde_json::json!({});
    merge(&mut settings, parse_settings(name, content)?);
    if let Ok(local) = fs::read(root.join(LOCAL_SETTINGS)) {
        merge(&mut settings, parse_settings(LOCAL_SETTINGS, &local)?);
    }
    Ok(serde_json::from_value(settings)?)
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
