//! Moves a tab to another page.

use std::time::Duration;

use library::http::Url;
use library::{Value, json};

use super::shareable;
use super::waiting::settled;
use crate::error::{Error, Result};
use crate::session::Browser;
use crate::session::state::Phase;
use crate::strings::{excerpt, text};

/// After this, the answer says that the server is slow, and `wait` goes on.
const SERVER_TIME: Duration = Duration::from_secs(15);

/// Reads an address as an address bar would.
pub fn parse_url(address: &str) -> Result<Url> {
    let address = address.trim();
    let malformed = |why| Error::bad_input(format!("`{address:.200}` is not a URL: {why}."));
    // In `localhost:3000`, what precedes the colon is a host.
    let is_port = |url: &Url| url.path().starts_with(|first: char| first.is_ascii_digit());
    let url = match Url::parse(address) {
        Ok(url) if !is_port(&url) => url,
        Err(error) if address.contains("://") => return Err(malformed(error)),
        _ => {
            let plain = Url::parse(&format!("http://{address}")).map_err(malformed)?;
            let is_local = plain.domain().is_none_or(|name| name.ends_with("localhost"));
            if is_local {
                plain
            } else {
                Url::parse(&format!("https://{address}")).map_err(malformed)?
            }
        }
    };
    match url.scheme() {
        "http" | "https" | "data" | "file" => Ok(url),
        "about" if url.path() == "blank" => Ok(url),
        other => Err(Error::bad_input(format!(
            "`{other}:` addresses are not opened. Give an http, https, file or data URL."
        ))),
    }
}

pub fn go(browser: &mut Browser, url: &Url) -> Result<()> {
    if url.scheme() == "file" {
        let path =
            url.to_file_path().map_err(|()| Error::bad_input("A file URL takes no host."))?;
        shareable(&path, &browser.state.download_folder)?;
    }
    let reply = navigate(browser, "Page.navigate", json!({"url": url.as_str()}))?;
    match text(&reply["errorText"]) {
        // A download aborts its navigation, and an HTTP error is in the notes.
        "" | "net::ERR_ABORTED" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE" => Ok(()),
        error => Err(Error::upstream(format!(
            "Cannot load {}: {error}. Check the address, and that its server is running.",
            excerpt(url.as_str(), 200)
        ))),
    }
}

pub fn refresh(browser: &mut Browser) -> Result<()> {
    navigate(browser, "Page.reload", json!({})).map(drop)
}

/// Moves through the history: -1 is back, and 1 is forward.
pub fn step(browser: &mut Browser, steps: i64) -> Result<()> {
    let history = browser.call_tab("Page.getNavigationHistory", json!({}))?;
    let index = history["currentIndex"].as_i64().unwrap_or_default() + steps;
    let entry = usize::try_from(index).ok().and_then(|index| history["entries"].get(index));
    let entry = entry.ok_or_else(|| {
        let which = if steps < 0 { "earlier" } else { "later" };
        Error::bad_input(format!("This tab has no {which} page."))
    })?;
    navigate(browser, "Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).map(drop)
}

/// Gives Chromium's reply, which is null if a dialog or a slow server holds it up.
fn navigate(browser: &mut Browser, method: &str, params: Value) -> Result<Value> {
    let tab = browser.tab()?;
    // Navigating is what revives a crashed tab.
    if let Some(crashed) = browser.state.tab_mut().filter(|tab| tab.phase == Phase::Crashed) {
        crashed.phase = Phase::Loaded;
    } else if tab.phase != Phase::Requesting && !browser.is_responsive(&tab.session) {
        // A script that never ends would keep its page from leaving.
        browser.stop_script(&tab.session)?;
    }
    let mut reply = Value::Null;
    settled(browser, |browser| {
        match browser.call_within(SERVER_TIME, &tab.session, method, params) {
            Err(Error::Silent) => Ok(()),
            answered => answered.map(|answer| reply = answer),
        }
    })?;
    Ok(reply)
}
