//! `status`.

use anyhow::Result;
use serde::Serialize;
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::tally::Period;
use toolmend_core::text::{one_line, printable};
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, Receiver, Step};
use toolmend_fixer::step::{self, AtStep};
use toolmend_model::Fixer;
use toolmend_runtime::build;
use toolmend_runtime::logs::MOUNT_PREFIX;
use toolmend_runtime::release::Releases;
use toolmend_server::Sources;
use toolmend_server::mounts::{self, MountStatus};
use toolmend_store::{FailedDelivery, now, timestamp, unless_away};

use super::App;
use super::items::with_person;
use super::stats::figures;
use super::team::TeamStatus;
use crate::arguments::Format;
use crate::terminal::{age, indented, print_json, print_table};

#[derive(Serialize)]
struct Overview {
    root: String,
    watching: bool,
    /// Whether the watcher is a process of its own, which outlives any agent.
    watcher_is_separate: bool,
    model: Option<String>,
    /// Why no repair would start.
    obstacle: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    team: Option<TeamStatus>,
    /// This and the counts of items are missing while a team's store is away.
    spent_today_usd: Option<f64>,
    daily_usd: f64,
    running: Option<Running>,
    /// A repair that has not begun its attempt yet.
    preparing: Option<AtStep>,
    queued: Option<usize>,
    needs_person: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    held_upgrades: Vec<HeldUpgrade>,
    packs: Vec<Used<Pack>>,
    mounts: Vec<Used<MountStatus>>,
    notify_failures: Vec<NotifyFailure>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Running {
    id: ItemId,
    author: String,
    by: Option<String>,
    #[serde(skip)]
    started_at: i64,
    cost_usd: f64,
    step: Option<Step>,
}

/// With its calls in the last day.
#[derive(Serialize)]
struct Used<Source> {
    #[serde(flatten)]
    source: Source,
    calls: i64,
    errors: i64,
}

#[derive(Serialize)]
pub(super) struct NotifyFailure {
    receiver: Receiver,
    problem: String,
    failed_at: String,
    #[serde(skip)]
    at: i64,
}

#[derive(Serialize)]
struct HeldUpgrade {
    id: ItemId,
    #[serde(flatten)]
    upgrade: Upgrade,
}

#[derive(Serialize)]
pub(super) struct Pack {
    pub name: String,
    language: &'static str,
    state: &'static str,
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

    pub(super) fn pack_statuses(&self) -> Vec<Pack> {
        let (config, releases) = (self.toolbox.config(), Releases::of(&self.toolbox));
        let status = |pack: toolmend_languages::pack::Pack| {
            let (live, enabled) =
                (releases.live(&pack.name), config.settings.is_enabled(&pack.name));
            let served =
                live.as_ref().map(|it| it.listing.as_served(&config.settings.pack(&pack.name)));
            let problem = releases.state(&pack.name).any_problem();
            Pack {
                language: pack.language.conventions().name,
                state: match (enabled, &live, &problem) {
                    (false, _, _) => "disabled",
                    (_, Some(_), None) => "live",
                    (_, Some(_), Some(_)) => "live, but its latest sources failed",
                    (_, None, Some(_)) => "failed",
                    (_, None, None) => "not built",
                },
                enabled,
                tools: served.map_or(0, |listing| listing.tools.len()),
                sha256: live.as_ref().map(|release| release.sha256.clone()),
                release: live.map(|release| release.key),
                problem: problem.map(|problem| config.secrets.mask(&problem)),
                name: pack.name,
            }
        };
        self.toolbox.packs().into_iter().map(status).collect()
    }

    pub(super) async fn notify_failures(&self) -> Result<Vec<NotifyFailure>> {
        let (config, mut failures) = (self.toolbox.config(), Vec::new());
        for receiver in Receiver::ALL.into_iter().filter(|it| config.settings.notify.has(*it)) {
            if let Some(FailedDelivery { problem, at }) = self.failed_delivery(receiver).await? {
                failures.push(NotifyFailure { receiver, problem, failed_at: timestamp(at), at });
            }
        }
        Ok(failures)
    }

