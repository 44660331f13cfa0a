//! A decision on the page. It is the terminal's own, and applies only to what the page showed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use toolmend_core::attempt::{Attempt, last_held};
use toolmend_core::item::{Event, Item};
use toolmend_core::money::Micros;
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, Status, digest};

use super::{Page, PageError};
use crate::arguments::dollars;
use crate::commands::App;

/// A decision that ends within this time is never seen under way.
const QUICK: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Approve,
    Retry,
    Reject,
    Rollback,
}

#[derive(Deserialize)]
pub struct Decision {
    id: ItemId,
    version: String,
    choice: Choice,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    budget: String,
}

/// An item and its attempts, read together.
pub struct Shown {
    pub item: Item,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone)]
pub enum DecisionState {
    UnderWay(Choice),
    /// It is shown for as long as the item stays at this version.
    Failed {
        problem: String,
        version: String,
    },
}

#[derive(Default)]
pub struct Decisions(Mutex<BTreeMap<ItemId, DecisionState>>);

impl Shown {
    pub async fn read(app: &App, id: ItemId) -> Result<Self> {
        let item = app.standing.check_fix(app.store.item(id).await?).await?;
        Ok(Self { item, attempts: app.store.attempts(id).await? })
    }

    /// Changes with anything that a decision rests on.
    pub fn version(&self) -> String {
        let (item, latest) = (&self.item, self.attempts.last().map(|it| (it.id, it.outcome)));
        let state = (&item.uuid, item.seen(), &item.fix, item.extra_micros, latest);
        format!("{:.16}", digest([format!("{state:?}")]))
    }

    pub fn held(&self) -> Option<&Attempt> {
        last_held(&self.attempts).filter(|_| self.item.status == Status::NeedsReview)
    }

    pub fn choices(&self) -> Vec<Choice> {
        let item = &self.item;
        let commit = item.fix.as_ref().and_then(|fix| fix.commit.as_ref());
        match item.status {
            _ if item.landing => vec![],
            Status::Resolved if commit.is_some_and(|it| it.item == item.id) => {
                vec![Choice::Rollback]
            }
            Status::Resolved => vec![],
            Status::Rejected => vec![Choice::Retry],
            Status::NeedsReview if self.held().is_some() => {
                vec![Choice::Approve, Choice::Retry, Choice::Reject]
            }
            Status::NeedsReview | Status::Stalled => vec![Choice::Retry, Choice::Reject],
            _ if item.needs_person() => vec![Choice::Approve, Choice::Reject],
            _ => vec![Choice::Reject],
        }
    }

    pub fn upgrade(&self) -> Option<&Upgrade> {
        Upgrade::of(self.held()?)
    }

    /// Each way checks again, under its lock or in its transaction, that this is still so.
    async fn carry_out(&self, app: &App, choice: Choice, reason: &str, more: Micros) -> Result<()> {
        let (id, seen) = (self.item.id, Some(self.item.seen()));
        match (choice, self.held()) {
            (Choice::Approve, Some(held)) => app.land(held).await.map(drop),
            (Choice::Approve, None) => app.decide(id, Event::Approved { seen }).await.map(drop),
            (Choice::Retry, _) => app.decide(id, Event::Retried { more, seen }).await.map(drop),
            (Choice::Reject, _) => {
                app.reject(id, Some(reason).filter(|it| !it.is_empty()), seen).await
            }
            (Choice::Rollback, _) => app.rollback(id, self.item.fix.as_ref()).await,
        }
    }
}

impl Decisions {
    pub fn state(&self, id: ItemId) -> Option<DecisionState> {
        self.lock().get(&id).cloned()
    }

    pub fn are_under_way(&self) -> bool {
        self.lock().values().any(|it| matches!(it, DecisionState::UnderWay(_)))
    }

    /// False if another decision on the item is under way.
    fn begin(&self, id: ItemId, choice: Choice) -> bool {
        let mut all = self.lock();
        let is_free = !matches!(all.get(&id), Some(DecisionState::UnderWay(_)));
        is_free.then(|| all.insert(id, DecisionState::UnderWay(choice))).is_some()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<ItemId, DecisionState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn decide(
    State(page): State<Arc<Page>>,
    Json(decision): Json<Decision>,
) -> Result<StatusCode, PageError> {
    let Decision { id, version, choice, reason, budget } = decision;
    let more = if budget.trim().is_empty() { Ok(0.0) } else { dollars(budget.trim()) };
    let more = Micros::from_usd(more.map_err(|why| PageError(StatusCode::BAD_REQUEST, why))?);
    let shown = Shown::read(&page.app, id).await?;
    if shown.version() != version
        || !shown.choices().contains(&choice)
        || !page.decisions.begin(id, choice)
    {
        let words = format!("{id} has changed since this page showed it, so nothing was done.");
        return Err(PageError(StatusCode::CONFLICT, words));
    }

    // The gate blocks its thread, and goes on if the browser leaves.
    let app = page.app.clone();
    let work = crate::on_own_thread(move || async move {
        shown.carry_out(&app, choice, reason.trim(), more).await
    });
    let ended = tokio::spawn(async move {
        let ended = tokio::task::spawn_blocking(|| work.join().ok()).await.ok().flatten();
        match ended.unwrap_or_else(|| Err(anyhow::anyhow!("toolmend crashed. See its terminal"))) {
            Ok(()) => page.decisions.lock().remove(&id),
            Err(error) => {
                let version = Shown::read(&page.app, id).await.map_or(version, |now| now.version());
                let problem = format!("{error:#}");
                page.decisions.lock().insert(id, DecisionState::Failed { problem, version })
            }
        };
    });
    let _ = tokio::time::timeout(QUICK, ended).await;
    Ok(StatusCode::ACCEPTED)
}
