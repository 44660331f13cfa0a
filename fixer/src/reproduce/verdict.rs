//! Whether the live release's replies in some place show a report's fault. It runs nothing.

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::{AnswerHash, fail_alike};
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_runtime::triage::sounds_offline;

/// What a pack has when it is served, and lacks in the sandbox.
#[derive(Default, Clone, Copy)]
pub struct Needs {
    /// A `read` or `write` grant, or data of its own.
    pub files: bool,
    pub sockets: bool,
    pub network: bool,
    pub may_go_online: bool,
    pub only_reads: bool,
}

/// What is known of a call besides its replies.
pub struct Report<'a> {
    pub kind: ItemKind,
    pub case: &'a Case,
    /// The failure that its reporter met, if the journal had it.
    pub failure: Option<&'a Reply>,
    /// The answer that they got from this very release, if the journal had it.
    pub answer: Option<&'a AnswerHash>,
    pub have_files_changed: bool,
    /// Whether it is known to have failed at all.
    pub has_failed: bool,
    pub has_fix: bool,
}

/// What a workspace had to do with its replies.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    /// The call names no file, and the sandbox replied the same.
    None,
    Reads,
    /// The reporter's own call may have changed what a replay finds.
    MayWrite,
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
    match one.is_defect() || one.withheld.is_some() {
        true => fail_alike(one, other),
        false => one.agrees_with(other) || (vary && one.resembles(other)),
    }
}

