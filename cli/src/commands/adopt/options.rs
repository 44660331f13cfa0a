//! From the command line to a source and a pack's settings.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use toolmend_languages::registry::{Source, Wanted};
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::PackSettings;

use super::secrets::{is_variable_name, references};
use crate::arguments::Adopt;
use crate::commands::WrongUsage;

pub const WORKSPACE: &str = "{workspace}";

pub fn read(options: &Adopt) -> Result<(Wanted, PackSettings)> {
    let [source] = &options.sources[..] else {
        bail!(WrongUsage("name one server. Its own arguments go after `--`".into()));
    };
    let mut wanted = Wanted::parse(source).map_err(|error| WrongUsage(format!("{error:#}")))?;
    if let Source::Folder { path } = &wanted.source {
        wanted.source = on_this_machine(path)?;
    }
    wanted.pins.clone_from(&options.pin);

    let mut settings = PackSettings {
        read: options.read.iter().map(|path| grant(path)).collect::<Result<_>>()?,
        write: options.write.iter().map(|path| grant(path)).collect::<Result<_>>()?,
        network: options.network,
        env: options.env.clone(),
        entry: options.entry.clone(),
        args: options.args.clone(),
        ..PackSettings::default()
    };
    // Neither message repeats what was typed, which may hold a secret.
    if !options.env.iter().all(|name| is_variable_name(name)) {
        bail!(WrongUsage("--env takes a variable's name. --set-env takes NAME=VALUE".into()));
    }
    for pair in &options.set_env {
        let Some((name, value)) = pair.split_once('=').filter(|pair| is_variable_name(pair.0))
        else {
            bail!(WrongUsage("--set-env takes NAME=VALUE. --env takes a name alone".into()));
        };
        settings.set_env.insert(name.to_owned(), value.to_owned());
    }
    Ok((wanted, settings))
}

/// A folder, or a repository that is bare or is followed by `#FOLDER`.
fn on_this_machine(path: &Path) -> Result<Source> {
    let text = path.to_string_lossy();
    let split = text.rsplit_once('#').filter(|_| !path.exists());
    let (place, folder) = split.unwrap_or((&text, ""));
    let Some(found) = Path::new(place).canonicalize().ok().filter(|found| found.is_dir()) else {
        bail!("there is no folder {text}. For a package, write pypi:{text} or npm:{text}");
    };
    if split.is_none() && git2::Repository::open_bare(&found).is_err() {
        return Ok(Source::Folder { path: found });
    }
    Ok(Wanted::parse(&format!("file://{}#{folder}", found.display()))?.source)
}

/// In the settings, a relative path would start at the toolbox.
fn grant(path: &str) -> Result<String> {
    if path.starts_with(WORKSPACE) || Path::new(path).starts_with("~") || path.starts_with('/') {
        return Ok(path.to_owned());
    } else if path.is_empty() || path.starts_with('{') {
        bail!(WrongUsage(format!("{path:?} is no path. A grant may start with {WORKSPACE} or ~")));
    }
    let whole = Path::new(path).canonicalize().or_else(|_| std::path::absolute(path))?;
    Ok(whole.to_string_lossy().into_owned())
}

/// The real path, as far as it exists.
pub fn expand(toolbox: &Toolbox, path: &str) -> PathBuf {
    let whole = match Path::new(path).strip_prefix("~") {
        Ok(rest) => toolbox.config().home().unwrap_or_default().join(rest),
        Err(_) => path.replace(WORKSPACE, &toolbox.workspace().to_string_lossy()).into(),
    };
    let real =
        |folder: &Path| Some(folder.canonicalize().ok()?.join(whole.strip_prefix(folder).ok()?));
    whole.ancestors().find_map(real).unwrap_or(whole.clone()).components().collect()
}

/// What these settings name and do not grant, or grant to no effect.
pub fn hints(toolbox: &Toolbox, settings: &PackSettings) -> Vec<String> {
    let (config, mut hints) = (toolbox.config(), Vec::new());
    let grants = || settings.read.iter().chain(&settings.write);
    for word in settings.args.iter().chain(settings.set_env.values()) {
        let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(&**word, |o| o.1);
        let path = expand(toolbox, value);
        let is_near = path.ancestors().take(2).any(|at| at.parent().is_some() && at.exists());
        if value.starts_with(WORKSPACE) || (value.starts_with('/') && is_near) {
            if !grants().any(|grant| path.starts_with(expand(toolbox, grant))) {
                hints
                    .push(format!("It is given {value}, but no `read` or `write` grant opens it."));
            }
        } else if value == "." || ["./", "../", "~/"].iter().any(|start| value.starts_with(start)) {
            hints.push(format!(
                "It is given {value}, but its current folder and its home are its data folder. \
                 Write a full path, or one that starts with {WORKSPACE}."
            ));
        }
        let ungranted = references(word).filter(|name| !settings.env.iter().any(|env| env == name));
        hints.extend(ungranted.map(|name| format!("${{{name}}} needs {name} in its `env` grant.")));
    }
    if toolbox.workspace() == toolbox.root() && settings.write.iter().any(|it| it == WORKSPACE) {
        hints.push(format!(
            "Here {WORKSPACE} is the toolbox, at whose top no pack can create a file. \
             Call its tools from your project's folder."
        ));
    }
    let missing = grants().filter(|grant| !expand(toolbox, grant).exists());
    hints.extend(
        missing.map(|path| format!("The grant of {path} opens nothing until that exists.")),
    );
    let unset = settings.env.iter().filter(|name| config.variable(name).is_none());
    hints.extend(unset.map(|name| format!("{name} is not set. Put it in the toolbox's .env.")));
    hints.dedup();
    hints
}
