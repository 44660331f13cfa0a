//! The name that an adopted server gets.

use anyhow::{Result, bail};
use toolmend_core::tree::Tree;
use toolmend_languages::pack;
use toolmend_languages::registry::{Origin, short_name};
use toolmend_runtime::{Toolbox, files, git};

use super::record;
use crate::commands::WrongUsage;
use crate::commands::setup::sources;

pub fn check_given(toolbox: &Toolbox, name: &str) -> Result<()> {
    pack::check_name(name).map_err(|error| WrongUsage(error.to_string()))?;
    check_free(toolbox, name)
}

pub fn check_free(toolbox: &Toolbox, name: &str) -> Result<()> {
    let Some(holder) = holder(toolbox, name) else { return Ok(()) };
    let upgrade = origin_of(toolbox, name)
        .map(|origin| format!(", or update {} with `toolmend upgrade {name}`", origin.label()));
    bail!(
        "the name {name} is in use: {holder}. Choose another with --name{}",
        upgrade.unwrap_or_default()
    )
}

/// The default name, and a note if that is not the short one.
pub fn choose(toolbox: &Toolbox, origin: &Origin) -> Result<(String, Option<String>)> {
    let (short, full) = short_name(&origin.package);
    let is_repeat = origin_of(toolbox, &short).is_some_and(|known| known.source == origin.source);
    if is_repeat || is_available(toolbox, &short) {
        return check_free(toolbox, &short).map(|()| (short, None));
    }
    check_free(toolbox, &full)?;
    let why = holder(toolbox, &short).unwrap_or(format!("toolmend ships a pack named {short}"));
    let note = format!("It is named {full}, since {why}. --name chooses another name.");
    Ok((full, Some(note)))
}

/// A shipped pack's name is kept free, so that `upgrade --add` can still bring that pack in.
fn is_available(toolbox: &Toolbox, name: &str) -> bool {
    !sources::all_packs().contains(name) && holder(toolbox, name).is_none()
}

/// Where a pack that is here now was adopted from.
pub fn origin_of(toolbox: &Toolbox, name: &str) -> Option<Origin> {
    let path = Origin::path(name);
    let file = files::read(&toolbox.root().join(&path));
    let file = file.filter(|_| toolbox.pack_names().iter().any(|pack| pack == name))?;
    Origin::read(&Tree { files: [(path, file)].into() }, name)
}

/// What has this name already.
pub fn holder(toolbox: &Toolbox, name: &str) -> Option<String> {
    let folder = pack::folder_of(name);
    if toolbox.pack_names().iter().any(|pack| pack == name) {
        return Some(format!("there is a pack {name}"));
    } else if toolbox.root().join(&folder).symlink_metadata().is_ok() {
        return Some(format!("{folder} exists"));
    } else if toolbox.config().settings.mcp_servers.contains_key(name) {
        return Some(format!("a server is mounted as {name}"));
    }
    let (repository, branch) = (git::open(toolbox).ok()?, record::upstream_branch(name));
    if git::has_file(&repository, git::head(toolbox).ok()?, &folder) {
        return Some(format!("the removal of {folder} is not committed"));
    }
    let tip = repository.refname_to_id(&format!("refs/heads/{branch}")).ok()?;
    let is_ours = git::has_file(&repository, tip, &Origin::path(name));
    (!is_ours).then(|| format!("you have a branch {branch}"))
}
