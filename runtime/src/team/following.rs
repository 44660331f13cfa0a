//! What following the remote branch has come to on this machine, for every process to read.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toolmend_core::request::Grants;

use crate::Toolbox;
use crate::disk::{self, FileLock};

pub type GrantsByPack = BTreeMap<String, Grants>;

const FILE: &str = "following.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Following {
    /// When the last try began.
    pub tried_at: i64,
    /// Why it did not reach the remote's tip, with the remedy.
    pub problem: Option<String>,
    /// Whether it was the fetch that failed.
    pub is_unreachable: bool,
    /// What the commits that it stopped before would change.
    pub concerns: Vec<String>,
    /// The last HEAD whose fixes and reverts have been dealt with.
    pub settled: Option<String>,
    /// By an item's UUID, what its fix in that HEAD asks for.
    pub asked: BTreeMap<String, GrantsByPack>,
    /// By an item's UUID, what was granted here for its fix, and ends with it.
    pub granted: BTreeMap<String, GrantsByPack>,
    /// By an item's UUID, the release that got its call wrong while this clone had its own changes.
    pub doubted: BTreeMap<String, String>,
}

impl Following {
    pub fn read(toolbox: &Toolbox) -> Self {
        let saved = fs::read(toolbox.data(FILE)).unwrap_or_default();
        serde_json::from_slice(&saved).unwrap_or_default()
    }

    pub fn change(toolbox: &Toolbox, change: impl FnOnce(&mut Self)) -> Result<()> {
        let _lock = FileLock::acquire_now(&toolbox.data("following.lock"))?;
        let mut following = Self::read(toolbox);
        change(&mut following);
        disk::write_atomically(&toolbox.data(FILE), &serde_json::to_vec(&following)?, 0o600)
    }

    /// By an item's UUID, what its fix asks for and has not been granted.
    pub fn wanted(&self, toolbox: &Toolbox) -> BTreeMap<String, GrantsByPack> {
        let missing = |(uuid, asked): (&String, _)| (uuid.clone(), missing_grants(toolbox, asked));
        self.asked.iter().map(missing).filter(|(_, grants)| !grants.is_empty()).collect()
    }
}

/// What is asked for and not granted yet.
pub fn missing_grants(toolbox: &Toolbox, asked: &GrantsByPack) -> GrantsByPack {
    let settings = &toolbox.config().settings;
    let beyond = asked
        .iter()
        .map(|(pack, asked)| (pack.clone(), asked.beyond(&settings.pack(pack).grants())));
    beyond.filter(|(_, grants)| *grants != Grants::default()).collect()
}
