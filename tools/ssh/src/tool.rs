//! The `ssh` tool: checks a call, and hands it to the session's keeper.

use std::time::Duration;

use library::{Failure, Result, context, json, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client;
use crate::protocol::{Direction, MAX_PATIENCE, Order, Plan, Task};
use crate::servers::{Options, Servers, expand_home};

const MAX_COMMAND_BYTES: usize = 256 << 10;

/// A job's command is one argument of a program, and escaping can make it five times as long.
const MAX_JOB_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Servers,
    Connect,
    Exec,
    Rsync,
    Jobs,
    Close,
}

/// Works on the user's remote servers over SSH. Actions:
/// - servers: lists the servers that you may use, and their open shells.
/// - exec: runs `command` in a lasting shell with a terminal, which keeps its folder and
///   variables between calls, and gives the output and exit status. It connects and reconnects by
///   itself, and gives sudo its password. If the command is still running or asks a question, call
///   exec again with no command: alone to go on waiting, with `responses` to answer, or with
///   `force` to interrupt.
/// - rsync: copies `source` to `destination` in `direction`. With no paths, goes on waiting.
/// - jobs: lists the jobs that `background` started; with `job`, shows the end of its output.
/// - connect: opens the shell without running anything.
/// - close: ends the shell. Background jobs go on.
#[tool(writes)]
pub async fn ssh(
    action: Action,
    /// An alias from `servers`. Every other action needs it.
    #[default]
    server: String,
    /// For exec: shell code, of any number of lines.
    #[default]
    command: String,
    /// Which shell on the server. Use a second name to run something beside a busy shell.
    #[default("default")]
    name: String,
    /// Seconds to wait, at most 45, before answering with the output so far. Nothing is killed.
    #[default(45.0)]
    timeout: f64,
    /// For exec: answers to the command's questions, in order. Each is typed, with Enter, when the
    /// command waits for input. A lone control character, such as "\u0004" for Ctrl-D, is a key.
    #[default]
    responses: Vec<String>,
    /// First ends what is running: the shell's command (Ctrl-C), the transfer, or `job`.
    #[default]
    force: bool,
    /// For exec: starts the command as a job that outlives the connection, in the shell's folder
    /// and with its exported variables. A job has no terminal, so it cannot be asked a password.
    #[default]
    background: bool,
    /// For jobs: the id of one job.
    #[default]
    job: String,
    /// For rsync: a file or folder, without wildcards. "dir/" means the contents and "dir" the
    /// folder itself. Relative paths start at the workspace here and at the home folder there.
    #[default]
    source: String,
    /// For rsync: where the copy goes.
    #[default]
    destination: String,
    /// For rsync: upload (to the server) or download.
    direction: Option<Direction>,
    /// For rsync: patterns to leave out, such as "node_modules" or "*.log".
    #[default]
    exclude: Vec<String>,
    /// For rsync: removes files from the destination that the source lacks.
    #[default]
    delete: bool,
    /// For rsync: only lists what would change.
    #[default]
    dry_run: bool,
) -> Result<String> {
    let options: Options = context::options()?;
    let servers = Servers::load(&options)?;
    let name = given(name).unwrap_or_else(|| "default".to_owned());
    let alias = given(server)
        .ok_or_else(|| Failure::bad_input(format!("Name a `server`. {}", servers.choices())));
    let task = match action {
        Action::Servers => return list(&servers).await,
        Action::Close => return close(&servers, &alias?, &name).await,
        Action::Connect => Task::Connect,
        Action::Exec if background => job_task(command, &responses)?,
        Action::Exec => {
            check_command(&command, MAX_COMMAND_BYTES)?;
            Task::Exec { command: given(command), responses }
        }
        Action::Jobs => Task::Jobs { id: job_id(job, force)? },
        Action::Rsync if source.is_empty() && destination.is_empty() => Task::Rsync(None),
        Action::Rsync => {
            let (direction, local, remote) = ends(direction, source, destination)?;
            Task::Rsync(Some(Plan { direction, local, remote, exclude, delete, dry_run }))
        }
    };
    let patience = patience(timeout)?;
    let server = servers.get(&alias?).await?;
    let idle_limit = Duration::from_secs(options.idle_seconds.into());
    client::work(Order { server, name, idle_limit, patience, force, task }).await
}

fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.trim().is_empty())
}

async fn list(servers: &Servers) -> Result<String> {
    let sessions = client::open_sessions().await?;
    let mut rows = Vec::new();
    for alias in servers.aliases() {
        let shells = sessions.iter().filter(|session| session.server == alias);
        let shells: Vec<_> =
            shells.map(|shell| json!({"name": shell.name, "state": shell.state})).collect();
        rows.push(match servers.get(alias).await {
            Ok(server) => json!({
                "server": alias,
                "address": server.address,
                "has_sudo_password": server.sudo_password.is_some(),
                "shells": shells,
            }),
            Err(problem) => json!({"server": alias, "problem": problem.to_string()}),
        });
    }
    Ok(if rows.is_empty() { servers.choices() } else { json!({"servers": rows}).to_string() })
}

/// A server that has left the settings can still be closed.
async fn close(servers: &Servers, alias: &str, name: &str) -> Result<String> {
    if client::close(alias, name).await? {
        return Ok(format!("Closed the shell `{name}` on {alias}."));
    }
    servers.get(alias).await?;
    Ok(format!("No shell `{name}` is open on {alias}."))
}

fn patience(seconds: f64) -> Result<Duration> {
    let patience = Duration::try_from_secs_f64(seconds.min(MAX_PATIENCE.as_secs_f64()));
    patience.map_err(|_| Failure::bad_input("`timeout` is a number of seconds, 0 or more."))
}

fn check_command(command: &str, max_bytes: usize) -> Result<()> {
    if command.contains('\0') {
        return Err(Failure::bad_input("A shell cannot read a NUL character. Use printf '\\0'."));
    }
    if command.len() > max_bytes {
        return Err(Failure::bad_input(format!(
            "`command` is over the limit of {} KB. Upload it as a script with rsync, and run that.",
            max_bytes >> 10
        )));
    }
    Ok(())
}

fn job_task(command: String, responses: &[String]) -> Result<Task> {
    check_command(&command, MAX_JOB_BYTES)?;
    if !responses.is_empty() {
        return Err(Failure::bad_input(
            "A background job cannot take `responses`. Pipe its input in, or leave `background` out.",
        ));
    }
    let command = given(command).ok_or_else(|| {
        Failure::bad_input("`background` needs a `command`. To check on a job, use `jobs`.")
    })?;
    Ok(Task::StartJob { command })
}

fn job_id(job: String, force: bool) -> Result<Option<String>> {
    match given(job) {
        None if force => Err(Failure::bad_input("Name the `job` that `force` is to stop.")),
        Some(id) if !id.chars().all(|letter| letter.is_ascii_alphanumeric()) => Err(
            Failure::bad_input(format!("`{id}` is not a job's id. Leave `job` out to list them.")),
        ),
        id => Ok(id),
    }
}

/// A transfer's direction, local path and remote path.
fn ends(
    direction: Option<Direction>,
    source: String,
    destination: String,
) -> Result<(Direction, String, String)> {
    if [&source, &destination].iter().any(|path| path.is_empty() || path.contains('\0')) {
        return Err(Failure::bad_input("rsync needs a path in both `source` and `destination`."));
    }
    let direction = direction.ok_or_else(|| {
        Failure::bad_input("rsync needs a `direction`: upload (to the server) or download.")
    })?;
    let (local, remote) = match direction {
        Direction::Upload => (source, destination),
        Direction::Download => (destination, source),
    };
    // Joined last, because normalising would drop a final "/.", which matters to rsync.
    let workspace = std::path::absolute(context::workspace())
        .map_err(|error| Failure::upstream(format!("Cannot find the workspace: {error}.")))?;
    Ok((direction, workspace.join(expand_home(&local)).to_string_lossy().into_owned(), remote))
}
