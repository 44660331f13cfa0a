//! Runs the user's own git, which knows their credentials and their filters.

use std::time::Duration;

use anyhow::{Result, ensure};
use toolmend_core::process::{Command, Output};
use toolmend_runtime::{Lock, Toolbox};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

const DEADLINE: Duration = Duration::from_secs(60);

const CREDENTIALS: [&str; 7] = [
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GIT_SSL_CAINFO",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "DBUS_SESSION_BUS_ADDRESS",
];

pub fn command(toolbox: &Toolbox) -> Command {
    let config = toolbox.config();
    Command::new(config.find_program("git").unwrap_or_else(|| "git".into()))
        .envs(config.variables(&["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"]))
        .cwd(toolbox.root())
}

/// Returns what it printed.
pub async fn run(toolbox: &Toolbox, git: Command, input: &str) -> Result<String> {
    let output = output(toolbox, git, input).await?;
    ensure!(output.succeeded(), "git {}: {}", output.exit, output.stderr.trim());
    Ok(output.stdout)
}

/// For a command that may reach a remote. It asks nothing, and starts nothing in the background.
pub async fn online(toolbox: &Toolbox, arguments: &[&str]) -> Result<Output> {
    let (config, _one_at_a_time) = (toolbox.config(), toolbox.lock(Lock::Remote).await?);
    let git = command(toolbox)
        .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
        .args(arguments)
        .envs(config.variables(&CREDENTIALS))
        .envs(config.variables(NETWORK_VARIABLES))
        .env("GIT_TERMINAL_PROMPT", "0");
    output(toolbox, git, "").await
}

async fn output(toolbox: &Toolbox, git: Command, input: &str) -> Result<Output> {
    Jail::run_once(&toolbox.surroundings(), &Policy::trusted(), git, input, DEADLINE).await
}
