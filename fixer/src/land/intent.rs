//! A landing or a rollback, written down before anything moves.
//!
//! Every step may be repeated, so whoever next holds the repair lock completes what a crash cut
//! short.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use git2::Oid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolmend_core::attempt::{AttemptResult, Ending, Ticket};
use toolmend_core::fault::Fault;
use toolmend_core::fix::{Fix, FixCommit};
use toolmend_core::item::Item;
use toolmend_core::request::Grants;
use toolmend_runtime::build::{self, BuildDir, Silent};
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, disk, git};
use toolmend_store::{Error, Store};

use super::plain::PlainCommit;
use super::{checkout, grants};
use crate::{attempt, commits};

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub ticket: Ticket,
    /// What the attempt log says once all is done.
    pub result: AttemptResult,
    pub advance: Option<Advance>,
    /// Each pack, and the key that goes live.
    pub publish: Vec<(String, Option<String>)>,
    /// Each pack, and a key that must not go live again by itself.
    pub retire: Vec<(String, String)>,
    #[serde(default)]
    pub grant: BTreeMap<String, Grants>,
    #[serde(default)]
    pub revoke: BTreeMap<String, Grants>,
}

/// A move of the current branch by one commit.
#[derive(Serialize, Deserialize)]
pub struct Advance {
    pub branch: String,
    pub from: String,
    pub to: String,
}

/// Completes a landing or rollback that was cut short.
pub async fn finish(toolbox: &Toolbox, store: &Store) -> Result<()> {
    if !toolbox.landing_path().exists() {
        return Ok(());
    }
    if let Some(commit) = PlainCommit::read(toolbox) {
        let _build_dir = BuildDir::enter(toolbox).await?;
        return commit.complete(toolbox).map(drop).map_err(stuck);
    }
    let intent = Intent::read(toolbox, store).await.map_err(stuck)?;
    tracing::debug!("{}: completing a landing that was cut short", intent.ticket.item);
    let build_dir = BuildDir::enter(toolbox).await?;
    intent.complete(toolbox, store).await.map_err(stuck)?;
    drop(build_dir);
    // A pack that has changed since its fix sheds it only in a new build.
    let is_retired = |pack: &str| intent.retire.iter().any(|retired| retired.0 == pack);
    if !intent.retire.is_empty()
        && let Err(fault) = build::rebuild(toolbox, is_retired, &Silent).await
    {
        tracing::warn!("cannot rebuild: {fault}");
    }
    Ok(())
}

/// Leaves the branch and the files as they are, and the item to a person.
pub async fn abort(toolbox: &Toolbox, store: &Store) -> Result<Option<Item>> {
    ensure!(
        toolbox.landing_path().exists(),
        "no landing is under way, so there is nothing to abort"
    );
    let mut aborted = AttemptResult::new(Ending::Aborted, "a person gave up its landing");
    let item = match Intent::read(toolbox, store).await {
        Ok(Intent { ticket, result, .. }) => {
            if let Some(commit) = &result.commit {
                aborted.reason +=
                    &format!(". `git status` shows how much of commit {commit:.10} arrived");
            }
            let result = AttemptResult {
                ending: aborted.ending,
                reason: aborted.reason,
                ban: None,
                ..result
            };
            Some(store.end_attempt(&ticket, &result).await?)
        }
        Err(_) => store.end_abandoned_attempts(&aborted).await.map(|()| None)?,
    };
    if let Ok(repository) = git::open(toolbox) {
        checkout::IndexLock::clear_own(&repository);
    }
    disk::remove(&toolbox.landing_path())?;
    Ok(item)
}

pub(super) fn stuck(error: anyhow::Error) -> anyhow::Error {
    let remedy = "It goes on once that is mended, and `toolmend abort` gives it up";
    Fault::machine(format!("a landing cannot finish: {error:#}"), remedy).into()
}

impl Intent {
    pub async fn carry_out(self, toolbox: &Toolbox, store: &Store) -> Result<Item> {
        let intent = Self { result: attempt::masked(toolbox, self.result), ..self };
        disk::write_atomically(&toolbox.landing_path(), &serde_json::to_vec(&intent)?, 0o600)?;
        Failpoint::IntentRecorded.reach();
        intent.complete(toolbox, store).await.map_err(stuck)
    }

    async fn read(toolbox: &Toolbox, store: &Store) -> Result<Self> {
        let read = async {
            let mut recorded: Value = serde_json::from_slice(&fs::read(toolbox.landing_path())?)?;
            if recorded.get("ending").is_some() {
                recorded["result"] = from_first_format(&recorded, store).await?;
            }
            anyhow::Ok(serde_json::from_value(recorded)?)
        };
        read.await.context("cannot read .toolmend/landing.json")
    }

