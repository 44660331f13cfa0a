//! Shows the browser to the user, for a login.
//!
//! A headless Chromium cannot grow a window. So it restarts on the same profile, and what a
//! profile does not keep is carried over: session cookies, and each tab's address and storage.

use std::time::{Duration, Instant};

use library::http::Url;
use library::{Value, context, json};

use super::navigation;
use super::waiting::until_loaded;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::refs::Frame;
use crate::report::TabInfo;
use crate::session::cookies::copy_cookies;
use crate::session::setup::WORLD;
use crate::session::state::{State, Window};
use crate::session::{Browser, CHROMIUM};

/// The time kept in hand for hiding the window again.
const RESTART_TIME: Duration = Duration::from_secs(20);

const RESTORE_STORAGE: &str = "(saved) => {
    if (window === top && origin === saved?.origin) {
        for (const [key, value] of saved.entries) sessionStorage.setItem(key, value);
    }
}";

/// Shows the window if it is hidden, and waits a while for the user to finish with it.
pub fn show(
    browser: &mut Browser,
    options: &Options,
    url: Option<&Url>,
    patience: Duration,
) -> Result<()> {
    if let Some(url) = url {
        navigation::go(browser, url)?;
    }
    if browser.state.window == Window::Hidden {
        let has_display =
            ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| context::env(name).is_some());
        if !has_display && !cfg!(target_os = "macos") {
            return Err(Error::upstream(
                "There is no screen to show the window on: DISPLAY is not set, or not in this \
                 pack's `env` grant. Without one, log in elsewhere and set `options.profile`.",
            ));
        }
        restart(browser, options, Window::Shown)?;
    }
    let until = Instant::now() + patience.min(browser.time_left().saturating_sub(RESTART_TIME));
    while Instant::now() < until {
        if browser.wait_until(Duration::from_millis(250), is_dismissed)? {
            return hide(browser, options);
        }
        copy_cookies(browser)?;
    }
    browser.state.note("Ask the user to press Done when ready. `surface` again goes on waiting.");
    Ok(())
}

/// Whether the user has pressed Done or closed the window, which is yet to be hidden.
pub fn is_dismissed(state: &State) -> bool {
    state.window == Window::Dismissed || (state.window == Window::Shown && state.tabs.is_empty())
}

pub fn hide(browser: &mut Browser, options: &Options) -> Result<()> {
    if browser.state.window != Window::Hidden {
        restart(browser, options, Window::Hidden)?;
        browser.state.note("The window is hidden again, with its logins. Earlier refs are stale.");
    }
    Ok(())
}

fn restart(browser: &mut Browser, options: &Options, window: Window) -> Result<()> {
    let luggage = Luggage::pack(browser)?;
    browser.quit();
    let launched = browser.launch(options, window);
    if launched.is_err() {
        // A screen that cannot be reached must not cost the session.
        browser.launch(options, Window::Hidden)?;
    }
    luggage.unpack(browser)?;
    launched
}

struct Luggage {
    cookies: Vec<Value>,
    /// The address and `sessionStorage` of each tab, with the current one last.
    tabs: Vec<(String, Value)>,
}

impl Luggage {
    fn pack(browser: &mut Browser) -> Result<Self> {
        copy_cookies(browser)?;
        let cookies = std::mem::take(&mut browser.state.spare_cookies);
        let mut tabs = TabInfo::all(browser)?;
        tabs.sort_by_key(|info| info.tab.number == browser.state.current_tab);
        let with_storage = |info: TabInfo| {
            let storage = Frame::top(&info.tab).run(browser, "tabStorage", json!([]));
            (info.url, storage.unwrap_or_default())
        };
        Ok(Self { cookies, tabs: tabs.into_iter().map(with_storage).collect() })
    }

    fn unpack(self, browser: &mut Browser) -> Result<()> {
        // One by one, because Chromium refuses a whole list for one cookie.
        for cookie in self.cookies {
            browser.send(CHROMIUM, "Storage.setCookies", json!({"cookies": [cookie]}))?;
        }
        // The reply comes once all of them are set.
        browser.call(CHROMIUM, "Storage.getCookies", json!({}))?;
        for (url, storage) in self.tabs {
            let session = browser.open_tab()?.session;
            // JSON is a JavaScript literal, so the page's text stays text.
            let restore = format!("({RESTORE_STORAGE})({storage})");
            let restore = json!({"source": restore, "worldName": WORLD});
            let script =
                browser.call(&session, "Page.addScriptToEvaluateOnNewDocument", restore)?;
            browser.send(&session, "Page.navigate", json!({"url": url}))?;
            until_loaded(browser, Duration::from_secs(10))?;
            browser.send(&session, "Page.removeScriptToEvaluateOnNewDocument", script)?;
        }
        browser.tab().map(drop)
    }
}
