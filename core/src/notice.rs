//! Which changes of an item a person is told of, and in what words.

use serde::Serialize;

use crate::attempt::Ending;
use crate::item::{Event, Item};
use crate::text::one_line;
use crate::{ItemId, NoticeKind, Origin, Status};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Notice {
    pub event: NoticeKind,
    pub id: ItemId,
    pub title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

/// What an item's present state would be told as.
fn news_of(item: &Item) -> Option<NoticeKind> {
    match item.status {
        Status::NeedsReview => Some(NoticeKind::NeedsReview),
        Status::Resolved => Some(NoticeKind::Resolved),
        // Checking out an older branch does this to every fix at once.
        Status::Stalled if item.awaits_its_fix => None,
        Status::Stalled => Some(NoticeKind::Stalled),
        _ => item.needs_person().then_some(NoticeKind::NeedsApproval),
    }
}

impl Notice {
    /// The person who imports items knows of them.
    pub fn of_new(item: &Item) -> Option<Self> {
        let event = news_of(item).filter(|_| item.origin != Origin::Import)?;
        Some(Self { event, id: item.id, title: item.title.clone(), branch: None })
    }

    pub fn of_change(before: &Item, event: &Event, after: &Item) -> Option<Self> {
        let (event, has_branch) = match event {
            Event::Imported { .. } => return None,
            Event::AttemptEnded { .. } if before.status != Status::InProgress => return None,
            Event::AttemptEnded { prior, result, .. } => match result.ending {
                Ending::RolledBack { .. } => (NoticeKind::RolledBack, false),
                Ending::Held | Ending::Landed(_) => (news_of(after)?, after.status.is_settled()),
                // An attempt that was cut short leaves the item as it had been told.
                _ if after.status == *prior && prior.is_settled() => return None,
                _ => (news_of(after)?, false),
            },
            _ => (news_of(after).filter(|news| Some(*news) != news_of(before))?, false),
        };
        let branch = has_branch.then(|| after.branch());
        Some(Self { event, id: after.id, title: after.title.clone(), branch })
    }

    /// One line for a chat, in which the title can neither link, mention nor format.
    pub fn in_words(&self) -> String {
        let id = self.id;
        let (what, next) = match self.event {
            NoticeKind::NeedsApproval => ("waits for your approval", format!("show {id}")),
            NoticeKind::NeedsReview => ("waits for your review", format!("show {id} --diff")),
            NoticeKind::Resolved => ("is resolved", format!("show {id} --diff")),
            NoticeKind::Stalled => ("has stalled", format!("show {id}")),
            NoticeKind::RolledBack => ("was rolled back", format!("show {id}")),
        };
        // Slack obeys `<!channel>` even in code, and knows no longer fence than one backtick.
        let title = one_line(&self.title, 200).replace('`', "'").replace('&', "&amp;");
        let title = title.replace('<', "&lt;").replace('>', "&gt;");
        format!("{id} {what}: `{title}`. See `toolmend {next}`")
    }
}

#[cfg(test)]
mod tests {
    use NoticeKind::*;

    use super::*;
    use crate::ItemKind;
    use crate::attempt::Starter;
    use crate::fix::Absence;
    use crate::item::samples::{FIXER, ended, evidence, filed, fix, report, ticket};

    fn apply(item: &mut Item, event: Event) -> Option<NoticeKind> {
        let before = std::mem::replace(item, item.apply(event.clone(), 1).unwrap().item);
        Notice::of_change(&before, &event, item).map(|notice| notice.event)
    }

    fn attempt(item: &mut Item, starter: Starter, ending: Ending) -> Option<NoticeKind> {
        let prior = item.status;
        assert_eq!(apply(item, Event::AttemptBegan { seen: item.seen(), starter }), None);
        apply(item, ended(ticket(item, starter), prior, ending))
    }

    #[test]
    fn each_turn_in_the_life_of_a_bug_is_told_once() {
        let (bug, landed) = (&mut filed(ItemKind::Bug, Origin::Agent), fix("h", "new", "old"));
        let cut_short = Ending::Interrupted { retry_at: 0 };
        let undone = Ending::RolledBack { by_person: true, is_reverted: true };
        assert_eq!(Notice::of_new(bug), None);
        for (starter, ending, told) in [
            (FIXER, Ending::Refused, None),
            (FIXER, Ending::GaveUp, Some(Stalled)),
            (Starter::Patch, Ending::Refused, None),
            (Starter::Patch, Ending::Held, Some(NeedsReview)),
            (Starter::Approval, cut_short.clone(), None),
            (Starter::Approval, Ending::Held, Some(NeedsReview)),
            (Starter::Approval, Ending::Landed(landed.clone()), Some(Resolved)),
            (Starter::Rollback, cut_short, None),
            (Starter::Rollback, undone, Some(RolledBack)),
            (Starter::Patch, Ending::Landed(landed.clone()), Some(Resolved)),
        ] {
            assert_eq!(attempt(bug, starter, ending.clone()), told, "{ending:?}");
        }
        let absence = Some(Absence::OtherSources { pack: "p".into() });
        assert_eq!(apply(bug, Event::FixChecked { fix: landed, absence }), None);
    }

    #[test]
    fn a_feature_is_told_again_only_when_its_approval_has_lapsed() {
        let feature = &mut filed(ItemKind::Feature, Origin::Agent);
        assert_eq!(Notice::of_new(feature).unwrap().event, NeedsApproval);
        assert_eq!(Notice::of_new(&filed(ItemKind::Feature, Origin::Import)), None);
        let again = report(ItemKind::Feature, Origin::Agent, evidence(0, Some(0)));
        assert_eq!(apply(feature, Event::ReportedAgain(again)), None);
        assert_eq!(apply(feature, Event::Approved { seen: None }), None);
        let reworded =
            Event::Amended { description: Some("x".into()), evidence: None, notes: None };
        assert_eq!(apply(feature, reworded), Some(NeedsApproval));
    }

    #[test]
    fn a_title_stays_text_in_a_chat() {
        let title = "`<!channel>` & \x1b[2J\n@here".into();
        assert_eq!(
            Notice { event: Stalled, id: ItemId(1), title, branch: None }.in_words(),
            "FB-001 has stalled: `'&lt;!channel&gt;' &amp; \\u{1b}[2J @here`. See `toolmend show FB-001`"
        );
    }
}
