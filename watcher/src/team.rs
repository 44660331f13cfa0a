//! Follows the remote branch, tries teammates' fixes here, and says that this machine is watching.

use std::time::{Duration, Instant};

use anyhow::Result;
use toolmend_fixer::follow;
use toolmend_model::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Progress;
use toolmend_runtime::team::{Following, Tracked};
use toolmend_store::{Store, unless_away};

use crate::complaint::Complaint;

/// How soon a person's push is noticed. A fix is heard of at once.
const FETCH: Duration = Duration::from_secs(10);
const GLANCE: Duration = Duration::from_millis(500);
const PRESENCE: Duration = Duration::from_secs(5);

pub fn can_repair(toolbox: &Toolbox) -> bool {
    let config = toolbox.config();
    config.settings.feedback_agent && Fixer::is_equipped(&config)
}

pub async fn stay_present(toolbox: &Toolbox, store: &Store) {
    if !store.is_shared() {
        return std::future::pending().await;
    }
    store.listen();
    loop {
        let settings = &toolbox.config().settings;
        let can_land = || {
            let is_level =
                Tracked::of(toolbox).is_ok_and(|it| it.check_is_not_ahead(toolbox).is_ok());
            is_level && settings.push.is_some() && Following::read(toolbox).problem.is_none()
        };
        let _ = store.say_present(can_repair(toolbox) && (!settings.follow || can_land())).await;
        tokio::time::sleep(PRESENCE).await;
    }
}

pub async fn follow(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) {
    let (mut remote, mut chores) = (Complaint::default(), Complaint::default());
    let (mut fetched, mut was_stuck) = (None::<(Instant, u64)>, false);
    loop {
        let follows = toolbox.config().settings.follow;
        if follows
            && fetched
                .is_none_or(|(at, landings)| at.elapsed() > FETCH || landings != store.landings())
        {
            fetched = Some((Instant::now(), store.landings()));
            let went = follow::catch_up(toolbox, None).await;
            // What rests for this clone's sake need not any more.
            if std::mem::replace(&mut was_stuck, went.is_err()) && went.is_ok() {
                let _ = store.settings_changed().await;
            }
            let went = if went.is_ok() { follow::publish_releases(toolbox).await } else { went };
            remote.update(went.err().map(|fault| fault.to_string()));
        }
        let done = take_in(toolbox, store, progress).await;
        chores.update(done.as_ref().err().map(|error| format!("{error:#}")));
        match done {
            Ok(()) => store.changed(GLANCE).await,
            Err(_) => tokio::time::sleep(PRESENCE).await,
        }
    }
}

/// Serves what HEAD has brought, and tries the fixes of what was reported here.
pub async fn take_in(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) -> Result<()> {
    if toolbox.config().settings.follow {
        follow::settle(toolbox, store, progress).await?;
    }
    if store.is_shared() && unless_away(store.send_outbox().await)?.is_some() {
        follow::confirm_fixes(toolbox, store).await?;
    }
    Ok(())
}
