//! Replays a report before any money is spent on it.

mod earlier;
mod place;
mod verdict;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::fix::Fix;
use toolmend_core::item::{Event, Item};
use toolmend_core::reply::Reply;
use toolmend_core::text::shorten;
use toolmend_core::{ItemId, ItemKind};
use toolmend_gate::{Claim, ReportedCall};
use toolmend_runtime::build::{self, Silent};
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, granted, triage};
use toolmend_sandbox::SandboxMode;
use toolmend_store::Store;

use self::place::{Examined, Examiner, State};

const KEPT_OF_ANSWER: usize = 8000;

#[derive(Default)]
pub struct Findings {
    /// The pack that serves the reported tool.
    pub pack: Option<String>,
    /// Those that show the fault come first.
    pub calls: Vec<ReportedCall>,
    /// Where every call already does what the report asks: the first one's reply, in words.
    already_right: Option<String>,
    /// What made them so, where that is known.
    cure: Option<Fix>,
    /// Where no call can be made, through the report's own fault: why, in words.
    unusable: Option<String>,
    /// Where no patch can help: what does.
    remedy: Option<String>,
    /// The changes since the last release that got the first call right.
    pub regression: Option<String>,
    /// By the key of each call as it was reported.
    wrong_answers: Vec<(String, Reply)>,
}

impl Findings {
    pub fn case(&self) -> Option<&Case> {
        Some(&self.calls.first()?.case)
    }

    /// How the first call goes wrong for its reporter.
    pub fn reply(&self) -> Option<Reply> {
        self.calls.first()?.symptom()
    }

    /// Whether some place shows the fault, so that no fix may leave the call wrong.
    pub fn is_binding(&self) -> bool {
        self.calls.first().is_some_and(|call| call.binding)
    }

    pub fn is_right(&self) -> bool {
        self.already_right.is_some()
    }

    /// The reported call and its wrong reply, if the sandbox shows the fault.
    pub fn reproduced(&self) -> Option<(&Case, &Reply)> {
        let call = self.calls.first().filter(|call| call.binding && call.runs_in_sandbox)?;
        Some((&call.case, &call.seen.as_ref()?.1))
    }

    /// How the item ends with no attempt, if it does. A person's own patch is turned away only
    /// where it could not be judged.
    pub fn settlement(&self, item: &Item, may_close: bool) -> Option<Event> {
        let seen = item.seen();
        if let Some(reply) = self.unusable.clone().filter(|_| item.is_queued()) {
            return Some(Event::NotReproduced { seen, reply });
        }
        match (self.already_right.clone(), self.cure.clone(), self.remedy.clone()) {
            (Some(_), Some(fix), _) => Some(Event::Cured { seen, fix }),
            (Some(reply), None, _) => may_close.then_some(Event::NotReproduced { seen, reply }),
            (None, _, remedy) => may_close.then_some(Event::NoPatchHelps { seen, remedy: remedy? }),
        }
    }

    /// For the page, which shows each beside the right one.
    pub async fn keep_wrong_answers(
        &self,
        toolbox: &Toolbox,
        store: &Store,
        id: ItemId,
    ) -> toolmend_store::Result<()> {
        for (call_key, reply) in &self.wrong_answers {
            let text = toolbox.config().secrets.mask(&reply.as_shown());
            store.keep_wrong_answer(id, call_key, &shorten(&text, KEPT_OF_ANSWER)).await?;
        }
        Ok(())
    }

    pub fn claim(&self, item: &Item) -> Claim {
        Claim {
            kind: item.kind,
            slug: item.slug(),
            words: format!("{} {}", item.title, item.description),
            pack: self.pack.clone(),
            calls: self.calls.clone(),
            is_proved_elsewhere: false,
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
    let mask = |text: &str| toolbox.config().secrets.mask(text);
    let remedy = triage::remedy(toolbox, item).as_deref().map(mask);
    let Some(release) = live() else {
        // A request for a new tool names the tool that must come to exist.
        let wish = |case: &Case| {
            let mut call = ReportedCall::in_sandbox(case.clone(), item.kind != ItemKind::Bug);
            call.sighting = evidence.sighting_of(case).cloned();
            // An unconfined replay would follow a real path.
            if toolbox.config().settings.sandbox == SandboxMode::Off {
                call.case = call.case.with_texts(&granted::naming(case, toolbox.workspace()));
            }
            call
        };
        return Ok(Findings {
            calls: evidence.calls().map(wish).collect(),
            remedy,
            ..Findings::default()
        });
    };

    let (mut examined, mut wrong_answers) = (Vec::new(), Vec::new());
    for case in evidence.calls() {
        let examiner =
            Examiner { toolbox, item, release: &release, sighting: evidence.sighting_of(case) };
        let found = examiner.examine(case).await?;
        // What a reporter's own files made it say stays on their machine.
        let is_private = store.is_shared() && !found.call.runs_in_sandbox;
        let wrong = found.call.symptom().filter(|_| found.state != State::Right && !is_private);
        // Structured content mostly repeats the text.
        let structured =
            wrong.as_ref().and_then(|it| case.structured.as_ref().and(it.structured.clone()));
        wrong_answers.extend(wrong.map(|reply| (case.call_key(), Reply { structured, ..reply })));
        examined.push(found);
    }
    let is_broken = |it: &Examined| it.state == State::Broken;
    if !examined.iter().all(is_broken) {
        examined.retain(|it| !is_broken(it));
    }
    // A call that the grants stop would hold up the fix of the others.
    if !examined.iter().all(|it| matches!(it.state, State::Denied(_))) {
        examined.retain(|it| !matches!(it.state, State::Denied(_)));
    }
    examined.sort_by_key(|it| (!it.call.binding, it.state == State::Right));

    let calls = examined.iter().map(|it| it.call.clone()).collect();
    let mut findings = Findings {
        pack: Some(release.pack.clone()),
        calls,
        remedy,
        wrong_answers,
        ..Findings::default()
    };
    let (first, in_words) = (&examined[0], mask(&examined[0].reply.to_string()));
    match &first.state {
        State::Broken => {
            findings.unusable = Some(format!("{in_words}. Correct the case, and report it again"))
        }
        State::Denied(remedy) => findings.remedy = Some(mask(remedy)),
        State::Right => {
            findings.cure = earlier::cure(toolbox, store, item, &release, &first.call).await?;
            findings.already_right = Some(in_words);
        }
        State::Open if findings.reproduced().is_some_and(|(case, reply)| !case.accepts(reply)) => {
            findings.regression = earlier::regression(toolbox, &release, &first.call).await;
        }
        State::Open => {}
    }
    Ok(findings)
}
