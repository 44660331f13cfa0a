//! The `upstream` branch: one commit for each version of the sources, as they were shipped.

use anyhow::{Context, Result, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{Commit, Repository, Signature, Sort};
use toolmend_core::text::numbers;
use toolmend_core::tree::Tree;
use toolmend_runtime::git::git_mode;

pub const BRANCH: &str = "refs/heads/upstream";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Marks a commit of shipped sources. Unlike the branch, it survives a clone.
const TRAILER: &str = "Toolmend-Sources: ";

/// So that git needs no configured identity.
pub fn author() -> Result<Signature<'static>> {
    Ok(Signature::now("toolmend", "toolmend@localhost")?)
}

/// Stores these files in git, under no name.
pub fn write_tree<'r>(repository: &'r Repository, sources: &Tree) -> Result<git2::Tree<'r>> {
    let mut files = TreeUpdateBuilder::new();
    for (path, file) in &sources.files {
        files.upsert(path, repository.blob(&file.bytes)?, git_mode(file.mode));
    }
    let empty = repository.find_tree(repository.treebuilder(None)?.write()?)?;
    Ok(repository.find_tree(files.create_updated(repository, &empty)?)?)
}

/// Points the branch at these sources, with a new commit unless `parent` holds them already.
pub fn record<'r>(
    repository: &'r Repository,
    sources: &Tree,
    parent: Option<&Commit<'r>>,
) -> Result<Commit<'r>> {
    let tree = write_tree(repository, sources)?;
    let commit = match parent {
        Some(parent) if parent.tree_id() == tree.id() => parent.id(),
        _ => {
            let message = format!("Take the sources of toolmend {VERSION}\n\n{TRAILER}{VERSION}\n");
            let author = author()?;
            repository.commit(None, &author, &author, &message, &tree, parent.as_slice())?
        }
    };
    repository.reference(BRANCH, commit, true, "toolmend: record the sources")?;
    Ok(repository.find_commit(commit)?)
}

/// The commit that this binary's sources follow.
pub fn latest(repository: &Repository) -> Result<Commit<'_>> {
    let merged = latest_merged(repository)?.context(
        "`toolmend init` did not make this toolbox, so there is nothing to upgrade from. \
         Update a clone of toolmend itself with `git pull`",
    )?;
    let latest = match repository.refname_to_id(BRANCH).ok().filter(|&tip| tip != merged.id()) {
        // The branch is missing in a clone, and behind after a teammate's upgrade.
        None => merged,
        Some(tip) if repository.graph_descendant_of(merged.id(), tip)? => merged,
        Some(tip) => repository.find_commit(tip)?,
    };
    let version = version_of(&latest).context(
        "the `upstream` branch holds commits that toolmend did not make. \
         Rename it with `git branch -m upstream NAME`",
    )?;
    ensure!(
        numbers(version) <= numbers(VERSION),
        "this toolbox has the sources of toolmend {version}, and this binary is {VERSION}. \
         Install a newer toolmend"
    );
    Ok(latest)
}

fn latest_merged(repository: &Repository) -> Result<Option<Commit<'_>>> {
    let mut history = repository.revwalk()?;
    history.set_sorting(Sort::TOPOLOGICAL)?;
    history.push_head()?;
    for id in history {
        let commit = repository.find_commit(id?)?;
        if version_of(&commit).is_some() {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

fn version_of<'c>(commit: &'c Commit) -> Option<&'c str> {
    commit.message().ok()?.lines().find_map(|line| line.strip_prefix(TRAILER))
}
