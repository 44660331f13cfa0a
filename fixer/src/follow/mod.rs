//! Keeps this clone level with the remote branch, which is the truth for a team. It only ever
//! fast-forwards.

mod aftermath;
mod confirm;
mod forward;

use anyhow::Result;
use git2::Oid;
use toolmend_core::fault::Fault;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::git;
use toolmend_runtime::team::{Following, Tracked};
use toolmend_store::{Store, now};

pub use self::aftermath::{grant_wanted, settle};
pub use self::confirm::confirm_fixes;
use crate::remote::{self, Pushed};

/// Goes as far as it may with nobody asked, or up to a commit that a person has approved. The
/// error says why that is not the tip.
pub async fn catch_up(toolbox: &Toolbox, approved: Option<Oid>) -> Result<(), Fault> {
    catch_up_holding(toolbox, None, approved).await
}

pub(crate) async fn catch_up_holding(
    toolbox: &Toolbox,
    build_dir: Option<&BuildDir>,
    approved: Option<Oid>,
) -> Result<(), Fault> {
    let (tried_at, mut concerns, mut is_unreachable) = (now(), Vec::new(), false);
    let went = async {
        let tracked = Tracked::of(toolbox)?;
        remote::fetch(toolbox, &tracked).await.inspect_err(|_| is_unreachable = true)?;
        if tracked.distance(toolbox)?.behind > 0 {
            // No fix lands, and no build reads the files, while they change.
            let _own =
                if build_dir.is_none() { Some(BuildDir::enter(toolbox).await?) } else { None };
            forward::as_far_as_allowed(toolbox, &tracked, approved, &mut concerns).await?;
        }
        Ok(())
    };
    let went: Result<(), Fault> = went.await;
    let problem = went.as_ref().err().map(|it| toolbox.config().secrets.mask(&it.with_remedy()));
    Following::change(toolbox, |it| {
        *it = Following { tried_at, problem, is_unreachable, concerns, ..it.clone() };
    })?;
    went
}

/// Whether this clone could follow and push now. It only fetches.
pub async fn examine(toolbox: &Toolbox) -> Result<(), Fault> {
    let tracked = Tracked::of(toolbox)?;
    remote::fetch(toolbox, &tracked).await?;
    if tracked.distance(toolbox)?.behind > 0 {
        forward::check_way(toolbox, &tracked)?;
    }
    match &toolbox.config().settings.push {
        Some(remote) => remote::check_can_push(toolbox, remote).await,
        None => Ok(()),
    }
}

/// Whether a commit made on HEAD could be pushed, and nothing else with it.
pub(crate) async fn check_is_level(
    toolbox: &Toolbox,
    build_dir: Option<&BuildDir>,
) -> Result<(), Fault> {
    if !toolbox.config().settings.follow {
        return Ok(());
    } else if toolbox.config().settings.push.is_none() {
        let problem = "with `follow`, a fix lands by a push, and `push` is not set";
        return Err(Fault::setup(problem, "Set `push` to the remote's name, such as \"origin\""));
    }
    catch_up_holding(toolbox, build_dir, None).await?;
    Tracked::of(toolbox)?.check_is_not_ahead(toolbox)
}

/// Whether HEAD is the remote's tip, as of a fetch that is made now.
pub async fn is_level(toolbox: &Toolbox) -> bool {
    catch_up(toolbox, None).await.is_ok()
        && Tracked::of(toolbox).is_ok_and(|tracked| tracked.check_is_not_ahead(toolbox).is_ok())
}

/// The commit that says which fixes the team has.
pub fn truth(toolbox: &Toolbox, store: &Store) -> Result<Oid> {
    match store.is_shared() && toolbox.config().settings.follow {
        true => Tracked::of(toolbox)?.tip(toolbox),
        false => Ok(git::head(toolbox)?),
    }
}

/// Pushes what a person's command has just committed.
pub async fn publish(toolbox: &Toolbox) -> Result<(), Fault> {
    match remote::push_commit(toolbox, git::head(toolbox)?).await? {
        Pushed::Taken => publish_releases(toolbox).await,
        Pushed::Declined(fault) => {
            Err(Fault { remedy: Some("Open a pull request with it".into()), ..fault })
        }
        Pushed::Overtaken => Err(Fault::setup(
            "the remote branch has moved",
            "Run `git pull --rebase`, then `git push`",
        )),
    }
}

pub async fn publish_releases(toolbox: &Toolbox) -> Result<(), Fault> {
    match toolbox.config().settings.push {
        Some(_) => remote::push_releases(toolbox, &Tracked::of(toolbox)?.remote).await,
        None => Ok(()),
    }
}
