//! `upgrade NAME` and `export`, which keep a local fix from being a dead end.

mod approval;
mod consent;
mod description;
mod export;
mod local_fix;
mod merge;
mod proof;
mod upgrade;

use anyhow::{Context, Result};
use toolmend_core::tree::{Tree, is_within};
use toolmend_fixer::fetch::files_of;
use toolmend_languages::pack::Pack;
use toolmend_languages::registry::{Fetched, Origin};
use toolmend_runtime::{Toolbox, git};

pub(super) use self::approval::{run as approve_upgrade, settle};
pub(super) use self::export::run as export;
pub(super) use self::local_fix::LocalFix;
pub(super) use self::upgrade::run as upgrade;
use super::adopt::fetch::{Wanted, fetch};
use super::adopt::record;

/// A pack's own files without its cases.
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
    let alike = fetched.shapes(origin.form).into_iter().find(is_alike);
    Ok(alike.unwrap_or(fetched).in_toolbox(pack))
}
