//! Real bugs of published servers: adopt the faulty release, report, and judge on hidden cases.

mod file;
mod set_up;

use anyhow::{Context, Result, bail, ensure};
use toolmend_core::Status;
use toolmend_core::case::Case;
use toolmend_core::reply::Reply;
use toolmend_model::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Releases;
use toolmend_runtime::replay::Replayer;

pub use self::file::{About, Bug, read_bugs, shipped_bugs};
pub use self::set_up::Adopter;
use self::set_up::{BugToolbox, PACK};
use crate::repair::Assignment;
use crate::{Drill, Grade, NotSetUp, Score, StopSignal, Subject, Trial, unless};

/// The error says why the bug cannot score the model. It does not end the drill.
type OrNotSetUp<T> = Result<T, String>;

impl Drill<'_> {
    pub(crate) async fn run_real(
        &self,
        bugs: &[Bug],
        adopter: &impl Adopter,
        score: &mut Score,
        mut stop: StopSignal,
    ) -> Result<()> {
        let mut scratch = BugToolbox::prepare(self.toolbox)?;
        for (number, bug) in (1..).zip(bugs) {
            match self.try_bug(number, bug, &mut scratch, adopter, score, &mut stop).await? {
                Ok(trial) => {
                    self.observer.judged(&trial);
                    score.add(trial);
                }
                Err(reason) => {
                    let reason = self.toolbox.config().secrets.mask(&reason);
                    let apart = NotSetUp { number, bug: bug.about.clone(), reason };
                    self.observer.not_set_up(&apart);
                    score.not_set_up.push(apart);
                }
            }
        }
        ensure!(
            !score.faults.is_empty(),
            "no bug could be set up, so there is no score. Each one's reason is above"
        );
        Ok(())
    }

    async fn try_bug(
        &self,
        number: usize,
        bug: &Bug,
        scratch: &mut BugToolbox,
        adopter: &impl Adopter,
        score: &mut Score,
        stop: &mut StopSignal,
    ) -> Result<OrNotSetUp<Trial>> {
        self.observer.adopting();
        let store = match unless(stop, async { Ok(scratch.set_up(bug, adopter).await) }).await? {
            Ok(store) => store,
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let copy = &scratch.copy;
        self.check_fixer_can_edit(&copy.toolbox)?;

        self.observer.repairing(number, &bug.report.tool);
        let assignment = Assignment { number, pack: PACK, report: &bug.report };
        let repair = self.put_to_fixer(copy, &store, assignment, score, stop).await?;
        let reason = repair.item.reason.clone();
        // As when the packages for the server's tests cannot be installed.
        if repair.attempts.is_empty() {
            return Ok(Err(format!("the fixer was never asked: {reason}")));
        }
        repair.check_not_postponed()?;
        let verdict = match repair.item.status {
            Status::Resolved => judge(&copy.toolbox, bug).await?,
            Status::NeedsReview => Ok((Grade::Held, reason)),
            Status::Stalled | Status::Rejected => Ok((Grade::NotRepaired, reason)),
            status => bail!("the bug's report is {status}: {reason}"),
        };
        Ok(match verdict {
            Ok(verdict) => {
                Ok(repair.into_trial(copy, Subject::Real(bug.about.clone()), verdict)?)
            }
            Err(why) => Err(why),
        })
    }

    /// Otherwise each bug would be downloaded, only to be scored against a model that is not asked.
    fn check_fixer_can_edit(&self, scratch: &Toolbox) -> Result<()> {
        let is_direct = matches!(self.fixer, Fixer::Model { tools: false, .. });
        ensure!(
            !is_direct || scratch.packs().iter().all(|pack| pack.language.editing().is_some()),
            "direct mode cannot edit this server's language. Use a model with tools, and leave \
             `model.tools` and `model.edits` unset"
        );
        Ok(())
    }
}

/// Each case gets a new process, since a server may keep state.
async fn judge(toolbox: &Toolbox, bug: &Bug) -> Result<OrNotSetUp<(Grade, String)>> {
    let live = Releases::of(toolbox).live(PACK).context("the fix left no live release")?;
    let (mut replayer, mut replies) = (Replayer::new(toolbox, Some(live), toolbox.root()), vec![]);
    for case in [&bug.report].into_iter().chain(&bug.hidden) {
        replies.push((case, replayer.call_afresh(case).await?));
    }
    Ok(grade(&replies))
}

/// A wrong answer counts even beside a case that could not be run.
fn grade(replies: &[(&Case, Reply)]) -> OrNotSetUp<(Grade, String)> {
    let (broken, answered): (Vec<_>, Vec<_>) = replies.iter().partition(|it| it.1.broken_case);
    if let Some((case, reply)) = answered.iter().find(|(case, reply)| !case.accepts(reply)) {
        let mistake = format!("{case} {reply}, but should {}", case.expectation());
        return Ok((Grade::LiveButWrong, mistake));
    } else if let Some((case, reply)) = broken.first() {
        return Err(format!("the fix cannot be judged, since {case} {reply}"));
    }
    Ok((Grade::Right, format!("right on {} cases", replies.len())))
}

#[cfg(test)]
mod tests {
    use toolmend_core::reply::ReplyKind;

    use super::*;

    #[test]
    fn a_fix_is_right_only_on_every_case_and_a_broken_case_is_not_its_fault() {
        let case = Case { tool: "t".into(), expected: Some("4".into()), ..Case::default() };
        let says = |text| (&case, Reply::new(ReplyKind::Answer, text));
        let broken = || (&case, Reply::of_broken_case("no git"));
        for (replies, expected) in [
            ([says("4"), says("4")], Some(Grade::Right)),
            ([says("4"), says("5")], Some(Grade::LiveButWrong)),
            ([broken(), says("5")], Some(Grade::LiveButWrong)),
            ([says("4"), broken()], None),
        ] {
            assert_eq!(grade(&replies).ok().map(|verdict| verdict.0), expected, "{replies:?}");
        }
    }
}
