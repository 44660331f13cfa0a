//! `upgrade`. The merge is worked out in memory, so one that cannot finish changes no file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::build::CheckoutBuilder;
use git2::{Commit, IndexEntry, Repository, RepositoryState, Tree};
use toolmend_fixer::RepairLock;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, git};

use super::prebuilt;
use super::sources::{self, Packs};
use super::upstream::{self, VERSION};
use crate::commands::App;

/// The bits of an index entry's flags that say which side of a conflict it is.
const STAGE_BITS: u16 = 0x3000;

impl App {
    pub(super) async fn upgrade(&self, add: &[String]) -> Result<bool> {
        let added = sources::named_packs(add)?;
        {
            // No fix may land, and no build may read the files, while they change.
            self.mention_running_repair();
            let _repairs = RepairLock::acquire(&self.toolbox, &self.store).await?;
            let _builds = BuildDir::enter(&self.toolbox).await?;
            merge_sources(&self.toolbox, &added)?;
        }
        prebuilt::take(&self.toolbox).await?;

        let mut packs = self.toolbox.pack_names();
        let mut others = sources::all_packs();
        others.retain(|other| !packs.iter().any(|pack| pack == other));
        if !others.is_empty() {
            say!("`toolmend upgrade --add PACK` adds any of: {}", sources::listed(&others));
        }
        let releases = Releases::of(&self.toolbox);
        packs.retain(|pack| releases.live(pack).is_some() || added.contains(pack.as_str()));
        if packs.is_empty() {
            return Ok(true);
        }
        self.build(&packs).await.context("the sources are merged, but not all of them are live")
    }
}

fn merge_sources(toolbox: &Toolbox, added: &Packs) -> Result<()> {
    let repository = git::open(toolbox)?;
    let mut branch = branch_to_upgrade(&repository)?;
    let (ours, previous) = (branch.peel_to_commit()?, upstream::latest(&repository)?);

    let shared = repository.find_commit(repository.merge_base(ours.id(), previous.id())?)?;
    for pack in added {
        ensure!(
            has_pack(&ours, pack) || !has_pack(&shared, pack),
            "{pack} was deleted here. Bring it back with `git checkout {:.10} -- tools/{pack}`",
            shared.id()
        );
    }
    // A pack that the user deleted stays deleted, and one of their own is not replaced.
    let mut packs = sources::all_packs();
    packs.retain(|pack| added.contains(pack) || (has_pack(&shared, pack) && has_pack(&ours, pack)));
    let theirs = upstream::record(&repository, &sources::toolbox(&packs)?, Some(&previous))?;
    if shared.id() == theirs.id() {
        say!("The toolbox has the sources of toolmend {VERSION} already.");
        return Ok(());
    }

    let merged = merge(toolbox, &repository, &ours, &theirs)?;
    let changed = changed_paths(&repository, &ours.tree()?, &merged)?;
    let in_the_way = git::uncommitted(toolbox, &changed)?;
    ensure!(
        in_the_way.is_empty(),
        "the upgrade would overwrite uncommitted work in {}. \
         Commit or stash it, then run `toolmend upgrade` again",
        in_the_way.join(", ")
    );
    let message = format!("Upgrade to toolmend {VERSION}\n");
    let commit = if shared.id() == ours.id() {
        theirs.id()
    } else {
        let author = upstream::author()?;
        repository.commit(None, &author, &author, &message, &merged, &[&ours, &theirs])?
    };
    let mut carefully = CheckoutBuilder::new();
    repository
        .checkout_tree(merged.as_object(), Some(carefully.safe().overwrite_ignored(false)))
        .context("cannot write the merged files. See `git status --ignored` for what is in the way")?;
    branch.set_target(commit, message.trim())?;
    say!("Merged the sources of toolmend {VERSION}. Files changed: {}.", changed.len());
    Ok(())
}

fn branch_to_upgrade(repository: &Repository) -> Result<git2::Reference<'_>> {
    ensure!(
        repository.state() == RepositoryState::Clean,
        "a merge or rebase is in progress. Finish or abort it, then run `toolmend upgrade` again"
    );
    let head = repository.head().context("the toolbox has no commit yet. Commit its files")?;
    ensure!(
        head.is_branch() && head.name()? != upstream::BRANCH,
        "HEAD is detached or on `upstream`. Switch to your own branch first"
    );
    Ok(head)
}

fn has_pack(commit: &Commit, pack: &str) -> bool {
    commit.tree().is_ok_and(|tree| tree.get_path(&Path::new("tools").join(pack)).is_ok())
}

fn merge<'r>(
    toolbox: &Toolbox,
    repository: &'r Repository,
    ours: &Commit,
    theirs: &Commit,
) -> Result<Tree<'r>> {
    let mut index = repository.merge_commits(ours, theirs, None)?;

    // Build tools rewrite a lock file on both sides, and add again what local packs need.
    for lock in
        toolbox.languages().iter().map(|language| Path::new(language.conventions().lock_file))
    {
        if let Some(shipped) = index.conflict_get(lock).ok().and_then(|conflict| conflict.their) {
            index.conflict_remove(lock)?;
            index.add(&IndexEntry { flags: shipped.flags & !STAGE_BITS, ..shipped })?;
        }
    }

    let sides = index.conflicts()?.flatten().filter_map(|sides| sides.our.or(sides.their));
    let conflicts: Vec<_> =
        sides.map(|entry| String::from_utf8_lossy(&entry.path).into_owned()).collect();
    ensure!(
        conflicts.is_empty(),
        "toolmend {VERSION} and your commits both changed {}.\n\
         Your files are as they were, and the live releases keep serving. \
         Run `git merge upstream`, resolve and commit, then `toolmend upgrade` again",
        conflicts.join(", ")
    );
    Ok(repository.find_tree(index.write_tree_to(repository)?)?)
}

fn changed_paths(repository: &Repository, before: &Tree, after: &Tree) -> Result<Vec<String>> {
    let diff = repository.diff_tree_to_tree(Some(before), Some(after), None)?;
    Ok(diff.deltas().filter_map(|delta| Some(delta.new_file().path()?.to_str()?.into())).collect())
}
