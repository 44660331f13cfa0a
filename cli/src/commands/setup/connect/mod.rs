//! `connect`.

mod hosts;
pub(in crate::commands) mod launch;
mod merge;
mod scopes;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use toolmend_runtime::disk;
use toolmend_runtime::release::Releases;

use self::hosts::Profile;
use self::launch::Launch;
pub use self::scopes::Scope;
use crate::arguments::{Connect, Host, Reach};
use crate::commands::{App, WrongUsage};

impl App {
    pub(super) async fn connect(&self, options: &Connect) -> Result<()> {
        let host = Profile::of(options.host, &self.toolbox)?;
        let file = self.file_for(options, &host)?;
        // An entry that a team shares stays so.
        let scope = options.scope.or(is_shared(&file, &host).then_some(Reach::Project));
        let options = &Connect { scope, ..options.clone() };
        let launch = self.launch_for(options, &host)?;
        if options.scope != Some(Reach::Project) && launch.is_in_uv_cache() {
            eprintln!(
                "This toolmend is in uv's cache, which uv may empty. For one that lasts, use `uv tool install`, and connect again."
            );
        }
        if options.print {
            eprintln!("For {}:", file.display());
            say!("{}", host.syntax.merge("", &[], &launch)?.trim_end());
            return Ok(());
        }

        edit(&file, |saved| host.syntax.merge(saved, &[], &launch))?;
        say!("Connected {} in {}", host.name, file.display());
        self.tell_of_scope(options, &host, &file);
        self.make_ready().await.context("the host is connected, but some tools are missing")?;
        self.tell_what_is_next(host.name);
        Ok(())
    }

    pub(in crate::commands) fn tell_what_is_next(&self, host: &str) {
        match toolmend_model::Fixer::obstacle(&self.toolbox.config()) {
            Some(why) => say!("Reports will only queue: {why}"),
            None if self.toolbox.root().join(".env").exists() => {}
            None => {
                say!("A host may not pass on your shell's keys. Put them in the toolbox's .env.")
            }
        }
        say!("Restart {host} to load the tools.");
    }

    /// The distribution of WSL that this is, if the host runs outside it.
    fn wsl_for(&self, host: Host) -> Option<String> {
        let config = self.toolbox.config();
        config.variable("WSL_DISTRO_NAME").filter(|_| host == Host::ClaudeDesktop).map(Into::into)
    }

    fn file_for(&self, options: &Connect, host: &Profile) -> Result<PathBuf> {
        let is_on_windows = self.wsl_for(options.host).is_some();
        ensure!(
            !is_on_windows || options.file.is_some() || options.print,
            "Claude Desktop runs on Windows, and reads no file inside WSL. Add `--file \
             /mnt/c/Users/NAME/AppData/Roaming/Claude/claude_desktop_config.json`, with your \
             Windows user's name"
        );
        let usual = match options.scope {
            Some(Reach::Project) => host.project_file.as_ref(),
            Some(Reach::User) => host.user_file.as_ref(),
            None => Some(&host.file),
        };
        let usual = usual.ok_or_else(|| {
            WrongUsage(format!("{} has no file for one project. Use --scope user", host.name))
        })?;
        Ok(std::path::absolute(options.file.as_ref().unwrap_or(usual))?)
    }

    fn launch_for(&self, options: &Connect, host: &Profile) -> Result<Launch> {
        let toolbox = &self.toolbox;
        let mut launch = match (options.scope, host.open_project) {
            (Some(Reach::Project), Some(project)) => Launch::shared(toolbox, project)?,
            _ if pins_workspace(options, host) => {
                Launch::personal(toolbox, Some(toolbox.workspace()))?
            }
            (_, project) => {
                Launch::personal(toolbox, project.filter(|it| *it != ".").map(Path::new))?
            }
        };
        launch.args.extend(options.all_tools.then(|| "--all-tools".into()));
        Ok(match self.wsl_for(options.host) {
            Some(distribution) => launch.through_wsl(&distribution),
            None => launch,
        })
    }

    fn tell_of_scope(&self, options: &Connect, host: &Profile, file: &Path) {
        if options.scope == Some(Reach::Project) {
            let root = launch::shared_root(&self.toolbox);
            let root = if root == Path::new("") { Path::new(".") } else { &root };
            say!("Whoever uses it needs toolmend on PATH, and the toolbox at {}", root.display());
            if self.toolbox.config().find_program("toolmend").is_none() {
                say!("It is not on your own PATH yet.");
            }
        } else if pins_workspace(options, host) {
            say!("Its workspace is {}", self.toolbox.workspace().display());
        }
        if options.scope.is_none() && host.project_file.as_deref() == Some(file) {
            say!("The entry holds your own paths. To commit it, use --scope project.");
        }
        if options.host == Host::Gemini {
            say!(
                "Gemini CLI starts servers only in a folder that you trust. Run `gemini trust` there."
            );
        }
    }

    /// Some hosts list the tools only once, so they must exist before it starts.
    pub(in crate::commands) async fn make_ready(&self) -> Result<()> {
        self.build_missing().await?;
        let (releases, config) = (Releases::of(&self.toolbox), self.toolbox.config());
        let mut missing = self.toolbox.pack_names();
        missing.retain(|pack| config.settings.is_enabled(pack) && releases.live(pack).is_none());
        ensure!(missing.is_empty(), "{} did not build. Run `toolmend doctor`", missing.join(", "));
        Ok(())
    }
}

fn is_shared(file: &Path, host: &Profile) -> bool {
    let saved = fs::read_to_string(file).unwrap_or_default();
    let servers =
        host.syntax.servers(saved.trim_start_matches('\u{feff}'), &[]).unwrap_or_default();
    host.project_file.as_deref() == Some(file)
        && servers.get(merge::ENTRY).is_some_and(|entry| entry["command"] == launch::ON_PATH)
}

/// Whether a personal entry names this very project.
fn pins_workspace(options: &Connect, host: &Profile) -> bool {
    let follows_project = options.scope == Some(Reach::User) && host.open_project.is_some();
    options.workspace.workspace.is_some() || (host.needs_workspace && !follows_project)
}

/// Replaces a file's text at once. A link stays a link, and the file keeps its mode.
fn edit(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let refuse = |why: &dyn std::fmt::Display| {
        anyhow!("{}, {why}. It is unchanged: mend it, or add what --print shows", path.display())
    };
    let target =
        path.canonicalize().or_else(|_| path.read_link().map(|to| path.with_file_name(to)));
    let target = target.unwrap_or_else(|_| path.to_owned());
    let saved = match fs::read_to_string(&target) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| refuse(&format!("cannot be read: {error}")))?,
    };
    let text = saved.trim_start_matches('\u{feff}');
    let byte_order_mark = &saved[..saved.len() - text.len()];
    let changed = change(text).map_err(|error| refuse(&error))?;
    if changed == text {
        return Ok(());
    }
    // People keep keys in these files.
    let mode = target.metadata().map_or(0o600, |found| found.permissions().mode());
    disk::write_atomically(&target, [byte_order_mark, &changed].concat().as_bytes(), mode)
}
