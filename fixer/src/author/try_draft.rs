//! Lets an author build and try its draft. Nobody has accepted a draft, so it runs with no more
//! than the gate gives a held fix. A fault that is the patch's says what is wrong with the draft.

use std::path::PathBuf;
use std::time::Duration;

use toolmend_core::attempt::Ban;
use toolmend_core::case::Case;
use toolmend_core::case_files::cases_of;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::hold::Hold;
use toolmend_core::reply::Reply;
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;
use toolmend_gate::{additions, ban_for, check_boundary, new_packages, resolve_base};
use toolmend_languages::pack;
use toolmend_runtime::build::{BuildDir, ResolvedTree, Silent};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Reach, Replayer};

use super::job::Job;

/// A guess can make a loop endless, and the next guess should not wait long for it.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// Nothing is built that the gate would refuse or hold unbuilt, such as a build script.
pub(super) async fn admit(job: &Job<'_>, draft: &Tree) -> Result<(BuildDir, ResolvedTree), Fault> {
    let (toolbox, nothing) = (job.toolbox, Request::default());
    check_boundary(toolbox.languages(), &toolbox.config().secrets, &job.base.tree, draft, &nothing)
        .map_err(|refusal| Fault::patch(format!("this cannot be built: {refusal}")))?;
    let build_dir = BuildDir::enter(toolbox).await?;
    let old = resolve_base(&build_dir, &job.base.tree).await?;
    let unless_held = |holds: Vec<Hold>| match holds.first() {
        Some(hold) => {
            Err(Fault::patch(format!("this is not built until a person approves: {hold}")))
        }
        None => Ok(()),
    };
    unless_held(additions(toolbox.languages(), &old, draft, &nothing))?;
    let new = build_dir.resolve(draft.clone()).await?;
    unless_held(new_packages(&old, &new, &nothing))?;
    Ok((build_dir, new))
}

fn ban_of(job: &Job<'_>, draft: &Tree) -> Option<Ban> {
    ban_for(job.toolbox.languages(), job.item, &job.base.tree, draft)
}

/// Whether the gate will turn this draft away without building it.
pub async fn is_repeat(job: &Job<'_>, draft: &Tree) -> Result<bool, Fault> {
    let Some(ban) = ban_of(job, draft) else { return Ok(false) };
    Ok(job.store.banned(job.item.id, &ban).await?.is_some())
}

/// Keeps a draft that has failed from being tried again, in this attempt or a later one.
pub async fn ban(job: &Job<'_>, draft: &Tree, reason: &str) -> Result<(), Fault> {
    let Some(ban) = ban_of(job, draft) else { return Ok(()) };
    Ok(job.store.ban(job.item.id, &ban, &job.mask(reason)).await?)
}

pub async fn build(job: &Job<'_>, draft: &Tree, pack: &str) -> Result<(), Fault> {
    let (build_dir, resolved) = admit(job, draft).await?;
    build_dir.release(&resolved, pack, Reach::Bare, &Silent).await.map(drop)
}

/// Why the gate would refuse this draft, as far as a build and the cases can tell.
pub async fn cases(
    job: &Job<'_>,
    draft: &Tree,
    pack: &str,
    report: &Case,
) -> Result<Option<String>, Fault> {
    let (build_dir, resolved) = admit(job, draft).await?;
    let release = match separate(build_dir.release(&resolved, pack, Reach::Bare, &Silent).await)? {
        Ok(release) => release,
        Err(errors) => {
            let first = errors.problem.lines().next().unwrap_or_default();
            return Ok(Some(format!("it does not build: {first}")));
        }
    };
    let sources = build_dir.place(&resolved)?;
    let replayer =
        |release| Replayer::new(job.toolbox, release, &sources).with_deadline(CALL_DEADLINE);
    let (mut old, mut new) =
        (replayer(Releases::of(job.toolbox).live(pack)), replayer(Some(release)));
    let reply = new.call(report).await?;
    if !report.accepts(&reply) || Some(&reply) == job.findings.reproduced().map(|call| call.1) {
        return Ok(Some(format!("the reported call {reply}")));
    }
    for case in cases_of(draft, &pack::folder_of(pack)) {
        let reply = new.call(&case).await?;
        // A case that fails only now and then must not get a draft banned.
        if !case.accepts(&reply)
            && case.accepts(&old.call_afresh(&case).await?)
            && !case.accepts(&new.call_afresh(&case).await?)
        {
            return Ok(Some(format!("it breaks a case: {case} {reply}")));
        }
    }
    Ok(None)
}

pub async fn call(job: &Job<'_>, draft: &Tree, case: &Case) -> Result<Reply, Fault> {
    let (_build_dir, sources, release) =
        release_with(job, draft, case.pack.as_deref(), &case.tool).await?;
    Replayer::new(job.toolbox, Some(release), &sources).call(case).await
}

/// The draft's release that has a tool, and where its sources are while the lock is held.
pub(super) async fn release_with(
    job: &Job<'_>,
    draft: &Tree,
    pack: Option<&str>,
    tool: &str,
) -> Result<(BuildDir, PathBuf, Release), Fault> {
    let (build_dir, resolved) = admit(job, draft).await?;
    let changed = job.base.tree.changed_paths(draft);
    let touched = resolved.affected(&changed).filter_map(|part| part.pack);
    let packs = pack.into_iter().chain(job.findings.pack.as_deref()).chain(touched);
    for pack in packs.filter(|pack| resolved.pack(pack).is_some()) {
        let release = build_dir.release(&resolved, pack, Reach::Bare, &Silent).await?;
        if release.offers(tool) {
            let sources = build_dir.place(&resolved)?;
            return Ok((build_dir, sources, release));
        }
    }
    Err(Fault::patch(format!("no pack that you changed or named has a tool `{tool}`")))
}
