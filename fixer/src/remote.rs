//! Fetches and pushes. The tracked branch is only ever pushed as a fast-forward.

use git2::Oid;
use toolmend_core::fault::Fault;
use toolmend_core::item::Item;
use toolmend_core::process::Output;
use toolmend_core::text::spaced_line;
use toolmend_runtime::failpoint::Failpoint;
use toolmend_runtime::team::Tracked;
use toolmend_runtime::{Toolbox, git};

use crate::attempt::RunningAttempt;
use crate::{commits, user_git};

pub enum Pushed {
    Taken,
    /// The branch has moved.
    Overtaken,
    /// The remote takes no such push from this account.
    Declined(Fault),
}

/// The tracked branch, and those with adopted packs' own releases.
pub async fn fetch(toolbox: &Toolbox, tracked: &Tracked) -> Result<(), Fault> {
    let Tracked { remote, theirs, copy } = tracked;
    let releases = format!("+refs/heads/upstream-*:refs/remotes/{remote}/upstream-*");
    let fetched = fetch_refs(toolbox, remote, &[&format!("+{theirs}:{copy}"), &releases]).await?;
    check(toolbox, &fetched, &format!("fetch {}", tracked.name()), &format!("git fetch {remote}"))
}

/// A fix that a teammate's machine has held.
pub async fn fetch_branch_of(toolbox: &Toolbox, item: &Item) -> Result<(), Fault> {
    let Some(remote) = &toolbox.config().settings.push else { return Ok(()) };
    // The id in its name is the one that that machine knows it by.
    let ending = item.slug().rsplit('-').next().unwrap_or_default().to_owned();
    let names = format!("+refs/heads/fix/*-{ending}:refs/toolmend/held/*-{ending}");
    let fetched = fetch_refs(toolbox, remote, &[&names]).await?;
    check(toolbox, &fetched, "fetch the held fix", &format!("git fetch {remote}"))
}

async fn fetch_refs(toolbox: &Toolbox, remote: &str, names: &[&str]) -> Result<Output, Fault> {
    let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote];
    Ok(user_git::online(toolbox, &[&fetch, names].concat()).await?)
}

/// Whether this machine's credentials are good for a push. The remote's rules show only in one.
pub async fn check_can_push(toolbox: &Toolbox, remote: &str) -> Result<(), Fault> {
    let dry_run = ["push", "--dry-run", "--no-verify", "--", remote, "HEAD:refs/heads/fix/dry-run"];
    let tried = user_git::online(toolbox, &dry_run).await?;
    check(toolbox, &tried, &format!("push to {remote}"), &format!("git push --dry-run {remote}"))
}

pub async fn push_commit(toolbox: &Toolbox, commit: Oid) -> Result<Pushed, Fault> {
    let tracked = Tracked::of(toolbox)?;
    let (remote, name) = (&tracked.remote, tracked.name());
    let names = format!("{commit}:{}", tracked.theirs);
    let pushed = user_git::online(toolbox, &["push", "--porcelain", "--", remote, &names]).await?;
    Failpoint::Pushed.reach();
    if pushed.succeeded() {
        return Ok(Pushed::Taken);
    }
    fetch(toolbox, &tracked).await?;
    let (repository, tip) = (git::open(toolbox)?, tracked.tip(toolbox)?);
    // It may have arrived all the same.
    if git::contains(&repository, tip, commit) {
        Ok(Pushed::Taken)
    } else if !git::contains(&repository, commit, tip) {
        Ok(Pushed::Overtaken)
    } else if let Some(refusal) = pushed.stdout.lines().find(|line| line.starts_with('!')) {
        let why = said(
            toolbox,
            &format!("{} {}", refusal.rsplit('\t').next().unwrap_or_default(), pushed.stderr),
        );
        Ok(Pushed::Declined(Fault::setup(
            format!("{name} declined the push, as a protected branch does: {why}"),
            "Let this account push to it, or set `deploy` to \"review\" and merge pull requests",
        )))
    } else {
        Err(failure(toolbox, &pushed, &format!("push to {name}"), "git push"))
    }
}

