//! A running command, as a call sees it.
//!
//! Each command is watched by a keeper: this program again, detached. The two share only a
//! folder, so a command keeps its deadline and its output when the worker is swapped.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use library::{Failure, Result, context};

use crate::protocol::{Ending, FINAL, INTERIM, INTERIM_WANTED, KEEP, Order, Report};

/// Hidden, so that a command's `rm $TMPDIR/*` spares it.
const FOLDER_PREFIX: &str = ".bash-job-";

/// How long a keeper may take over a report before it counts as lost.
const SLACK: Duration = Duration::from_secs(5);

/// The [`Order`]. It is the keeper's standard input, and locked for as long as that lives.
const ORDER: &str = "order";
/// Present once a call has left the job running.
const PARKED: &str = "parked";

pub struct Job {
    folder: PathBuf,
}

impl Job {
    pub fn start(order: &Order) -> Result<Self> {
        Self::spawn_keeper(order).map_err(scratch_failure)
    }

    fn spawn_keeper(order: &Order) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(scratch())?;
        fs::write(folder.path().join(ORDER), serde_json::to_vec(order)?)?;
        let order = File::open(folder.path().join(ORDER))?;
        order.lock()?;
        let mut keeper = Command::new(keeper_program()?)
            .arg(KEEP)
            .arg(folder.path())
            .env("TMPDIR", scratch())
            .stdin(order)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        thread::spawn(move || keeper.wait());
        Ok(Self { folder: folder.keep() })
    }

    /// The job with this id that an earlier call left running, or the latest if `id` is empty.
    pub fn find(id: &str) -> Result<Self> {
        let entries = fs::read_dir(scratch()).map_err(scratch_failure)?.flatten();
        let parked = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX))
            .map(|entry| Self { folder: entry.path() })
            .filter(|job| id.is_empty() || job.id() == id)
            .filter_map(|job| {
                Some((job.folder.join(PARKED).metadata().ok()?.modified().ok()?, job))
            });
        let latest = parked.max_by_key(|(since, _)| *since).map(|(_, job)| job);
        latest.ok_or_else(|| {
            Failure::bad_input(match id {
                "" => "No command is running. Give a `command`.".to_owned(),
                _ => format!("There is no job `{id}`. Leave `job` out to wait for the latest."),
            })
        })
    }

    pub fn id(&self) -> &str {
        let name = self.folder.file_name().and_then(|name| name.to_str());
        name.unwrap_or_default().trim_start_matches(FOLDER_PREFIX)
    }

    /// Waits for the command's end, or for `patience` and then for its output so far.
    pub fn wait(&self, patience: Duration) -> Result<Report> {
        let report = self.next_report(patience).map_err(scratch_failure)?;
        if report.ending.is_some() {
            // A keeper that finds its folder gone ends its command.
            let _ = fs::remove_dir_all(&self.folder);
        } else {
            File::create(self.folder.join(PARKED)).map_err(scratch_failure)?;
        }
        Ok(report)
    }

    fn next_report(&self, patience: Duration) -> io::Result<Report> {
        let started = Instant::now();
        let mut has_asked = false;
        loop {
            // Asked first: a keeper writes its last report and only then exits.
            let is_kept = self.is_kept() && started.elapsed() < patience + SLACK;
            let last = take_report(&self.folder.join(FINAL))?;
            let interim = take_report(&self.folder.join(INTERIM))?;
            match (interim, last) {
                (Some(interim), Some(last)) => {
                    return Ok(Report { output: interim.output + &last.output, ..last });
                }
                (Some(report), None) | (None, Some(report)) => return Ok(report),
                (None, None) if !is_kept || context::is_cancelled() => {
                    return Ok(Report { ending: Some(Ending::Lost), ..Report::default() });
                }
                (None, None) => {}
            }
            if !has_asked && started.elapsed() >= patience {
                File::create(self.folder.join(INTERIM_WANTED))?;
                has_asked = true;
            }
            // Looking less often as time passes delays no answer by more than a tenth.
            let pause = started.elapsed() / 10;
            thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(50)));
        }
    }

    fn is_kept(&self) -> bool {
        File::open(self.folder.join(ORDER)).is_ok_and(|order| order.try_lock_shared().is_err())
    }
}

fn take_report(path: &Path) -> io::Result<Option<Report>> {
    let json = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    fs::remove_file(path)?;
    Ok(Some(serde_json::from_slice(&json)?))
}

fn scratch() -> PathBuf {
    context::env("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from)
}

/// A test runs the pack inside its own program, so it has to name the pack's.
fn keeper_program() -> io::Result<PathBuf> {
    context::env("TOOLMEND_SHELL_KEEPER").map_or_else(std::env::current_exe, |path| Ok(path.into()))
}

fn scratch_failure(error: io::Error) -> Failure {
    Failure::upstream(format!(
        "Cannot run a command from {}: {error}. Check the system's free space and process limit.",
        scratch().display()
    ))
}
