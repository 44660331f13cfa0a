//! Keeps `.toolmend/` and the `fix/` branches bounded.

use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::named_files::ORIGINALS;
use toolmend_runtime::{Lock, Toolbox, disk, git};
use toolmend_store::{OldCommit, Store};

const KEPT_TRANSCRIPTS: usize = 200;
const KEPT_ORIGINALS: usize = 200;

/// Above this, a build cache is cheaper to make again than to keep.
const MAX_CACHE_BYTES: u64 = 12 << 30;
const THOROUGH_INTERVAL: Duration = Duration::from_secs(86_400);

/// Returns false, having done nothing, while a repair or a build may be using the files.
pub async fn tidy(toolbox: &Toolbox, store: &Store) -> Result<bool> {
    let repair = toolbox.try_lock(Lock::Repair)?;
    let (Some(_repair), Some(build_dir), false) =
        (repair, BuildDir::try_enter(toolbox)?, toolbox.landing_path().exists())
    else {
        return Ok(false);
    };
    build_dir.prune()?;
    disk::keep_newest(&toolbox.data("transcripts"), KEPT_TRANSCRIPTS)?;
    disk::keep_newest(&toolbox.data(ORIGINALS), KEPT_ORIGINALS)?;
    disk::remove(&toolbox.data("checkout/src"))?;
    crate::newer_release::clear_away(toolbox)?;
    toolmend_runtime::replay::sweep_workspaces()?;

    let measured = toolbox.data("build/measured");
    if disk::age(&measured).is_none_or(|age| age > THOROUGH_INTERVAL) {
        let caches = ["build/target", "checkout/target"].map(|path| toolbox.data(path));
        let mut too_large = caches.iter().filter(|cache| disk::size(cache) > MAX_CACHE_BYTES);
        too_large.try_for_each(|cache| disk::remove(cache))?;
        if store.exists() {
            store.prune().await?.iter().try_for_each(|old| delete_branch(toolbox, old))?;
        }
        disk::write_atomically(&measured, b"", 0o644)?;
    }
    Ok(true)
}

/// A branch that is checked out, or that someone has added to, stays.
fn delete_branch(toolbox: &Toolbox, old: &OldCommit) -> Result<()> {
    let repository = git::open(toolbox)?;
    let name = format!("fix/{}", old.item.slug(&old.uuid));
    if let Ok(mut branch) = repository.find_branch(&name, git2::BranchType::Local)
        && branch.get().target() == old.hash.parse().ok()
    {
        let _ = branch.delete();
    }
    Ok(())
}
