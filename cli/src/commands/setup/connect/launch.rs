//! How a host starts toolmend.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use toolmend_runtime::Toolbox;

use super::hosts::OPEN_PROJECT;
use crate::arguments::with_home;

pub const ON_PATH: &str = "toolmend";

pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
}

impl Launch {
    /// With absolute paths, because a host has its own `PATH` and working folder.
    pub fn personal(toolbox: &Toolbox, workspace: Option<&Path>) -> Result<Self> {
        // A link on PATH outlasts the version that it leads to.
        let binary = std::env::current_exe()?.canonicalize()?;
        let on_path = toolbox.config().find_program(ON_PATH).filter(|found| {
            found.is_absolute() && found.canonicalize().is_ok_and(|target| target == binary)
        });
        Self::new(&on_path.unwrap_or(binary), toolbox.root(), workspace)
    }

    /// With no path of one person's. `project` is the host's word for the project.
    pub fn shared(toolbox: &Toolbox, project: &str) -> Result<Self> {
        let root = shared_root(toolbox);
        let root = if root.starts_with("~") { root } else { Path::new(project).join(root) };
        Self::new(ON_PATH.as_ref(), &root, Some(project.as_ref()))
    }

    fn new(program: &Path, root: &Path, workspace: Option<&Path>) -> Result<Self> {
        let text = |path: &Path| {
            let problem = || format!("a host cannot be given {}: it is not UTF-8", path.display());
            path.to_str().map(str::to_owned).with_context(problem)
        };
        let mut args = vec!["serve".into(), "--stdio".into(), "--root".into(), text(root)?];
        if let Some(workspace) = workspace {
            args.extend(["--workspace".into(), text(workspace)?]);
        }
        Ok(Self { command: text(program)?, args })
    }

    /// As it is when `uvx` runs it.
    pub fn is_in_uv_cache(&self) -> bool {
        Path::new(&self.command).iter().any(|folder| folder == "archive-v0")
    }

    /// The same for a Windows program, into this distribution of WSL.
    pub fn through_wsl(self, distribution: &str) -> Self {
        let way_in = ["--distribution", distribution, "--exec", &self.command].map(String::from);
        Self { command: "wsl.exe".into(), args: [&way_in[..], &self.args].concat() }
    }
}

/// Where a teammate's toolbox must be.
pub fn shared_root(toolbox: &Toolbox) -> PathBuf {
    let home = toolbox.config().home().and_then(|home| home.canonicalize().ok());
    portable(toolbox.root(), toolbox.workspace(), home.as_deref())
}

fn portable(root: &Path, project: &Path, home: Option<&Path>) -> PathBuf {
    let in_home = home.and_then(|home| root.strip_prefix(home).ok());
    if let Some(rest) = in_home.filter(|_| !root.starts_with(project) && !project.starts_with(root))
    {
        return Path::new("~").join(rest);
    }
    let shared = root.iter().zip(project).take_while(|(a, b)| a == b).count();
    project.iter().skip(shared).map(|_| "..".as_ref()).chain(root.iter().skip(shared)).collect()
}

/// The toolbox that a host's entry starts toolmend for, if it exists.
pub fn root_of(entry: &Value, project: &Path) -> Option<PathBuf> {
    let root = entry["args"].as_array()?.iter().skip_while(|word| *word != "--root").nth(1)?;
    let root = with_home(root.as_str()?.replace(OPEN_PROJECT, ".").into());
    project.join(root).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_entry_names_the_toolbox_from_the_project_or_the_home_folder() {
        for (root, project, named) in [
            ("/h/p/box", "/h/p", "box"),
            ("/h/p", "/h/p", ""),
            ("/h/p", "/h/p/sub", ".."),
            ("/h/box", "/h/code/p", "~/box"),
            ("/srv/box", "/srv/p", "../box"),
        ] {
            assert_eq!(
                portable(root.as_ref(), project.as_ref(), Some("/h".as_ref())),
                Path::new(named)
            );
        }
    }
}
