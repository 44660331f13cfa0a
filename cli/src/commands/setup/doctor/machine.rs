//! Checks of what every pack and repair depends on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toolmend_core::hold::Hold;
use toolmend_core::process::Command;
use toolmend_core::text::numbers;
use toolmend_core::text::one_line;
use toolmend_languages::{Language, Requirement};
use toolmend_model::Fixer;
use toolmend_runtime::{Toolbox, disk, git, working_tree};
use toolmend_sandbox::{Jail, Kernel, Policy, SandboxMode};

use super::Check;
use crate::commands::App;

const VERSION_PATIENCE: Duration = Duration::from_secs(60);

pub fn repository(toolbox: &Toolbox) -> Check {
    let root = toolbox.root().display();
    let branch = git::check(toolbox).and_then(|()| Ok(git::landing_branch(toolbox)?));
    match branch {
        Ok(Ok(branch)) => {
            Check::ok("toolbox", format!("{root}, on {}", branch.trim_start_matches("refs/heads/")))
        }
        Ok(Err(Hold::DetachedHead {})) => {
            let detail = format!("{root} has a detached HEAD, so fixes are held");
            Check::warning("toolbox", detail, "Switch to a branch")
        }
        Ok(Err(_)) => {
            let detail = format!("{root} is in a merge or rebase, so fixes are held");
            Check::warning("toolbox", detail, "Finish or abort it; `git status` says how")
        }
        Err(fault) => Check::of_error("toolbox", fault, "Run `git fsck` there"),
    }
}

/// Those of the toolbox's packs.
fn languages(toolbox: &Toolbox) -> Vec<&'static dyn Language> {
    let (packs, mut used) = (toolbox.packs(), toolbox.languages().to_vec());
    used.retain(|known| packs.iter().any(|pack| pack.is_in(*known)));
    used
}

/// A toolbox with no pack yet is told what each language would need.
pub async fn toolchains(toolbox: &Toolbox) -> Vec<Check> {
    let (config, used, mut checks) = (toolbox.config(), languages(toolbox), Vec::new());
    let tree = working_tree::read(toolbox);
    let mut possible = toolbox.languages().to_vec();
    possible.retain(|language| used.is_empty() && language.scaffold(&tree, "new").is_ok());
    for language in used.iter().chain(&possible) {
        for requirement in language.requirements(&toolbox.site(&config, "build")) {
            checks.push(program(toolbox, requirement).await.excused_if(used.is_empty()));
        }
    }
    checks
}

async fn program(toolbox: &Toolbox, Requirement { name, program, version }: Requirement) -> Check {
    let wanted = match (program, version) {
        (Err(fault), _) => return Check::of_error(name, fault, "Install it"),
        (Ok(path), None) => return Check::ok(name, path.display().to_string()),
        (Ok(_), Some(wanted)) => wanted,
    };
    let found = match ask_version(toolbox, name, wanted.command).await {
        Ok(found) => found,
        Err(error) => return Check::of_error(name, error, wanted.remedy_if_broken),
    };
    match wanted.oldest.filter(|oldest| numbers(&found) < numbers(oldest)) {
        Some(oldest) => Check::failed(
            name,
            format!("{found}, but the packs need {oldest}"),
            wanted.remedy_if_old,
        ),
        None => Check::ok(name, found),
    }
}

async fn ask_version(toolbox: &Toolbox, name: &str, command: Command) -> Result<String> {
    let output =
        Jail::run_once(&toolbox.surroundings(), &Policy::trusted(), command, "", VERSION_PATIENCE)
            .await?;
    ensure!(output.succeeded(), "{name} {}: {}", output.exit, one_line(&output.stderr, 300));
    Ok(output.stdout.split_whitespace().nth(1).context("it names no version")?.to_owned())
}

/// What is wrong with where the toolbox is, or with a landing in it.
pub fn place(toolbox: &Toolbox) -> Vec<Check> {
    let paths = languages(toolbox)
        .into_iter()
        .map(|language| ("path", language.check_root(toolbox.root())));
    let faults = paths.chain([("disk", disk::check_space(&toolbox.data("")))]);
    let mut checks: Vec<_> =
        faults.filter_map(|(name, fit)| Some(Check::of_error(name, fit.err()?, ""))).collect();
    let index_lock = git::open(toolbox).map(|repository| repository.path().join("index.lock"));
    if let Some(lock) = index_lock.ok().filter(|lock| lock.exists()) {
        let detail = format!("{} exists, so no fix can land", lock.display());
        checks.push(Check::warning("landing", detail, "If no git is running, delete it"));
    }
    if toolbox.landing_path().exists() {
        let remedy =
            "`toolmend status` completes it or says why not, and `toolmend abort` gives it up";
        checks.push(Check::warning("landing", "a fix has not finished landing", remedy));
    }
    checks
}

