//! The team's store and the remote. Both are asked, and neither is changed.

use toolmend_fixer::follow;
use toolmend_languages::pack;
use toolmend_runtime::git;
use toolmend_runtime::team::Tracked;

use super::Check;
use crate::commands::App;

pub async fn examine(app: &App) -> Vec<Check> {
    let (toolbox, config, mut checks) = (&app.toolbox, app.toolbox.config(), Vec::new());
    if app.store.is_shared() {
        checks.push(match app.store.teammates().await {
            Ok(_) => Check::ok("team store", app.store.team_address().unwrap_or_default()),
            Err(error) => Check::of_error("team store", error, "Correct `store_url`"),
        });
        if !config.settings.follow {
            let detail = "a fix stays on the machine that made it, until a person pushes it";
            checks.push(Check::warning("remote", detail, "Set `push` and `follow`"));
        }
        let unmoved = app.store.unmoved_count().await.unwrap_or(0);
        if unmoved > 0 {
            let detail = format!("items that only this machine has: {unmoved}");
            checks.push(Check::warning("team store", detail, "Run `toolmend store move`"));
        }
    }
    if config.settings.follow {
        let folders = Vec::from_iter(toolbox.pack_names().iter().map(|it| pack::folder_of(it)));
        if let Some(file) = git::uncommitted(toolbox, &folders).unwrap_or_default().first() {
            let detail = format!(
                "the team lacks uncommitted work, such as {}",
                toolbox.folders().in_words(file)
            );
            checks.push(Check::warning("remote", detail, "Add, commit and push it"));
        }
        if git::open(toolbox).is_ok_and(|repository| repository.is_shallow()) {
            let detail = "this clone is shallow, so it cannot roll back or export earlier fixes";
            checks.push(Check::warning("remote", detail, "Run `git fetch --unshallow`"));
        }
        checks.push(match follow::examine(toolbox).await.and_then(|()| Tracked::of(toolbox)) {
            Ok(tracked) => Check::ok("remote", format!("follows {}", tracked.name())),
            Err(fault) => Check::of_error("remote", fault, "`git status` may say why"),
        });
    }
    checks
}
