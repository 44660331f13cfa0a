//! Where this machine stands with its team, for `status`, `doctor` and the page.

use anyhow::Result;
use serde::Serialize;
use toolmend_core::text::one_line;
use toolmend_runtime::team::{Distance, Following, Tracked, grants_in_words};
use toolmend_store::{Error, Teammate};

use crate::commands::App;

#[derive(Default, Serialize)]
pub struct TeamStatus {
    pub store: Option<StoreStatus>,
    pub branch: Option<BranchStatus>,
}

#[derive(Serialize)]
pub struct StoreStatus {
    address: Option<String>,
    person: String,
    /// Why it is away.
    pub problem: Option<String>,
    watching: Vec<String>,
    fixers: Vec<String>,
    unsent: i64,
    unmoved: i64,
}

/// As of the last fetch.
#[derive(Serialize)]
pub struct BranchStatus {
    name: Option<String>,
    ahead: usize,
    behind: usize,
    /// Why it cannot be followed.
    problem: Option<String>,
    /// What `toolmend follow` would ask about.
    waiting: Vec<String>,
}

/// One line about the team, and whether all is well.
#[derive(Serialize)]
pub struct Line {
    pub label: &'static str,
    pub text: String,
    pub is_well: bool,
}

impl App {
    /// `None` for a toolbox that has nothing of a team.
    pub(in crate::commands) async fn team_status(&self) -> Result<Option<TeamStatus>> {
        let store = if self.store.is_shared() { Some(self.store_status().await?) } else { None };
        let branch = self.toolbox.config().settings.follow.then(|| self.branch_status());
        Ok((store.is_some() || branch.is_some()).then_some(TeamStatus { store, branch }))
    }

    async fn store_status(&self) -> Result<StoreStatus> {
        let (teammates, problem) = match self.store.teammates().await {
            Err(Error::Away(fault)) => (Vec::new(), Some(fault.to_string())),
            found => (found?, None),
        };
        let people = |counts: fn(&&Teammate) -> bool| {
            teammates.iter().filter(counts).map(|it| it.person.clone()).collect()
        };
        Ok(StoreStatus {
            address: self.store.team_address(),
            person: self.store.person().unwrap_or_default().to_owned(),
            problem,
            watching: people(|_| true),
            fixers: people(|it| it.can_repair),
            unsent: self.store.unsent_count().await?,
            unmoved: self.store.unmoved_count().await?,
        })
    }

    fn branch_status(&self) -> BranchStatus {
        let (toolbox, following) = (&self.toolbox, Following::read(&self.toolbox));
        let (tracked, wanted) = (Tracked::of(toolbox), following.wanted(toolbox));
        let distance = tracked.as_ref().ok().and_then(|it| it.distance(toolbox).ok());
        let Distance { ahead, behind } = distance.unwrap_or_default();
        // A person may have pulled since.
        let mut waiting = if behind > 0 { following.concerns.clone() } else { Vec::new() };
        waiting.extend(wanted.values().flat_map(grants_in_words));
        let problem = following
            .problem
            .filter(|_| following.concerns.is_empty() && (behind > 0 || following.is_unreachable));
        BranchStatus {
            name: tracked.as_ref().ok().map(|it| it.name().to_owned()),
            problem: tracked.err().map(|fault| fault.to_string()).or(problem),
            ahead,
            behind,
            waiting,
        }
    }
}

impl TeamStatus {
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::from_iter(self.store.iter().flat_map(StoreStatus::lines));
        lines.extend(self.branch.iter().flat_map(BranchStatus::lines));
        lines
    }
}

impl Line {
    fn new(label: &'static str, is_well: bool, text: impl AsRef<str>) -> Self {
        Self { label, text: one_line(text.as_ref(), 2500), is_well }
    }
}

impl StoreStatus {
    fn lines(&self) -> Vec<Line> {
        let Self { person, unsent, unmoved, .. } = self;
        let list =
            |people: &[String]| if people.is_empty() { "nobody".into() } else { people.join(", ") };
        let mut lines = match &self.problem {
            Some(problem) => vec![Line::new("Store", false, problem)],
            None => vec![
                Line::new(
                    "Store",
                    true,
                    format!("{}, as {person}", self.address.as_deref().unwrap_or_default()),
                ),
                Line::new(
                    "Team",
                    true,
                    format!(
                        "watching: {}; able to repair: {}",
                        list(&self.watching),
                        list(&self.fixers)
                    ),
                ),
            ],
        };
        let outbox = format!("reports kept here until the store is back: {unsent}");
        lines.extend((*unsent > 0).then(|| Line::new("Outbox", false, outbox)));
        let own = format!(
            "items that only this machine has: {unmoved}. `toolmend store move` shares them"
        );
        lines.extend((*unmoved > 0).then(|| Line::new("Unmoved", false, own)));
        lines
    }
}

impl BranchStatus {
    fn lines(&self) -> Vec<Line> {
        let name = self.name.as_deref().unwrap_or_default();
        let state = match (&self.problem, self.ahead, self.behind) {
            (Some(problem), _, 0) => format!("cannot follow: {problem}"),
            (Some(problem), _, behind) => format!("{behind} behind, and cannot follow: {problem}"),
            (None, 0, 0) => format!("level with {name}"),
            (None, 0, behind) => format!("{behind} behind {name}; `toolmend follow` catches up"),
            (None, ahead, 0) => {
                format!("{ahead} ahead of {name}, so no fix is made here until you push")
            }
            (None, ahead, behind) => format!(
                "diverged from {name}: {ahead} ahead and {behind} behind. Run `git pull --rebase`, then `git push`"
            ),
        };
        let is_well = self.problem.is_none() && self.ahead + self.behind == 0;
        let waiting =
            |change| Line::new("Waiting", false, format!("{change}. `toolmend follow` asks you"));
        [Line::new("Branch", is_well, state)]
            .into_iter()
            .chain(self.waiting.iter().map(waiting))
            .collect()
    }
}
