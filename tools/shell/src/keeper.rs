//! The process that watches one command: it gathers the output, holds the deadline, and leaves
//! no child behind.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};

use crate::protocol::{Ending, FINAL, INTERIM, INTERIM_WANTED, KEEP, Order, Report};
use crate::transcript::Transcript;

const TICK: Duration = Duration::from_millis(50);
/// How long children may go on printing after Bash has exited, as in `tee >(sort)`.
const LINGER: Duration = Duration::from_millis(250);

fn transcript() -> MutexGuard<'static, Transcript> {
    static TRANSCRIPT: LazyLock<Mutex<Transcript>> = LazyLock::new(Mutex::default);
    TRANSCRIPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// If this process was started as a keeper, does that job.
pub fn run_if_keeper() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let job = arguments.next().filter(|role| role == KEEP).and(arguments.next())?;
    Some(if keep(Path::new(&job)).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn keep(job: &Path) -> io::Result<()> {
    let order: Order = serde_json::from_reader(io::stdin().lock())?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (reader, writer) = io::pipe()?;
    let mut bash = match start_bash(&order, writer) {
        Ok(bash) => bash,
        Err(error) => return report(job, FINAL, Some(Ending::NotStarted(error.to_string()))),
    };
    let group = Pid::from_child(&bash);
    let output_closed = in_background(move || record(reader));
    let exited = in_background(move || bash.wait());

    let ending = watch(job, &exited, order.timeout);
    let _ = output_closed.recv_timeout(LINGER);
    end_descendants(group);
    let _ = output_closed.recv_timeout(LINGER);
    report(job, FINAL, Some(ending?))
}

fn start_bash(order: &Order, output: PipeWriter) -> io::Result<Child> {
    let mut bash = Command::new("bash");
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("TOOLMEND_") {
            bash.env_remove(name);
        }
    }
    bash.args(["--norc", "-c", "--", &order.command])
        .current_dir(&order.folder)
        // The pack's own home lasts for good, and a command should leave nothing that does.
        .env("HOME", env::temp_dir())
        .env("PATH", readable_folders_first())
        // Or `git status` would try to refresh the index.
        .env("GIT_OPTIONAL_LOCKS", "0")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0)
        .spawn()
}

/// Bash would stop at a program that the sandbox denies it, such as a version manager's shim,
/// even with a system one further along `PATH`.
fn readable_folders_first() -> OsString {
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.sort_by_cached_key(|folder| folder.read_dir().is_err());
    env::join_paths(folders).unwrap_or_default()
}

fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (done, result) = mpsc::channel();
    thread::spawn(move || done.send(work()));
    result
}

fn record(mut output: PipeReader) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        transcript().push(&buffer[..count]);
    }
}

fn watch(
    job: &Path,
    exited: &Receiver<io::Result<ExitStatus>>,
    timeout: Duration,
) -> io::Result<Ending> {
    let started = Instant::now();
    while started.elapsed() < timeout {
        if let Ok(status) = exited.recv_timeout(TICK) {
            let status = status?;
            let signal = Ending::Signalled(status.signal().unwrap_or_default());
            return Ok(status.code().map_or(signal, Ending::Exited));
        }
        // A cancelled call removes the folder, which makes this an error.
        job.metadata()?;
        if fs::remove_file(job.join(INTERIM_WANTED)).is_ok() {
            report(job, INTERIM, None)?;
        }
    }
    Ok(Ending::TimedOut(timeout))
}

/// Renamed into place, so that a call never reads half of it.
fn report(job: &Path, name: &str, ending: Option<Ending>) -> io::Result<()> {
    let report = Report { output: transcript().take(), ending };
    let draft = job.join("draft");
    fs::write(&draft, serde_json::to_vec(&report)?)?;
    fs::rename(draft, job.join(name))
}

/// On Linux, processes that left the group become this one's children as their parents die.
fn end_descendants(group: Pid) {
    let _ = kill_process_group(group, Signal::KILL);
    let deadline = Instant::now() + Duration::from_secs(2);
    while let Ok(reaped) = rustix::process::wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if reaped.is_none() {
            for child in children() {
                let _ = kill_process(child, Signal::KILL);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn children() -> Vec<Pid> {
    let listing = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    listing.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
