//! Tells an author what the gate will find of its draft: whether the report now passes, how calls
//! near it change, and how the tests compare with the unchanged code.

use std::time::Duration;

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::case_files::cases_of;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::hold::{self, Hold};
use toolmend_core::receipt::Receipt;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::tree::Tree;
use toolmend_gate::{
    Comparison, Finding, Place, ReportedCall, center, judge_nearby, nearby_calls, place_under,
    resolve_base, source_holds, weigh_once,
};
use toolmend_languages::{TestResult, TestRun, pack};
use toolmend_runtime::build::UNMEASURED_TEST_DEADLINE;
use toolmend_runtime::granted;
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Access, Reach, Replayer};

use super::job::Job;
use super::prompt::SHOWN_OF_REPLY;
use super::try_draft::{admit, release_with};

const TEST_DEADLINE: Duration = Duration::from_secs(180);
const SHOWN_CHANGES: usize = 6;

const LATER: &str = "If it fails only for want of a grant, ask for that when you submit, and try a \
    case with files of your own. The reported call is made under the grant once that is approved.";

pub async fn report(job: &Job<'_>, draft: &Tree, pack: Option<&str>) -> Result<String, Fault> {
    let mut claim = job.findings.claim(job.item);
    let (_build_dir, sources, new) =
        release_with(job, draft, pack, &claim.calls[0].case.tool).await?;
    let old = Releases::of(job.toolbox).live(&new.pack);
    let (mut lines, mut is_promising, mut is_shown) = (Vec::new(), true, true);
    for call in claim.calls.iter_mut().filter(|call| new.offers(&call.case.tool)) {
        if !old.as_ref().is_some_and(|old| old.offers(&call.case.tool)) {
            place_under(job.toolbox, &new, &granted::grants(job.toolbox, &new.pack), call);
        }
        let mut found = None;
        if call.runs_in_sandbox {
            let mut replayer = Replayer::new(job.toolbox, Some(new.clone()), &sources);
            let reply = replayer.call(&call.case).await?;
            let missing = || Reply::new(ReplyKind::Defect, "there is no such tool");
            let before = call.seen.as_ref().map_or_else(missing, |seen| seen.1.clone());
            let said = format!("In the sandbox, {} {}", call.case, reply.in_words(SHOWN_OF_REPLY));
            found = Some(weigh_once(&call.case, before, reply));
            lines.push(said);
        }
        if found != Some(Finding::Cured)
            && let Some(real) = in_workspace(job, call, old.as_ref(), &new).await?
        {
            lines.push(verdict(call, Some(&real), " in its reporter's workspace"));
            (found, is_shown) = (Some(real), false);
        } else {
            lines.push(verdict(call, found.as_ref(), ""));
        }
        is_promising &= found != Some(Finding::Wrong);
    }
    if !is_promising && is_shown && job.item.kind != ItemKind::Bug {
        lines.push(LATER.to_owned());
    }

    let folder = pack::folder_of(&new.pack);
    let known: Vec<Case> = cases_of(&job.base.tree, &folder).collect();
    let own: Vec<Case> = cases_of(draft, &folder).filter(|case| !known.contains(case)).collect();
    if let (Some(old), Some(center), true) =
        (&old, center(&claim, own.iter(), is_shown), is_promising)
    {
        let mut receipt = Receipt::default();
        let seen = nearby_calls(job.toolbox, [old, &new], &sources, center).await?;
        lines.push(match judge_nearby(&seen, &mut receipt) {
            Err(refusal) => format!("\nThe gate would refuse this: {refusal}"),
            Ok(()) => describe_nearby(receipt),
        });
    }
    let mut holds = source_holds(job.toolbox.languages(), &job.base.tree, draft, &claim);
    holds.retain(|hold| !(is_shown && matches!(hold, Hold::CopiedData { .. })));
    if !holds.is_empty() {
        lines.push(format!(
            "\nAs it is, this fix would wait for a person: {}",
            hold::in_words(&holds)
        ));
    }
    Ok(lines.join("\n"))
}

/// A draft never gets the network.
async fn in_workspace(
    job: &Job<'_>,
    call: &ReportedCall,
    old: Option<&Release>,
    new: &Release,
) -> Result<Option<Finding>, Fault> {
    match &call.place {
        Place::Workspace { workspace, reply, .. } if workspace.access != Access::Online => {
            let comparison = Comparison {
                toolbox: job.toolbox,
                old,
                new,
                case: &call.case,
                known: reply.as_deref(),
            };
            comparison.run(workspace).await.map(Some)
        }
        _ => Ok(None),
    }
}

