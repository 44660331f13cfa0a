//! `follow`, and the push of what a person's command commits.

use std::sync::Once;

use anyhow::Result;
use toolmend_core::text::printable;
use toolmend_fixer::{RepairLock, follow, resolve_merged};
use toolmend_runtime::settings::Deploy;
use toolmend_runtime::team::{self, Following, Tracked, grants_in_words};
use toolmend_runtime::{LocalBoxed, Lock, git};
use toolmend_store::Error;

use crate::commands::{App, forks};
use crate::keyboard::Keyboard;
use crate::terminal::BuildProgress;

impl App {
    /// False if a person has declined what waits.
    pub(in crate::commands) async fn follow(&self, yes: bool) -> Result<bool> {
        let toolbox = &self.toolbox;
        self.recover().await;
        let (mut went, mut agreed) = (follow::catch_up(toolbox, None).await, Vec::new());
        let tracked = Tracked::of(toolbox)?;
        if went.is_err() && !Following::read(toolbox).concerns.is_empty() {
            // Asked of one commit, since a watcher may fetch more meanwhile.
            let tip = tracked.tip(toolbox)?;
            agreed = team::concerns(toolbox, tip)?;
            let heading =
                format!("`git diff HEAD {tip:.10}` shows what {} changes", tracked.name());
            if !is_agreed(&heading, &agreed, yes).await? {
                self.take_in().await;
                return Ok(false);
            }
            went = follow::catch_up(toolbox, Some(tip)).await;
        }
        follow::settle(toolbox, &self.store, &BuildProgress::default()).await.unwrap_or_else(warn);
        let is_granted = self.grant(agreed, yes).await?;
        self.take_in().await;
        if self.store.exists() && !toolbox.is_locked(Lock::Repair) {
            resolve_merged(toolbox, &self.store).await.unwrap_or_else(warn);
        }
        went?;
        follow::publish_releases(toolbox).await.unwrap_or_else(|fault| warn(fault.into()));
        say!(
            "This clone has all of {}, at {:.10}.",
            printable(tracked.name()),
            tracked.tip(toolbox)?
        );
        Ok(is_granted)
    }

    /// Asks about the grants that HEAD's fixes need, but for those that were `agreed` to before.
    async fn grant(&self, mut agreed: Vec<String>, yes: bool) -> Result<bool> {
        let wanted = Following::read(&self.toolbox).wanted(&self.toolbox);
        let mut more = Vec::from_iter(wanted.values().flat_map(grants_in_words));
        more.retain(|words| !agreed.contains(words));
        let is_granted =
            more.is_empty() || is_agreed("This clone lacks grants", &more, yes).await?;
        agreed.extend(more.into_iter().filter(|_| is_granted));
        follow::grant_wanted(&self.toolbox, |it| {
            grants_in_words(it).all(|it| agreed.contains(&it))
        })?;
        Ok(is_granted)
    }

    /// Serves what a command has followed on its way, with no need of a watcher.
    pub(in crate::commands) async fn take_in(&self) {
        let progress = BuildProgress::default();
        toolmend_watcher::take_in(&self.toolbox, &self.store, &progress).await.unwrap_or_else(warn);
    }

    /// With `follow`, a commit that stayed in this clone would make it diverge. So the command starts
    /// from the remote's tip, and what it commits is pushed, unless other commits would go with it.
    pub(in crate::commands) async fn sharing(
        &self,
        command: LocalBoxed<'_, Result<bool>>,
    ) -> Result<bool> {
        self.pushing_if(self.toolbox.config().settings.deploy == Deploy::Auto, command).await
    }

    pub(in crate::commands) async fn pushing_if(
        &self,
        needs_no_review: bool,
        command: LocalBoxed<'_, Result<bool>>,
    ) -> Result<bool> {
        let (toolbox, config) = (&self.toolbox, self.toolbox.config());
        if !config.settings.follow {
            return command.await;
        }
        let was_level = follow::is_level(toolbox).await;
        let (before, outcome) = (git::head(toolbox).ok(), command.await);
        let is_ahead = !Tracked::of(toolbox).is_ok_and(|it| it.check_is_not_ahead(toolbox).is_ok());
        if git::head(toolbox).ok() == before || !is_ahead {
            return outcome;
        } else if !(was_level && needs_no_review && config.settings.push.is_some()) {
            say!("The team has this once you push it, or merge it by a pull request.");
        } else if let Err(fault) = follow::publish(toolbox).await {
            tracing::warn!("it is committed here, and not pushed: {fault}");
        } else {
            say!("Pushed to {}.", printable(Tracked::of(toolbox)?.name()));
            let lock = RepairLock::acquire(toolbox, &self.store).await?;
            forks::settle(self, &lock).await.map(drop).unwrap_or_else(warn);
        }
        outcome
    }
}

/// That the store is away is no news from each step.
fn warn(error: anyhow::Error) {
    static AWAY: Once = Once::new();
    match error.downcast_ref() {
        Some(Error::Away(fault)) => AWAY.call_once(|| tracing::warn!("{fault}")),
        _ => tracing::warn!("{error:#}"),
    }
}

async fn is_agreed(heading: &str, changes: &[String], yes: bool) -> Result<bool> {
    say!("{}:", printable(heading));
    changes.iter().for_each(|change| say!("  - {}", printable(change)));
    if yes {
        return Ok(true);
    }
    let keyboard = Keyboard::open(None)?;
    let agreed = keyboard.is_terminal() && keyboard.confirm("Allow this on this machine?").await?;
    if !agreed {
        say!("It goes on waiting. `toolmend follow --yes` allows it.");
    }
    Ok(agreed)
}
