//! Finds the lines most likely to hold a fault, with no model: those that the reported call runs
//! and that few passing cases do.

use std::time::Duration;

use toolmend_core::case::Case;
use toolmend_core::case_files::cases_of;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::reply::Reply;
use toolmend_languages::editing::{Editing, PROBE_FILE, Spectrum, SuspectLine};
use toolmend_languages::pack::Pack;
use toolmend_runtime::build::{BuildDir, Silent};
use toolmend_runtime::files;
use toolmend_runtime::replay::{Reach, Replayer};

use crate::author::job::Job;

/// Each case takes a process of its own.
const MAX_CASES: usize = 100;

/// A slow case says no more than a quick one.
const CASE_DEADLINE: Duration = Duration::from_millis(500);

const RECORDED_LINES: usize = 30;

/// The tool to repair.
pub struct Target {
    pub pack: Pack,
    pub tool: String,
    pub editing: &'static dyn Editing,
}

/// Most suspect first. Empty unless the sandbox shows the fault and the pack compiles with probes.
pub async fn suspects(job: &Job<'_>, target: &Target) -> Result<Vec<SuspectLine>, Fault> {
    let Some(call) = job.findings.reproduced() else { return Ok(Vec::new()) };
    let suspects = job.clock.paused(rank(job, target, call)).await?;
    let describe = |line: &SuspectLine| {
        format!("{:.2} {}:{} {}\n", line.score, line.path, line.number, line.text)
    };
    let recorded: String = suspects.iter().take(RECORDED_LINES).map(describe).collect();
    job.transcript.record("Suspect lines", &recorded);
    Ok(suspects)
}

async fn rank(
    job: &Job<'_>,
    Target { pack, editing, .. }: &Target,
    (report, reply): (&Case, &Reply),
) -> Result<Vec<SuspectLine>, Fault> {
    let (sources, folder) = (&job.base.tree, &pack.folder);
    let (probed, spots) = editing.instrument(sources, folder);
    let build_dir = BuildDir::enter(job.toolbox).await?;
    let resolved = build_dir.resolve(probed).await?;
    let built = separate(build_dir.release(&resolved, &pack.name, Reach::Granted, &Silent).await)?;
    let Ok(release) = built.inspect_err(|errors| tracing::debug!("with probes: {errors}")) else {
        return Ok(Vec::new());
    };
    let placed = build_dir.place(&resolved)?;
    let replayer = |deadline| {
        let replayer = Replayer::new(job.toolbox, Some(release.clone()), &placed);
        replayer.with_reach(Reach::Granted).with_deadline(deadline)
    };

    let failing = trace(replayer(CASE_DEADLINE * 10), report).await?.1;
    let mut cases: Vec<_> = cases_of(sources, folder).collect();
    cases.sort_by_key(|case| case.tool != report.tool);
    let mut passing = Vec::new();
    for case in cases.iter().take(MAX_CASES) {
        let (reply, reached) = trace(replayer(CASE_DEADLINE), case).await?;
        passing.extend(case.accepts(&reply).then_some(reached));
    }
    Ok(editing.rank(&Spectrum { sources, folder, spots, failing, passing }, report, reply))
}

/// The reply, and the spots that the call reached, in the order of their first runs.
async fn trace(mut replayer: Replayer<'_>, case: &Case) -> Result<(Reply, Vec<usize>), Fault> {
    let reply = replayer.call(case).await?;
    let noted = replayer.scratch().and_then(|scratch| files::read(&scratch.join(PROBE_FILE)));
    let noted = noted.map(|file| file.bytes).unwrap_or_default();
    Ok((
        reply,
        String::from_utf8_lossy(&noted).lines().filter_map(|line| line.parse().ok()).collect(),
    ))
}
