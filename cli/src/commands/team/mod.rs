//! `follow`, `store move`, and what the other commands do for a team.

mod follow;
mod moving;
mod standing;

use toolmend_core::fault::Fault;
use toolmend_runtime::{Toolbox, team};
use toolmend_server::mounts::Placeholders;
use toolmend_store::{Member, Store};

pub use self::standing::TeamStatus;
use super::App;

/// The team's, if the settings name one.
pub fn store_of(toolbox: &Toolbox) -> Store {
    let member = toolbox.config().settings.store_url.clone().map(|url| member(toolbox, url));
    Store::new(&toolbox.store_path(), member)
}

fn member(toolbox: &Toolbox, first_url: String) -> Member {
    let (for_url, for_fixes) = (toolbox.clone(), toolbox.clone());
    let url = move || {
        let config = &*for_url.config();
        let url = config.settings.store_url.as_ref().unwrap_or(&first_url);
        let filled = Placeholders { config, workspace: for_url.root() }.fill(url);
        filled.map_err(|why| {
            Fault::setup("`store_url` cannot be filled in", capitalised(&why.to_string()))
        })
    };
    Member {
        url: Box::new(url),
        machine: team::machine_id(toolbox),
        person: team::person(toolbox),
        serves: Box::new(move |item| team::has_had_fix(&for_fixes, item)),
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

impl App {
    pub(super) async fn send_outbox(&self) {
        if let Err(error) = self.store.send_outbox().await {
            tracing::debug!("reports stay in the outbox: {error}");
        }
    }
}
