//! `status`.

use anyhow::Result;
use serde::Serialize;
use toolmend_core::ItemId;
use toolmend_core::money::Micros;
use toolmend_core::text::{one_line, printable};
use toolmend_core::upgrade::Upgrade;
use toolmend_model::Fixer;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Lock, build};
use toolmend_server::Sources;
use toolmend_server::mounts::{self, MountStatus};

use super::App;
use crate::arguments::Format;
use crate::terminal::{age, indented, print_json, print_table};

#[derive(Serialize)]
struct Overview {
    root: String,
    watching: bool,
    model: Option<String>,
    /// Why no repair would start.
    obstacle: Option<String>,
    spent_today_usd: f64,
    daily_usd: f64,
    running: Option<Running>,
    queued: usize,
    needs_person: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    held_upgrades: Vec<HeldUpgrade>,
    packs: Vec<Pack>,
    mounts: Vec<MountStatus>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Running {
    id: ItemId,
    author: String,
    #[serde(skip)]
    started_at: i64,
    cost_usd: f64,
}

#[derive(Serialize)]
struct HeldUpgrade {
    id: ItemId,
    #[serde(flatten)]
    upgrade: Upgrade,
}

#[derive(Serialize)]
struct Pack {
    name: String,
    enabled: bool,
    release: Option<String>,
    sha256: Option<String>,
    tools: usize,
    problem: Option<String>,
}

impl App {
    pub(super) async fn status(&self, format: Format) -> Result<()> {
        self.recover().await;
        let overview = self.overview().await?;
        if format.json {
            print_json(&overview)
        } else {
            overview.print()
        }
        Ok(())
    }

    async fn overview(&self) -> Result<Overview> {
        let (config, releases) = (self.toolbox.config(), Releases::of(&self.toolbox));
        let pack = |name: String| {
            let live = releases.live(&name);
            let served = live.as_ref().map(|it| it.listing.as_served(&config.settings.pack(&name)));
            Pack {
                enabled: config.settings.is_enabled(&name),
                tools: served.map_or(0, |listing| listing.tools.len()),
                sha256: live.as_ref().map(|release| release.sha256.clone()),
                release: live.map(|release| release.key),
                problem: releases
                    .state(&name)
                    .any_problem()
                    .map(|problem| config.secrets.mask(&problem)),
                name,
            }
        };
        let items = self.store.unfinished().await?;
        let mut held_upgrades = Vec::new();
        for item in items.iter().filter(|item| item.needs_person()) {
            let held = Upgrade::held(item, &self.store.attempts(item.id).await?).cloned();
            held_upgrades.extend(held.map(|upgrade| HeldUpgrade { id: item.id, upgrade }));
        }
        let running = self.store.running_attempts().await?.pop();
        let left_out = Sources::open(&self.toolbox, true).await.catalog().left_out.clone();
        Ok(Overview {
            root: self.toolbox.root().display().to_string(),
            watching: self.toolbox.is_locked(Lock::Watcher),
            model: Fixer::configured(&config).ok().map(|fixer| fixer.name().to_owned()),
            obstacle: Fixer::obstacle(&config).map(|obstacle| obstacle.to_string()),
            spent_today_usd: self.store.spent_today().await?.usd(),
            daily_usd: config.settings.budget.daily_usd,
            running: running.map(|attempt| Running {
                id: attempt.item,
                author: attempt.author,
                started_at: attempt.started_at,
                cost_usd: attempt.cost.usd(),
            }),
            queued: items.iter().filter(|item| item.is_queued() && !item.needs_person()).count(),
            needs_person: items.iter().filter(|item| item.needs_person()).count(),
            held_upgrades,
            packs: self.toolbox.pack_names().into_iter().map(pack).collect(),
            mounts: mounts::statuses(&self.toolbox).await,
            problems: build::workspace_problem(&self.toolbox).into_iter().chain(left_out).collect(),
        })
    }
}

impl Overview {
    fn print(&self) {
        let dollars = Micros::from_usd;
        say!("Toolbox   {}", printable(&self.root));
        say!(
            "Watcher   {}",
            if self.watching {
                "running"
            } else {
                "not running; `toolmend serve` or `toolmend watch` starts it"
            }
        );
        match &self.obstacle {
            Some(obstacle) => say!("Fixer     off: {}", one_line(obstacle, 300)),
            None => say!("Fixer     {}", one_line(self.model.as_deref().unwrap_or_default(), 100)),
        }
        if let Some(Running { id, author, started_at, cost_usd }) = &self.running {
            say!(
                "Attempt   {id} by {}, for {}, {} so far",
                one_line(author, 100),
                age(*started_at),
                dollars(*cost_usd)
            );
        }
        say!("Today     {} of {}", dollars(self.spent_today_usd), dollars(self.daily_usd));
        say!("Queue     {} for the fixer, {} for a person", self.queued, self.needs_person);
        for HeldUpgrade { id, upgrade } in &self.held_upgrades {
            say!("Held      {id} waits for {upgrade}: `toolmend approve {id}`");
        }
        say!("");

        let row = |pack: &Pack| {
            let state = match (pack.enabled, &pack.release, &pack.problem) {
                (false, _, _) => "disabled",
                (_, Some(_), None) => "live",
                (_, Some(_), Some(_)) => "live, but its latest sources failed",
                (_, None, Some(_)) => "failed",
                (_, None, None) => "not built",
            };
            vec![
                printable(&pack.name),
                pack.release.clone().unwrap_or("-".into()),
                pack.tools.to_string(),
                state.to_owned(),
            ]
        };
        print_table(&["PACK", "RELEASE", "TOOLS", "STATE"], self.packs.iter().map(row));
        for pack in &self.packs {
            pack.problem
                .iter()
                .for_each(|problem| say!("\n{}:\n{}", printable(&pack.name), indented(problem)));
        }
        self.print_mounts();
        self.problems.iter().for_each(|problem| say!("\nProblem:\n{}", indented(problem)));
    }

    fn print_mounts(&self) {
        if self.mounts.is_empty() {
            return;
        }
        let row = |mount: &MountStatus| {
            let when = mount.since.map(|since| format!(", as of {} ago", age(since)));
            let state = mount.state.to_owned() + &when.unwrap_or_default();
            vec![one_line(&mount.name, 60), mount.tools.to_string(), state]
        };
        say!("");
        print_table(&["MOUNT", "TOOLS", "STATE"], self.mounts.iter().map(row));
        for MountStatus { name, problem, ignored, .. } in &self.mounts {
            let ignored = (!ignored.is_empty() && problem.is_none())
                .then(|| format!("These keys have no effect here: {}", ignored.join(", ")));
            if let Some(note) = problem.as_ref().or(ignored.as_ref()) {
                say!("\n{}:\n{}", one_line(name, 60), indented(note));
            }
        }
    }
}
