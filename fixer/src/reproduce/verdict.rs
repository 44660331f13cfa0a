//! Whether the live release's replies in some place show a report's fault. It runs nothing.

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::fail_alike;
use toolmend_core::unconfirmed::Unconfirmed;

/// What a pack has when it is served, and lacks in the sandbox.
#[derive(Default, Clone, Copy)]
pub struct Needs {
    /// A `read` or `write` grant, or data of its own.
    pub files: bool,
    pub sockets: bool,
    pub network: bool,
    pub may_go_online: bool,
}

/// What is known of a call besides its replies.
pub struct Report<'a> {
    pub kind: ItemKind,
    pub case: &'a Case,
    /// The failure that its reporter met, if the journal had it.
    pub failure: Option<&'a Reply>,
    /// Whether it is known to have failed at all.
    pub has_failed: bool,
    pub has_fix: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Right,
    /// The call is binding there.
    Shown,
    /// The place may be the cause. A fix that passes there is proved all the same.
    Doubtful(Unconfirmed),
    Unshown(Unconfirmed),
    MissesNetwork,
}

/// Whether two replies say the same. `vary` allows for times and hashes.
pub fn are_alike(one: &Reply, other: &Reply, vary: bool) -> bool {
    match one.is_defect() {
        true => fail_alike(one, other),
        false => one.agrees_with(other) || (vary && one.resembles(other)),
    }
}