/// It quotes no reply, since one from the reporter's workspace is their data.
fn verdict(call: &ReportedCall, found: Option<&Finding>, place: &str) -> String {
    match found {
        Some(Finding::Cured | Finding::Right) => format!("The reported call now passes{place}."),
        Some(Finding::Changed) => {
            format!("The answer has changed{place}. The report does not say which is right.")
        }
        Some(Finding::Fails) => format!(
            "The reported call fails{place} with an error, so a person would have to decide."
        ),
        Some(Finding::Wrong) if call.case.states_answer() => {
            format!("The reported call still fails{place}: it should {}", call.case.expectation())
        }
        Some(Finding::Wrong) => format!("The reported call still fails{place}."),
        Some(Finding::Unconfirmed(why)) => {
            format!("The reported call is unconfirmed, since {why}.")
        }
        None => {
            "The reported call cannot be tried here. Try a case of your own, with `case`.".into()
        }
    }
}

fn describe_nearby(
    Receipt { nearby_calls: made, nearby_changes: mut changes, .. }: Receipt,
) -> String {
    let changed = changes.len();
    changes.truncate(SHOWN_CHANGES);
    let advice = if changed > 0 { " Check that these are meant:\n" } else { "" };
    format!(
        "\nOf {made} nearby calls, {changed} now answer otherwise.{advice}{}",
        changes.join("\n")
    )
}

pub async fn tests(job: &Job<'_>, draft: &Tree) -> Result<String, Fault> {
    let (build_dir, resolved) = admit(job, draft).await?;
    let mut changed = job.base.tree.changed_paths(draft);
    changed.extend(job.findings.pack.iter().map(|pack| pack::folder_of(pack)));
    let parts: Vec<_> = resolved.affected(&changed).map(|part| (part, TEST_DEADLINE)).collect();
    let mut lines = Vec::new();
    for (run, (part, _)) in
        build_dir.test_each(&resolved, &parts, Reach::Bare).await?.into_iter().zip(&parts)
    {
        let (run, mut baseline) = (run?, TestRun::default());
        if run.suites.values().any(|suite| suite.fails()) {
            let old = resolve_base(&build_dir, &job.base.tree).await?;
            if let Some(former) = old.part_at(&part.unit.folder) {
                baseline = match build_dir.remembered_tests(&old, former, Reach::Bare) {
                    Some(remembered) => remembered,
                    None => separate(
                        build_dir.test(&old, former, Reach::Bare, UNMEASURED_TEST_DEADLINE).await,
                    )?
                    .unwrap_or_default(),
                };
            }
        }
        lines.extend(compare(&run, &baseline));
    }
    let mut packs = parts.iter().filter_map(|(part, _)| part.pack);
    if let Some(pack) = packs.find(|pack| Reach::Bare.withholds_from(job.toolbox, pack)) {
        lines.push(format!(
            "A draft runs without the {pack} pack's `sockets` grant, so what needs it is skipped or fails here."
        ));
    }
    Ok(if lines.is_empty() {
        "No tests ran: the packs that you changed have none.".into()
    } else {
        lines.join("\n")
    })
}

/// Output is shown only for a failure that is the draft's.
fn compare(run: &TestRun, baseline: &TestRun) -> Vec<String> {
    const OLD: &str = "without your change too, so that does not count against it";
    let mut lines = Vec::new();
    for (name, suite) in &run.suites {
        let with = |wanted| {
            suite.tests.iter().filter(move |(_, it)| **it == wanted).map(|(test, _)| &**test)
        };
        let (old, new): (Vec<_>, Vec<_>) = with(TestResult::Failed)
            .partition(|test| baseline.result(name, test) == Some(TestResult::Failed));
        let was_unfinished = baseline.suites.get(name).is_some_and(|before| !before.finished);
        lines.push(format!("{name}: {} tests pass", with(TestResult::Passed).count()));
        lines.extend((!old.is_empty()).then(|| format!("{} failed {OLD}.", old.join(", "))));
        lines.extend((!suite.finished && was_unfinished).then(|| format!("It ends early {OLD}.")));
        if !new.is_empty() || !(suite.finished || was_unfinished) {
            lines.push(format!(
                "{name} fails with your change: {}\n{}",
                new.join(", "),
                suite.output
            ));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use toolmend_languages::Suite;

    use super::*;

    #[test]
    fn a_test_that_failed_before_is_not_blamed_on_the_draft() {
        let run = |a, b| {
            let tests = [("a".into(), a), ("b".into(), b)].into();
            let suite = Suite { tests, finished: true, output: "the output".into() };
            TestRun { suites: [("s".into(), suite)].into(), ..TestRun::default() }
        };
        let (passed, failed) = (TestResult::Passed, TestResult::Failed);
        let same = compare(&run(failed, passed), &run(failed, passed)).join("\n");
        assert!(same.contains("a failed without your change too") && !same.contains("output"));
        let worse = compare(&run(failed, failed), &run(failed, passed)).join("\n");
        assert!(worse.contains("s fails with your change: b\nthe output"), "{worse}");
    }
}
