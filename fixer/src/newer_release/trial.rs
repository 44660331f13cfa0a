//! Runs a release that nobody has accepted. It is built in a toolbox of its own, which has no
//! grants and is deleted afterwards, so the user's releases, locks and packages are not touched.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::timeout;
use toolmend_core::case::Case;
use toolmend_core::item::Item;
use toolmend_core::reply::Reply;
use toolmend_core::sighting::fail_alike;
use toolmend_core::tree::Tree;
use toolmend_core::upgrade::Upgrade;
use toolmend_gate::nearby;
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::registry::{Fetched, Origin, Wanted};
use toolmend_runtime::build::{BuildDir, Silent};
use toolmend_runtime::git::Base;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Reach, Replayer};
use toolmend_runtime::secrets::{Secrets, names_a_secret};
use toolmend_runtime::settings::{Config, PackSettings};
use toolmend_runtime::upgrade_trials::DueTrial;
use toolmend_runtime::{Toolbox, disk};
use toolmend_store::Store;

use crate::fetch::{fetch, lifted_pins, news};

/// In `.toolmend/`.
const FOLDER: &str = "newest";

/// The repair waits for both. The second includes the first.
const FETCH_DEADLINE: Duration = Duration::from_secs(45);
const DEADLINE: Duration = Duration::from_secs(180);

const NEARBY_CALLS: usize = 8;

/// For a server that will not start without a variable.
const NO_VALUE: &str = "placeholder";

pub(super) struct Passed {
    pub upgrade: Upgrade,
    /// The packages and scripts that the pack does not have yet.
    pub news: Vec<String>,
}

/// Deletes a trial's toolbox. The caller holds the repair lock.
pub fn clear_away(toolbox: &Toolbox) -> Result<()> {
    disk::remove(&toolbox.data(FOLDER))
}

/// An error says why there is nothing to offer.
pub(super) async fn try_newest(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    due: &DueTrial,
    cases: &[&Case],
) -> Result<Passed> {
    let head = Base::head(toolbox)?.tree;
    let pack = pack::in_tree(toolbox.languages(), &head).into_iter().find(|it| it.name == due.pack);
    let pack = pack.context("the pack is not committed")?;
    clear_away(toolbox)?;
    let apart =
        toolbox.stand_in(&toolbox.data(FOLDER), config_for(&toolbox.config(), &due.pack))?;
    let trial = Trial { apart, due, pack, head };
    let passed = timeout(DEADLINE, trial.run(store, item, cases)).await;
    if let Err(error) = clear_away(toolbox) {
        tracing::warn!("{error:#}");
    }
    passed.context("its trial took too long")?
}

fn config_for(users: &Config, pack: &str) -> Config {
    let mut config = users.clone();
    let own = without_grants(users.settings.pack(pack), &users.secrets);
    config.settings.packs = [(pack.to_owned(), own)].into();
    config.only_built_packages = true;
    config
}

/// Names what is kept, so that a grant that is added later is left out too.
fn without_grants(own: PackSettings, secrets: &Secrets) -> PackSettings {
    let PackSettings { entry, args, mut set_env, env, call_timeout_seconds, .. } = own;
    for (name, value) in &mut set_env {
        *value = if names_a_secret(name) { NO_VALUE.into() } else { secrets.mask(value) };
    }
    for name in env.into_iter().filter(|name| !["PATH", "HOME"].contains(&&**name)) {
        set_env.entry(name).or_insert_with(|| NO_VALUE.into());
    }
    let args = args.iter().map(|argument| secrets.mask(argument)).collect();
    PackSettings { entry, args, set_env, call_timeout_seconds, ..PackSettings::default() }
}

struct Trial<'a> {
    apart: Toolbox,
    due: &'a DueTrial,
    pack: Pack,
    /// The user's committed files.
    head: Tree,
}

struct Started {
    origin: Origin,
    /// With its lock file.
    tree: Tree,
    release: Release,
}

