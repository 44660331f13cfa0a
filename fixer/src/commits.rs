//! Commits, diffs and merges of in-memory trees. Nothing here touches the index or work tree.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{Oid, Repository, Signature};
use toolmend_core::tree::Tree;
use toolmend_runtime::Toolbox;
use toolmend_runtime::git::{self, Base};

use crate::patch::{is_as_git_wrote_it, normalise};
use crate::user_git;

pub const EMAIL: &str = "toolmend@localhost";

/// The parent of a commit, and its files with all of that commit's changes, source or not.
pub fn before(toolbox: &Toolbox, commit: Oid) -> Result<(Base, Tree)> {
    let repository = git::open(toolbox)?;
    let found = repository.find_commit(commit)?;
    let base = Base::at(toolbox, found.parent_id(0).context("the commit has no parent")?)?;
    let changed = changed_to(toolbox, &base, &repository, found.tree_id())?;
    Ok((base, changed))
}

fn changed_to(toolbox: &Toolbox, base: &Base, repository: &Repository, tree: Oid) -> Result<Tree> {
    let folders = toolbox.folders();
    let before = git::read_tree(repository, &repository.find_commit(base.commit)?.tree()?)?;
    let after = git::read_tree(repository, &repository.find_tree(tree)?)?;
    let (before, after) = (folders.tree_of(before), folders.tree_of(after));
    let mut changed = base.tree.clone().with_changes(&before, &after);
    // The base lacks what is not source, so the removal of such a file would not show.
    let unseen =
        |path: &&String| !base.tree.files.contains_key(*path) && !after.files.contains_key(*path);
    before.files.keys().filter(unseen).for_each(|path| changed.copy_from(&before, path));
    Ok(changed)
}

fn write_tree<'r>(
    toolbox: &Toolbox,
    base: &Base,
    repository: &'r Repository,
    changed: &Tree,
) -> Result<git2::Tree<'r>> {
    let (mut update, folders) = (TreeUpdateBuilder::new(), toolbox.folders());
    for path in base.tree.changed_paths(changed) {
        let real = folders.real(&path);
        ensure!(folders.in_tree(&real) == path, "{path} has no place in this repository");
        match changed.files.get(&path) {
            Some(file) => {
                update.upsert(real, repository.blob(&file.bytes)?, git::git_mode(file.mode))
            }
            None => update.remove(real),
        };
    }
    let tree = update.create_updated(repository, &repository.find_commit(base.commit)?.tree()?)?;
    Ok(repository.find_tree(tree)?)
}

/// Commits `changed` on top of `base`, on no branch. It needs no configured identity.
pub fn commit(toolbox: &Toolbox, base: &Base, changed: &Tree, message: &str) -> Result<Oid> {
    let repository = git::open(toolbox)?;
    let toolmend = Signature::now("toolmend", EMAIL)?;
    let parent = repository.find_commit(base.commit)?;
    let tree = write_tree(toolbox, base, &repository, changed)?;
    let message = toolbox.config().secrets.mask(message);
    Ok(repository.commit(None, &toolmend, &toolmend, &message, &tree, &[&parent])?)
}

/// Replays the change from `base` to `changed` on another commit. `None` is a conflict.
pub fn carry(toolbox: &Toolbox, base: &Base, changed: &Tree, onto: &Base) -> Result<Option<Tree>> {
    let repository = git::open(toolbox)?;
    let ancestor = repository.find_commit(base.commit)?.tree()?;
    let ours = repository.find_commit(onto.commit)?.tree()?;
    let theirs = write_tree(toolbox, base, &repository, changed)?;
    let mut merged = repository.merge_trees(&ancestor, &ours, &theirs, None)?;
    if merged.has_conflicts() {
        return Ok(None);
    }
    changed_to(toolbox, onto, &repository, merged.write_tree_to(&repository)?).map(Some)
}

/// Applies a person's diff with git itself, which forgives more than libgit2 does.
pub async fn patched(toolbox: &Toolbox, base: &Base, patch: &str) -> Result<Tree> {
    let scratch = tempfile::tempdir_in(toolbox.data(""))?;
    let git = |arguments: &[&str]| {
        user_git::command(toolbox)
            .args(arguments)
            .env("GIT_INDEX_FILE", scratch.path().join("index"))
    };
    user_git::run(toolbox, git(&["read-tree", &base.commit.to_string()]), "").await?;
    let apply = || git(&["apply", "--cached", "--recount", "--allow-empty", "--whitespace=nowarn"]);
    if !(is_as_git_wrote_it(patch) && user_git::run(toolbox, apply(), patch).await.is_ok()) {
        let patch = {
            let repository = git::open(toolbox)?;
            let files = git::read_tree(&repository, &repository.find_commit(base.commit)?.tree()?)?;
            normalise(patch, &files)?
        };
        let has_context = patch.lines().any(|line| line.starts_with(' '));
        let apply = || apply().args((!has_context).then_some("--unidiff-zero"));
        if let Err(refusal) = user_git::run(toolbox, apply(), &patch).await {
            ensure!(
                user_git::run(toolbox, apply().args(["--reverse", "--check"]), &patch)
                    .await
                    .is_err(),
                "the patch does not apply: HEAD already has its change, or its two sides are \
                 swapped. Make it from HEAD to the mended file"
            );
            bail!(
                "the patch does not apply to HEAD: {refusal:#}\nMake it again with `git diff HEAD`, in the toolbox's top folder"
            );
        }
    }
    let tree = user_git::run(toolbox, git(&["write-tree"]), "").await?.trim().parse()?;
    changed_to(toolbox, base, &git::open(toolbox)?, tree)
}

/// Creates or moves a branch, unless it is checked out.
pub fn set_branch(toolbox: &Toolbox, branch: &str, commit: Oid) -> Result<()> {
    let name = format!("refs/heads/{branch}");
    if git::landing_branch(toolbox)?.as_ref() != Ok(&name) {
        let repository = git::open(toolbox)?;
        clear_stale_lock(&repository, &name);
        repository.reference(&name, commit, true, "toolmend: fix")?;
    }
    Ok(())
}

/// Git holds a reference's lock for an instant. One that lasts was left by a killed process.
pub fn clear_stale_lock(repository: &Repository, reference: &str) {
    const STALE: Duration = Duration::from_secs(3);
    let lock = repository.commondir().join(format!("{reference}.lock"));
    while let Ok(created) = lock.metadata().and_then(|found| found.modified()) {
        if created.elapsed().is_ok_and(|age| age < STALE) {
            std::thread::sleep(Duration::from_millis(50));
        } else if std::fs::remove_file(&lock).is_err() {
            return;
        }
    }
}

pub fn diff(before: &Tree, after: &Tree) -> String {
    let describe = |path: &String| {
        let side = |tree: &Tree, prefix: &str| match tree.files.get(path) {
            Some(file) => {
                (format!("{prefix}/{path}"), String::from_utf8_lossy(&file.bytes).into_owned())
            }
            None => ("/dev/null".to_owned(), String::new()),
        };
        let ((old_name, old), (new_name, new)) = (side(before, "a"), side(after, "b"));
        let lines =
            similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
        lines.unified_diff().header(&old_name, &new_name).to_string()
    };
    before.changed_paths(after).iter().map(describe).collect()
}
