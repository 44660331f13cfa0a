//! Replays a report before any money is spent on it.

use std::time::Duration;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::fix::Fix;
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::Swap;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::request::Grants;
use toolmend_core::text::shorten;
use toolmend_core::{ItemKind, Origin};
use toolmend_gate::{Claim, ReportedCall};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Reach, Replayer};
use toolmend_runtime::served::ServedNow;
use toolmend_store::Store;

use crate::commits;

/// An earlier release is only a clue, so none is waited for long.
const EARLIER_RELEASE_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Findings {
    /// The pack that serves the reported tool.
    pub pack: Option<String>,
    /// Those that show the fault come first.
    pub calls: Vec<ReportedCall>,
    /// Where every call already does what the report asks: the first one's reply, in words.
    already_right: Option<String>,
    /// Where no call can be made, through the report's own fault: why, in words.
    unusable: Option<String>,
    /// What made them so, where that is known.
    cure: Option<Fix>,
    /// The changes since the last release that got the first call right.
    pub regression: Option<String>,
}

impl Findings {
    pub fn case(&self) -> Option<&Case> {
        Some(&self.calls.first()?.case)
    }

    pub fn reply(&self) -> Option<&Reply> {
        Some(&self.calls.first()?.seen.as_ref()?.1)
    }

    /// Whether the sandbox shows the fault, so that no fix may leave the call wrong.
    pub fn is_binding(&self) -> bool {
        self.calls.first().is_some_and(|call| call.binding)
    }

    /// The reported call and its wrong reply, if the sandbox shows the fault.
    pub fn reproduced(&self) -> Option<(&Case, &Reply)> {
        self.case().zip(self.reply()).filter(|_| self.is_binding())
    }

    /// How the item ends with no attempt, if it does. A person's own patch is never turned away
    /// because the call is right.
    pub fn settlement(&self, item: &Item, may_close: bool) -> Option<Event> {
        if let Some(reply) = self.unusable.clone().filter(|_| item.is_queued()) {
            return Some(Event::NotReproduced { seen: item.seen(), reply });
        }
        let (seen, reply) = (item.seen(), self.already_right.clone()?);
        match self.cure.clone() {
            Some(fix) => Some(Event::Cured { seen, fix }),
            None => may_close.then_some(Event::NotReproduced { seen, reply }),
        }
    }

    pub fn claim(&self, item: &Item) -> Claim {
        Claim {
            kind: item.kind,
            slug: item.slug(),
            words: format!("{} {}", item.title, item.description),
            pack: self.pack.clone(),
            calls: self.calls.clone(),
        }
    }
}

pub async fn reproduce(toolbox: &Toolbox, store: &Store, item: &Item) -> Result<Findings, Fault> {
    let Some(evidence) = &item.evidence else { return Ok(Findings::default()) };
    let (releases, tool) = (Releases::of(toolbox), &evidence.call.tool);
    let live = || releases.offering(tool, item.pack(), &toolbox.config().settings);
    // The report is judged against today's sources, and its tool may be in a pack not yet built.
    let wanted =
        |pack: &str| live().map_or_else(|| releases.live(pack).is_none(), |own| own.pack == pack);
    if let Err(fault) = build::rebuild(toolbox, wanted, &Silent).await {
        tracing::warn!("{fault}");
    }
    let Some(release) = live() else {
        // A request for a new tool names the tool that must come to exist.
        let binding = item.kind != ItemKind::Bug;
        let calls =
            evidence.calls().map(|case| ReportedCall { case: case.clone(), binding, seen: None });
        return Ok(Findings { calls: calls.collect(), ..Findings::default() });
    };

    let mut findings = Findings { pack: Some(release.pack.clone()), ..Findings::default() };
    let (mut replayer, mut all_right) = (replayer(toolbox, &release), true);
    let grants = toolbox.config().settings.pack(&release.pack).grants();
    let mask = |reply: &Reply| toolbox.config().secrets.mask(&reply.to_string());
    let mut broken = Vec::new();
    for case in evidence.calls() {
        let reply = replayer.call_afresh(case).await?;
        let seen = Some((release.key.clone(), reply.clone()));
        if reply.broken_case {
            broken.push(ReportedCall { case: case.clone(), binding: true, seen });
            continue;
        }
        let again =
            if reply.timed_out { reply.clone() } else { replayer.call_afresh(case).await? };
        let self_contained = is_self_contained(case, &reply, &grants);
        let (binding, is_right) = weigh(item, case, [&reply, &again], self_contained);
        all_right &= is_right;
        findings.calls.push(ReportedCall { case: case.clone(), binding, seen });
    }
    findings.calls.sort_by_key(|call| !call.binding);
    if findings.calls.is_empty() {
        findings.calls = broken;
        let advise = |why| format!("{why}. Correct the case, and report it again");
        findings.unusable = findings.reply().map(mask).map(advise);
    } else if let Some(case) = findings.case().filter(|_| all_right) {
        findings.cure = cure(toolbox, store, item, &release, case).await?;
        findings.already_right = findings.reply().map(mask);
    } else if let Some((case, _)) =
        findings.reproduced().filter(|(case, reply)| !case.accepts(reply))
    {
        findings.regression = regression(toolbox, &release, case).await;
    }
    Ok(findings)
}

