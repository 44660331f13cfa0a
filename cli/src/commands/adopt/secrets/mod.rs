//! Keeps a server's secrets out of the settings, which are committed, and in `.env`, which is not.

mod recognise;

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::Repository;
use toolmend_languages::registry::launcher;
use toolmend_runtime::secrets::is_secret_entry;
use toolmend_runtime::settings::{Config, PackSettings};
use toolmend_runtime::{Toolbox, git};
use toolmend_sandbox::NETWORK_VARIABLES;

pub use self::recognise::looks_like_a_key;
use self::recognise::{SCHEMES, announces_a_secret, could_be_secret, inner_secrets, label_end};

const FILE: &str = ".env";

/// What is to be added to `.env`.
#[derive(Clone)]
pub struct Vault {
    toolbox: Toolbox,
    /// The names that are there already.
    saved: Vec<String>,
    added: BTreeMap<String, String>,
}

impl Vault {
    pub fn open(toolbox: &Toolbox) -> Result<Self> {
        let text = String::from_utf8_lossy(&read(toolbox)?).into_owned();
        let names = text.lines().filter_map(|line| Some(line.split_once('=')?.0));
        let names =
            names.filter_map(|name| name.trim_matches('\u{feff}').split_whitespace().last());
        let saved = names.map(str::to_owned).collect();
        Ok(Self { toolbox: toolbox.clone(), saved, added: BTreeMap::new() })
    }

    /// Stores a value, and returns what stands for it. It keeps its name, unless that has another
    /// value or would hand the secret to something else.
    pub fn keep(&mut self, server: &str, name: &str, value: &str) -> String {
        let config = self.toolbox.config();
        let (name, own) = (variable_name(name), variable_name(&format!("{server}_{name}")));
        let numbered = (2..).map(|number| format!("{own}_{number}"));
        let fits = |name: &String| match (self.added.get(name), config.variable(name)) {
            (Some(added), _) => added == value,
            (None, known) if self.saved.contains(name) => known == Some(value),
            (None, inherited) => {
                inherited.is_none_or(|it| it == value) && !is_claimed(&config, name)
            }
        };
        let name = [name, own.clone()].into_iter().chain(numbered).find(fits).unwrap_or_default();
        if !self.saved.contains(&name) {
            self.added.insert(name.clone(), value.to_owned());
        }
        format!("${{{name}}}")
    }

    /// A variable's or a header's value, with any secret stored.
    pub fn protect(&mut self, server: &str, name: &str, value: &str) -> String {
        let (scheme, secret) = match value.split_once(' ') {
            Some((scheme, secret)) if SCHEMES.contains(&scheme) => (format!("{scheme} "), secret),
            _ => (String::new(), value),
        };
        let is_secret =
            !scheme.is_empty() || self.is_known(secret) || is_secret_entry(name, secret);
        match is_secret && could_be_secret(secret) {
            true => scheme + &self.keep(server, name, secret),
            false => self.protect_within(server, value),
        }
    }

    /// A text that is no secret as a whole keeps all but the secrets within it.
    fn protect_within(&mut self, server: &str, text: &str) -> String {
        let (mut protected, mut copied) = (String::new(), 0);
        for (label, at) in inner_secrets(text) {
            if could_be_secret(&text[at.clone()]) {
                let name = format!("{server}_{}", label.unwrap_or("secret"));
                protected += &text[copied..at.start];
                protected += &self.keep(server, &name, &text[at.clone()]);
                copied = at.end;
            }
        }
        protected + &text[copied..]
    }

    /// An argument is named by its option, or as in `NAME=VALUE` and `Name: value`.
    pub fn protect_arguments(&mut self, server: &str, arguments: &mut [String]) {
        let mut option = String::new();
        for word in arguments {
            let before = std::mem::take(&mut option);
            let (mut start, follows_label) =
                (0, announces_a_secret(&before) && !word.starts_with('-'));
            // A secret may itself look like a label and a value.
            while !follows_label
                && !announces_a_secret(&option)
                && let Some(at) = label_end(&word[start..])
            {
                word[start..start + at].trim_start_matches('-').clone_into(&mut option);
                start = word.len() - word[start + at + 1..].trim_start().len();
            }
            if start == 0 && word.starts_with('-') {
                word.trim_start_matches('-').clone_into(&mut option);
                continue;
            }
            let name = if start == 0 { before } else { std::mem::take(&mut option) };
            let (label, value) = word.split_at(start);
            let is_one_word = !value.contains(char::is_whitespace) && !value.contains('"');
            let is_secret = announces_a_secret(&name)
                || self.is_known(value)
                || (is_one_word && looks_like_a_key(value));
            let name = format!("{server}_{}", if name.len() > 1 { &name } else { "secret" });
            *word = match is_secret {
                true => format!("{label}{}", self.protect(server, &name, value)),
                false => format!("{label}{}", self.protect_within(server, value)),
            };
        }
    }

    /// Also grants the variables that the secrets are stored in.
    pub fn protect_pack(&mut self, pack: &str, settings: &mut PackSettings) {
        let given = used_variables(settings);
        self.protect_arguments(pack, &mut settings.args);
        for (name, value) in &mut settings.set_env {
            *value = self.protect(pack, name, value);
        }
        for name in used_variables(settings) {
            if !given.contains(&name) && !settings.env.contains(&name) {
                settings.env.push(name);
            }
        }
        let PackSettings { set_env, env, .. } = settings;
        set_env.retain(|name, value| *value != format!("${{{name}}}") || !env.contains(name));
    }

