//! Finds the lines most likely to hold a fault, with no model: those that the reported call runs
//! and that few passing cases do.

mod probes;
mod ranking;

use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{BuildFailure, Silent, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Release;
use toolmend_runtime::reply::Reply;
use toolmend_runtime::tree::Tree;

use self::ranking::Spectrum;
pub use self::ranking::Suspect;
use crate::gate::Runner;
use crate::pack_files::cases_of;

/// Each case takes a process of its own.
const MAX_CASES: usize = 100;

/// A slow case says no more than a quick one.
const CASE_DEADLINE: Duration = Duration::from_millis(500);

/// Most suspect first. Empty if the pack does not compile with probes in it.
pub async fn suspects(
    toolbox: &Toolbox,
    sources: &Tree,
    pack: &str,
    (report, reply): (&Case, &Reply),
) -> Result<Vec<Suspect>> {
    let (probed, spots) = probes::instrument(sources, pack);
    let workshop = Workshop::enter(toolbox).await?;
    let loaded = workshop.load(probed).await?;
    let release = match workshop.release(&loaded, pack, &Silent).await {
        Err(error) if error.is::<BuildFailure>() => {
            tracing::debug!("the {pack} pack does not compile with probes: {error}");
            return Ok(Vec::new());
        }
        built => built?,
    };
    let placed = workshop.place(&loaded)?;
    let runner = |release: &Release| Runner::new(toolbox, Some(release.clone()), &placed);

    let failing = trace(runner(&release).with_deadline(CASE_DEADLINE * 10), report).await?.1;
    let mut cases: Vec<_> = cases_of(sources, pack).collect();
    cases.sort_by_key(|case| case.tool != report.tool);
    let mut passing = Vec::new();
    for case in cases.iter().take(MAX_CASES) {
        let (reply, reached) = trace(runner(&release).with_deadline(CASE_DEADLINE), case).await?;
        passing.extend(case.accepts(&reply).then_some(reached));
    }
    Ok(Spectrum { sources, pack, spots, failing, passing }.rank(report, reply))
}

async fn trace(mut runner: Runner<'_>, case: &Case) -> Result<(Reply, Vec<usize>)> {
    let reply = runner.call(case).await?;
    Ok((reply, runner.scratch().map(probes::reached).unwrap_or_default()))
}
