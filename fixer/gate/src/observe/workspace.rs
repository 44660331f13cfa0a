//! Makes a reported call in its reporter's workspace, on both releases.

use std::time::Duration;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::request::Grants;
use toolmend_core::sighting::fail_alike;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Access, Outcome, RealWorkspace};

use crate::rules::calls::Replies;
use crate::rules::reported::{Finding, weigh};

/// How often the calls are made while files change under them.
const ROUNDS: usize = 3;

/// A call that is known to hang is not waited for in full again.
const KNOWN_HANG: Duration = Duration::from_secs(5);

/// One reported call, and the releases to make it on.
pub struct Comparison<'a> {
    pub toolbox: &'a Toolbox,
    pub old: Option<&'a Release>,
    pub new: &'a Release,
    pub case: &'a Case,
    /// What the live release replied there.
    pub known: Option<&'a Reply>,
}

impl Comparison<'_> {
    /// A release that fails where it cannot write is tried in a copy. One that seems to miss the
    /// network is unconfirmed.
    pub async fn run(&self, workspace: &RealWorkspace) -> Result<Finding, Fault> {
        let mut seen = self.steadily(workspace).await?;
        let copy = workspace.copied(self.toolbox, &self.new.pack, self.case);
        if let (Ok(replies), Some(copy)) = (&seen, copy)
            && matches!(weigh(replies, false), Finding::Wrong | Finding::Fails)
            && has_got_further(replies)
        {
            seen = self.steadily(&copy).await?;
        }
        let replies = match seen {
            Ok(replies) => replies,
            Err(why) => return Ok(Finding::Unconfirmed(why)),
        };
        let (found, pack) = (weigh(&replies, false), self.new.pack.clone());
        let Grants { network, sockets, .. } = self.toolbox.config().settings.pack(&pack).grants();
        let last = &replies.after[replies.after.len() - 1];
        let may_be_offline = matches!(last.kind, ReplyKind::Upstream | ReplyKind::Unmarked);
        Ok(match (&found, workspace.access) {
            (Finding::Wrong, Access::Online) if last.kind == ReplyKind::Upstream => {
                Finding::Unconfirmed(Unconfirmed::NotShown {})
            }
            (Finding::Wrong | Finding::Fails, Access::ReadOnly | Access::Copy)
                if network && may_be_offline && has_got_further(&replies) =>
            {
                Finding::Unconfirmed(Unconfirmed::NeedsNetwork { pack })
            }
            (Finding::Wrong | Finding::Fails, _)
                if sockets && may_be_offline && has_got_further(&replies) =>
            {
                Finding::Unconfirmed(Unconfirmed::NeedsSockets {})
            }
            _ => found,
        })
    }

    /// A round counts if no file changed during it. Otherwise all rounds must end alike.
    async fn steadily(&self, workspace: &RealWorkspace) -> Result<Outcome<Replies>, Fault> {
        let stamp = || workspace.stamp(self.toolbox, &self.new.pack, self.case);
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let (before, round) = (stamp().await?, self.round(workspace).await?);
            match round {
                Ok(replies) if before != stamp().await? => rounds.push(replies),
                quiet => return Ok(quiet),
            }
        }
        Ok(match end_alike(&rounds) {
            true => Ok(rounds.remove(0)),
            false => Err(Unconfirmed::Changing {}),
        })
    }

    /// The old release goes first and last, so that no change of the files passes for a fix.
    async fn round(&self, workspace: &RealWorkspace) -> Result<Outcome<Replies>, Fault> {
        let mut replies =
            Replies { case: self.case.clone(), before: Vec::new(), after: Vec::new() };
        for is_new in [false, true, true, false] {
            let release = if is_new { Some(self.new) } else { self.old };
            let has_hung = !is_new && self.known.is_some_and(|known| known.timed_out);
            let reply = match release.filter(|release| release.offers(&self.case.tool)) {
                Some(release) => {
                    let deadline = has_hung.then_some(KNOWN_HANG);
                    workspace.call(self.toolbox, release, self.case, deadline).await?
                }
                None => Ok(Reply::new(ReplyKind::Defect, "there is no such tool")),
            };
            match (reply, is_new) {
                (Ok(reply), false) => replies.before.push(reply),
                (Ok(reply), true) => replies.after.push(reply),
                // The old release has just started there.
                (Err(Unconfirmed::DoesNotStart {}), true) if self.old.is_some() => {
                    replies.after.push(Reply::new(ReplyKind::Defect, "it does not start"));
                }
                (Err(why), _) => return Ok(Err(why)),
            }
            if is_new && weigh(&replies, false) == Finding::Wrong {
                return Ok(Ok(replies));
            }
        }
        let [first, last] =
            [0, 1].map(|at| (self.case.accepts(&replies.before[at]), replies.before[at].kind));
        Ok(if first == last { Ok(replies) } else { Err(Unconfirmed::Changing {}) })
    }
}

/// Whether the new release does something that the old one did not.
fn has_got_further(Replies { before, after, .. }: &Replies) -> bool {
    let (old, new) = (&before[0], &after[after.len() - 1]);
    if old.is_error() { !fail_alike(old, new) } else { !old.agrees_with(new) }
}

/// A fix is not blamed for an answer that depends on the moment.
fn end_alike(rounds: &[Replies]) -> bool {
    let (first, found) = (&rounds[0], weigh(&rounds[0], false));
    let is_same = |round: &Replies| {
        let (ours, theirs) = (&first.before[0], &round.before[0]);
        found == Finding::Cured || ours.agrees_with(theirs) || fail_alike(ours, theirs)
    };
    rounds.iter().all(|round| weigh(round, false) == found && is_same(round))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::calls::tests::replies;

    #[test]
    fn rounds_in_a_changing_workspace_count_only_if_they_end_alike() {
        for (stories, count) in [
            (["3 3 > 4 4", "2 5 > 4 4"], true),
            (["3 3 > 4 4", "3 > 3"], false),
            (["3 > 5", "3 > 5"], true),
            (["3 > 5", "6 > 8"], false),
        ] {
            let rounds = stories.map(|story| replies(json!({"tool": "t", "expected": "4"}), story));
            assert_eq!(end_alike(&rounds), count, "{stories:?}");
        }
    }
}
