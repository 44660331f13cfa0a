//! A Bash that can look at the workspace and change nothing.
//!
//! Nothing here inspects a command. The pack is granted no more than reading, and the kernel
//! holds it to that, so no change to this code can weaken the promise.

mod denials;
mod job;
mod keeper;
mod protocol;
mod transcript;

use std::path::PathBuf;
use std::time::Duration;

use library::{Failure, Pack, Result, context, tool};
use serde::Deserialize;

use crate::job::Job;
pub use crate::keeper::run_if_keeper;
use crate::protocol::{Ending, Order};

/// Linux takes no more than 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 100_000;
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

pub fn pack() -> Pack {
    library::pack![read_only_bash]
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// How long one call waits before it answers with the output so far.
    wait_seconds: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { wait_seconds: 45 }
    }
}

/// Runs a Bash command that can read the workspace but change nothing: grep, find, cat, git log,
/// git diff, pipes. Gives stdout and stderr merged, then the exit status.
///
/// Only $TMPDIR is writable, and there is no network. Each call is a new shell with no input.
/// A command that is still running after 45 s gives its output so far; call again with an empty
/// `command` to go on waiting.
#[tool(reads)]
fn read_only_bash(
    /// The command, or "" to go on waiting for one that is still running.
    command: String,
    /// The folder to run in, relative to the workspace.
    #[default]
    cwd: String,
    /// Seconds after which the command and all its children are ended.
    #[default(120.0)]
    timeout: f64,
    /// With an empty `command`: which job to wait for, if not the latest.
    #[default]
    job: String,
) -> Result<String> {
    let options: Options = context::options()?;
    let job = if command.trim().is_empty() {
        Job::find(&job)?
    } else {
        Job::start(&Order {
            command: checked_command(command.clone())?,
            folder: working_folder(&cwd)?,
            timeout: checked_timeout(timeout)?,
        })?
    };
    let report = job.wait(Duration::from_secs(options.wait_seconds))?;
    let status = match report.ending {
        Some(Ending::Exited(status)) => format!("exit status {status}"),
        Some(Ending::Signalled(signal)) => format!("ended by signal {signal}"),
        Some(Ending::TimedOut(limit)) => {
            format!("timed out after {} s; it and its children were ended", limit.as_secs_f64())
        }
        Some(Ending::Lost) => "the process that watched the command was lost".to_owned(),
        Some(Ending::NotStarted(why)) => return Err(no_bash(&why)),
        None => format!(
            "still running as job {}; call again with an empty `command` to go on waiting",
            job.id()
        ),
    };
    let is_mid_line = !report.output.is_empty() && !report.output.ends_with('\n');
    let denial = denials::note(&command, &report.output, &context::workspace().join(cwd));
    let line_end = if is_mid_line { "\n" } else { "" };
    Ok(format!("{}{line_end}{}[{status}]", report.output, denial.unwrap_or_default()))
}

fn checked_command(command: String) -> Result<String> {
    if command.len() > MAX_COMMAND_BYTES {
        return Err(Failure::bad_input(format!(
            "The command is over the limit of {MAX_COMMAND_BYTES} bytes. Split it up."
        )));
    }
    if command.contains('\0') {
        return Err(Failure::bad_input("A command cannot hold a NUL. Write it as printf '\\0'."));
    }
    Ok(command)
}

fn working_folder(cwd: &str) -> Result<PathBuf> {
    let workspace = context::workspace();
    let folder = workspace.join(cwd).canonicalize().and_then(|folder| {
        folder.read_dir()?;
        Ok(folder)
    });
    folder.map_err(|error| match workspace.read_dir() {
        Ok(_) => Failure::bad_input(format!(
            "Cannot run in `{cwd}`: {error}. Give `cwd` as a folder inside {}.",
            workspace.display()
        )),
        Err(error) => Failure::upstream(format!(
            "Cannot read the workspace {}: {error}. `packs.shell.read` must hold \"{{workspace}}\". \
             A list in settings.local.json replaces the shared one, unless it holds \"...\".",
            workspace.display()
        )),
    })
}

fn checked_timeout(seconds: f64) -> Result<Duration> {
    if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS {
        return Ok(Duration::from_secs_f64(seconds));
    }
    Err(Failure::bad_input(format!(
        "Give `timeout` in seconds, above 0 and at most {MAX_TIMEOUT_SECONDS}."
    )))
}

fn no_bash(why: &str) -> Failure {
    Failure::upstream(format!(
        "Cannot run bash: {why}. Install it and put it on PATH. If it is outside the system's \
         folders, add its folder to this pack's `read` in the settings."
    ))
}
