//! The fast-forward itself. Its caller holds the build lock.

use anyhow::Result;
use git2::Oid;
use toolmend_core::fault::Fault;
use toolmend_core::text::spaced_line;
use toolmend_runtime::team::{self, Distance, Tracked};
use toolmend_runtime::{Toolbox, git};

use crate::user_git;

/// Of the commits before one that waits for a person, so many are tried.
const MOST_TRIED: usize = 200;

/// Whether the whole way to the tip is open.
pub fn check_way(toolbox: &Toolbox, tracked: &Tracked) -> Result<(), Fault> {
    check_is_behind(toolbox, tracked)?;
    let tip = tracked.tip(toolbox)?;
    check_is_clean(toolbox, tracked.name(), tip)?;
    match team::concerns(toolbox, tip)? {
        concerns if concerns.is_empty() => Ok(()),
        concerns => Err(waits(tracked.name(), &concerns)),
    }
}

/// `concerns` gets what the commits beyond would change.
pub async fn as_far_as_allowed(
    toolbox: &Toolbox,
    tracked: &Tracked,
    approved: Option<Oid>,
    concerns: &mut Vec<String>,
) -> Result<(), Fault> {
    let name = tracked.name();
    check_is_behind(toolbox, tracked)?;
    if let Some(commit) = approved {
        move_to(toolbox, name, commit).await?;
    }
    let tip = tracked.tip(toolbox)?;
    if let Some(commit) = newest_without_concerns(toolbox, tip)? {
        move_to(toolbox, name, commit).await?;
    }
    if git::contains(&git::open(toolbox)?, git::head(toolbox)?, tip) {
        return Ok(());
    }
    *concerns = team::concerns(toolbox, tip)?;
    Err(waits(name, concerns))
}

fn waits(name: &str, concerns: &[String]) -> Fault {
    Fault::setup(
        format!("a change on {name} waits for a person on this machine: {}", concerns.join("; ")),
        "`toolmend follow` shows it, and takes it if you agree",
    )
}

fn check_is_behind(toolbox: &Toolbox, tracked: &Tracked) -> Result<(), Fault> {
    let name = tracked.name();
    if let Distance { ahead: ahead @ 1.., behind: behind @ 1.. } = tracked.distance(toolbox)? {
        return Err(Fault::setup(
            format!("this clone has diverged from {name}: it is {ahead} ahead and {behind} behind"),
            "Run `git pull --rebase`, then `git push`",
        ));
    } else if toolbox.landing_path().exists() {
        let remedy = "`toolmend status` completes it, and `toolmend abort` gives it up";
        return Err(Fault::setup("a landing was cut short", remedy));
    }
    Ok(())
}

/// A commit inside a merged branch was never the team's, so only first parents count.
fn newest_without_concerns(toolbox: &Toolbox, tip: Oid) -> Result<Option<Oid>> {
    let (repository, head) = (git::open(toolbox)?, git::head(toolbox)?);
    let mut walk = repository.revwalk()?;
    walk.simplify_first_parent()?;
    walk.push(tip)?;
    walk.hide(head)?;
    for commit in walk.take(MOST_TRIED) {
        let commit = commit?;
        if git::contains(&repository, commit, head) && team::concerns(toolbox, commit)?.is_empty() {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

fn check_is_clean(toolbox: &Toolbox, name: &str, commit: Oid) -> Result<(), Fault> {
    let changed = git::changed_paths(&git::open(toolbox)?, git::head(toolbox)?, commit)?;
    let dirty = git::uncommitted_on_disk(toolbox, &changed)?;
    if !dirty.is_empty() {
        return Err(Fault::setup(
            format!("following {name} would overwrite uncommitted edits in {}", dirty.join(", ")),
            "Stash them, or commit them and run `git pull --rebase`",
        ));
    }
    Ok(())
}

async fn move_to(toolbox: &Toolbox, name: &str, commit: Oid) -> Result<(), Fault> {
    check_is_clean(toolbox, name, commit)?;
    // A hook may be a file that this very commit brings.
    let no_hooks = ["-c", "core.hooksPath=/dev/null", "merge", "--quiet", "--ff-only"];
    let careful = ["--no-autostash", "--no-overwrite-ignore", &commit.to_string()];
    let merged = user_git::online(toolbox, &[&no_hooks[..], &careful].concat()).await?;
    if !merged.succeeded() {
        let problem =
            format!("cannot fast-forward to {name}: {}", spaced_line(&merged.stderr, 600));
        return Err(Fault::setup(problem, "Mend that, so that `git pull --ff-only` works"));
    }
    tracing::info!("followed {name} to {commit:.10}");
    Ok(())
}
