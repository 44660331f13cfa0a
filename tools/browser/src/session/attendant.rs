//! Follows a browser's events between calls. New tabs and frames wait until they are set up,
//! and Chromium would hoard whatever nobody reads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::cookies::copy_cookies;
use super::state::Window;
use super::{Browser, CALL_TIME, pipe, sessions_folder};

fn attended() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes over the browsers that earlier workers left.
pub fn attend_all() {
    let Ok(sessions) = sessions_folder() else { return };
    for session in sessions.read_dir().into_iter().flatten().flatten() {
        attend(session.path());
    }
}

pub(super) fn attend(folder: PathBuf) {
    if attended().insert(folder.clone()) {
        thread::spawn(move || {
            let last_claim = follow(&folder);
            // Still under the lock, so that a browser started next gets an attendant of its own.
            attended().remove(&folder);
            drop(last_claim);
        });
    }
}

/// Returns once the browser has ended.
fn follow(folder: &Path) -> Option<Browser> {
    loop {
        thread::sleep(Duration::from_millis(100));
        if !pipe::has_news(folder, Duration::from_secs(1)) {
            continue;
        }
        let claim = Browser::try_claim(folder, Instant::now() + CALL_TIME).ok()?;
        let Some(mut browser) = claim else { continue };
        if browser.catch_up().is_err() && !browser.is_running() {
            browser.remove_profile();
            return Some(browser);
        }
        if browser.state.window == Window::Shown {
            let _ = copy_cookies(&mut browser);
        }
    }
}