    async fn overview(&self) -> Result<Overview> {
        let config = self.toolbox.config();
        let tools =
            figures::tools(&self.store, Period::Hour, now() - Period::Day.seconds()).await?;
        let at_step = step::current(&self.toolbox);
        let items = unless_away(self.store.unfinished().await)?;
        let count =
            |counts: fn(&&Item) -> bool| Some(items.as_ref()?.iter().filter(counts).count());
        let mut held_upgrades = Vec::new();
        for item in items.iter().flatten().filter(|item| item.needs_person()) {
            let held = Upgrade::held(item, &self.store.attempts(item.id).await?).cloned();
            held_upgrades.extend(held.map(|upgrade| HeldUpgrade { id: item.id, upgrade }));
        }
        let mut running = unless_away(self.store.running_attempts().await)?.unwrap_or_default();
        // This machine's own, before any teammate's.
        running.sort_by_key(|attempt| at_step.is_some_and(|at| at.id == attempt.item));
        let running = running.pop();
        let left_out = Sources::open(&self.toolbox, true).await.catalog().left_out.clone();
        Ok(Overview {
            root: self.toolbox.root().display().to_string(),
            watching: self.toolbox.is_watched(),
            watcher_is_separate: self.toolbox.best_candidate().is_some_and(|it| it.is_separate),
            model: Fixer::configured(&config).ok().map(|fixer| fixer.name().to_owned()),
            obstacle: self.standing.obstacle().map(|obstacle| obstacle.to_string()),
            team: self.team_status().await?,
            spent_today_usd: unless_away(self.store.spent_today().await)?.map(Micros::usd),
            daily_usd: config.settings.budget.daily_usd,
            preparing: at_step.filter(|at| running.as_ref().is_none_or(|it| it.item != at.id)),
            running: running.map(|attempt| Running {
                step: at_step.filter(|at| at.id == attempt.item).map(|at| at.step),
                id: attempt.item,
                author: attempt.author,
                by: attempt.by,
                started_at: attempt.started_at,
                cost_usd: attempt.cost.usd(),
            }),
            queued: count(|item| item.is_queued() && !item.needs_person()),
            needs_person: count(|item| item.needs_person()),
            held_upgrades,
            packs: Used::each(self.pack_statuses(), &tools, |it| it.name.clone()),
            mounts: Used::each(mounts::statuses(&self.toolbox).await, &tools, |it| {
                format!("{MOUNT_PREFIX}{}", it.name)
            }),
            notify_failures: self.notify_failures().await?,
            problems: build::workspace_problem(&self.toolbox).into_iter().chain(left_out).collect(),
        })
    }
}

impl<Source> Used<Source> {
    fn each(
        sources: Vec<Source>,
        tools: &[figures::Tool],
        key: fn(&Source) -> String,
    ) -> Vec<Self> {
        let used = |source| {
            let own = Vec::from_iter(tools.iter().filter(|tool| tool.source == key(&source)));
            let (calls, errors) = (own.iter().map(|it| it.calls), own.iter().map(|it| it.errors));
            Self { source, calls: calls.sum(), errors: errors.sum() }
        };
        sources.into_iter().map(used).collect()
    }
}

impl Overview {
    fn print(&self) {
        let dollars = Micros::from_usd;
        say!("Toolbox   {}", printable(&self.root));
        let watcher = match (self.watching, self.watcher_is_separate) {
            (_, true) => "running",
            (true, _) => {
                "running inside a server; `toolmend service install` makes it outlive that"
            }
            _ => "not running; `toolmend serve` or `toolmend watch` starts it",
        };
        say!("Watcher   {watcher}");
        for line in self.team.iter().flat_map(TeamStatus::lines) {
            say!("{:<10}{}", line.label, line.text);
        }
        let other =
            if self.team.is_some() { "a teammate's, or the watcher's" } else { "the watcher's" };
        match &self.obstacle {
            Some(obstacle) => say!("Fixer     off: {}", one_line(obstacle, 300)),
            None => say!("Fixer     {}", one_line(self.model.as_deref().unwrap_or(other), 100)),
        }
        if let Some(Running { id, author, by, started_at, cost_usd, .. }) = &self.running {
            say!(
                "Attempt   {id} by {}, for {}, {} so far",
                with_person(author, by),
                age(*started_at),
                dollars(*cost_usd)
            );
        }
        let step = self.running.as_ref().and_then(|it| Some((it.id, it.step?)));
        if let Some((id, step)) = step.or(self.preparing.map(|at| (at.id, at.step))) {
            say!("Step      {}; `toolmend logs {id} --follow` shows more", step.in_words());
        }
        for NotifyFailure { receiver, problem, at, .. } in &self.notify_failures {
            say!(
                "Notify    `notify.{receiver}` failed {} ago, on {}",
                age(*at),
                printable(problem)
            );
        }
        if let Some(spent) = self.spent_today_usd {
            say!("Today     {} of {}", dollars(spent), dollars(self.daily_usd));
        }
        if let Some((queued, needs_person)) = self.queued.zip(self.needs_person) {
            say!("Queue     {queued} for the fixer, {needs_person} for a person");
        }
        for HeldUpgrade { id, upgrade } in &self.held_upgrades {
            say!("Held      {id} waits for {upgrade}: `toolmend approve {id}`");
        }
        say!("");

        let row = |Used { source: pack, calls, errors }: &Used<Pack>| {
            vec![
                printable(&pack.name),
                pack.language.to_owned(),
                pack.release.clone().unwrap_or("-".into()),
                pack.tools.to_string(),
                calls.to_string(),
                errors.to_string(),
                pack.state.to_owned(),
            ]
        };
        let header = ["PACK", "LANGUAGE", "RELEASE", "TOOLS", "CALLS/24H", "ERRORS", "STATE"];
        print_table(&header, self.packs.iter().map(row));
        for Used { source: pack, .. } in &self.packs {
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
        let row = |Used { source: mount, calls, errors }: &Used<MountStatus>| {
            let when = mount.since.map(|since| format!(", as of {} ago", age(since)));
            let state = mount.state.to_owned() + &when.unwrap_or_default();
            vec![
                one_line(&mount.name, 60),
                mount.tools.to_string(),
                calls.to_string(),
                errors.to_string(),
                state,
            ]
        };
        say!("");
        print_table(
            &["MOUNT", "TOOLS", "CALLS/24H", "ERRORS", "STATE"],
            self.mounts.iter().map(row),
        );
        for MountStatus { name, problem, ignored, .. } in self.mounts.iter().map(|it| &it.source) {
            let ignored = (!ignored.is_empty() && problem.is_none())
                .then(|| format!("These keys have no effect here: {}", ignored.join(", ")));
            if let Some(note) = problem.as_ref().or(ignored.as_ref()) {
                say!("\n{}:\n{}", one_line(name, 60), indented(note));
            }
        }
    }
}
