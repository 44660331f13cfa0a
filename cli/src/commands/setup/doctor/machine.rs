//! Checks of what every pack and repair depends on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use git2::RepositoryState;
use toml_edit::DocumentMut;
use toolmend_fixer::Fixer;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Toolchain;
use toolmend_runtime::sandbox::{Jail, Policy};
use toolmend_runtime::settings::SandboxMode;
use toolmend_runtime::text::one_line;

use super::Check;
use crate::commands::App;
use crate::commands::setup::upstream::numbers;

const CARGO_PATIENCE: Duration = Duration::from_secs(60);

pub fn repository(toolbox: &Toolbox) -> Check {
    let root = toolbox.root().display();
    let examine = || -> Result<Check> {
        let repository = toolbox.repository().ok();
        let repository = repository.context("it is not a git repository, and fixes are commits")?;
        let head = repository.head().ok().context("it has no commit, and fixes start from one")?;
        Ok(if repository.state() != RepositoryState::Clean {
            let detail = format!("{root} is in a merge or rebase, so fixes are held");
            Check::warning("toolbox", detail, "Finish or abort it; `git status` says how")
        } else if !head.is_branch() {
            let detail = format!("{root} has a detached HEAD, so fixes are held");
            Check::warning("toolbox", detail, "Switch to a branch")
        } else {
            Check::ok("toolbox", format!("{root}, on {}", head.shorthand()?))
        })
    };
    examine().unwrap_or_else(|error| {
        Check::failed("toolbox", format!("{root}: {error}"), "Run `git init` there and commit")
    })
}

pub async fn cargo(toolbox: &Toolbox) -> Check {
    let version = match cargo_version(toolbox).await {
        Ok(version) => version,
        Err(error) => return Check::of_error("cargo", &error, "Run `rustup default stable`"),
    };
    match oldest_rust(toolbox).filter(|oldest| numbers(&version) < numbers(oldest)) {
        Some(oldest) => {
            let detail = format!("{version}, but the packs need {oldest}");
            Check::failed("cargo", detail, "Run `rustup update`")
        }
        None => Check::ok("cargo", version),
    }
}

async fn cargo_version(toolbox: &Toolbox) -> Result<String> {
    let cargo = Toolchain::find(toolbox)?.cargo(&toolbox.data("build/target"));
    let cargo = cargo.args(["--version"]).cwd(toolbox.root());
    let output = Jail::run_once(toolbox, &Policy::trusted(), cargo, "", CARGO_PATIENCE).await?;
    ensure!(output.succeeded(), "cargo {}: {}", output.exit, one_line(&output.stderr, 300));
    Ok(output.stdout.split_whitespace().nth(1).context("cargo names no version")?.to_owned())
}

fn oldest_rust(toolbox: &Toolbox) -> Option<String> {
    let manifest = std::fs::read_to_string(toolbox.root().join("Cargo.toml")).ok()?;
    let manifest: DocumentMut = manifest.parse().ok()?;
    Some(manifest.get("workspace")?.get("package")?.get("rust-version")?.as_str()?.to_owned())
}

pub fn linker(toolbox: &Toolbox) -> Check {
    match toolbox.config().find_program("cc") {
        Some(path) => Check::ok("linker", path.display().to_string()),
        None if cfg!(target_os = "macos") => {
            Check::failed("linker", "cc is not on PATH", "Run `xcode-select --install`")
        }
        None => Check::failed("linker", "cc is not on PATH", "Install gcc or clang"),
    }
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
    let jail = match Jail::start(toolbox, &Policy { mode, ..Policy::default() }).await {
        Ok(jail) => jail,
        Err(error) => {
            return Check::of_error("sandbox", &error, "Set TOOLMEND_LOG=debug to see more");
        }
    };
    let layers = jail.layers().to_owned();
    jail.close().await;
    if cfg!(target_os = "linux") && mode == SandboxMode::Auto && !layers.contains("namespaces") {
        return Check::warning(
            "sandbox",
            format!("{layers}. This system refuses namespaces, so packs can see other processes"),
            "Allow unprivileged user namespaces, or accept it with \"sandbox\": \"no-namespaces\"",
        );
    }
    Check::ok("sandbox", layers)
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
            let check = Check::of_error("model", &error, "Correct `model` in the settings");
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
    if !app.toolbox.store_path().exists() {
        return Check::ok("store", "no reports yet");
    }
    match app.store.integrity().await {
        Ok(verdict) if verdict == "ok" => Check::ok("store", "intact"),
        Ok(damage) => {
            Check::failed("store", format!("damaged: {}", one_line(&damage, 300)), REMEDY)
        }
        Err(error) => Check::of_error("store", &error.into(), REMEDY),
    }
}
