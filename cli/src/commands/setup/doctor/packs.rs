//! Checks of each pack: its release, its programs, its variables and its grants.

use anyhow::Result;
use toolmend_core::case_files::unreadable_cases;
use toolmend_core::request::Grants;
use toolmend_core::text::{one_line, shorten, suggestion};
use toolmend_languages::pack::folder_of;
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Reach, start_for_replay};
use toolmend_runtime::settings::PackSettings;
use toolmend_runtime::{Toolbox, build, working_tree};
use toolmend_sandbox::{Policy, REPOSITORY, Rules, SandboxMode, TOOLCHAINS};

use super::Check;

const REBUILD: &str = "Run `toolmend build` for the whole message, and mend the cause";

pub fn are_all_built(toolbox: &Toolbox) -> bool {
    let (releases, config) = (Releases::of(toolbox), toolbox.config());
    let is_ready =
        |pack: &String| !config.settings.is_enabled(pack) || releases.live(pack).is_some();
    toolbox.pack_names().iter().all(is_ready)
}

pub async fn examine(toolbox: &Toolbox) -> Vec<Check> {
    let (packs, config) = (toolbox.pack_names(), toolbox.config());
    let mut checks = Vec::new();
    if let Some(problem) = build::workspace_problem(toolbox) {
        let detail = format!("the last build could not start: {}", one_line(&problem, 300));
        checks.push(Check::warning("build", detail, REBUILD));
    }
    for stray in config.settings.packs.keys().filter(|name| !packs.contains(name)) {
        let hint = suggestion(stray, packs.iter().map(String::as_str));
        let detail = format!("`packs.{stray}` is set, but there is no such pack.{hint}");
        checks.push(Check::warning("settings", detail, "Rename or remove it"));
    }

    let (tree, mut around_toolbox) = (working_tree::read(toolbox), Vec::new());
    for pack in &packs {
        let (name, settings) = (format!("pack {pack}"), config.settings.pack(pack));
        if !settings.enabled {
            checks.push(Check::ok(&name, "disabled"));
            continue;
        }
        let mut check = release(toolbox, &name, pack).await;
        check.detail.extend(absent_grants(toolbox, &settings));
        checks.push(check);
        checks.extend(missing_programs(toolbox, &name, &settings));
        if let Some(first) = unreadable_cases(&tree, &folder_of(pack)).first() {
            let detail = one_line(&toolbox.folders().in_words(first), 300);
            checks.push(Check::warning(&name, detail, "Mend it: until then it guards no fix"));
        }
        if settings.sandbox == Some(SandboxMode::Off) {
            let remedy = format!("Remove `packs.{pack}.sandbox` from the settings");
            checks.push(Check::warning(&name, "it runs with all of your rights", remedy));
        } else if settings.sandbox.unwrap_or(config.settings.sandbox) != SandboxMode::Off
            && contains_toolbox(toolbox, settings.grants())
        {
            around_toolbox.push(pack.as_str());
        }
    }
    checks.extend(cost_of_containing(&around_toolbox));
    checks
}

async fn release(toolbox: &Toolbox, name: &str, pack: &str) -> Check {
    let releases = Releases::of(toolbox);
    let problem =
        releases.state(pack).problem.map(|problem| one_line(&shorten(&problem, 300), 340));
    let Some(live) = releases.live(pack) else {
        return match problem {
            Some(problem) => Check::failed(name, format!("it does not build: {problem}"), REBUILD),
            None => Check::warning(name, "not built yet", "Run `toolmend build`"),
        };
    };
    if !releases.is_intact(&live) {
        return Check::failed(name, "its release is damaged", "Run `toolmend build`");
    }
    match (count_tools(toolbox, &live).await, problem) {
        (Ok(tools), None) => Check::ok(name, format!("starts; tools: {tools}")),
        (Ok(_), Some(problem)) => {
            Check::warning(name, format!("live, but its latest sources failed: {problem}"), REBUILD)
        }
        (Err(error), _) => Check::failed(
            name,
            format!("it does not start: {}", one_line(&format!("{error:#}"), 300)),
            format!("Delete .toolmend/releases/{pack} and run `toolmend build`"),
        ),
    }
}

async fn count_tools(toolbox: &Toolbox, release: &Release) -> Result<usize> {
    let worker = start_for_replay(toolbox, release, Reach::Granted, None).await?;
    Ok(worker.listing().await?.tools.len())
}

fn missing_programs(toolbox: &Toolbox, name: &str, settings: &PackSettings) -> Vec<Check> {
    let config = toolbox.config();
    let is_missing =
        |choices: &&String| choices.split('|').all(|name| config.find_program(name).is_none());
    let warn = |choices: &String| {
        let choices = choices.replace('|', " or ");
        let detail = format!("the tools that run {choices} will fail");
        Check::warning(name, detail, format!("Install {choices}, or set PATH in .env"))
    };
    settings.programs.iter().filter(is_missing).map(warn).collect()
}

/// A grant allows and does not require, so one that gives nothing is only remarked on.
fn absent_grants(toolbox: &Toolbox, settings: &PackSettings) -> Vec<String> {
    let config = toolbox.config();
    let opened = |read: Vec<String>| {
        let rules = rules(toolbox, Grants { read, ..Grants::default() });
        rules.map(|rules| rules.read.len() + rules.list.len())
    };
    let mut unset = settings.env.clone();
    unset.retain(|name| config.variable(name).is_none());
    let mut closed = [settings.read.clone(), settings.write.clone()].concat();
    closed.retain(|path| ![TOOLCHAINS, REPOSITORY].contains(&path.as_str()));
    closed.retain(|path| opened(vec![path.clone()]) == opened(Vec::new()));
    let remarks = [("not set in .env", unset), ("granted but absent or private", closed)];
    let remarks = remarks.into_iter().filter(|(_, names)| !names.is_empty());
    remarks.map(|(what, names)| format!("; {what}: {}", names.join(", "))).collect()
}

fn contains_toolbox(toolbox: &Toolbox, mut grants: Grants) -> bool {
    grants.read.retain(|grant| grant != REPOSITORY);
    rules(toolbox, grants).is_some_and(|rules| rules.list.iter().any(|at| at == toolbox.root()))
}

fn rules(toolbox: &Toolbox, grants: Grants) -> Option<Rules> {
    Policy { grants, ..Policy::default() }.resolve(&toolbox.surroundings(), false).ok()
}

fn cost_of_containing(packs: &[&str]) -> Option<Check> {
    let detail = format!(
        "a grant to the {} pack contains the toolbox, so it is given entry by entry, without the private \
         files. Directly in the toolbox and in the granted folders above it, nothing can be \
         created, renamed or removed, and a pack that writes sees what appears later only once \
         toolmend restarts",
        packs.join(" and the ")
    );
    let remedy = "Keep the toolbox outside your project, and name the project with --workspace";
    (!packs.is_empty()).then(|| Check::warning("grants", detail, remedy))
}