impl Report<'_> {
    pub fn recurs_in(&self, reply: &Reply) -> bool {
        self.failure.is_some_and(|known| fail_alike(known, reply))
    }

    /// Whether its reporter was answered otherwise. Times differ too, so numbers may not count.
    fn is_other_answer(&self, [reply, again]: [&Reply; 2], numbers_count: bool) -> bool {
        let numbers_count = numbers_count && reply.agrees_with(again);
        self.answer.is_some_and(|known| {
            reply.is_error() || (reply.resembles(again) && !known.is_of(&reply.text, numbers_count))
        })
    }

    /// A pack that marks no errors does not say when it misses the network, and may even answer.
    fn may_miss_network(&self, replies @ [reply, _]: [&Reply; 2], needs: Needs) -> bool {
        let is_suspect = match reply.kind {
            ReplyKind::Upstream | ReplyKind::Unmarked => true,
            ReplyKind::Answer
                if needs.only_reads
                    && (needs.may_go_online || self.is_other_answer(replies, false)) =>
            {
                true
            }
            ReplyKind::Answer => sounds_offline(&reply.text),
            ReplyKind::BadInput | ReplyKind::Defect => false,
        };
        needs.network && self.case.http.is_empty() && is_suspect
    }

    /// Whether the sandbox shows the call all that it would find outside.
    pub fn is_self_contained(&self, replies: [&Reply; 2], needs: Needs) -> bool {
        let lacks_something = needs.files
            || needs.sockets
            || self.may_miss_network(replies, needs)
            || self.is_other_answer(replies, false);
        self.case.brings_world() || !lacks_something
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

    pub fn in_workspace(
        &self,
        replies @ [reply, again]: [&Reply; 2],
        dependence: Dependence,
        needs: Needs,
    ) -> Verdict {
        let is_portable = dependence == Dependence::None;
        let is_stale = self.have_files_changed && !self.recurs_in(reply);
        let numbers_count = is_stale || dependence == Dependence::MayWrite;
        let is_other_answer = self.is_other_answer(replies, numbers_count);
        // Nothing says that the call still meets what its reporter met.
        let is_unknown = self.answer.is_none() && !(self.has_fix && self.is_right(replies));
        // With its file gone, a crash turns into an error too.
        let is_cure_known =
            self.case.states_answer() || self.has_fix || !reply.is_error() || !is_portable;
        match reply.kind {
            ReplyKind::Upstream if self.may_miss_network(replies, needs) => Verdict::MissesNetwork,
            _ if is_other_answer && !is_portable => Verdict::Unshown(Unconfirmed::Changed {}),
            _ if is_stale && !reply.agrees_with(again) => {
                Verdict::Unshown(Unconfirmed::Changing {})
            }
            _ if is_stale && (reply.is_error() || is_unknown) => {
                Verdict::Unshown(Unconfirmed::Changed {})
            }
            _ if self.is_right(replies) && is_cure_known && !is_other_answer => Verdict::Right,
            _ if is_portable && self.may_miss_network(replies, needs) => Verdict::MissesNetwork,
            _ if is_other_answer => self.in_doubt(),
            _ if self.case.accepts(reply) != self.case.accepts(again)
                && reply.kind == again.kind =>
            {
                Verdict::Doubtful(Unconfirmed::Changing {})
            }
            ReplyKind::Answer if is_stale && !self.case.accepts(reply) => {
                Verdict::Doubtful(Unconfirmed::Changed {})
            }
            ReplyKind::Answer => self.in_sandbox(replies),
            _ => self.of_failure(reply, is_portable, needs),
        }
    }

    fn of_failure(&self, reply: &Reply, is_portable: bool, needs: Needs) -> Verdict {
        let is_the_tools = reply.is_defect() || self.case.error || !is_portable;
        match reply.kind {
            _ if self.recurs_in(reply) => Verdict::Shown,
            _ if needs.sockets && !reply.is_defect() => {
                Verdict::Unshown(Unconfirmed::NeedsSockets {})
            }
            ReplyKind::Upstream => Verdict::Unshown(Unconfirmed::NotShown {}),
            _ if self.failure.is_none() && is_the_tools => Verdict::Shown,
            _ => self.in_doubt(),
        }
    }

    /// Only a check could prove a fix then.
    fn in_doubt(&self) -> Verdict {
        match self.case.states_answer() {
            true => Verdict::Doubtful(Unconfirmed::NotShown {}),
            false => Verdict::Unshown(Unconfirmed::NotShown {}),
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

    /// `met` is what the reporter got, if that is known.
    fn with<T>(mut case: Value, met: &str, judge: impl Fn(&Report) -> T) -> T {
        case["tool"] = "t".into();
        let (case, failure) =
            (serde_json::from_value(case).unwrap(), Some(reply(met)).filter(Reply::is_error));
        let answer = (failure.is_none() && !met.is_empty()).then(|| AnswerHash::of("key", met));
        judge(&Report {
            kind: ItemKind::Bug,
            case: &case,
            failure: failure.as_ref(),
            answer: answer.as_ref(),
            have_files_changed: false,
            has_failed: failure.is_some(),
            has_fix: false,
        })
    }

    #[test]
    fn a_replay_that_answers_otherwise_than_the_reporter_was_proves_nothing() {
        let (changed, doubt) = (
            Verdict::Unshown(Unconfirmed::Changed {}),
            Verdict::Doubtful(Unconfirmed::NotShown {}),
        );
        for (met, here, dependence, verdict) in [
            ("3", "3", Dependence::MayWrite, &Verdict::Shown),
            ("3", "4", Dependence::MayWrite, &changed),
            ("5", "6", Dependence::MayWrite, &changed),
            ("made", "%it exists", Dependence::MayWrite, &changed),
            ("at 12:01", "at 12:02", Dependence::Reads, &Verdict::Shown),
            ("a b", "NameError", Dependence::None, &doubt),
        ] {
            let here = &reply(here);
            let found = with(json!({"expected": "4"}), met, |it| {
                it.in_workspace([here, here], dependence, Needs::default())
            });
            assert_eq!(&found, verdict, "{met}, then {here}");
        }
    }

    #[test]
    fn on_files_that_have_changed_only_the_reporters_own_reply_counts() {
        let changed = || Verdict::Unshown(Unconfirmed::Changed {});
        for (met, here, verdict) in [
            ("3", "5", changed()),
            ("3", "4", changed()),
            ("", "5", changed()),
            ("", "4", changed()),
            ("%bad row", "4", changed()),
            ("%bad row", "%bad row", Verdict::Shown),
            ("3", "3", Verdict::Doubtful(Unconfirmed::Changed {})),
        ] {
            let here = &reply(here);
            let found = with(json!({"expected": "4"}), met, |it| {
                let report = Report { have_files_changed: true, ..*it };
                report.in_workspace([here, here], Dependence::Reads, Needs::default())
            });
            assert_eq!(found, verdict, "{met}, then {here}");
        }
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
            (json!({}), network, "Error: Network is unreachable", false),
            (json!({"http": [{}]}), network, "~no", true),
            (json!({"files": {"a": ""}}), files, "%no", true),
            (json!({"calls": [{"tool": "t"}]}), files, "%no", true),
        ] {
            let found =
                with(case.clone(), "", |report| report.is_self_contained([&reply(text); 2], needs));
            assert_eq!(found, expected, "{case}: {text}");
        }
    }

    #[test]
    fn a_workspace_shows_a_fault_only_as_its_reporter_met_it() {
        let (stated, bare) = (json!({"expected": "4"}), json!({}));
        let (files, not_shown) =
            (Needs { files: true, ..Needs::default() }, Unconfirmed::NotShown {});
        let network = Needs { network: true, ..files };
        for (case, failure, here, dependence, needs, verdict) in [
            (&stated, "", "3", Dependence::Reads, files, Verdict::Shown),
            (&stated, "", "4", Dependence::Reads, files, Verdict::Right),
            (&stated, "", "%bad row", Dependence::Reads, files, Verdict::Shown),
            (
                &stated,
                "",
                "%no file",
                Dependence::None,
                files,
                Verdict::Doubtful(not_shown.clone()),
            ),
            (&stated, "", "~offline", Dependence::None, network, Verdict::MissesNetwork),
            (&bare, "%bad row", "%bad row", Dependence::Reads, network, Verdict::Shown),
            (
                &bare,
                "%fetch failed",
                "%fetch failed",
                Dependence::None,
                network,
                Verdict::MissesNetwork,
            ),
            (
                &bare,
                "%bad row",
                "%no file",
                Dependence::None,
                files,
                Verdict::Unshown(not_shown.clone()),
            ),
            (
                &bare,
                "!bad row",
                "%no file",
                Dependence::None,
                files,
                Verdict::Unshown(not_shown.clone()),
            ),
            (&bare, "!bad row", "!no file", Dependence::None, files, Verdict::Unshown(not_shown)),
            (&bare, "%bad row", "3", Dependence::Reads, files, Verdict::Right),
            (&bare, "", "3", Dependence::Reads, files, Verdict::Shown),
        ] {
            let here = &reply(here);
            let found =
                with(case.clone(), failure, |it| it.in_workspace([here, here], dependence, needs));
            assert_eq!(found, verdict, "{case} after {failure:?}: {here}");
        }
    }
}
