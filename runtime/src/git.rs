//! Reads the toolbox's repository. Nothing here changes it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use git2::{Oid, Repository, RepositoryState, TreeWalkMode, TreeWalkResult};
use serde_json::json;
use toolmend_core::fault::Fault;
use toolmend_core::history::{self, Commit};
use toolmend_core::hold::Hold;
use toolmend_core::tree::{File, FileMode, Tree, is_source, is_within};

use crate::Toolbox;
use crate::folders::{Folders, OWN_SETTINGS, SETTINGS};
use crate::git_setup::{is_partial, missing_content, unusable};
use crate::settings::{Config, parse_settings};

/// How far a committer's clock may be behind ours.
const CLOCK_SLACK_SECONDS: i64 = 86_400;

/// A commit and its source files, with every pack under `tools/`.
#[derive(Clone)]
pub struct Base {
    pub commit: Oid,
    pub tree: Tree,
}

impl Base {
    pub fn at(toolbox: &Toolbox, commit: Oid) -> Result<Self> {
        Ok(Self { commit, tree: toolbox.folders().tree_of(read_commit(&open(toolbox)?, commit)?) })
    }

    pub fn head(toolbox: &Toolbox) -> Result<Self> {
        Self::at(toolbox, head(toolbox)?)
    }
}

/// The toolbox with the settings that a commit holds, and none of this machine's.
pub fn toolbox_at(toolbox: &Toolbox, commit: Oid) -> Result<Toolbox> {
    let tree = read_commit(&open(toolbox)?, commit)?;
    let read = |name| tree.files.get(name).map(|file| parse_settings(name, &file.bytes));
    let (file, settings) = match (read(OWN_SETTINGS), read(SETTINGS)) {
        (Some(own), _) => (OWN_SETTINGS, own?),
        // The commit is older than `init --in-place`. Only how to start the packs is taken over.
        (None, None | Some(Err(_))) if toolbox.settings_file() == OWN_SETTINGS => {
            let mut settings = json!({"deploy": "review"});
            for (name, pack) in &toolbox.config().settings.packs {
                settings["packs"][name] =
                    json!({"path": pack.path, "entry": pack.entry, "args": pack.args});
            }
            (OWN_SETTINGS, settings)
        }
        (None, usual) => (SETTINGS, usual.unwrap_or_else(|| Ok(json!({})))?),
    };
    let config = Config::new(settings, BTreeMap::new())?;
    Folders::check(&config.settings, file, toolbox.root())?;
    Ok(toolbox.with_settings_of(file, config))
}

pub fn open(toolbox: &Toolbox) -> Result<Repository, Fault> {
    Repository::open(toolbox.root()).map_err(|error| unusable(toolbox.root(), &error))
}

/// Whether a fix could start from this repository and land in it.
pub fn check(toolbox: &Toolbox) -> Result<(), Fault> {
    let repository = open(toolbox)?;
    head(toolbox)?;
    let tree = repository.index().and_then(|_| repository.head()?.peel_to_tree());
    let tree = tree.map_err(|error| unusable(toolbox.root(), &error))?;
    if is_partial(&repository) {
        read_tree(&repository, &tree)?;
    }
    Ok(())
}

pub fn head(toolbox: &Toolbox) -> Result<Oid, Fault> {
    open(toolbox)?.refname_to_id("HEAD").map_err(|_| {
        Fault::setup("the toolbox has no commit yet, and fixes start from HEAD", "Commit its files")
    })
}

/// The full name of the branch that a fix would land on, or why there is none.
pub fn landing_branch(toolbox: &Toolbox) -> Result<Result<String, Hold>> {
    let repository = open(toolbox)?;
    Ok(if repository.state() != RepositoryState::Clean {
        Err(Hold::MergeInProgress {})
    } else if repository.head_detached()? {
        Err(Hold::DetachedHead {})
    } else {
        Ok(repository.head()?.name()?.to_owned())
    })
}

pub fn has_conflicts(toolbox: &Toolbox) -> bool {
    open(toolbox)
        .is_ok_and(|repository| repository.index().is_ok_and(|index| index.has_conflicts()))
}

/// The changed, staged or new files at or inside these paths of a tree. Git's ignore rules apply.
pub fn uncommitted(toolbox: &Toolbox, paths: &[String]) -> Result<Vec<String>> {
    let folders = toolbox.folders();
    let real: Vec<_> = paths.iter().map(|path| folders.real(path)).collect();
    let found = uncommitted_on_disk(toolbox, &real)?.into_iter().map(|path| folders.in_tree(&path));
    Ok(found.filter(|path| paths.iter().any(|top| is_within(path, top))).collect())
}

