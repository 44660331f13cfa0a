//! This machine as one of a team: who it is, and where it stands with the remote branch.

mod concerns;
mod following;
mod missing;
mod tracked;

use std::fs;

use git2::Config;
use toolmend_core::digest;
use toolmend_core::sighting::Sighting;
use toolmend_core::text::one_line;

pub use self::concerns::{concerns, grants_in_words};
pub use self::following::{Following, GrantsByPack, missing_grants};
pub use self::missing::{Missing, check_is_teams, has_had_fix};
pub use self::tracked::{Distance, Tracked};
use crate::{Toolbox, git};

/// Tells this clone from all others, also from a copy of its folder or of its machine's image.
pub fn machine_id(toolbox: &Toolbox) -> String {
    let path = toolbox.data("machine");
    if !path.exists() {
        let draft = tempfile::NamedTempFile::new_in(toolbox.data(""));
        let _ = draft.and_then(|draft| {
            fs::write(&draft, uuid::Uuid::new_v4().to_string())?;
            Ok(draft.persist_noclobber(&path)?)
        });
    }
    let random = fs::read_to_string(path).unwrap_or_default();
    format!("{:.16}", digest([&random, &*toolbox.root().to_string_lossy(), &host_name()]))
}

/// Empty on macOS, whose name for itself changes with the network.
fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

/// As git knows them, or else by their login.
pub fn person(toolbox: &Toolbox) -> String {
    let git = git::open(toolbox).ok().and_then(|repository| repository.config().ok());
    let ask = |git: &Config| git.get_string("user.name").or(git.get_string("user.email")).ok();
    let login = || {
        let user = toolbox.config().variable("USER").unwrap_or("someone").to_owned();
        format!("{user}@{}", host_name()).trim_end_matches('@').to_owned()
    };
    one_line(&git.as_ref().and_then(ask).unwrap_or_else(login), 80)
}

/// What a sighting made here says of its machine.
pub fn own_mark(toolbox: &Toolbox) -> Option<String> {
    toolbox.last_config().settings.store_url.is_some().then(|| machine_id(toolbox))
}

/// Whether the sighting's workspace is on this machine. Another's path means nothing here.
pub fn is_local(toolbox: &Toolbox, sighting: &Sighting) -> bool {
    own_mark(toolbox).is_none_or(|own| sighting.machine == Some(own))
}
