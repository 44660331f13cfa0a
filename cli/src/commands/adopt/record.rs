//! An adoption in git: a commit on the user's branch, and the pristine files on `upstream-NAME`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{Index, IndexEntry, IndexTime, Oid, Repository};
use toolmend_core::history::Trailers;
use toolmend_core::text::one_line;
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::pack;
use toolmend_languages::registry::Origin;
use toolmend_runtime::{Toolbox, disk, files, git, working_tree};

use crate::commands::setup::upstream::author;

pub fn upstream_branch(pack: &str) -> String {
    format!("upstream-{pack}")
}

pub fn check_can_commit(toolbox: &Toolbox) -> Result<()> {
    branch_to_commit_on(toolbox).map(drop)
}

fn branch_to_commit_on(toolbox: &Toolbox) -> Result<String> {
    git::check(toolbox)?;
    let branch = git::landing_branch(toolbox)?.ok().filter(|_| !git::has_conflicts(toolbox));
    let is_pristine = |branch: &String| {
        branch == "refs/heads/upstream" || branch.starts_with("refs/heads/upstream-")
    };
    branch.filter(|branch| !is_pristine(branch)).context(
        "this needs a commit, and the toolbox is in a merge or rebase, or not on your own branch. \
         Finish that, or switch to your branch",
    )
}

/// The files of the release that `origin` names, as they were before any local change.
pub fn pristine(repository: &Repository, pack: &str, origin: &Origin) -> Result<Option<Tree>> {
    let holds_it = |commit: &git2::Commit| {
        let entry = commit.tree().ok()?.get_path(Path::new(&Origin::path(pack))).ok()?;
        let found: Origin =
            serde_json::from_slice(repository.find_blob(entry.id()).ok()?.content()).ok()?;
        Some(found.is_same_release(origin))
    };
    let branch = upstream_branch(pack);
    let (mut releases, mut own) = (repository.revwalk()?, repository.revwalk()?);
    let _ = releases.push_ref(&format!("refs/heads/{branch}"));
    releases.push_glob(&format!("refs/remotes/*/{branch}"))?;
    own.push_head()?;
    let commit = |id: Result<Oid, git2::Error>| repository.find_commit(id.ok()?).ok();
    let adoptions = own
        .filter_map(commit)
        .filter(|commit| commit.message().is_ok_and(|message| Trailers(message).adopts(pack)));
    let mut candidates = releases.filter_map(commit).chain(adoptions);
    let Some(found) = candidates.find(|commit| holds_it(commit) == Some(true)) else {
        return Ok(None);
    };
    let mut tree = git::read_commit(repository, found.id())?;
    let (folder, record) = (pack::folder_of(pack), Origin::path(pack));
    tree.files.retain(|path, _| is_within(path, &folder) || *path == record);
    Ok(Some(tree))
}

/// Puts a release on the pack's upstream branch, unless that ends with it already.
pub fn record_upstream(
    repository: &Repository,
    pack: &str,
    files: &Tree,
    origin: &Origin,
) -> Result<Oid> {
    let (branch, parents) =
        (format!("refs/heads/{}", upstream_branch(pack)), latest_releases(repository, pack)?);
    let empty = repository.find_tree(repository.treebuilder(None)?.write()?)?;
    let tree = changed_tree(repository, &empty, &Tree::default(), files)?;
    let commit = match &parents[..] {
        [only] if only.tree_id() == tree.id() => only.id(),
        _ => {
            let (author, parents) = (author()?, Vec::from_iter(&parents));
            let message = format!("Take the sources of {}\n", one_line(&origin.label(), 100));
            repository.commit(None, &author, &author, &message, &tree, &parents)?
        }
    };
    repository.reference(&branch, commit, true, "toolmend: record a release")?;
    Ok(commit)
}

/// The tips of this clone's upstream branch and of the remotes', but for any that another contains.
fn latest_releases<'r>(repository: &'r Repository, pack: &str) -> Result<Vec<git2::Commit<'r>>> {
    let branch = upstream_branch(pack);
    let mut tips = BTreeSet::from_iter(repository.refname_to_id(&format!("refs/heads/{branch}")));
    for theirs in repository.references_glob(&format!("refs/remotes/*/{branch}"))? {
        tips.insert(theirs?.peel_to_commit()?.id());
    }
    let is_latest = |tip: &&Oid| {
        !tips.iter().any(|other| other != *tip && git::contains(repository, *other, **tip))
    };
    tips.iter().filter(is_latest).map(|tip| Ok(repository.find_commit(*tip)?)).collect()
}

