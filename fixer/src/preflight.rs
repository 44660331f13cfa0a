//! What is checked and fetched before an attempt begins, so that no money goes on a fix that
//! this machine could not prove or land.

use anyhow::{Context, Result};
use toolmend_core::Outcome;
use toolmend_core::attempt::{Attempt, last_held};
use toolmend_core::fault::{Blame, Fault, separate};
use toolmend_core::item::{Denied, Item, Why};
use toolmend_core::tree::Tree;
use toolmend_gate::{GateMode, Submission};
use toolmend_languages::pack;
use toolmend_model::Fixer;
use toolmend_runtime::build::{BuildDir, UNMEASURED_TEST_DEADLINE};
use toolmend_runtime::git::{self, Base};
use toolmend_runtime::replay::Reach;
use toolmend_runtime::team::{self, Following};
use toolmend_runtime::{Toolbox, disk, working_tree};
use toolmend_store::{Store, now};

use crate::author::{Author, Source, Start};
use crate::breaker::{self, Outage};
use crate::lock::RepairLock;
use crate::prove::MAX_BREAKDOWNS;
use crate::reproduce::Findings;
use crate::{commits, follow, land, merged, remote};

/// How long an item rests. What only a person can mend is not worth a reporter's wait.
const MACHINE_REST_SECONDS: i64 = 30;
const SETUP_REST_SECONDS: i64 = 60;

/// Takes what the team has, and returns the item as it then is. Its fix may be among that.
pub async fn meet_team(lock: &RepairLock, item: &Item) -> Result<Item, Fault> {
    let RepairLock { toolbox, store, .. } = lock;
    let settings = &toolbox.config().settings;
    if let Some(remote) = settings.push.as_ref().filter(|_| settings.follow) {
        remote::check_can_push(toolbox, remote).await?;
    }
    follow::check_is_level(toolbox, None).await?;
    if settings.follow {
        merged::resolve_among(lock, std::slice::from_ref(item)).await?;
    }
    if store.is_shared() {
        team::check_is_teams(toolbox, item)?;
    }
    // Without it, the pack would go wrong here in ways that no patch can help.
    let wanted = Following::read(toolbox).wanted(toolbox);
    if let Some(pack) = item.pack().filter(|pack| wanted.values().any(|it| it.contains_key(*pack)))
    {
        let problem = format!("an earlier fix of the {pack} pack needs a grant on this machine");
        return Err(Fault::setup(problem, "`toolmend follow` asks you"));
    }
    Ok(store.item(item.id).await?)
}

pub async fn check(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    findings: &Findings,
    author: Author<'_>,
) -> Result<Start, Fault> {
    let reported = findings.pack.as_deref().or(item.pack());
    if let Some(pack) = reported.filter(|pack| !toolbox.config().settings.is_enabled(pack)) {
        let remedy = format!("Set `packs.{pack}.enabled` to true");
        return Err(Fault::setup(format!("the {pack} pack is disabled"), remedy));
    }
    git::check(toolbox)?;
    disk::check_space(&toolbox.data(""))?;
    let (starter, base) = (author.starter(toolbox), Base::head(toolbox)?);
    let start = |name: &str, base, source| Start {
        starter,
        name: name.to_owned(),
        base,
        source,
        mode: GateMode::Unattended,
        bans_apply: true,
    };
    match author {
        Author::Queue | Author::Fixer => {
            check_is_committed(toolbox, &base, findings)?;
            let fixer = Fixer::configured(&toolbox.config())?;
            check_toolchain(toolbox, &base, item).await?;
            let (name, kept) = (fixer.name().to_owned(), unjudged(toolbox, store, item).await?);
            Ok(match kept {
                Some((base, submission)) => start(&name, base, Source::Ready(submission)),
                None => start(&name, base, Source::Fixer(fixer.into())),
            })
        }
        Author::Patch { diff, force } => {
            let tree = commits::patched(toolbox, &base, diff).await?;
            let approach = format!("A patch to {}.", base.tree.changed_paths(&tree).join(", "));
            let source = Source::Ready(Submission::new(tree, approach));
            Ok(Start { bans_apply: !force, ..start("toolmend fix --patch", base, source) })
        }
        Author::HeldFix { attempt } => {
            let (id, attempts) = (item.id, store.attempts(item.id).await?);
            let held = last_held(&attempts).filter(|held| held.id == attempt);
            let held =
                held.ok_or(toolmend_store::Error::from(Denied { id, why: Why::ChangedMeanwhile }))?;
            let read = || {
                commits::before(toolbox, held.git_commit.as_deref().unwrap_or_default().parse()?)
            };
            if read().is_err() && store.is_shared() {
                remote::fetch_branch_of(toolbox, item).await?;
            }
            let (base, tree) = read().with_context(|| {
                let elsewhere =
                    held.by.as_ref().map(|by| format!(". Approve it on the machine of {by}"));
                let elsewhere = elsewhere.unwrap_or_default();
                format!(
                    "the held commit is gone{elsewhere}. Start again with `toolmend retry {id}`"
                )
            })?;
            land::check_way_is_clear(toolbox, &base.tree.changed_paths(&tree))?;
            let receipt = held.receipt.clone().unwrap_or_default();
            let submission =
                Submission { tree, approach: held.approach.clone(), request: receipt.request };
            let source =
                Source::Ready(submission.without_hosts_part(toolbox.languages(), &base.tree)?);
            let name = format!(
                "{}, approved by a person",
                held.author.trim_end_matches(", approved by a person")
            );
            let mode = GateMode::Approved { shown: receipt.holds };
            Ok(Start { mode, bans_apply: false, ..start(&name, base, source) })
        }
    }
}

