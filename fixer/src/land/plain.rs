//! Lands a commit that answers no item, such as an upgrade. Like a fix, it is written down first,
//! so that the next holder of the repair lock completes it.

use anyhow::{Result, ensure};
use git2::Oid;
use serde::{Deserialize, Serialize};
use toolmend_core::tree::Tree;
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::git::Base;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, disk};

use super::check_way_is_clear;
use super::intent::{Advance, stuck};
use crate::commits;
use crate::lock::RepairLock;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlainCommit {
    advance: Advance,
    /// Each pack, and the key that goes live.
    releases: Vec<(String, String)>,
}

impl RepairLock {
    /// Makes `tree` the commit after `base` on the current branch, and these releases live. Other
    /// uncommitted work stays as it is. The caller holds the build lock.
    pub fn commit(
        &self,
        base: &Base,
        tree: &Tree,
        message: &str,
        releases: Vec<(String, String)>,
    ) -> Result<Oid> {
        let toolbox = &self.toolbox;
        let branch = check_way_is_clear(toolbox, &base.tree.changed_paths(tree))?;
        let commit = commits::commit(toolbox, base, tree, message)?;
        let advance = Advance { branch, from: base.commit.to_string(), to: commit.to_string() };
        let plan = PlainCommit { advance, releases };
        disk::write_atomically(&toolbox.landing_path(), &serde_json::to_vec(&plan)?, 0o600)?;
        Failpoint::IntentRecorded.reach();
        ensure!(
            plan.complete(toolbox).map_err(stuck)?,
            "the branch has moved meanwhile, so nothing was changed. Run the command again"
        );
        Ok(commit)
    }
}

impl PlainCommit {
    /// `None` if what is under way is a fix or a rollback.
    pub(super) fn read(toolbox: &Toolbox) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(toolbox.landing_path()).ok()?).ok()
    }

    /// False if the branch is no longer where the commit was made for.
    pub(super) fn complete(&self, toolbox: &Toolbox) -> Result<bool> {
        let has_landed = self.advance.make(toolbox)?;
        for (pack, key) in self.releases.iter().filter(|_| has_landed) {
            Releases::of(toolbox).publish(pack, Some(key), Some(&self.advance.to))?;
        }
        disk::remove(&toolbox.landing_path())?;
        Ok(has_landed)
    }
}
