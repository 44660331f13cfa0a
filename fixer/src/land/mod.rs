//! The only code that changes the user's branch, index and files.
//!
//! An intent is written first, and every later step may be repeated, so whoever next holds
//! the repair lock completes what a crash cut short.

mod checkout;
mod grants;
pub mod message;
mod rollback;

use std::fs;

use anyhow::{Context, Result};
use git2::Oid;
use serde::{Deserialize, Serialize};
use toolmend_runtime::build::Workshop;
use toolmend_runtime::disk;
use toolmend_runtime::release::Releases;
use toolmend_store::{Ending, Item, Outcome, Probation, Ticket};

use crate::gate::Verified;
use crate::git::{self, Base};
use crate::repairs::Repairs;

#[derive(Serialize, Deserialize)]
struct Intent {
    ticket: Ticket,
    /// What the attempt log says once all is done.
    ending: Ending,
    advance: Option<Advance>,
    /// Each pack, and the key that goes live.
    publish: Vec<(String, Option<String>)>,
    /// Each pack, and a key that must not go live again by itself.
    retire: Vec<(String, String)>,
}

/// A move of the current branch by one commit.
#[derive(Serialize, Deserialize)]
struct Advance {
    branch: String,
    from: String,
    to: String,
}

impl Repairs {
    /// Commits a verified fix and makes its binaries live. Holding the workshop keeps the
    /// watcher from building a half-written tree.
    pub(crate) async fn land(
        &self,
        _workshop: &Workshop,
        (item, ticket): (&Item, &Ticket),
        base: &Base,
        verified: &Verified,
        mut ending: Ending,
        message: &str,
    ) -> Result<Item> {
        let toolbox = &self.toolbox;
        let branch = git::current_branch(toolbox)?.map_err(anyhow::Error::msg)?;
        let dirty = toolbox.uncommitted(&base.tree.changed_paths(verified.tree()))?;
        anyhow::ensure!(
            dirty.is_empty(),
            "the fix would overwrite uncommitted edits in {}. Commit or stash them",
            dirty.join(", ")
        );

        let commit = base.commit(toolbox, verified.tree(), message)?;
        git::set_branch(toolbox, &message::branch(item), commit)?;
        grants::apply(toolbox, &verified.receipt().request)?;
        let binaries = &verified.receipt().binaries;
        ending.commit = Some(commit.to_string());
        ending.reason = format!("fixed in commit {commit:.10}");
        for binary in binaries.iter().filter(|binary| binary.key != binary.predecessor) {
            if let (Some(release), Some(predecessor)) =
                (binary.key.clone(), binary.predecessor.clone())
            {
                ending.probations.push(Probation {
                    item: item.id,
                    pack: binary.pack.clone(),
                    release,
                    predecessor,
                });
            }
        }
        self.carry_out(Intent {
            ticket: *ticket,
            ending,
            advance: Some(Advance {
                branch,
                from: base.commit.to_string(),
                to: commit.to_string(),
            }),
            publish: binaries
                .iter()
                .map(|binary| (binary.pack.clone(), binary.key.clone()))
                .collect(),
            retire: Vec::new(),
        })
        .await
    }

    /// Completes a landing or rollback that was cut short.
    pub(crate) async fn finish_landing(&self) -> Result<()> {
        let Ok(recorded) = fs::read(self.toolbox.landing_path()) else { return Ok(()) };
        let intent: Intent =
            serde_json::from_slice(&recorded).context("cannot read .toolmend/landing.json")?;
        tracing::info!("{}: completing a landing that was cut short", intent.ticket.item);
        let _workshop = Workshop::enter(&self.toolbox).await?;
        self.complete(&intent).await.map(drop)
    }

    async fn carry_out(&self, mut intent: Intent) -> Result<Item> {
        intent.ending = self.toolbox.config().secrets.mask_all(&intent.ending)?;
        disk::write_atomically(&self.toolbox.landing_path(), &serde_json::to_vec(&intent)?, 0o600)?;
        tracing::debug!("{}: landing: intent recorded", intent.ticket.item);
        self.complete(&intent).await
    }

    async fn complete(&self, intent: &Intent) -> Result<Item> {
        let Intent { ticket, .. } = intent;
        let abandon = |why: &str| Ending {
            diff: intent.ending.diff.clone(),
            ..Ending::new(Outcome::Interrupted, why)
        };
        let ending = if !self.store.begin_landing(ticket).await? {
            abandon("the item was withdrawn or changed before its fix landed")
        } else if !self.advance(intent)? {
            abandon("the branch moved while the fix was landing")
        } else {
            let releases = Releases::of(&self.toolbox);
            intent
                .retire
                .iter()
                .try_for_each(|(pack, key)| releases.mark_rolled_back(pack, key))?;
            intent
                .publish
                .iter()
                .try_for_each(|(pack, key)| releases.publish(pack, key.as_deref()))?;
            tracing::debug!("{}: landing: releases published", ticket.item);
            intent.ending.clone()
        };
        let item = self.store.end_attempt(ticket, &ending).await?;
        tracing::debug!("{}: landing: outcome stored", ticket.item);
        disk::remove(&self.toolbox.landing_path())?;
        Ok(item)
    }

    /// False if the branch is no longer where the intent found it.
    fn advance(&self, intent: &Intent) -> Result<bool> {
        let Some(Advance { branch, from, to }) = &intent.advance else { return Ok(true) };
        let (from, to): (Oid, Oid) = (from.parse()?, to.parse()?);
        let repository = self.toolbox.repository()?;
        let on_branch = git::current_branch(&self.toolbox)?.as_ref() == Ok(branch);
        let tip = repository.refname_to_id(branch).ok();
        if !(on_branch && (tip == Some(from) || tip == Some(to))) {
            // After a crash the user may have gone on, with the commit or without it.
            let contains =
                |tip| tip == to || repository.graph_descendant_of(tip, to).unwrap_or(false);
            return Ok(tip.is_some_and(contains));
        }

        // The index is locked first, so that no commit of the user's can come in between.
        let index = checkout::IndexLock::acquire(&repository)?;
        if tip == Some(from) {
            git::clear_stale_lock(&repository, branch);
            match repository.reference_matching(branch, to, true, from, "toolmend: land") {
                Err(moved) if moved.code() == git2::ErrorCode::Modified => return Ok(false),
                updated => drop(updated?),
            }
        }
        tracing::debug!("{}: landing: branch moved", intent.ticket.item);
        checkout::update(&self.toolbox, &repository, &index, from, to)?;
        tracing::debug!("{}: landing: files updated", intent.ticket.item);
        Ok(true)
    }
}
