//! `upgrade`. The merge is worked out in memory, so one that cannot finish changes no file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::build::CheckoutBuilder;
use git2::{Commit, Index, IndexConflict, IndexEntry, Repository, RepositoryState, Tree};
use toolmend_fixer::RepairLock;
use toolmend_languages::pack;
use toolmend_languages::registry::Origin;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::folders::SETTINGS;
use toolmend_runtime::git::Base;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, git};

use super::settings_merge;
use super::sources::{self, Packs};
use super::upstream::{self, VERSION};
use crate::commands::App;

/// The bits of an index entry's flags that say which side of a conflict it is.
const STAGE_BITS: u16 = 0x3000;

impl App {
    pub(super) async fn upgrade(&self, add: &[String]) -> Result<bool> {
        let added = sources::named_packs(add)?;
        if self.toolbox.folders().is_own_repository() {
            if !added.is_empty() {
                self.toolbox.check_room_for_packs()?;
            }
            say!("This is a server's own repository, with none of toolmend's sources to upgrade.");
            return Ok(true);
        }
        {
            // No fix may land, and no build may read the files, while they change.
            self.mention_running_repair();
            let repairs = RepairLock::acquire(&self.toolbox, &self.store).await?;
            let _builds = BuildDir::enter(&self.toolbox).await?;
            merge_sources(&self.toolbox, &added)?;
            make_room(&self.toolbox, &repairs)?;
        }
        BuildDir::enter(&self.toolbox).await?.take_prebuilt(|_| true)?;

        let mut packs = self.toolbox.pack_names();
        let mut others = sources::all_packs();
        others.retain(|other| !packs.iter().any(|pack| pack == other));
        if !others.is_empty() {
            say!("`toolmend upgrade --add PACK` adds any of: {}", sources::listed(&others));
        }
        let head = Base::head(&self.toolbox)?.tree;
        for adopted in packs.iter().filter(|pack| Origin::read(&head, pack).is_some()) {
            say!("`toolmend upgrade {adopted}` merges the newest release of that adopted server.");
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
        ensure!(
            !has_pack(&ours, pack) || has_pack(&shared, pack),
            "this toolbox has a pack of its own called {pack}. Rename or remove that one first"
        );
    }
    // A pack that the user deleted stays deleted, and one of their own is not replaced.
    let mut packs = sources::all_packs();
    packs.retain(|pack| added.contains(pack) || (has_pack(&shared, pack) && has_pack(&ours, pack)));
    let mut shipped = sources::toolbox(&packs)?;
    // With no shipped pack left, the user's own may still be built on the library.
    if packs.is_empty() && shared.tree()?.get_name("library").is_some() {
        let (mut shared_code, usual) = (sources::toolbox(&sources::all_packs())?, shipped);
        shared_code.files.retain(|path, _| pack::name_at(path).is_none());
        shared_code.copy_from(&usual, SETTINGS);
        shipped = shared_code;
    }
    shipped.copy_from(&git::read_commit(&repository, previous.id())?, sources::README);
    let theirs = upstream::record(&repository, &shipped, Some(&previous))?;
    if shared.id() == theirs.id() {
        say!("The toolbox has the sources of toolmend {VERSION} already.");
        return Ok(());
    }

    let merged = merge(toolbox, &repository, &ours, &theirs)?;
    let changed = changed_paths(&repository, &ours.tree()?, &merged)?;
    let in_the_way = git::uncommitted_on_disk(toolbox, &changed)?;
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

/// A workspace that has just arrived must skip the packs that are in other languages.
fn make_room(toolbox: &Toolbox, repairs: &RepairLock) -> Result<()> {
    let head = Base::head(toolbox)?;
    let mut tree = head.tree.clone();
    pack::make_room(toolbox.languages(), &mut tree);
    let changed = head.tree.changed_paths(&tree);
    if !changed.is_empty() && git::uncommitted(toolbox, &changed)?.is_empty() {
        repairs.commit(&head, &tree, "Keep each language to its own packs\n", Vec::new())?;
    }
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

    merge_settings(repository, &mut index)?;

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

/// `adopt` and `upgrade --add` both append to `packs`, which git takes for a conflict.
fn merge_settings(repository: &Repository, index: &mut Index) -> Result<()> {
    let Ok(IndexConflict { ancestor: Some(ancestor), our: Some(our), their: Some(their) }) =
        index.conflict_get(Path::new(SETTINGS))
    else {
        return Ok(());
    };
    let text = |side: &IndexEntry| {
        anyhow::Ok(String::from_utf8_lossy(repository.find_blob(side.id)?.content()).into_owned())
    };
    if let Some(merged) = settings_merge::merge(&text(&ancestor)?, &text(&our)?, &text(&their)?) {
        let (id, flags) = (repository.blob(merged.as_bytes())?, our.flags & !STAGE_BITS);
        index.conflict_remove(Path::new(SETTINGS))?;
        index.add(&IndexEntry { id, flags, ..our })?;
    }
    Ok(())
}

fn changed_paths(repository: &Repository, before: &Tree, after: &Tree) -> Result<Vec<String>> {
    let diff = repository.diff_tree_to_tree(Some(before), Some(after), None)?;
    Ok(diff.deltas().filter_map(|delta| Some(delta.new_file().path()?.to_str()?.into())).collect())
}
