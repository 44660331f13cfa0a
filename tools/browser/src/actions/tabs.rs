//! Lists, opens, switches and closes tabs.

use std::time::Duration;

use library::http::Url;
use library::json;

use super::navigation;
use super::waiting::settled;
use crate::error::{Error, Result};
use crate::report::{self, TabInfo};
use crate::session::state::{Phase, Tab};
use crate::session::{Browser, CHROMIUM};

pub fn list(browser: &mut Browser) -> Result<String> {
    browser.tab()?;
    browser.state.tabs.iter_mut().for_each(|tab| tab.announced = true);
    let tabs = TabInfo::all(browser)?;
    let line = |info: &TabInfo| {
        let mark = if info.tab.number == browser.state.current_tab { " (current)" } else { "" };
        format!("Tab {}{mark}: {}", info.tab.number, info.summary())
    };
    let lines: Vec<_> = tabs.iter().map(line).collect();
    Ok([lines, report::news(browser, &tabs)].concat().join("\n"))
}

pub fn open(browser: &mut Browser, url: &Url) -> Result<()> {
    browser.open_tab()?;
    navigation::go(browser, url)
}

pub fn switch(browser: &mut Browser, number: u32) -> Result<()> {
    browser.state.current_tab = numbered(browser, number)?.number;
    // A new tab makes its first request before it can be told to report any.
    let infos = TabInfo::all(browser)?;
    let has_no_page = infos.iter().any(|info| info.tab.number == number && info.url.is_empty());
    if let Some(tab) = browser.state.tab_mut().filter(|_| has_no_page) {
        tab.phase = Phase::Requesting;
    }
    settled(browser, |_| Ok(()))
}

pub fn close(browser: &mut Browser, number: u32) -> Result<()> {
    let tab = numbered(browser, number)?;
    // Session cookies would go with the last one.
    if browser.state.tabs.len() == 1 {
        browser.open_tab()?;
    }
    browser.call(CHROMIUM, "Target.closeTarget", json!({"targetId": tab.target}))?;
    let patience = Duration::from_secs(20);
    browser
        .wait_until(patience, |state| state.tabs.iter().all(|tab| tab.number != number))
        .map(drop)
}

fn numbered(browser: &Browser, number: u32) -> Result<Tab> {
    let tab = browser.state.tabs.iter().find(|tab| tab.number == number);
    tab.cloned().ok_or_else(|| {
        Error::bad_input(format!("There is no tab {number}. `tabs` alone lists them."))
    })
}