/// A fix is made on HEAD, so the tool has to be there.
fn check_is_committed(toolbox: &Toolbox, base: &Base, findings: &Findings) -> Result<(), Fault> {
    let (Some(pack), Some(case)) = (&findings.pack, findings.case()) else { return Ok(()) };
    let folder = pack::folder_of(pack);
    let names_tool = |tree: &Tree| {
        tree.under(&folder)
            .any(|(path, _)| tree.text(path).is_some_and(|it| it.contains(&case.tool)))
    };
    let missing = if base.tree.under(&folder).next().is_none() {
        format!("the {pack} pack")
    } else if !names_tool(&base.tree) && names_tool(&working_tree::read(toolbox)) {
        format!("the tool `{}`", case.tool)
    } else {
        return Ok(());
    };
    let remedy =
        format!("Commit {}, and work goes on", toolbox.folders().in_words(&format!("{folder}/")));
    Err(Fault::setup(format!("{missing} is not committed, and the fixer works on HEAD"), remedy))
}

/// Runs the reported pack's tests on the unchanged code. The gate needs that baseline anyway.
async fn check_toolchain(toolbox: &Toolbox, base: &Base, item: &Item) -> Result<(), Fault> {
    let config = toolbox.config();
    for pack in pack::in_tree(toolbox.languages(), &base.tree) {
        if item.pack().is_none_or(|own| own == pack.name) {
            pack.language.toolchain(&toolbox.site(&config, "build"))?;
        }
    }
    let build_dir = BuildDir::enter(toolbox).await?;
    let resolved = toolmend_gate::resolve_base(&build_dir, &base.tree).await?;
    if let Some(part) = item.pack().and_then(|pack| resolved.pack(pack))
        && build_dir.remembered_tests(&resolved, part, Reach::Granted).is_none()
    {
        let run = build_dir.test(&resolved, part, Reach::Granted, UNMEASURED_TEST_DEADLINE);
        // Tests that do not build may be the very thing to mend.
        let _ = separate(run.await)?;
    }
    Ok(())
}

/// What the last attempt paid for and could not get judged, if it still answers the item.
async fn unjudged(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
) -> Result<Option<(Base, Submission)>, Fault> {
    let attempts = store.attempts(item.id).await?;
    let kept = attempts.last().and_then(|last| last.unjudged.clone());
    let approach = |attempt: &Attempt| Some(attempt.unjudged.as_ref()?.approach.clone());
    let cut_short = attempts.iter().rev().take_while(|attempt| {
        attempt.outcome == Some(Outcome::Interrupted)
            && approach(attempt) == attempts.last().and_then(approach)
    });
    // Judging it may be the very thing that ends the process.
    let is_harmless = cut_short.count() < 2 * MAX_BREAKDOWNS;
    Ok(kept.filter(|kept| kept.revision == item.revision && is_harmless).and_then(|kept| {
        let (base, tree) = commits::before(toolbox, kept.commit.parse().ok()?).ok()?;
        Some((base, Submission { tree, approach: kept.approach, request: kept.request }))
    }))
}

/// The provider's, which the item waits out with the rest of the queue. A kept submission need not.
pub fn outage(toolbox: &Toolbox, start: &Start) -> Option<Outage> {
    let Source::Fixer(fixer) = &start.source else { return None };
    breaker::open_for(toolbox, fixer.provider())
}

/// Lets a queued item rest, with the remedy as its reason. A person who asked gets the error.
pub async fn postpone(
    lock: &RepairLock,
    item: &Item,
    author: Author<'_>,
    fault: Fault,
) -> Result<Item> {
    if author != Author::Queue {
        return Err(fault.into());
    }
    let reason = lock.toolbox.config().secrets.mask(&fault.with_remedy());
    tracing::warn!("{}: {reason}", item.id);
    let rest = if fault.blame == Blame::Setup { SETUP_REST_SECONDS } else { MACHINE_REST_SECONDS };
    Ok(lock.store.delay(item.id, now() + rest, reason).await?)
}