pub fn git(toolbox: &Toolbox) -> Check {
    const MISSING: &str = "git is not on PATH, and `fix --patch` and `push` run it";
    let config = toolbox.config();
    match config.find_program("git") {
        Some(path) => Check::ok("git", path.display().to_string()),
        None => {
            Check::failed("git", MISSING, "Install git").excused_if(config.settings.push.is_none())
        }
    }
}

pub async fn sandbox(toolbox: &Toolbox) -> Check {
    let mode = toolbox.config().settings.sandbox;
    if mode == SandboxMode::Off {
        let detail = "off: packs, builds and tests run with all of your rights";
        return Check::warning("sandbox", detail, "Remove \"sandbox\": \"off\" from the settings");
    }
    let jail =
        match Jail::start(&toolbox.surroundings(), &Policy { mode, ..Policy::default() }).await {
            Ok(jail) => jail,
            Err(error) => {
                return Check::of_error("sandbox", error, "Set TOOLMEND_LOG=debug to see more");
            }
        };
    let (layers, has_namespaces) = (jail.layers().to_owned(), jail.has_namespaces());
    jail.close().await;
    let builds = languages(toolbox).iter().any(|it| it.conventions().build_moves_files);
    let is_refused = cfg!(target_os = "linux") && mode == SandboxMode::Auto && !has_namespaces;
    judge_sandbox(&layers, Kernel::probe(), is_refused, builds)
}

fn judge_sandbox(layers: &str, kernel: Kernel, lacks_namespaces: bool, builds: bool) -> Check {
    let layers =
        kernel.abi.map_or(layers.to_owned(), |abi| format!("{layers} (Landlock ABI {abi})"));
    if let Err(fault) = kernel.check_moves() {
        return Check::of_error("sandbox", fault, "").excused_if(!builds);
    } else if !lacks_namespaces {
        return Check::ok("sandbox", layers);
    }
    let can = if kernel.stops_signals() { "see" } else { "see and signal" };
    Check::warning(
        "sandbox",
        format!("{layers}. This system refuses namespaces, so packs can {can} other processes"),
        "Allow unprivileged user namespaces, or accept it with \"sandbox\": \"no-namespaces\"",
    )
}

pub fn model(toolbox: &Toolbox) -> Check {
    let config = toolbox.config();
    let (settings, budget) = (&config.settings, &config.settings.budget);
    if !settings.feedback_agent {
        return Check::ok("model", "not used: `feedback_agent` is false, so reports only queue");
    }
    let fixer = match Fixer::configured(&config) {
        Ok(fixer) => fixer,
        Err(error) => {
            let check = Check::of_error("model", error, "Correct `model` in the settings");
            let detail = format!("{}, so reports only queue", check.detail);
            return Check { detail, ..check }.excused_if(settings.model.is_none());
        }
    };
    if let Fixer::Command(model) = &fixer
        && let Some(program) = model.command.first()
        && config.find_program(program).is_none()
        && !toolbox.root().join(program).is_file()
    {
        let detail = format!("`model.command` names {program}, which is not on PATH");
        return Check::failed("model", detail, "Install it, or set PATH in .env");
    }
    let (bug, feature, day) = (budget.bug_usd, budget.feature_usd, budget.daily_usd);
    let caps = format!("up to ${bug} a bug, ${feature} a feature and ${day} a day");
    Check::ok("model", format!("{} (not called), {caps}", fixer.name()))
}

pub async fn store(app: &App) -> Check {
    const REMEDY: &str = "Stop toolmend, then restore .toolmend/feedback.db or move it away";
    if !app.store.exists() {
        return Check::ok("store", "no reports yet");
    }
    match app.store.damage().await {
        Ok(None) => Check::ok("store", "intact"),
        Ok(Some(damage)) => {
            Check::failed("store", format!("damaged: {}", one_line(&damage, 300)), REMEDY)
        }
        Err(error) => Check::of_error("store", error, REMEDY),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Status;
    use super::*;

    #[test]
    fn the_sandbox_is_judged_by_what_the_kernel_can_do() {
        for (abi, lacks_namespaces, builds, status, detail) in [
            (1, false, true, Status::Failed, "ABI 1"),
            (1, false, false, Status::Warning, "ABI 1"),
            (2, false, true, Status::Ok, "ABI 2"),
            (4, true, true, Status::Warning, "see and signal other"),
            (6, true, true, Status::Warning, "see other"),
        ] {
            let check = judge_sandbox("", Kernel { abi: Some(abi) }, lacks_namespaces, builds);
            assert!(check.status == status && check.detail.contains(detail), "{}", check.detail);
        }
    }
}
