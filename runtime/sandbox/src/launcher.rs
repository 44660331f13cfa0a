//! The process between toolmend and a jail. It stays outside the confinement, where nothing
//! inside can signal it, and cleans up when toolmend's end of the socket closes.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Resource, Rlimit};

use super::Rules;
#[cfg(target_os = "linux")]
use super::linux as system;
#[cfg(not(target_os = "linux"))]
use super::macos as system;
use super::supervisor::supervise;
use super::wire::{self, Readiness};

pub const LAUNCH: &str = "--internal-launch";
pub const SUPERVISE: &str = "--internal-supervise";
pub const READ_ONLY: &str = "--internal-read-only";

pub fn executable() -> io::Result<PathBuf> {
    // This path still works after an upgrade has replaced the file. Under valgrind, it is valgrind.
    let (own, named) = (PathBuf::from("/proc/self/exe"), std::env::current_exe());
    let inode = |path: &PathBuf| path.metadata().ok().map(|found| found.ino());
    let is_other = named.as_ref().ok().and_then(inode).is_some_and(|it| Some(it) != inode(&own));
    if cfg!(target_os = "linux") && !is_other { Ok(own) } else { named }
}

/// If this process was started as part of a sandbox, does that job and exits.
/// `main` must call it first, while there is only one thread.
pub fn run_if_launcher() {
    let mut args = std::env::args_os().skip(1);
    let outcome = match args.next().as_ref().and_then(|role| role.to_str()) {
        Some(LAUNCH) => launch(),
        Some(SUPERVISE) => control().and_then(|socket| Ok(supervise(&socket, "Seatbelt".into())?)),
        Some(READ_ONLY) => system::drop_writes().and_then(|()| {
            let program = args.next().context("no program to run")?;
            Err(std::process::Command::new(program).args(args).exec().into())
        }),
        _ => return,
    };
    if let Err(error) = &outcome {
        eprintln!("toolmend's sandbox: {error:#}");
    }
    std::process::exit(outcome.is_err().into());
}

fn control() -> Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn launch() -> Result<()> {
    system::close_inherited_files();
    let control = control()?;
    let (rules, _): (Rules, _) = wire::receive(&control)?;
    // Its own session: no terminal to type into, and Ctrl-C reaches only toolmend.
    rustix::process::setsid()?;
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    std::fs::create_dir(&rules.scratch)?;
    let outcome = match system::prepare(&rules) {
        Ok(()) => run_supervisor(&control, &rules),
        Err(refusal) => Ok(wire::send(&control, &refusal, &[])?),
    };
    let _ = std::fs::remove_dir_all(&rules.scratch);
    outcome
}

fn run_supervisor(control: &UnixStream, rules: &Rules) -> Result<()> {
    let (supervisor_ended, held_by_supervisor) = io::pipe()?;
    // SAFETY: this process has one thread, so the child may go on running ordinary code.
    let forked = unsafe { libc::fork() };
    anyhow::ensure!(forked >= 0, io::Error::last_os_error());
    let Some(supervisor) = Pid::from_raw(forked) else {
        let _ = match system::confine(rules, &held_by_supervisor) {
            Ok(layers) => supervise(control, layers),
            Err::<_, Readiness>(refusal) => wire::send(control, &refusal, &[]),
        };
        std::process::exit(0);
    };
    drop(held_by_supervisor);

    let mut hangups =
        [PollFd::new(control, PollFlags::HUP), PollFd::new(&supervisor_ended, PollFlags::HUP)];
    // On macOS, `poll` can return with no event.
    while rustix::io::retry_on_intr(|| rustix::event::poll(&mut hangups, None)).is_ok()
        && hangups.iter().all(|watched| watched.revents().is_empty())
    {}
    system::kill_descendants(supervisor);
    Ok(())
}
