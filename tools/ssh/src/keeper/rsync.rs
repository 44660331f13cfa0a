//! A run of rsync over the session's connection. It may outlast the call that started it.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use library::{Failure, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::connection::{CHANNEL_HOST, CHANNEL_OPTIONS, Connection};
use super::excerpt::Excerpt;
use super::screen::Screen;
use crate::protocol::{Direction, Plan};
use crate::remote::quote;

/// As `--archive`, without owners and devices.
const OPTIONS: &str = "--recursive --links --perms --times --compress --8-bit-output \
    --itemize-changes --outbuf=line";

const STOP_LIMIT: Duration = Duration::from_secs(5);

pub struct Transfer {
    /// What is copied where, for people to read.
    route: String,
    dry_run: bool,
    progress: watch::Sender<Progress>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Progress {
    output: Excerpt,
    has_printed: bool,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
enum Outcome {
    Exited(i32),
    Stopped,
}

impl Transfer {
    pub fn start(connection: &Connection, plan: &Plan) -> Result<Self> {
        let (rsync, output) = spawn(command(&connection.home, plan)).map_err(|error| {
            Failure::upstream(format!(
                "Cannot run `rsync`: {error}. Install it (`apt install rsync`)."
            ))
        })?;
        let remote =
            format!("{}:{}", connection.server.alias, remote_path(&connection.home, &plan.remote));
        let route = match plan.direction {
            Direction::Upload => format!("{} to {remote}", plan.local),
            Direction::Download => format!("{remote} to {}", plan.local),
        };
        let (progress, stop) = (watch::Sender::default(), CancellationToken::new());
        let screen = Screen::hiding(connection.server.sudo_password.as_deref());
        tokio::spawn(watch_over(rsync, output, screen, progress.clone(), stop.clone()));
        Ok(Self { route, dry_run: plan.dry_run, progress, stop })
    }

    pub fn is_running(&self) -> bool {
        self.progress.borrow().outcome.is_none()
    }

    pub async fn finishes_by(&self, deadline: Instant) -> bool {
        let mut progress = self.progress.subscribe();
        timeout_at(deadline, progress.wait_for(|progress| progress.outcome.is_some())).await.is_ok()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.finishes_by(Instant::now() + STOP_LIMIT).await;
    }

    /// The new output, and a last line that says how the transfer stands.
    pub fn report(&self) -> Result<String> {
        let mut output = String::new();
        self.progress.send_modify(|progress| {
            output = progress.output.take("Copy less at a time to see every name.");
        });
        let Progress { outcome, has_printed, .. } = *self.progress.borrow();
        let route = &self.route;
        let standing = match outcome {
            None => format!(
                "Still copying {route}. Call rsync with no paths to go on waiting, or with `force` \
                 to stop."
            ),
            Some(Outcome::Stopped) => format!("Stopped copying {route}."),
            Some(Outcome::Exited(0)) if !has_printed => format!("Nothing to copy from {route}."),
            Some(Outcome::Exited(0)) if self.dry_run => {
                format!("A dry run, which changed nothing: {route}.")
            }
            Some(Outcome::Exited(0)) => format!("Copied {route}."),
            Some(Outcome::Exited(status)) => return Err(failure(status, &output, route)),
        };
        Ok(format!("{output}[{standing}]"))
    }
}

fn command(home: &str, plan: &Plan) -> Command {
    let mut rsync = Command::new("rsync");
    rsync.args(OPTIONS.split(' ')).arg(format!("--rsh=ssh {CHANNEL_OPTIONS}"));
    // As a rule, so that a pattern such as "+ x" or "!" is not read as one.
    rsync.args(plan.exclude.iter().map(|pattern| format!("--filter=- {pattern}")));
    rsync.args(plan.delete.then_some("--delete")).args(plan.dry_run.then_some("--dry-run"));
    let remote = remote_path(home, &plan.remote);
    match plan.direction {
        // Under `-s` the remote rsync expands wildcards, and a destination that does not exist yet
        // cannot be escaped. So this one is quoted for the remote shell, as every version allows.
        Direction::Upload => rsync
            .envs([("RSYNC_OLD_ARGS", "1"), ("RSYNC_PROTECT_ARGS", "0")])
            .args([plan.local.clone(), format!("{CHANNEL_HOST}:{}", quote(&remote))]),
        // The old way would stop rsync from checking that the server sends only what was asked for.
        Direction::Download => {
            let source = format!("{CHANNEL_HOST}:{}", without_wildcards(&remote));
            rsync.args(["-s", &source, &plan.local])
        }
    };
    rsync
}

fn remote_path(home: &str, path: &str) -> String {
    match path {
        "~" => home.to_owned(),
        _ if path.starts_with('/') => path.to_owned(),
        _ => format!("{home}/{}", path.strip_prefix("~/").unwrap_or(path)),
    }
}

/// `[id].tsx` is a file's name, not a pattern. The remote rsync reads backslashes as escapes
/// only in a part of the path that has a wildcard.
fn without_wildcards(path: &str) -> String {
    const WILDCARDS: [char; 3] = ['*', '?', '['];
    let escape = |part: &str| {
        if !part.contains(WILDCARDS) {
            return part.to_owned();
        }
        let doubled = part.replace('\\', r"\\");
        WILDCARDS.iter().fold(doubled, |part, &sign| part.replace(sign, &format!(r"\{sign}")))
    };
    path.split('/').map(escape).collect::<Vec<_>>().join("/")
}

/// Both of its outputs go to one pipe, so that errors keep their place among the names.
fn spawn(mut rsync: Command) -> io::Result<(Child, pipe::Receiver)> {
    let (reader, writer) = io::pipe()?;
    rsync.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).kill_on_drop(true);
    Ok((rsync.spawn()?, pipe::Receiver::from_owned_fd(reader.into())?))
}

async fn watch_over(
    mut rsync: Child,
    mut output: pipe::Receiver,
    mut screen: Screen,
    progress: watch::Sender<Progress>,
    stop: CancellationToken,
) {
    let read_to_end = async {
        let mut buffer = vec![0; 8 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            for &byte in &buffer[..length] {
                screen.feed(byte);
            }
            progress.send_modify(|progress| {
                progress.output.push(&screen.take_finished());
                progress.has_printed = true;
            });
        }
        rsync.wait().await.ok()?.code()
    };
    let status = stop.run_until_cancelled(read_to_end).await.flatten();
    // On SIGTERM it removes its temporary file and ends its children.
    if let Some(pid) = rsync.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process(pid, Signal::TERM);
        let _ = timeout_at(Instant::now() + STOP_LIMIT / 2, rsync.wait()).await;
    }
    let outcome = status.map_or(Outcome::Stopped, Outcome::Exited);
    progress.send_modify(|progress| progress.outcome = Some(outcome));
}

/// The statuses are those of rsync's manual.
fn failure(status: i32, output: &str, route: &str) -> Failure {
    let problem = format!("{output}Copying {route} failed with status {status}.");
    match status {
        3 | 11 | 23 => Failure::bad_input(format!(
            "{problem} Check both paths, and that the destination's parent exists. Local paths \
             must lie within this pack's `read` grant, or its `write` grant for a download."
        )),
        _ => Failure::upstream(format!(
            "{problem} Both machines need rsync 3.1 or later. Calling again copies what is missing."
        )),
    }
}