/// Pushes the item's own branch, if the settings name a remote. It replaces only the commit of an
/// earlier attempt, and never what a reviewer has added.
pub async fn push_branch_of(attempt: &RunningAttempt<'_>) -> Result<(), Fault> {
    let (toolbox, branch) = (attempt.toolbox, attempt.item.branch());
    let Some(remote) = toolbox.config().settings.push.clone() else { return Ok(()) };
    let (name, what) = (format!("refs/heads/{branch}"), format!("push {branch} to {remote}"));
    let push = async {
        let listed = user_git::online(toolbox, &["ls-remote", "--", &remote, &name]).await?;
        let theirs = listed.stdout.split('\t').next().unwrap_or_default();
        if !theirs.is_empty() && !is_toolmends(attempt, theirs) {
            let problem =
                format!("cannot {what}: someone has added commits to it, which this fix lacks");
            return Err(Fault::setup(problem, "Take them over by hand, or delete that branch"));
        }
        let (only_over, names) =
            (format!("--force-with-lease={name}:{theirs}"), format!("{name}:{name}"));
        let pushed =
            user_git::online(toolbox, &["push", "--quiet", &only_over, "--", &remote, &names])
                .await?;
        check(toolbox, &pushed, &what, &format!("git push {remote} {branch}"))
    };
    push.await.inspect_err(|fault| {
        tracing::warn!("{}: its branch was not pushed: {fault}", attempt.item.id)
    })
}

fn is_toolmends(attempt: &RunningAttempt<'_>, hash: &str) -> bool {
    let was_made_here = || {
        let repository = git::open(attempt.toolbox).ok()?;
        let commit = repository.find_commit(hash.parse().ok()?).ok()?;
        Some(commit.committer().email_bytes() == commits::EMAIL.as_bytes())
    };
    attempt.earlier.iter().any(|it| it.git_commit.as_deref() == Some(hash))
        || was_made_here() == Some(true)
}

/// For a pull request.
pub async fn push_as_new_branch(toolbox: &Toolbox, commit: Oid, branch: &str) -> Result<(), Fault> {
    let (remote, names) = (Tracked::of(toolbox)?.remote, format!("{commit}:refs/heads/{branch}"));
    let pushed = user_git::online(toolbox, &["push", "--quiet", "--", &remote, &names]).await?;
    check(toolbox, &pushed, &format!("push {branch}"), &format!("git push {remote} {names}"))
}

/// Pushes each `upstream-NAME` that is ahead of the remote's, so that any clone can upgrade.
pub async fn push_releases(toolbox: &Toolbox, remote: &str) -> Result<(), Fault> {
    for branch in unpushed_releases(toolbox, remote)? {
        let pushed = user_git::online(toolbox, &["push", "--quiet", "--", remote, &branch]).await?;
        check(toolbox, &pushed, &format!("push {branch}"), &format!("git push {remote} {branch}"))?;
    }
    Ok(())
}

fn unpushed_releases(toolbox: &Toolbox, remote: &str) -> anyhow::Result<Vec<String>> {
    let (repository, mut found) = (git::open(toolbox)?, Vec::new());
    for branch in repository.references_glob("refs/heads/upstream-*")? {
        let branch = branch?;
        let (name, own) = (branch.shorthand()?.to_owned(), branch.peel_to_commit()?.id());
        let theirs = repository.refname_to_id(&format!("refs/remotes/{remote}/{name}")).ok();
        if theirs.is_none_or(|theirs| theirs != own && git::contains(&repository, own, theirs)) {
            found.push(name);
        }
    }
    Ok(found)
}

fn check(toolbox: &Toolbox, output: &Output, what: &str, by_hand: &str) -> Result<(), Fault> {
    if output.succeeded() { Ok(()) } else { Err(failure(toolbox, output, what, by_hand)) }
}

fn failure(toolbox: &Toolbox, output: &Output, what: &str, by_hand: &str) -> Fault {
    Fault::machine(
        format!("cannot {what}: git {}. {}", output.exit, said(toolbox, &output.stderr)),
        format!("Check the network and the credentials: `{by_hand}` has to work with no prompt"),
    )
}

fn said(toolbox: &Toolbox, text: &str) -> String {
    spaced_line(&toolbox.config().secrets.mask(text), 600)
}