impl Trial<'_> {
    async fn run(&self, store: &Store, item: &Item, cases: &[&Case]) -> Result<Passed> {
        let (old, wanted) = (&self.due.origin, Wanted::like(&self.due.origin, None));
        let fetched = timeout(FETCH_DEADLINE, fetch(&self.apart, &wanted)).await;
        let fetched = fetched.context("fetching it took too long")??;
        let (new, label) = (&fetched.origin, fetched.origin.label());
        ensure!(new.succeeds(old), "the newest release is {label}");
        let mut upgrade = Upgrade {
            pack: self.pack.name.clone(),
            package: old.package.clone(),
            from: old.version.clone(),
            to: new.version.clone(),
            is_unpinned: false,
            is_dated: false,
        };
        let declined = store.banned(item.id, &upgrade.ban(item)).await?;
        ensure!(declined.is_none(), "a person has declined {label}");

        let Started { origin, tree, release } = match self.first_to_start(&fetched).await {
            // `upgrade` too gives up the pins, after a yes.
            Err(_) if !wanted.pins.is_empty() => {
                let unpinned = Wanted { pins: Vec::new(), ..Wanted::like(old, Some(&upgrade.to)) };
                self.first_to_start(&fetch(&self.apart, &unpinned).await?).await?
            }
            started => started?,
        };
        let mut replayer = Replayer::new(&self.apart, Some(release.clone()), self.apart.root());
        // Twice, so that luck does not count.
        for case in cases.iter().chain(cases) {
            let reply = replayer.call_afresh(case).await?;
            ensure!(!reply.broken_case && case.accepts(&reply), "{label} gets {case} wrong too");
            if reply.is_error() && case.contains.is_empty() && case.expected.is_none() {
                let fails_all = fails_alike_nearby(&mut replayer, &release, case, &reply).await?;
                ensure!(!fails_all, "{label} fails every call like {case} in the same way");
            }
        }
        upgrade.is_unpinned = origin.pins != old.pins;
        upgrade.is_dated = origin.locked_as_of.is_some();
        let news = [lifted_pins(old, &origin), news(&self.pack, &self.head, &tree)].concat();
        Ok(Passed { upgrade, news })
    }

    async fn first_to_start(&self, fetched: &Fetched) -> Result<Started> {
        let mut first_fault = None;
        for shape in fetched.shapes(self.due.origin.form) {
            match self.lock_and_start(&shape).await {
                Ok(started) => return Ok(started),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        let fault = first_fault.unwrap_or_else(|| anyhow!("it has no files"));
        Err(fault.context(format!("{} does not lock or start", fetched.origin.label())))
    }

    async fn lock_and_start(&self, shape: &Fetched) -> Result<Started> {
        let (name, mut tree) = (&self.pack.name, shape.in_toolbox(&self.pack.name));
        // As in `upgrade`, locked versions that still fit are kept.
        if shape.origin.locked_as_of.is_none() {
            tree.copy_from(&self.head, &self.pack.lock_path());
        }
        let build_dir = BuildDir::enter(&self.apart).await?;
        let resolved = build_dir.resolve(tree).await?;
        let release = build_dir.release(&resolved, name, Reach::Bare, &Silent).await?;
        Ok(Started { origin: shape.origin.clone(), tree: resolved.locked_tree(), release })
    }
}

/// A server that lacks its key refuses the reported call too, and has not cured it.
async fn fails_alike_nearby(
    replayer: &mut Replayer<'_>,
    release: &Release,
    case: &Case,
    error: &Reply,
) -> Result<bool> {
    let schema = release.listing.tool(&case.tool).map(|tool| tool.input_schema.clone());
    let calls = nearby::around(case, &schema.unwrap_or_default(), NEARBY_CALLS);
    for call in &calls {
        if !fail_alike(error, &replayer.call(call).await?) {
            return Ok(false);
        }
    }
    Ok(!calls.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trial_keeps_what_starts_a_server_and_no_grant_or_secret() {
        let settings = |fields| serde_json::from_value::<PackSettings>(fields).unwrap();
        let granted = settings(json!({
            "read": ["/r"], "write": ["/w"], "network": true, "sockets": true, "sandbox": "off",
            "env": ["URL"], "options": {"a": 1}, "entry": "main", "args": ["-v", "--key=hunter2hunter2"],
            "set_env": {"MODE": "fast", "API_KEY": "abc"},
        }));
        let secrets = Secrets::new(["hunter2hunter2"]);
        let bare = without_grants(granted, &secrets);
        assert!(!bare.args[1].contains("hunter2"));
        let expected = settings(json!({
            "entry": "main", "args": ["-v", bare.args[1]],
            "set_env": {"MODE": "fast", "API_KEY": NO_VALUE, "URL": NO_VALUE},
        }));
        assert_eq!(bare, expected);
    }
}
