//! Makes the scratch toolbox hold one faulty release, and nothing that tells of its bug or its fix.

use anyhow::{Context, Result, bail, ensure};
use toolmend_core::tree::Tree;
use toolmend_languages::registry::{Fetched, Source, Wanted};
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Releases;
use toolmend_runtime::replay::{Replayer, check_case};
use toolmend_runtime::settings::{Config, PackSettings, Settings};
use toolmend_sandbox::SandboxMode;
use toolmend_store::Store;

use super::file::{Bug, Server};
use crate::drill_toolbox::DrillToolbox;

/// Every server's pack has this name.
pub const PACK: &str = "server";

/// What serves the next bug in the same server. None holds the server's code, and so no fix.
const CACHES: [&str; 3] = ["environments", "build/layouts", "build/tests"];

/// The steps of `toolmend adopt` that come before its commit.
pub trait Adopter {
    fn fetch(&self, toolbox: &Toolbox, wanted: &Wanted) -> impl Future<Output = Result<Fetched>>;

    /// Locks and starts a server. Returns every file of a toolbox that has it as its only pack.
    fn install(
        &self,
        toolbox: &Toolbox,
        pack: &str,
        fetched: &Fetched,
    ) -> impl Future<Output = Result<Tree>>;
}

pub struct BugToolbox {
    pub copy: DrillToolbox,
    /// The last bug's server, and the toolbox's files before any fix.
    adopted: Option<(Server, Tree)>,
}

impl BugToolbox {
    pub fn prepare(user: &Toolbox) -> Result<Self> {
        let config = Config::clone(&user.config());
        ensure!(
            config.settings.sandbox != SandboxMode::Off,
            "real bugs run other people's code, and `sandbox` is \"off\". Set it to \"auto\""
        );
        Ok(Self { copy: DrillToolbox::empty(user, config)?, adopted: None })
    }

    /// Returns an empty store, once the faulty release is live and fails the report.
    pub async fn set_up(&mut self, bug: &Bug, adopter: &impl Adopter) -> Result<Store> {
        let known = self.adopted.take().filter(|(server, _)| *server == bug.server);
        // The last release may be the very one that mends this bug.
        self.copy.clear(if known.is_some() { &CACHES } else { &[] })?;
        let tree = match known {
            Some((_, tree)) => tree,
            None => self.adopt(&bug.server, adopter).await?,
        };
        let (_, tree) = self.adopted.insert((bug.server.clone(), tree));
        let store = self.copy.fill(tree, PACK).await?;
        check_shows_fault(&self.copy.toolbox, bug).await?;
        Ok(store)
    }

    async fn adopt(&mut self, server: &Server, adopter: &impl Adopter) -> Result<Tree> {
        let fetched = disguised(adopter.fetch(&self.copy.toolbox, &server.wanted).await?);
        let entry = server.entry.clone().or_else(|| fetched.entry.clone());
        ensure!(
            entry.is_some() || fetched.scripts.len() <= 1,
            "the server has several programs: {}. Choose one with the bug's `entry`",
            fetched.scripts.join(", ")
        );
        if let Some(why) = fetched.origin.unrepairable {
            bail!("the server cannot be edited, since {why}");
        }
        self.copy.configure(settings_for(server, entry, &self.copy.toolbox.config().settings));
        adopter.install(&self.copy.toolbox, PACK, &fetched).await
    }
}

/// A folder may be named after its bug. With its version given, no other release is tried.
fn disguised(mut fetched: Fetched) -> Fetched {
    let origin = &mut fetched.origin;
    if let Source::Folder { path } = &mut origin.source {
        (*path, origin.package) = (PACK.into(), PACK.into());
    }
    origin.version_given = true;
    fetched
}

/// Of the user's settings, only the fixer and its limits. The server needs no grant, since a case's
/// workspace is its own.
fn settings_for(server: &Server, entry: Option<String>, user: &Settings) -> Settings {
    let (args, set_env) = (server.args.clone(), server.set_env.clone());
    let pack = PackSettings { entry, args, set_env, ..PackSettings::default() };
    Settings {
        model: user.model.clone(),
        budget: user.budget.clone(),
        sandbox: user.sandbox,
        call_timeout_seconds: user.call_timeout_seconds,
        packs: [(PACK.to_owned(), pack)].into(),
        ..Settings::default()
    }
}

async fn check_shows_fault(toolbox: &Toolbox, bug: &Bug) -> Result<()> {
    let live = Releases::of(toolbox).live(PACK).context("the server has no live release")?;
    for case in [&bug.report].into_iter().chain(&bug.hidden) {
        check_case(toolbox, PACK, case)?;
        for tool in case.calls.iter().map(|call| &call.tool).chain([&case.tool]) {
            ensure!(live.offers(tool), "the server has no tool {tool:?}. Correct the bug's cases");
        }
    }
    let mut replayer = Replayer::new(toolbox, Some(live), toolbox.root());
    for case in bug.hidden.iter().filter(|case| case.runs_commands()) {
        let reply = replayer.call(case).await?;
        ensure!(!reply.broken_case, "a hidden case {reply}");
    }
    let reply = replayer.call_afresh(&bug.report).await?;
    ensure!(!reply.broken_case, "the reported call {reply}");
    ensure!(
        !bug.report.accepts(&reply),
        "the faulty release passes the report. Check the bug's `source` and `pins`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolmend_core::request::Grants;

    use super::*;

    #[test]
    fn the_server_inherits_no_grant_and_the_fix_no_push_or_review() {
        let user: Settings = serde_json::from_value(json!({
            "model": {"name": "m"}, "budget": {"max_attempts": 1},
            "deploy": "review", "push": "origin", "feedback_agent": false,
            "packs": {PACK: {"env": ["OPENAI_API_KEY"], "network": true, "sandbox": "off"}},
            "mcpServers": {"other": {"command": "true"}},
        }))
        .unwrap();
        let server = &crate::shipped_bugs()[0].server;
        let own = settings_for(server, None, &user);
        assert_eq!((own.pack(PACK).grants(), own.pack(PACK).sandbox), (Grants::default(), None));
        assert_eq!(own.pack(PACK).args, server.args);
        let (model, budget) = (user.model, user.budget);
        assert_eq!(
            own,
            Settings { model, budget, packs: own.packs.clone(), ..Settings::default() }
        );
    }
}
