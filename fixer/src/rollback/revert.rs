//! The commit that undoes a fix.

use anyhow::{Context, Result, ensure};
use git2::Oid;
use toolmend_core::item::Item;
use toolmend_core::tree::Tree;
use toolmend_gate::resolve_change;
use toolmend_languages::pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::git::Base;

use super::Cause;
use crate::land::intent::Advance;
use crate::remote::{self, Pushed};
use crate::{commits, follow, land, message};

pub enum Reverted {
    /// With `follow`, the remote has it.
    Now(Advance),
    Already,
    /// The remote's branch is protected.
    OnBranch {
        why: String,
        branch: String,
    },
}

pub async fn revert_everywhere(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    item: &Item,
    commit: Oid,
    before: &Base,
    cause: &Cause<'_>,
    before_push: impl AsyncFn() -> Result<()>,
) -> Result<Reverted> {
    let follows = toolbox.config().settings.follow;
    loop {
        follow::check_is_level(toolbox, Some(build_dir)).await?;
        let head = Base::head(toolbox)?;
        let reverted = without_fix(toolbox, build_dir, &head, commit, &before.tree).await?;
        let changed = head.tree.changed_paths(&reverted);
        if changed.is_empty() {
            ensure!(follows, "the current branch does not have the fix");
            return Ok(Reverted::Already);
        }
        let branch = land::check_way_is_clear(toolbox, &changed)?;
        let message = message::for_revert(item, commit, cause.summary());
        let to = commits::commit(toolbox, &head, &reverted, &message)?;
        let advance = Advance { branch, from: head.commit.to_string(), to: to.to_string() };
        if !follows {
            return Ok(Reverted::Now(advance));
        }
        before_push().await?;
        match remote::push_commit(toolbox, to).await? {
            Pushed::Taken => return Ok(Reverted::Now(advance)),
            Pushed::Overtaken => {}
            Pushed::Declined(fault) => {
                let branch = format!("revert/{}-{to:.7}", item.id);
                remote::push_as_new_branch(toolbox, to, &branch).await?;
                return Ok(Reverted::OnBranch { why: fault.problem, branch });
            }
        }
    }
}

/// Lock files that do not merge are made anew, from the manifests that do.
async fn without_fix(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    head: &Base,
    fix: Oid,
    before: &Tree,
) -> Result<Tree> {
    let (fixed, mut before) = (Base::at(toolbox, fix)?, before.clone());
    if let Some(reverted) = commits::carry(toolbox, &fixed, &before, head)? {
        return Ok(reverted);
    }
    for pack in pack::in_tree(toolbox.languages(), &before) {
        before.copy_from(&fixed.tree, &pack.lock_path());
    }
    let reverted = commits::carry(toolbox, &fixed, &before, head)?;
    let mut reverted = reverted.context("later commits changed the same lines")?;
    resolve_change(build_dir, &head.tree, &mut reverted).await?;
    Ok(reverted)
}