/// The same, in real paths.
pub fn uncommitted_on_disk(toolbox: &Toolbox, paths: &[String]) -> Result<Vec<String>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut options = git2::StatusOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).disable_pathspec_match(true);
    if !paths.iter().any(String::is_empty) {
        paths.iter().fold(&mut options, |options, path| options.pathspec(path));
    }
    let repository = open(toolbox)?;
    let statuses =
        repository.statuses(Some(&mut options)).map_err(|e| unusable(toolbox.root(), &e))?;
    let found = statuses.iter().map(|entry| String::from_utf8_lossy(entry.path_bytes()).into());
    let counts = |path: &String| is_source(path) && paths.iter().any(|top| is_within(path, top));
    Ok(found.filter(counts).collect())
}

/// By an item's UUID, the fixes that `tip` holds, among the commits made since that time.
pub fn standing_fixes(
    repository: &Repository,
    tip: Oid,
    since: i64,
) -> Result<BTreeMap<String, Commit>> {
    Ok(history::standing_fixes(commits_since(repository, tip, since)?))
}

/// The commits that lead to `tip` and were made since that time, newest first.
pub fn commits_since(repository: &Repository, tip: Oid, since: i64) -> Result<Vec<Commit>> {
    let (mut walk, mut commits) = (repository.revwalk()?, Vec::new());
    walk.push(tip)?;
    for id in walk {
        let commit = repository.find_commit(id?)?;
        if commit.time().seconds() < since - CLOCK_SLACK_SECONDS {
            break;
        }
        commits.push(described(&commit));
    }
    Ok(commits)
}

/// Those that `to` has and `from` lacks, newest first.
pub fn commits_between(repository: &Repository, from: Oid, to: Oid) -> Result<Vec<Commit>> {
    let mut walk = repository.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL)?;
    walk.push(to)?;
    walk.hide(from)?;
    walk.map(|id| Ok(described(&repository.find_commit(id?)?))).collect()
}

fn described(commit: &git2::Commit) -> Commit {
    Commit {
        hash: commit.id().to_string(),
        message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
        written_at: commit.author().when().seconds(),
    }
}

/// Whether `tip` is this commit, or descends from it.
pub fn contains(repository: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repository.graph_descendant_of(tip, commit).unwrap_or(false)
}

/// The real paths of all files that differ, whether or not they are source.
pub fn changed_paths(repository: &Repository, from: Oid, to: Oid) -> Result<Vec<String>> {
    let (from, to) = (repository.find_commit(from)?.tree()?, repository.find_commit(to)?.tree()?);
    let diff = repository.diff_tree_to_tree(Some(&from), Some(&to), None)?;
    let paths = diff.deltas().filter_map(|delta| delta.new_file().path_bytes());
    Ok(paths.map(|path| String::from_utf8_lossy(path).into_owned()).collect())
}

pub fn has_file(repository: &Repository, commit: Oid, path: &str) -> bool {
    let tree = repository.find_commit(commit).and_then(|commit| commit.tree());
    tree.is_ok_and(|tree| tree.get_path(Path::new(path)).is_ok())
}

/// A commit's source files, by their real paths.
pub fn read_commit(repository: &Repository, commit: Oid) -> Result<Tree> {
    let mut tree = read_tree(repository, &repository.find_commit(commit)?.tree()?)?;
    tree.files.retain(|path, file| is_source(path) && file.mode != FileMode::Submodule);
    Ok(tree)
}

/// Every file and submodule of a git tree, whether or not it is source.
pub fn read_tree(repository: &Repository, tree: &git2::Tree) -> Result<Tree> {
    const MODES: [FileMode; 4] =
        [FileMode::Plain, FileMode::Executable, FileMode::Link, FileMode::Submodule];
    let mut entries = Vec::new();
    tree.walk(TreeWalkMode::PreOrder, |folder, entry| {
        if let Some(mode) = MODES.into_iter().find(|&m| i32::from(git_mode(m)) == entry.filemode())
        {
            let name = String::from_utf8_lossy(entry.name_bytes());
            entries.push((format!("{folder}{name}"), entry.id(), mode));
        }
        TreeWalkResult::Ok
    })?;
    let files = entries.into_iter().map(|(path, id, mode)| {
        let bytes = match mode {
            FileMode::Submodule => id.as_bytes().into(),
            _ => repository.find_blob(id).map_err(|_| missing_content(&path))?.content().into(),
        };
        Ok((path, File { bytes, mode }))
    });
    Ok(Tree { files: files.collect::<Result<_>>()? })
}

pub fn git_mode(mode: FileMode) -> git2::FileMode {
    match mode {
        FileMode::Plain => git2::FileMode::Blob,
        FileMode::Executable => git2::FileMode::BlobExecutable,
        FileMode::Link => git2::FileMode::Link,
        FileMode::Submodule => git2::FileMode::Commit,
    }
}
