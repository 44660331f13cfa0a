//! `upgrade NAME` and `export`, which keep a local fix from being a dead end.

mod consent;
mod description;
mod export;
mod local_fix;
mod merge;
mod proof;
mod upgrade;

use anyhow::{Context, Result};
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::pack::Pack;
use toolmend_languages::registry::{Fetched, Form, Origin};
use toolmend_runtime::{Toolbox, git};

pub(super) use self::export::run as export;
pub(super) use self::upgrade::run as upgrade;
use super::adopt::fetch::{Wanted, fetch};
use super::adopt::record;

/// A pack's own files: all but the lock file, which toolmend wrote.
fn files_of(tree: &Tree, pack: &Pack) -> Tree {
    let lock = pack.lock_path();
    let own = tree.under(&pack.folder).filter(|(path, _)| **path != lock);
    Tree { files: own.map(|(path, file)| (path.clone(), file.clone())).collect() }
}

/// The same without its cases.
fn code_of(tree: &Tree, pack: &Pack) -> Tree {
    let (mut code, cases) = (files_of(tree, pack), format!("{}/cases", pack.folder));
    code.files.retain(|path, _| !is_within(path, &cases));
    code
}

/// An adopted release with no local change. A clone that lacks it fetches it again.
async fn pristine(toolbox: &Toolbox, pack: &str, origin: &Origin) -> Result<Tree> {
    if let Some(recorded) = record::pristine(&git::open(toolbox)?, pack, origin)? {
        return Ok(recorded);
    }
    let fetched = fetch(toolbox, &Wanted::like(origin, Some(&origin.version))).await;
    let branch = record::upstream_branch(pack);
    let fetched = fetched.with_context(|| format!("this clone lacks the branch {branch}"))?;
    let is_alike = |shape: &Fetched| shape.origin.locked_as_of == origin.locked_as_of;
    let alike = shapes(&fetched, origin.form).into_iter().find(is_alike);
    Ok(alike.unwrap_or(fetched).in_toolbox(pack))
}

/// The ways to lock a release, best first. Local changes were made to one form of its code, so the
/// others count only if it lacks that one.
fn shapes(fetched: &Fetched, form: Form) -> Vec<Fetched> {
    let dates = [Some(fetched.clone()), fetched.as_of_release()].into_iter().flatten();
    let with_plainer = |full: Fetched| [Some(full.clone()), full.plainer()];
    let mut shapes: Vec<_> = dates.flat_map(with_plainer).flatten().collect();
    if shapes.iter().any(|shape| shape.origin.form == form) {
        shapes.retain(|shape| shape.origin.form == form);
    }
    shapes
}
