//! Finds what git reads from outside a workspace that is a subfolder, a worktree or a submodule.

use std::fs;
use std::path::{Path, PathBuf};

/// Git reads these in each folder from the top down.
const RULE_FILES: [&str; 3] = [".gitignore", ".gitattributes", ".mailmap"];

#[derive(Debug, PartialEq)]
pub struct Repository {
    /// The top of the working tree. `git status` lists its folders.
    pub top: PathBuf,
    /// The history and the rule files. No other file of the working tree is among them.
    pub readable: Vec<PathBuf>,
}

impl Repository {
    /// A repository of the whole home folder does not count: it holds dotfiles, not a project.
    pub fn around(workspace: &Path, home: Option<&Path>) -> Option<Self> {
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
        if home.and_then(|home| home.canonicalize().ok()).is_some_and(|it| it.starts_with(top)) {
            return None;
        }
        let above = workspace.ancestors().take_while(|folder| folder.starts_with(top));
        let mut readable: Vec<_> =
            above.flat_map(|folder| RULE_FILES.map(|name| folder.join(name))).collect();
        readable.retain(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()));
        readable.extend([history(top)?, top.join(".git")]);
        Some(Self { top: top.to_owned(), readable })
    }
}

/// A `.git` file could name any folder, so that folder must name this one in return.
fn history(top: &Path) -> Option<PathBuf> {
    let link = top.join(".git");
    let kind = link.symlink_metadata().ok()?;
    if !kind.is_file() {
        return kind.is_dir().then_some(link);
    }
    let own = path_in(&link, "gitdir:")?;
    if path_in(&own.join("gitdir"), "") == Some(link) {
        return path_in(&own.join("commondir"), "").filter(|shared| own.starts_with(shared));
    }
    (path_in(&own.join("config"), "worktree =")? == top).then_some(own)
}

/// The real path that follows `key` on a line of this file.
fn path_in(file: &Path, key: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    let named = text.lines().find_map(|line| line.trim().strip_prefix(key))?;
    file.parent()?.join(named.trim()).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_history_that_belongs_to_the_workspace_is_opened() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (file, text) in [
            ("main/.git/worktrees/w/gitdir", "../../../../linked/.git\n"),
            ("main/.git/worktrees/w/commondir", "../..\n"),
            ("main/.git/modules/m/config", "[core]\n\tworktree = ../../../module\n"),
            ("main/module/.git", "gitdir: ../.git/modules/m\n"),
            ("main/sub/file", ""),
            ("linked/.git", "gitdir: ../main/.git/worktrees/w\n"),
            ("forged/.git", "gitdir: ../main/.git/worktrees/w\n"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        for (workspace, home, opened) in [
            ("main/sub", "home", Some("main/.git")),
            ("linked", "home", Some("main/.git")),
            ("main/module", "home", Some("main/.git/modules/m")),
            ("forged", "home", None),
            ("main/sub", "main", None),
        ] {
            let found = Repository::around(&root.join(workspace), Some(&root.join(home)));
            let history = found.map(|found| found.readable[0].clone());
            assert_eq!(history, opened.map(|path| root.join(path)), "{workspace}");
        }
    }
}
