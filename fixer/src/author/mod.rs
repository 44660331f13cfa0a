//! The authors of a fix: a model with tools, a model without, a coding agent's CLI, or a person.

mod agent;
mod ask;
mod command;
mod direct;
mod job;
mod prompt;
mod source;
mod try_draft;
mod try_report;

use std::sync::Mutex;
use std::time::Duration;

use toolmend_core::Step;
use toolmend_core::attempt::{AttemptResult, Ending, Starter};
use toolmend_core::case_files::set_apart_new_cases;
use toolmend_core::item::{Denied, Event, Item, Why};
use toolmend_gate::{GateMode, Submission, UserData};
use toolmend_languages::pack::{self, Pack};
use toolmend_model::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::git::Base;
use toolmend_store::now;

use self::agent::Session;
pub(crate) use self::job::Halt;
use self::job::{Clock, Job};
use crate::attempt::RunningAttempt;

/// The models whose servers have said that they cannot call tools.
static WITHOUT_TOOLS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Who is asked for a fix.
#[derive(Clone, Copy, PartialEq)]
pub enum Author<'a> {
    /// The configured fixer, by itself. It obeys `feedback_agent`, and retries.
    Queue,
    /// The configured fixer, once, because a person asks.
    Fixer,
    /// A person's diff. `force` lifts only the ban on repeats.
    Patch { diff: &'a str, force: bool },
    /// The held fix that a person was shown, and approves.
    HeldFix { attempt: i64 },
}

/// All that an attempt begins with.
pub(crate) struct Start {
    pub starter: Starter,
    pub name: String,
    pub base: Base,
    pub source: Source,
    pub mode: GateMode,
    pub bans_apply: bool,
}

pub(crate) enum Source {
    Fixer(Box<Fixer>),
    Ready(Submission),
}

pub(crate) struct Submitted {
    pub base: Base,
    pub submission: Submission,
    pub mode: GateMode,
    pub bans_apply: bool,
}

impl Author<'_> {
    pub(crate) fn is_fixer(self) -> bool {
        matches!(self, Self::Queue | Self::Fixer)
    }

    pub(crate) fn starter(self, toolbox: &Toolbox) -> Starter {
        let max_attempts = toolbox.config().settings.budget.max_attempts;
        match self {
            Self::Queue | Self::Fixer => Starter::Fixer { max_attempts },
            Self::Patch { .. } => Starter::Patch,
            Self::HeldFix { .. } => Starter::Approval,
        }
    }

    /// Much may have changed while another process held the lock. A person is told why not.
    pub(crate) fn may_start(self, toolbox: &Toolbox, item: &Item) -> Result<bool, Denied> {
        if self == Self::Queue {
            return Ok(toolbox.config().settings.feedback_agent && item.is_ready(now()));
        }
        let began = Event::AttemptBegan { seen: item.seen(), starter: self.starter(toolbox) };
        match item.apply(began, now()) {
            Err(denied) if denied.why != Why::OutOfAttempts => Err(denied),
            _ => Ok(true),
        }
    }
}

/// An author at work on one attempt.
pub(crate) struct Writer {
    start: Start,
    /// That of a model with tools. No other author can be answered.
    session: Option<Session>,
    clock: Clock,
}

impl Writer {
    pub fn new(start: Start) -> Self {
        Self { start, session: None, clock: Clock::start() }
    }

    /// Gives a refusal back to the conversation that earned it, if that can go on.
    pub fn takes_back(&mut self, result: &AttemptResult) -> bool {
        let session = self.session.as_mut().filter(|session| session.may_submit_again());
        let (Some(session), Source::Fixer(fixer), Ending::Refused | Ending::Repeated) =
            (session, &self.start.source, &result.ending)
        else {
            return false;
        };
        let Fixer::Model { client, .. } = &**fixer else { return false };
        session.refuse(client, &result.reason);
        true
    }

    pub async fn submission(&mut self, attempt: &RunningAttempt<'_>) -> Result<Submitted, Halt> {
        let Start { base, source, mode, bans_apply, .. } = &self.start;
        let mut submission = match source {
            Source::Ready(submission) => submission.clone(),
            Source::Fixer(fixer) => {
                attempt.reach(Step::Writing);
                let job = Job {
                    toolbox: attempt.toolbox,
                    store: &attempt.lock.store,
                    item: &attempt.item,
                    ticket: &attempt.ticket,
                    base,
                    findings: &attempt.findings,
                    earlier: &attempt.earlier,
                    transcript: &attempt.transcript,
                    clock: &self.clock,
                };
                self.clock.turn_back_to(self.clock.elapsed());
                let written = tokio::select! {
                    written = write(fixer, &job, &mut self.session) => written?,
                    halt = supervise(&job, &attempt.lock.toolbox) => return Err(halt),
                };
                self.clock.stop();
                written
            }
        };
        let user_data = UserData::of(&attempt.findings.claim(&attempt.item), &base.tree);
        submission.approach = user_data.left_out_of(&submission.approach);
        let packs = pack::in_tree(attempt.toolbox.languages(), &submission.tree);
        for pack in packs.iter().filter(|pack| uses_library(pack)) {
            set_apart_new_cases(&base.tree, &mut submission.tree, &pack.folder);
        }
        Ok(Submitted {
            base: base.clone(),
            submission,
            mode: mode.clone(),
            bans_apply: *bans_apply,
        })
    }
}

/// Whether a pack is built in one project with `library/`.
fn uses_library(pack: &Pack) -> bool {
    pack.language.project_of(&pack.folder) != pack.folder
}

async fn write(
    fixer: &Fixer,
    job: &Job<'_>,
    session: &mut Option<Session>,
) -> Result<Submission, Halt> {
    match fixer {
        Fixer::Command(model) => command::run(job, model).await,
        Fixer::Model { client, tools, edits } => {
            let lacks_tools = WITHOUT_TOOLS.lock().is_ok_and(|known| known.contains(&client.name));
            if *tools && !lacks_tools {
                match session.get_or_insert_with(|| Session::open(job)).run(job, client).await {
                    Err(Halt::NoTools(_)) => *session = None,
                    written => return written,
                }
                WITHOUT_TOOLS
                    .lock()
                    .into_iter()
                    .for_each(|mut known| known.push(client.name.clone()));
            }
            direct::run(job, client, *edits).await
        }
    }
}

/// Returns when the author has to stop. `live` has the settings as they are now.
async fn supervise(job: &Job<'_>, live: &Toolbox) -> Halt {
    let settings = &job.toolbox.config().settings;
    let minutes = settings.budget.max_minutes;
    while job.clock.elapsed() < Duration::from_secs(u64::from(minutes) * 60) {
        let is_switched_off = settings.feedback_agent && !live.config().settings.feedback_agent;
        if is_switched_off || job.store.is_wanted(job.ticket).await.is_ok_and(|wanted| !wanted) {
            return Halt::Unwanted;
        }
        job.store.changed(Duration::from_millis(500)).await;
    }
    Halt::Exhausted(format!("the model submitted no fix in {minutes} minutes"))
}
