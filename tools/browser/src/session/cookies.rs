//! Keeps a spare copy of the cookies while the window is shown.

use library::json;

use super::{Browser, CHROMIUM};
use crate::error::Result;

/// Chromium drops session cookies with its last window, which the user may close at any time.
pub fn copy_cookies(browser: &mut Browser) -> Result<()> {
    let mut jar = browser.call(CHROMIUM, "Storage.getCookies", json!({}))?;
    if !browser.state.tabs.is_empty() {
        browser.state.spare_cookies = serde_json::from_value(jar["cookies"].take())?;
    }
    Ok(())
}
