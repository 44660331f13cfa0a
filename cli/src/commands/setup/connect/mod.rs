//! `connect`.

mod hosts;
mod merge;
mod scopes;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use toolmend_runtime::disk;
use toolmend_runtime::release::Releases;

use self::hosts::Profile;
use self::merge::Launch;
pub use self::scopes::Scope;
use crate::arguments::Connect;
use crate::commands::App;

impl App {
    pub(super) async fn connect(&self, options: &Connect) -> Result<()> {
        let host = Profile::of(options.host, &self.toolbox)?;
        let file = std::path::absolute(options.file.as_ref().unwrap_or(&host.file))?;
        let pins_workspace = host.needs_workspace || options.workspace.workspace.is_some();
        let launch = self.launch(pins_workspace, options.all_tools)?;
        if options.print {
            eprintln!("For {}:", file.display());
            say!("{}", host.syntax.merge("", &[], &launch)?.trim_end());
            return Ok(());
        }

        edit(&file, |saved| host.syntax.merge(saved, &[], &launch))?;
        say!("Connected {} in {}", host.name, file.display());
        if pins_workspace {
            say!("Its workspace is {}", self.toolbox.workspace().display());
        }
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

    /// Every path is absolute, because a host has its own `PATH` and working folder.
    fn launch(&self, pins_workspace: bool, all_tools: bool) -> Result<Launch> {
        let text = |path: &Path| {
            let problem = || format!("a host cannot be given {}: it is not UTF-8", path.display());
            path.to_str().map(str::to_owned).with_context(problem)
        };
        let mut args =
            vec!["serve".into(), "--stdio".into(), "--root".into(), text(self.toolbox.root())?];
        if pins_workspace {
            args.extend(["--workspace".into(), text(self.toolbox.workspace())?]);
        }
        args.extend(all_tools.then(|| "--all-tools".into()));

        // A link on PATH outlasts the version that it leads to.
        let binary = std::env::current_exe()?.canonicalize()?;
        let on_path = self.toolbox.config().find_program("toolmend").filter(|found| {
            found.is_absolute() && found.canonicalize().is_ok_and(|target| target == binary)
        });
        Ok(Launch { command: text(&on_path.unwrap_or(binary))?, args })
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
