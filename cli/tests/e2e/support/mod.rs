mod cache;
mod client;
mod fixtures;
mod interpreted;
mod ledger;
mod listener;
mod model;
mod other_user;
mod page;
mod peers;
#[path = "../../../../store/src/tests/postgres.rs"]
mod postgres;
mod providers;
mod scratch;
mod stream;
mod team;
mod terminal;
mod wire;

use std::time::{Duration, Instant};

pub use client::{Server, hello};
pub use fixtures::*;
pub use ledger::{LEDGER, Ledger};
pub use listener::Listener;
pub use model::{Model, Say, edit, submit};
pub use other_user::{NOBODY, is_root};
pub use page::{Browser, Ui};
pub use peers::{installed, peer};
pub use postgres::{PASSWORD, Postgres};
pub use providers::{KEY, Provider};
pub use scratch::{Ran, Scratch, repository_root};
pub use serde_json::{Value, json};
pub use team::Team;
pub use terminal::Terminal;

/// Long enough for a loaded machine. No test asserts how long something takes.
pub const PATIENCE: Duration = Duration::from_secs(300);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Asking often starts a process, which would take the time of what is waited for.
        let pause = started.elapsed() / 5;
        std::thread::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

/// The id and command line of each process below `pid`.
pub fn descendants(pid: u32) -> Vec<(u32, String)> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        let Ok(child) = entry.file_name().to_string_lossy().parse::<u32>() else { continue };
        if stat_field(child, 1) == Some(pid.to_string()) {
            let line = std::fs::read(entry.path().join("cmdline")).unwrap_or_default();
            found.push((child, String::from_utf8_lossy(&line).replace('\0', " ")));
            found.extend(descendants(child));
        }
    }
    found
}

pub fn is_running(pid: u32) -> bool {
    stat_field(pid, 0).is_some_and(|state| state != "Z")
}

/// Only for processes that the test started, directly or through toolmend.
pub fn kill(pid: u32) {
    signal(pid, libc::SIGKILL);
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Counted from the first field after the name.
fn stat_field(pid: u32, index: usize) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').nth(index)?.to_owned())
}
