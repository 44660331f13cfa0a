//! Ids that mean something on one machine of a team alone.
//!
//! An id that this machine gave, while the team's store was away or before `store move`, goes on
//! naming its item here. A team's item whose own id is taken so is shown as that id plus
//! 800,000,000, which names it on every machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolmend_core::ItemId;

use crate::sql::sql;
use crate::team::Team;
use crate::{Result, Store, unless_away};

const SHADOWED: i64 = 800_000_000;

/// A report in the outbox has this plus its number there.
pub(crate) const UNSENT: i64 = 900_000_000;

/// The team's ids that are aliases here.
#[derive(Clone, Default)]
pub struct Shadowed(Arc<BTreeSet<i64>>);

impl Shadowed {
    pub async fn read(store: &Store, team: &Arc<Team>) -> Result<Self> {
        let mut file = store.connect_to_file().await?;
        let query =
            sql("SELECT alias FROM aliases WHERE team = $1 AND alias != item AND alias < $2");
        let query = query.bind(team.id().await?).bind(SHADOWED);
        Ok(Self(BTreeSet::from_iter(query.each(&mut file, |row| row.get("alias")).await?).into()))
    }

    pub fn id_here(&self, stored: i64) -> ItemId {
        ItemId(if self.0.contains(&stored) { SHADOWED + stored } else { stored })
    }
}

pub fn stored(id: ItemId) -> i64 {
    if (SHADOWED..UNSENT).contains(&id.0) { id.0 - SHADOWED } else { id.0 }
}

/// Whether it is the id of a report that was made while the team's store was away.
pub fn is_unsent(id: ItemId) -> bool {
    id.0 > UNSENT
}

impl Store {
    /// What the id that a person or an agent gave stands for.
    pub async fn resolve(&self, given: ItemId) -> Result<ItemId> {
        let Some(team) = &self.0.team else { return Ok(given) };
        if is_unsent(given) && unless_away(self.send_outbox().await)?.is_none() {
            return Ok(given);
        }
        let team_id = team.id().await?;
        let query = sql("SELECT item AS value FROM aliases WHERE team = $1 AND alias = $2");
        let query = query.bind(team_id).bind(given.0);
        let aliased = query.value(&mut self.connect_to_file().await?).await?;
        Ok(self.connect().await?.shadowed.id_here(aliased.unwrap_or(stored(given))))
    }

    pub(crate) async fn add_alias(&self, team: &str, alias: i64, item: ItemId) -> Result<()> {
        let insert = sql("INSERT OR REPLACE INTO aliases VALUES ($1, $2, $3)");
        insert.bind(team).bind(alias).bind(item).run(&mut self.connect_to_file().await?).await
    }
}