    fn is_known(&self, value: &str) -> bool {
        self.toolbox.config().secrets.mask(value) != value
    }

    /// The toolbox as it will be with these secrets and this pack's settings.
    pub fn toolbox_with(&self, pack: &str, settings: &PackSettings) -> Result<Toolbox> {
        let config = self.toolbox.config();
        let (mut all, mut variables) = (config.settings.clone(), config.variables(&self.saved));
        all.packs.insert(pack.to_owned(), settings.clone());
        variables.extend(self.added.clone());
        Ok(self.toolbox.with_fixed_config(Config::new(serde_json::to_value(all)?, variables)?))
    }

    /// Forgets the secrets that this text has no use for.
    pub fn keep_only_those_in(&mut self, settings: &str) {
        let is_used = |name: &str| {
            settings.contains(&format!("{{{name}}}")) || settings.contains(&format!("\"{name}\""))
        };
        self.added.retain(|name, _| is_used(name));
    }

    pub fn note(&self) -> Option<String> {
        let names: Vec<_> = self.added.keys().map(String::as_str).collect();
        (!names.is_empty())
            .then(|| format!("Kept in the toolbox's {FILE}, and out of git: {}.", names.join(", ")))
    }

    /// Adds the secrets to the file, and takes them out again if `then` fails.
    pub fn write_for<T>(&self, then: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.added.is_empty() {
            return then();
        }
        let (path, saved) = (self.toolbox.root().join(FILE), read(&self.toolbox)?);
        ensure!(
            git::open(&self.toolbox)?.index()?.get_path(Path::new(FILE), 0).is_none(),
            "git tracks the toolbox's {FILE}, where secrets go. Run `git rm --cached {FILE}` there"
        );
        ensure!(!saved.contains(&0), "the toolbox's {FILE} is not UTF-8. Save it as that");
        let (now, config) = (Self::open(&self.toolbox)?.saved, self.toolbox.config());
        for (name, value) in self.added.iter().filter(|(name, _)| now.contains(name)) {
            ensure!(
                config.variable(name) == Some(value),
                "{name} was set in {FILE} meanwhile, to another value. Run this again"
            );
        }
        keep_out_of_git(&path)?;
        let lines = self.added.iter().map(|(name, value)| format!("{name}={}\n", quoted(value)));
        let gap = if saved.last().is_none_or(|&last| last == b'\n') { "" } else { "\n" };
        let existed = path.exists();
        let mut file = fs::File::options().create(true).append(true).mode(0o600).open(&path)?;
        let written = file.write_all((gap.to_owned() + &lines.collect::<String>()).as_bytes());
        let outcome = written.and_then(|()| file.sync_all()).context("cannot write .env");
        outcome.and_then(|()| then()).inspect_err(|_| {
            let _ = if existed { file.set_len(saved.len() as u64) } else { fs::remove_file(&path) };
        })
    }
}

fn read(toolbox: &Toolbox) -> Result<Vec<u8>> {
    match fs::read(toolbox.root().join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.context("cannot read .env"),
    }
}

/// Whether toolmend, a downloader or another pack would take this variable from `.env`.
fn is_claimed(config: &Config, name: &str) -> bool {
    let settings = &config.settings;
    toolmend_model::is_provider_key(name)
        || settings.model.as_ref().is_some_and(|model| {
            model.api_key_env.as_deref() == Some(name) || model.env.iter().any(|env| env == name)
        })
        || settings.packs.values().any(|pack| pack.env.iter().any(|env| env == name))
        || NETWORK_VARIABLES.contains(&name)
        || ["PATH", "HOME", "SSH_SERVERS"].contains(&name)
        || name.starts_with("TOOLMEND_")
        || launcher::is_for_a_downloader(name)
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn variable_name(text: &str) -> String {
    let plain = text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if is_variable_name(&plain) { plain } else { format!("_{plain}") }
}

/// The name in each `${NAME}`.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.filter(|name| is_variable_name(name))
}

pub fn used_variables(settings: &PackSettings) -> Vec<String> {
    let texts = settings.args.iter().chain(settings.set_env.values());
    texts.flat_map(|text| references(text)).map(str::to_owned).collect()
}

fn quoted(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@+".contains(c)) {
        return value.to_owned();
    }
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
    format!("\"{}\"", escaped.replace('\n', r"\n"))
}

/// Makes the repository that a file lies in ignore it, with no change to what is committed.
pub fn keep_out_of_git(file: &Path) -> Result<()> {
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let Ok(repository) = Repository::discover(&folder) else { return Ok(()) };
    let top = repository.workdir().and_then(|top| top.canonicalize().ok());
    let inside = top.and_then(|top| Some(folder.strip_prefix(top).ok()?.join(file.file_name()?)));
    if let Some(inside) = inside.filter(|inside| repository.is_path_ignored(inside) != Ok(true)) {
        let rules = repository.commondir().join("info");
        fs::create_dir_all(&rules)?;
        let mut rules =
            fs::File::options().create(true).append(true).open(rules.join("exclude"))?;
        writeln!(rules, "\n/{}", inside.display())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