impl Report<'_> {
    pub fn recurs_in(&self, reply: &Reply) -> bool {
        self.failure.is_some_and(|known| fail_alike(known, reply))
    }

    /// Whether the sandbox shows the call all that it would find outside. A pack that marks no
    /// errors does not say when it misses the network.
    pub fn is_self_contained(&self, reply: &Reply, needs: Needs) -> bool {
        let may_be_offline = matches!(reply.kind, ReplyKind::Upstream | ReplyKind::Unmarked)
            || (needs.may_go_online && reply.kind == ReplyKind::Answer);
        let misses_network = needs.network && may_be_offline && self.case.http.is_empty();
        self.case.brings_world() || !(needs.files || needs.sockets || misses_network)
    }

    pub fn is_right(&self, [reply, again]: [&Reply; 2]) -> bool {
        let is_cured = |reply: &Reply| match self.case.states_answer() {
            true => self.case.accepts(reply),
            // After a fix, or a crash, a deliberate error may be the cure.
            false if self.has_fix || self.failure.is_none_or(Reply::is_defect) => {
                self.has_failed && self.case.accepts(reply) && !self.recurs_in(reply)
            }
            false => !reply.is_error(),
        };
        self.kind != ItemKind::Improvement
            && is_cured(reply)
            && is_cured(again)
            && (reply.resembles(again) || !self.case.states_answer())
    }

    /// With no check, a steady answer has to change.
    fn is_open_question(&self, [reply, again]: [&Reply; 2]) -> bool {
        self.kind == ItemKind::Bug
            && !self.case.states_answer()
            && (reply == again || reply.is_defect())
    }

    pub fn in_sandbox(&self, replies @ [reply, _]: [&Reply; 2]) -> Verdict {
        match reply.kind {
            _ if self.is_right(replies) => Verdict::Right,
            ReplyKind::Upstream => Verdict::Doubtful(Unconfirmed::NotShown {}),
            _ if !self.case.accepts(reply) || self.is_open_question(replies) => Verdict::Shown,
            _ => Verdict::Doubtful(Unconfirmed::NoCheck {}),
        }
    }

    /// `is_portable` says that the sandbox replied the same, so that the workspace had no say.
    pub fn in_workspace(
        &self,
        replies @ [reply, again]: [&Reply; 2],
        is_portable: bool,
        needs: Needs,
    ) -> Verdict {
        let (has_check, not_shown) = (self.case.states_answer(), Unconfirmed::NotShown {});
        // With its file gone, a crash turns into an error too.
        let is_cure_known = has_check || self.has_fix || !reply.is_error() || !is_portable;
        if self.is_right(replies) && is_cure_known {
            return Verdict::Right;
        } else if self.case.accepts(reply) != self.case.accepts(again) && reply.kind == again.kind {
            return Verdict::Doubtful(Unconfirmed::Changing {});
        }
        let may_be_offline = needs.network && self.case.http.is_empty();
        match reply.kind {
            ReplyKind::Upstream if may_be_offline => Verdict::MissesNetwork,
            ReplyKind::Unmarked if may_be_offline && is_portable => Verdict::MissesNetwork,
            ReplyKind::Answer if may_be_offline && is_portable && needs.may_go_online => {
                Verdict::MissesNetwork
            }
            ReplyKind::Answer if !self.case.accepts(reply) || self.is_open_question(replies) => {
                Verdict::Shown
            }
            ReplyKind::Answer => Verdict::Doubtful(Unconfirmed::NoCheck {}),
            _ if self.recurs_in(reply) => Verdict::Shown,
            _ if needs.sockets && !reply.is_defect() => {
                Verdict::Unshown(Unconfirmed::NeedsSockets {})
            }
            ReplyKind::Upstream => Verdict::Unshown(not_shown),
            _ if self.failure.is_none()
                && (reply.is_defect() || self.case.error || !is_portable) =>
            {
                Verdict::Shown
            }
            _ if has_check => Verdict::Doubtful(not_shown),
            _ => Verdict::Unshown(not_shown),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `!` starts a crash, `%` an unmarked error and `~` an upstream one.
    fn reply(text: &str) -> Reply {
        let kind = match text.chars().next() {
            Some('!') => ReplyKind::Defect,
            Some('%') => ReplyKind::Unmarked,
            Some('~') => ReplyKind::Upstream,
            _ => ReplyKind::Answer,
        };
        Reply::new(kind, text)
    }

    fn with<T>(mut case: Value, failure: &str, judge: impl Fn(&Report) -> T) -> T {
        case["tool"] = "t".into();
        let (case, failure) =
            (serde_json::from_value(case).unwrap(), Some(reply(failure)).filter(Reply::is_error));
        let (kind, has_failed) = (ItemKind::Bug, failure.is_some());
        judge(&Report { kind, case: &case, failure: failure.as_ref(), has_failed, has_fix: false })
    }

    #[test]
    fn a_call_is_self_contained_by_its_own_world_or_by_its_packs_lack_of_needs() {
        let files = Needs { files: true, ..Needs::default() };
        let network = Needs { network: true, ..Needs::default() };
        for (case, needs, text, expected) in [
            (json!({}), Needs::default(), "%no", true),
            (json!({}), files, "4", false),
            (json!({}), files, "!crash", false),
            (json!({}), network, "4", true),
            (json!({}), network, "%no", false),
            (json!({"http": [{}]}), network, "~no", true),
            (json!({"files": {"a": ""}}), files, "%no", true),
            (json!({"calls": [{"tool": "t"}]}), files, "%no", true),
        ] {
            let found =
                with(case.clone(), "", |report| report.is_self_contained(&reply(text), needs));
            assert_eq!(found, expected, "{case}: {text}");
        }
    }

    #[test]
    fn a_workspace_shows_a_fault_only_as_its_reporter_met_it() {
        let (stated, bare) = (json!({"expected": "4"}), json!({}));
        let (files, not_shown) =
            (Needs { files: true, ..Needs::default() }, Unconfirmed::NotShown {});
        let network = Needs { network: true, ..files };
        for (case, failure, here, is_portable, needs, verdict) in [
            (&stated, "", "3", false, files, Verdict::Shown),
            (&stated, "", "4", false, files, Verdict::Right),
            (&stated, "", "%bad row", false, files, Verdict::Shown),
            (&stated, "", "%no file", true, files, Verdict::Doubtful(not_shown.clone())),
            (&stated, "", "~offline", true, network, Verdict::MissesNetwork),
            (&bare, "%bad row", "%bad row", false, network, Verdict::Shown),
            (&bare, "%fetch failed", "%fetch failed", true, network, Verdict::MissesNetwork),
            (&bare, "%bad row", "%no file", true, files, Verdict::Unshown(not_shown.clone())),
            (&bare, "!bad row", "%no file", true, files, Verdict::Unshown(not_shown.clone())),
            (&bare, "!bad row", "!no file", true, files, Verdict::Unshown(not_shown)),
            (&bare, "%bad row", "3", false, files, Verdict::Right),
            (&bare, "", "3", false, files, Verdict::Shown),
        ] {
            let here = &reply(here);
            let found =
                with(case.clone(), failure, |it| it.in_workspace([here, here], is_portable, needs));
            assert_eq!(found, verdict, "{case} after {failure:?}: {here}");
        }
    }
}
