//! What a sound pack answers: to its cases, and to many more calls that are in no file.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use toolmend_core::case::Case;
use toolmend_core::case_files::cases_of;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::tree::Tree;
use toolmend_gate::nearby;
use toolmend_languages::pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::listing::is_pure;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::Replayer;

/// Calls made up for each tool, besides some for each of its cases.
const MADE_UP_FOR_TOOL: usize = 60;
const MADE_UP_FOR_CASE: usize = 4;

/// A call that takes a sound pack longer is left out, and one that takes a changed pack much
/// longer has hung.
const SLOW: Duration = Duration::from_millis(500);
const HUNG: Duration = Duration::from_secs(10);

/// A longer answer would crowd a report.
const MAX_REPORTED_BYTES: usize = 1000;

/// A repair is judged only where so many calls besides the reported one show the fault.
const LEAST_UNSEEN: usize = 3;

pub struct Oracle(Vec<Known>);

struct Known {
    call: Case,
    right: Reply,
    /// Whether it is a case, which the fixer may get to read.
    is_written: bool,
}

impl Oracle {
    pub async fn learn(
        toolbox: &Toolbox,
        sources: &Tree,
        sound: Release,
        random: &mut fastrand::Rng,
    ) -> Result<Self> {
        let mut calls = Vec::new();
        for tool in sound.listing.tools.iter().filter(|tool| is_pure(tool)) {
            let written = cases_of(sources, &pack::folder_of(&sound.pack))
                // Each of the many calls near a case with a world would need a new process.
                .filter(|case| case.tool == tool.name && !case.brings_world());
            let written: Vec<_> = written.map(|case| case.bare_call()).collect();
            let count = MADE_UP_FOR_TOOL + MADE_UP_FOR_CASE * written.len();
            let made_up = nearby::calls(&written, &tool.input_schema, count, random);
            calls.extend(written.into_iter().map(|call| (call, true)));
            calls.extend(made_up.into_iter().map(|call| (call, false)));
        }

        let mut replayer = Replayer::new(toolbox, Some(sound), toolbox.root()).with_deadline(SLOW);
        let mut known = Vec::new();
        for (call, is_written) in calls {
            let right = replayer.call(&call).await?;
            if !matches!(right.kind, ReplyKind::Defect | ReplyKind::Upstream)
                && replayer.call(&call).await? == right
            {
                known.push(Known { call, right, is_written });
            }
        }
        ensure!(!known.is_empty(), "it has no pure tool with a case. Add some under its cases/");
        Ok(Self(known))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The report that a user of this release could file, if its repair could then be judged.
    pub async fn report_on(&self, toolbox: &Toolbox, faulty: Release) -> Result<Option<Case>> {
        let mut replayer = Replayer::new(toolbox, Some(faulty), toolbox.root()).with_deadline(HUNG);
        let mut changed = Vec::new();
        for known in &self.0 {
            let reply = replayer.call(&known.call).await?;
            if reply.timed_out {
                return Ok(None);
            } else if !known.agrees_with(&reply) {
                changed.push((known, reply));
            }
        }
        let reportable = changed.iter().filter(|(known, reply)| {
            known.right.text.len() <= MAX_REPORTED_BYTES && !known.as_report().accepts(reply)
        });
        // The most natural one: it has an answer, a person wrote it, and it is short.
        let reported = reportable.map(|(known, _)| *known).min_by_key(|known| {
            (known.right.kind != ReplyKind::Answer, !known.is_written, known.call.to_string().len())
        });
        // With other right answers, no special case for the reported call can satisfy them.
        let is_judgeable = |reported: &&Known| {
            let unseen = changed.iter().filter(|(known, _)| !known.is_written);
            unseen.filter(|(known, _)| known.right != reported.right).count() >= LEAST_UNSEEN
        };
        Ok(reported.filter(is_judgeable).map(Known::as_report))
    }

    pub async fn first_mistake(&self, toolbox: &Toolbox, live: Release) -> Result<Option<String>> {
        let mut replayer = Replayer::new(toolbox, Some(live), toolbox.root()).with_deadline(HUNG);
        for known in &self.0 {
            let reply = replayer.call(&known.call).await?;
            if !known.agrees_with(&reply) {
                let (call, right) = (&known.call, &known.right);
                return Ok(Some(format!("{call} {reply}, but the original {right}")));
            }
        }
        Ok(None)
    }
}

impl Known {
    /// A fix may word an error anew, and order an answer's fields otherwise.
    fn agrees_with(&self, reply: &Reply) -> bool {
        let json = |reply: &Reply| serde_json::from_str::<Value>(&reply.text).ok();
        let is_one_line_object =
            |reply: &Reply| reply.text.starts_with('{') && !reply.text.contains('\n');
        reply.kind == self.right.kind
            && (reply.kind != ReplyKind::Answer
                || reply.text == self.right.text
                || (is_one_line_object(reply)
                    && is_one_line_object(&self.right)
                    && json(reply).is_some_and(|fields| Some(fields) == json(&self.right))))
    }

    fn as_report(&self) -> Case {
        let text = &self.right.text;
        let fields = serde_json::from_str(text).ok().filter(|_| !text.contains('\n'));
        let answer = fields.filter(Value::is_object).unwrap_or_else(|| text.as_str().into());
        let is_answer = self.right.kind == ReplyKind::Answer;
        Case { expected: is_answer.then_some(answer), error: !is_answer, ..self.call.clone() }
    }
}
