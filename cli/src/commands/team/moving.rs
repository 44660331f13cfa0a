//! `store move`.

use anyhow::{Context, Result, bail};
use toolmend_fixer::RepairLock;
use toolmend_runtime::settings::{Config, LOCAL_SETTINGS, local};
use toolmend_store::{Moved, Store};

use super::store_of;
use crate::commands::{App, WrongUsage};

const SHOWN_IDS: usize = 20;

impl App {
    pub(in crate::commands) async fn move_store(&self, url: Option<String>) -> Result<()> {
        let (toolbox, set) = (&self.toolbox, self.toolbox.config().settings.store_url.clone());
        let Some(url) = url.or(set.clone()) else {
            bail!(WrongUsage("name the team's PostgreSQL: `toolmend store move URL`".into()));
        };
        let mut config = Config::clone(&toolbox.config());
        config.settings.store_url = Some(url.clone());
        let team = store_of(&toolbox.with_fixed_config(config));
        if let Some(present) =
            self.store.team_address().filter(|it| Some(it) != team.team_address().as_ref())
        {
            bail!(
                "this machine is in the team at {present}, and only its own items can be moved. \
                 To move a whole team, use PostgreSQL's `pg_dump`, then change `store_url`"
            );
        }
        // A wrong address changes nothing.
        team.teammates().await?;

        // What a killed process left is ended in the store that it belongs to.
        self.mention_running_repair();
        let is_teams_landing = set.is_some() && team.unmoved_count().await? == 0;
        let own = if is_teams_landing { team.clone() } else { Store::at(&toolbox.store_path()) };
        let _lock = RepairLock::acquire(toolbox, &own).await?;
        let is_new = set != Some(url.clone()) && self.store.team_address() != team.team_address();
        if is_new {
            // Not in the committed settings, since it may hold a password.
            local::edit(toolbox, |settings| local::set(settings, "store_url", url.into()))?;
        }
        let moved = team.move_to_team().await;
        let Moved { items, were_there, renumbered } =
            moved.context("the move was cut short, and nothing is lost. Run it again")?;

        let address = team.team_address().unwrap_or_default();
        say!("Items moved to {address}: {items}. Those that were there already: {were_there}.");
        for (old, new) in renumbered.iter().take(SHOWN_IDS) {
            say!("  {old} is now {new}");
        }
        if !renumbered.is_empty() {
            say!(
                "{} ids were taken. On this machine, each old one still names its item.",
                renumbered.len()
            );
        }
        if is_new {
            say!(
                "`store_url` is now in {LOCAL_SETTINGS}. Restart any toolmend that is running here."
            );
        }
        Ok(())
    }
}
