//! The first process inside a jail. It starts programs on request and reports how they end.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group};

use toolmend_core::process::{Command, Exit};

use super::wire::{self, Readiness};

const TERMINATION_GRACE: Duration = Duration::from_secs(1);

/// The status socket of each running program.
static RUNNING: LazyLock<Mutex<HashMap<Pid, UnixStream>>> = LazyLock::new(Mutex::default);
static STARTED: Condvar = Condvar::new();

fn running() -> MutexGuard<'static, HashMap<Pid, UnixStream>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn supervise(control: &UnixStream, layers: String) -> io::Result<()> {
    wire::send(control, &Readiness::Ready { layers }, &[])?;
    thread::spawn(reap);
    loop {
        let (command, fds): (Command, _) = wire::receive(control)?;
        let Ok([stdin, stdout, stderr, status]) = <[OwnedFd; 4]>::try_from(fds) else { continue };
        let status = UnixStream::from(status);
        // Held across the spawn, so that the reaper cannot see the exit before the entry.
        let mut running = running();
        match spawn(&command, [stdin, stdout, stderr]) {
            Ok(pid) => {
                running.insert(pid, status.try_clone()?);
                STARTED.notify_one();
                thread::spawn(move || end_on_hangup(pid, status));
            }
            Err(error) => {
                let why = format!("cannot run {}: {error}", command.program.display());
                report(status, &Exit::NotStarted(why));
            }
        }
    }
}

fn spawn(command: &Command, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    let mut process = std::process::Command::new(&command.program);
    process.args(&command.args).env_clear().envs(&command.env).process_group(0);
    process.current_dir(command.cwd.as_deref().unwrap_or("/".as_ref()));
    process.stdin(stdin).stdout(stdout).stderr(stderr);
    // A binary that was just written may still be open in a process that forked meanwhile.
    for _ in 0..50 {
        match process.spawn() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                thread::sleep(Duration::from_millis(20));
            }
            spawned => return spawned.map(|child| Pid::from_child(&child)),
        }
    }
    Err(io::ErrorKind::ExecutableFileBusy.into())
}

/// Collects programs and the orphans that they leave.
fn reap() {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) => {
                let Some(socket) = running().remove(&pid) else { continue };
                let signal = Exit::Signal(status.terminating_signal().unwrap_or_default());
                report(socket, &status.exit_status().map_or(signal, Exit::Code));
            }
            Err(Errno::CHILD) => drop(STARTED.wait_while(running(), |running| running.is_empty())),
            _ => {}
        }
    }
}

fn report(mut status: UnixStream, exit: &Exit) {
    let _ = status.write_all(&serde_json::to_vec(exit).unwrap_or_default());
    let _ = status.shutdown(Shutdown::Both);
}

/// Only the program's own group ends. A session that left it lives until the jail ends.
fn end_on_hangup(pid: Pid, mut status: UnixStream) {
    let _ = status.read(&mut [0]);
    if kill_process_group(pid, Signal::TERM).is_ok() {
        thread::sleep(TERMINATION_GRACE);
        let _ = kill_process_group(pid, Signal::KILL);
    }
}
