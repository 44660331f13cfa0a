//! The remote branch that the current one tracks, as of the last fetch.

use anyhow::Result;
use git2::Oid;
use toolmend_core::fault::Fault;

use crate::{Toolbox, git};

pub struct Tracked {
    pub remote: String,
    /// Its full name on the remote.
    pub theirs: String,
    /// The full name of this clone's copy of it.
    pub copy: String,
}

/// In commits.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Distance {
    pub ahead: usize,
    pub behind: usize,
}

impl Tracked {
    pub fn of(toolbox: &Toolbox) -> Result<Self, Fault> {
        let repository = git::open(toolbox)?;
        let own = git::landing_branch(toolbox)?
            .map_err(|why| Fault::setup(why.to_string(), "Finish that, and switch to a branch"))?;
        let text = |found: Result<git2::Buf, _>| Some(String::from_utf8_lossy(&found.ok()?).into());
        let read = || {
            Some(Self {
                remote: text(repository.branch_upstream_remote(&own))?,
                theirs: text(repository.branch_upstream_merge(&own))?,
                copy: text(repository.branch_upstream_name(&own))?,
            })
        };
        read().filter(|tracked| tracked.remote != ".").ok_or_else(|| {
            let name = own.trim_start_matches("refs/heads/");
            Fault::setup(
                format!("the branch {name} tracks no remote branch"),
                format!("Switch to the team's branch, or run `git push -u origin {name}`"),
            )
        })
    }

    /// Such as `origin/main`.
    pub fn name(&self) -> &str {
        self.copy.trim_start_matches("refs/remotes/")
    }

    pub fn tip(&self, toolbox: &Toolbox) -> Result<Oid> {
        Ok(git::open(toolbox)?.refname_to_id(&self.copy)?)
    }

    pub fn distance(&self, toolbox: &Toolbox) -> Result<Distance> {
        let (head, tip) = (git::head(toolbox)?, self.tip(toolbox)?);
        let (ahead, behind) = git::open(toolbox)?.graph_ahead_behind(head, tip)?;
        Ok(Distance { ahead, behind })
    }

    pub fn check_is_not_ahead(&self, toolbox: &Toolbox) -> Result<(), Fault> {
        match self.distance(toolbox)?.ahead {
            0 => Ok(()),
            _ => Err(Fault::setup(
                format!("this clone has commits that {} lacks", self.name()),
                "Push them, or move them to another branch",
            )),
        }
    }
}