    async fn complete(&self, toolbox: &Toolbox, store: &Store) -> Result<Item> {
        let ticket = self.ticket;
        let abandon = |why: &str| AttemptResult {
            diff: self.result.diff.clone(),
            ..AttemptResult::interrupted(why)
        };
        let is_wanted = match store.begin_landing(&ticket).await {
            Err(Error::Denied(_)) => false,
            applied => applied.map(|()| true)?,
        };
        Failpoint::LandingBegun.reach();
        let result = if !is_wanted {
            abandon("the item was withdrawn or changed before its fix landed")
        } else if !self.advance.as_ref().map_or(Ok(true), |advance| advance.make(toolbox))? {
            match self.result.ending {
                Ending::RolledBack { by_person, .. } => self.retire_only(toolbox, by_person)?,
                _ => abandon("the branch moved while the fix was landing"),
            }
        } else {
            grants::change(toolbox, &self.grant, &self.revoke)?;
            let (releases, head) = (Releases::of(toolbox), self.advance.as_ref().map(|a| &*a.to));
            self.retire.iter().try_for_each(|(pack, key)| releases.mark_rolled_back(pack, key))?;
            self.publish
                .iter()
                .try_for_each(|(pack, key)| releases.publish(pack, key.as_deref(), head))?;
            Failpoint::ReleasesPublished.reach();
            self.result.clone()
        };
        let item = store.end_attempt(&ticket, &result).await?;
        Failpoint::OutcomeStored.reach();
        disk::remove(&toolbox.landing_path())?;
        Ok(item)
    }

    /// What is left of a rollback whose branch has moved: the fix's releases stop being served.
    fn retire_only(&self, toolbox: &Toolbox, by_person: bool) -> Result<AttemptResult> {
        let releases = Releases::of(toolbox);
        for (pack, key) in &self.retire {
            let is_live = releases.state(pack).live.as_ref() == Some(key);
            releases.mark_rolled_back(pack, key)?;
            if let Some((_, earlier)) = self.publish.iter().find(|to| is_live && to.0 == *pack) {
                releases.publish(pack, earlier.as_deref(), None)?;
            }
        }
        grants::change(toolbox, &self.grant, &self.revoke)?;
        Ok(AttemptResult {
            ending: Ending::RolledBack { by_person, is_reverted: false },
            reason: format!("{}. The branch moved, so revert the fix by hand", self.result.reason),
            commit: None,
            ..self.result.clone()
        })
    }
}

/// In format 1, an intent had an `ending` with an outcome and a next status.
async fn from_first_format(intent: &Value, store: &Store) -> Result<Value> {
    let mut result = intent["ending"].clone();
    let ending = if result["outcome"] == "resolved" {
        let item = store.item(serde_json::from_value(intent["ticket"]["item"].clone())?).await?;
        let hash = serde_json::from_value(result["commit"].clone())?;
        let swaps = serde_json::from_value(result["receipt"]["binaries"].clone())?;
        Ending::Landed(Fix {
            commit: Some(FixCommit { item: item.id, uuid: item.uuid, hash }),
            swaps,
            unconfirmed: None,
        })
    } else {
        let by_person = result["next"] != "Reopen";
        Ending::RolledBack { by_person, is_reverted: !intent["advance"].is_null() }
    };
    result["ending"] = json!(ending);
    Ok(result)
}

impl Advance {
    /// False if the branch is no longer where the intent found it.
    pub(super) fn make(&self, toolbox: &Toolbox) -> Result<bool> {
        let (branch, from, to): (_, Oid, Oid) =
            (&self.branch, self.from.parse()?, self.to.parse()?);
        let repository = git::open(toolbox)?;
        let on_branch = git::landing_branch(toolbox)?.as_ref() == Ok(branch);
        let tip = repository.refname_to_id(branch).ok();
        if !(on_branch && (tip == Some(from) || tip == Some(to))) {
            // After a crash the user may have gone on, with the commit or without it.
            checkout::IndexLock::clear_own(&repository);
            return Ok(tip.is_some_and(|tip| git::contains(&repository, tip, to)));
        }

        // The index is locked first, so that no commit of the user's can come in between.
        let index = checkout::IndexLock::acquire(&repository)?;
        if tip == Some(from) {
            commits::clear_stale_lock(&repository, branch);
            match repository.reference_matching(branch, to, true, from, "toolmend: land") {
                Err(moved) if moved.code() == git2::ErrorCode::Modified => return Ok(false),
                updated => drop(updated?),
            }
        }
        Failpoint::BranchMoved.reach();
        checkout::update(toolbox, &repository, &index, from, to)?;
        Failpoint::FilesUpdated.reach();
        Ok(true)
    }
}