/// Whether the sandbox shows the call all that it would find outside. It has none of the user's
/// files or sessions, and a pack that marks no errors does not say when it misses the network.
fn is_self_contained(case: &Case, reply: &Reply, grants: &Grants) -> bool {
    let sees_outside = !grants.read.is_empty() || !grants.write.is_empty() || grants.sockets;
    let may_be_offline = grants.network && reply.kind == ReplyKind::Unmarked;
    let needed_nothing = case.needs_workspace() && reply.kind == ReplyKind::Answer;
    case.brings_world() || needed_nothing || !(sees_outside || may_be_offline)
}

/// Whether a call is binding, and whether it is known to be right already.
fn weigh(
    item: &Item,
    case: &Case,
    [reply, again]: [&Reply; 2],
    self_contained: bool,
) -> (bool, bool) {
    let faithful = reply.is_defect() || (self_contained && reply.kind != ReplyKind::Upstream);
    let steady = reply == again || reply.is_defect();
    let is_open_question = steady && !case.states_answer() && item.kind == ItemKind::Bug;
    // A fix has been proved on this very call, or the sandbox shows all that the tool does.
    let is_telling = match case.states_answer() {
        true => reply.resembles(again) && (faithful || item.fix.is_some()),
        false => {
            item.origin == Origin::Defect && (self_contained || reply.kind == ReplyKind::Answer)
        }
    };
    let is_right = is_telling
        && case.accepts(reply)
        && case.accepts(again)
        && item.kind != ItemKind::Improvement;
    (faithful && !is_right && (!case.accepts(reply) || is_open_question), is_right)
}

fn replayer<'a>(toolbox: &'a Toolbox, release: &Release) -> Replayer<'a> {
    Replayer::new(toolbox, Some(release.clone()), toolbox.root()).with_reach(Reach::Granted)
}

/// `None` if the release cannot say.
async fn got_it_right(toolbox: &Toolbox, earlier: &Release, case: &Case) -> Option<bool> {
    let reply =
        replayer(toolbox, earlier).call_within(case, EARLIER_RELEASE_DEADLINE).await.ok()?;
    (!reply.broken_case).then(|| case.accepts(&reply))
}

/// The fix that made a call right: the item's own, or the one that followed the last release that
/// got it wrong.
async fn cure(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    live: &Release,
    case: &Case,
) -> Result<Option<Fix>, Fault> {
    let fixed = store.fixed(None).await?;
    let served = ServedNow::read(toolbox, &fixed);
    let is_served = |fix: &Fix| fix.absence(Some(&live.pack), &served).is_none();
    let by_an_edit = |predecessor: Option<String>| {
        let (pack, key) = (live.pack.clone(), Some(live.key.clone()));
        Fix { commit: None, swaps: vec![Swap { pack, key, predecessor, sha256: None }] }
    };
    if let Some(own) = item.fix.clone().filter(is_served) {
        return Ok(Some(own));
    }
    let mut first_right = live.key.clone();
    for earlier in Releases::of(toolbox).earlier(&live.pack) {
        if got_it_right(toolbox, &earlier, case).await != Some(false) {
            first_right = earlier.key;
            continue;
        }
        let brought_it =
            |fix: &Fix| fix.swaps.iter().any(|swap| swap.key.as_ref() == Some(&first_right));
        let mut fixes = fixed.iter().filter_map(|other| other.fix.clone());
        let found = fixes.find(|fix| brought_it(fix) && is_served(fix));
        return Ok(found.or_else(|| Some(by_an_edit(Some(earlier.key)))));
    }
    Ok(item.fix.as_ref().map(|_| by_an_edit(None)))
}

async fn regression(toolbox: &Toolbox, live: &Release, case: &Case) -> Option<String> {
    let releases = Releases::of(toolbox);
    for earlier in releases.earlier(&live.pack) {
        if got_it_right(toolbox, &earlier, case).await == Some(true) {
            let (before, mut now) = (releases.sources(&earlier), releases.sources(live));
            // A release may have kept fewer kinds of file than this one did.
            let kind = |path: &str| std::path::Path::new(path).extension().map(ToOwned::to_owned);
            now.files.retain(|path, _| before.files.keys().any(|known| kind(known) == kind(path)));
            return Some(shorten(&commits::diff(&before, &now), 6000));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_self_contained_by_its_own_world_or_by_its_packs_lack_of_grants() {
        let (files, online) = (json!({"write": ["{workspace}"]}), json!({"network": true}));
        let after = json!({"after": {"shell": "ls", "expected": ""}});
        for (mut case, grants, kind, expected) in [
            (json!({}), &json!({}), ReplyKind::Unmarked, true),
            (json!({}), &files, ReplyKind::Answer, false),
            (json!({}), &online, ReplyKind::Answer, true),
            (json!({}), &online, ReplyKind::Unmarked, false),
            (json!({"files": {"a": ""}}), &files, ReplyKind::Unmarked, true),
            (json!({"calls": [{"tool": "t"}]}), &files, ReplyKind::Unmarked, true),
            (after.clone(), &files, ReplyKind::Answer, true),
            (after, &files, ReplyKind::Unmarked, false),
        ] {
            case["tool"] = "t".into();
            let found = is_self_contained(
                &serde_json::from_value(case.clone()).unwrap(),
                &Reply::new(kind, ""),
                &serde_json::from_value(grants.clone()).unwrap(),
            );
            assert_eq!(found, expected, "{case} with {grants}: {kind:?}");
        }
    }
}
