//! The repair lock. Whoever holds it may attempt, land and roll back, and first mends
//! whatever its last holder left unfinished.

use anyhow::Result;
use git2::Oid;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::settings::Settings;
use toolmend_store::{Allowance, Ending, Item, Kind, Micros, Outcome, Status, Store};

use crate::git;
use crate::land::message::Trailers;

pub(crate) const LOCK: &str = "repair.lock";

/// How far back a merged fix is looked for.
const SEARCHED_COMMITS: usize = 2000;

pub fn allowance(settings: &Settings, item: &Item) -> Allowance {
    let budget = &settings.budget;
    let usual =
        Micros::from_usd(if item.kind == Kind::Bug { budget.bug_usd } else { budget.feature_usd });
    Allowance {
        item: Micros(usual.0 + item.extra_micros.0),
        daily: Micros::from_usd(budget.daily_usd),
    }
}

pub struct Repairs {
    pub(crate) toolbox: Toolbox,
    pub(crate) store: Store,
    _lock: FileLock,
}

impl Repairs {
    pub async fn begin(toolbox: &Toolbox, store: &Store) -> Result<Self> {
        Self::holding(FileLock::acquire(&toolbox.data(LOCK)).await?, toolbox, store).await
    }

    async fn holding(lock: FileLock, toolbox: &Toolbox, store: &Store) -> Result<Self> {
        let repairs = Self { toolbox: toolbox.clone(), store: store.clone(), _lock: lock };
        repairs.finish_landing().await?;
        store.end_abandoned_attempts().await?;
        Ok(repairs)
    }

    pub fn are_under_way(toolbox: &Toolbox) -> bool {
        !matches!(FileLock::try_acquire(&toolbox.data(LOCK)), Ok(Some(_)))
    }

    /// Mends what a process that died left behind, if there is any such thing.
    pub async fn recover(toolbox: &Toolbox, store: &Store) -> Result<()> {
        let unfinished =
            toolbox.landing_path().exists() || !store.running_attempts().await?.is_empty();
        if unfinished && let Some(lock) = FileLock::try_acquire(&toolbox.data(LOCK))? {
            Self::holding(lock, toolbox, store).await?;
        }
        Ok(())
    }

    /// HEAD, which the watcher follows in order to call [`Self::resolve_merged`].
    pub fn head(toolbox: &Toolbox) -> Option<String> {
        git::head(toolbox).ok().map(|commit| commit.to_string())
    }

    /// Resolves the items whose trailer has reached HEAD by any route.
    pub async fn resolve_merged(&self) -> Result<()> {
        let waiting = self.store.unfinished().await?;
        if waiting.is_empty() {
            return Ok(());
        }
        for (uuid, commit, written_at) in self.fix_commits()? {
            let Some(item) = waiting.iter().find(|item| item.uuid == uuid) else { continue };
            let item = self.store.item(item.id).await?;
            let attempts = self.store.attempts(item.id).await?;
            let landed_here = attempts.iter().any(|attempt| {
                attempt.outcome == Some(Outcome::Resolved)
                    && attempt.git_commit == Some(commit.to_string())
            });
            // An earlier fix says nothing about an item that was reopened after it.
            let is_old =
                landed_here || item.reopened_at.is_some_and(|reopened| written_at < reopened);
            if !is_old && item.status != Status::Resolved {
                let ticket = self.store.begin_attempt(&item, "git").await?;
                let mut ending = Ending::new(
                    Outcome::Resolved,
                    format!("its fix reached HEAD in commit {commit:.10}"),
                );
                ending.counts = false;
                ending.commit = Some(commit.to_string());
                if let Some(held) =
                    attempts.iter().rfind(|attempt| attempt.outcome == Some(Outcome::Held))
                {
                    (ending.approach, ending.diff) = (held.approach.clone(), held.diff.clone());
                    ending.receipt.clone_from(&held.receipt);
                }
                build::rebuild(&self.toolbox, |_| true, &Silent).await?;
                self.store.end_attempt(&ticket, &ending).await?;
                tracing::info!("{}: {}", item.id, ending.reason);
            }
        }
        Ok(())
    }

    /// The UUID, commit and author's time of each recent trailer, newest first.
    fn fix_commits(&self) -> Result<Vec<(String, Oid, i64)>> {
        let repository = self.toolbox.repository()?;
        let mut history = repository.revwalk()?;
        history.push_head()?;
        let mut found = Vec::new();
        for id in history.take(SEARCHED_COMMITS) {
            let commit = repository.find_commit(id?)?;
            let (message, written_at) =
                (String::from_utf8_lossy(commit.message_bytes()), commit.author().when().seconds());
            found.extend(
                Trailers(&message)
                    .items()
                    .iter()
                    .map(|(_, uuid)| ((*uuid).to_owned(), commit.id(), written_at)),
            );
        }
        Ok(found)
    }
}