/// Makes one change three times: to HEAD, which is committed, to what is staged, and to the saved
/// files. So other edits stay as they are, even in the same file. A failure undoes all three.
pub fn commit(
    toolbox: &Toolbox,
    change: impl Fn(&mut Tree) -> Result<()>,
    message: &str,
) -> Result<Oid> {
    let (repository, branch) = (git::open(toolbox)?, branch_to_commit_on(toolbox)?);
    let changed = |before: &Tree| {
        let mut after = before.clone();
        change(&mut after).map(|()| after)
    };
    let head = repository.head()?.peel_to_commit()?;
    let committed = git::read_commit(&repository, head.id())?;
    let new = changed(&committed)?;
    let (tree, author) = (changed_tree(&repository, &head.tree()?, &committed, &new)?, author()?);
    let commit = repository.commit(None, &author, &author, message, &tree, &[&head])?;

    let mut index = repository.index()?;
    let staged = git::read_tree(&repository, &repository.find_tree(index.write_tree()?)?)?;
    stage(&repository, &mut index, &staged, &changed(&staged)?)?;

    let mut saved = working_tree::read(toolbox);
    // An ignore rule may hide one of them.
    for path in committed.changed_paths(&new) {
        saved.files.extend(files::read(&toolbox.root().join(&path)).map(|file| (path, file)));
    }
    let wanted = changed(&saved)?;
    let subject = message.lines().next().unwrap_or_default();
    let move_branch = |from, to| repository.reference_matching(&branch, to, true, from, subject);
    let done = write(toolbox, &saved, &wanted).and_then(|()| {
        move_branch(head.id(), commit).context("cannot move the branch")?;
        let written = index.write().inspect_err(|_| drop(move_branch(commit, head.id())));
        written.context("cannot write git's index. Let any other git command end, and try again")
    });
    done.map(|()| commit).inspect_err(|_| drop(write(toolbox, &wanted, &saved)))
}

fn changed_tree<'r>(
    repository: &'r Repository,
    base: &git2::Tree,
    before: &Tree,
    after: &Tree,
) -> Result<git2::Tree<'r>> {
    let mut update = TreeUpdateBuilder::new();
    for path in before.changed_paths(after) {
        match after.files.get(&path) {
            Some(file) => {
                update.upsert(path, repository.blob(&file.bytes)?, git::git_mode(file.mode))
            }
            None => update.remove(path),
        };
    }
    Ok(repository.find_tree(update.create_updated(repository, base)?)?)
}

/// With no cached times, so git compares the content once.
fn stage(repository: &Repository, index: &mut Index, before: &Tree, after: &Tree) -> Result<()> {
    for path in before.changed_paths(after) {
        let Some(file) = after.files.get(&path) else {
            index.remove_path(Path::new(&path))?;
            continue;
        };
        index.add(&IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: git::git_mode(file.mode).into(),
            uid: 0,
            gid: 0,
            file_size: 0,
            id: repository.blob(&file.bytes)?,
            flags: 0,
            flags_extended: 0,
            path: path.into(),
        })?;
    }
    Ok(())
}

fn write(toolbox: &Toolbox, before: &Tree, after: &Tree) -> Result<()> {
    let (root, mut new) = (toolbox.root(), Tree::default());
    for path in before.changed_paths(after) {
        let target = root.join(&path);
        match (before.files.get(&path), after.files.get(&path)) {
            (None, _) => new.copy_from(after, &path),
            (Some(old), Some(file)) => {
                ensure!(!old.is_link(), "{path} is a link. Put the file itself there");
                disk::write_by_way_of(&toolbox.data(""), &target, &file.bytes, file.permissions())?;
            }
            (Some(_), None) => {
                disk::remove(&target)?;
                let folders = target.ancestors().skip(1);
                let _ = folders
                    .take_while(|at| *at != root.join(pack::PACKS))
                    .try_for_each(fs::remove_dir);
            }
        }
    }
    files::write(&new, root)
}
