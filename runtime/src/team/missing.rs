//! Why this machine does not have the fix of an item that is resolved for its team.

use std::fmt;

use toolmend_core::fault::Fault;
use toolmend_core::fix::Fix;
use toolmend_core::item::Item;
use toolmend_languages::pack;

use super::{Following, Tracked};
use crate::release::Releases;
use crate::served::ServedNow;
use crate::{Lock, Toolbox, git};

/// How far two machines' clocks may differ.
const CLOCK_SLACK_SECONDS: i64 = 30;

#[derive(Debug, PartialEq)]
pub enum Missing {
    NotYet,
    Grant,
    /// With the remedy.
    Stuck(String),
    /// Its call is wrong here, where the pack is not the team's.
    OwnChanges(Fault),
    /// It was reverted or overwritten, and nobody has noticed.
    Lost,
}

impl Missing {
    /// `None` if it is served, or the item has no fix.
    pub fn of(toolbox: &Toolbox, item: &Item) -> Option<Self> {
        let (fix, following) = (item.fix.as_ref()?, Following::read(toolbox));
        let state = Releases::of(toolbox).state(item.pack().unwrap_or_default());
        if fix.commit.as_ref().is_some_and(|it| following.wanted(toolbox).contains_key(&it.uuid)) {
            return Some(Self::Grant);
        }
        // Another item's fix may be older than this item.
        let is_own = fix.commit.as_ref().is_none_or(|commit| commit.item == item.id);
        let served =
            ServedNow::read(toolbox, if is_own { std::slice::from_ref(item) } else { &[] });
        if served.absence(item, fix).is_none() {
            let is_doubted =
                state.live.is_some() && following.doubted.get(&item.uuid) == state.live.as_ref();
            return is_doubted
                .then(|| check_is_teams(toolbox, item).err())
                .flatten()
                .map(Self::OwnChanges);
        }
        let follows = toolbox.config().settings.follow;
        Some(match following.problem.clone().filter(|_| follows) {
            Some(problem) => Self::Stuck(problem),
            None if toolbox.is_locked(Lock::Build) => Self::NotYet,
            None if state.clone().any_problem().is_some() => {
                Self::Stuck("its pack fails here. `toolmend status` says why".into())
            }
            None if would_have_come(toolbox, item, fix, &following, state.head) => Self::Lost,
            None => Self::NotYet,
        })
    }
}

/// `built_at` is the commit that the pack was last built from.
fn would_have_come(
    toolbox: &Toolbox,
    item: &Item,
    fix: &Fix,
    following: &Following,
    built_at: Option<String>,
) -> bool {
    let (Ok(repository), Ok(head)) = (git::open(toolbox), git::head(toolbox)) else { return false };
    let commit = fix.commit.as_ref().and_then(|commit| commit.hash.parse().ok());
    let is_in_history = commit.is_some_and(|commit| git::contains(&repository, head, commit));
    let has_fetched_since = following.tried_at > item.updated_at + CLOCK_SLACK_SECONDS;
    built_at == Some(head.to_string())
        && (is_in_history || has_fetched_since && following.problem.is_none())
}

impl fmt::Display for Missing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotYet => formatter.write_str("it is fixed for the team, and not here yet"),
            Self::Grant => formatter.write_str(
                "its fix needs a grant on this machine. A person can run `toolmend follow`",
            ),
            Self::Stuck(problem) => {
                write!(formatter, "its fix cannot be served here, since {problem}")
            }
            Self::OwnChanges(fault) => {
                write!(formatter, "its call is still wrong here, but {fault}")
            }
            Self::Lost => formatter
                .write_str("the branch no longer has its fix. Report it again to reopen it"),
        }
    }
}

/// Whether a call that goes wrong here speaks against the team's fix of this item.
pub fn has_had_fix(toolbox: &Toolbox, item: &Item) -> bool {
    item.fix.is_none()
        || matches!(Missing::of(toolbox, item), None | Some(Missing::Lost))
            && check_is_teams(toolbox, item).is_ok()
}

/// A team's item is judged by the team's code. A change that only this clone has must not decide it.
pub fn check_is_teams(toolbox: &Toolbox, item: &Item) -> Result<(), Fault> {
    let Some(name) = item.pack() else { return Ok(()) };
    let (folder, folders) = (pack::folder_of(name), toolbox.folders());
    let (repository, head, real) =
        (git::open(toolbox)?, git::head(toolbox)?, folders.real(&folder));
    if !real.is_empty() && !git::has_file(&repository, head, &real) {
        let problem = format!("the {name} pack is not on this clone's branch");
        return Err(Fault::setup(problem, "Commit and push it where it was reported"));
    }
    let shared =
        pack::EDITABLE.iter().filter(|top| **top != pack::PACKS).map(|top| top.to_string());
    let dirty = git::uncommitted(toolbox, &Vec::from_iter(shared.chain([folder])))?.join(", ");
    if !dirty.is_empty() {
        return Err(Fault::setup(
            format!("this clone has uncommitted edits in {}", folders.in_words(&dirty)),
            "Commit and push them, or stash them",
        ));
    }
    match toolbox.config().settings.follow {
        true => Tracked::of(toolbox)?.check_is_not_ahead(toolbox),
        false => Ok(()),
    }
}
