//! Waits for a page to come to rest, or to show something.

use std::time::{Duration, Instant};

use library::json;

use crate::error::{Error, Result};
use crate::outline::Outline;
use crate::session::state::{Phase, State};
use crate::session::{Browser, CHROMIUM};

const LOAD_TIME: Duration = Duration::from_secs(10);
/// Some requests never end, so an action waits only briefly for those that it caused.
const REQUEST_TIME: Duration = Duration::from_secs(3);
/// How long a page must stay at rest to count as settled.
const QUIET: Duration = Duration::from_millis(150);

/// Does something to the current tab, and waits for what follows from it.
pub fn settled(browser: &mut Browser, act: impl FnOnce(&mut Browser) -> Result<()>) -> Result<()> {
    let tab = browser.tab()?;
    // A tab behind another draws nothing, and input waits for drawing.
    browser.call(CHROMIUM, "Target.activateTarget", json!({"targetId": tab.target}))?;
    let earlier_requests = browser.state.requests.total();
    browser.state.file_chooser = None;
    match act(browser) {
        // It had its effect: the dialog, which the answer reports.
        Ok(()) | Err(Error::Dialog) => {}
        Err(error) => return Err(error),
    }
    // Once the page has run its next task, it has announced whatever the action set off.
    let next_task = json!({"expression": "new Promise(setTimeout)", "awaitPromise": true});
    let _ = browser.call_within(REQUEST_TIME, &tab.session, "Runtime.evaluate", next_task);

    for _ in 0..3 {
        let is_calm = |state: &State| is_at_rest(state, earlier_requests);
        let came_to_rest = browser.wait_until(LOAD_TIME, is_loaded)?
            && browser.wait_until(REQUEST_TIME, is_calm)?;
        if !came_to_rest || !browser.wait_until(QUIET, |state| !is_calm(state))? {
            break;
        }
    }
    Ok(())
}

fn is_loaded(state: &State) -> bool {
    let is_loading =
        state.tab().is_some_and(|tab| matches!(tab.phase, Phase::Requesting | Phase::Loading));
    !is_loading || !state.dialogs.is_empty()
}

fn is_at_rest(state: &State, ignored_requests: usize) -> bool {
    let skipped = ignored_requests.saturating_sub(state.requests.dropped);
    let mut requests = state.requests.entries.iter().skip(skipped);
    let is_fetching = requests.any(|request| request.brings_content && !request.finished);
    !state.dialogs.is_empty() || (is_loaded(state) && !is_fetching && state.downloads.is_empty())
}

/// Waits until the page has loaded and its downloads have ended. The answer says if they have not.
pub fn until_loaded(browser: &mut Browser, patience: Duration) -> Result<()> {
    browser.pause(QUIET)?;
    browser.wait_until(patience, |state| is_at_rest(state, usize::MAX)).map(drop)
}

/// Waits until a text is in the snapshot or, if `gone`, no longer is. A dialog ends the wait.
pub fn for_text(browser: &mut Browser, text: &str, gone: bool, patience: Duration) -> Result<()> {
    let patience = patience.min(browser.time_left().saturating_sub(Duration::from_secs(5)));
    let started = Instant::now();
    loop {
        if !browser.state.dialogs.is_empty() {
            return Ok(());
        }
        if browser.tab()?.phase != Phase::Requesting {
            match Outline::take(browser) {
                Ok(outline) if outline.matches(text).is_empty() == gone => return Ok(()),
                Ok(_) | Err(Error::Dialog) => {}
                Err(error) => return Err(error),
            }
        }
        if started.elapsed() >= patience {
            let outcome = if gone { "is still there" } else { "has not appeared" };
            return Err(Error::upstream(format!(
                "{text:?} {outcome} after {} s. `wait` again, or take a `snapshot`.",
                patience.as_secs()
            )));
        }
        browser.pause(QUIET)?;
    }
}
