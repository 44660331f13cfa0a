//! Screenshots, the viewport's size, and the logs.

use library::{Answer, json};

use super::pointer::Rect;
use super::waiting::settled;
use crate::error::{Error, Result};
use crate::page::Element;
use crate::report;
use crate::session::setup::viewport_command;
use crate::session::{Browser, CHROMIUM};
use crate::strings::text;

/// Scaled down for a model, a larger image would be illegible.
const MAX_SIDE: u32 = 6000;

pub fn screenshot(
    browser: &mut Browser,
    element: Option<&Element>,
    full_page: bool,
) -> Result<Answer> {
    let tab = browser.tab()?;
    browser.call(CHROMIUM, "Target.activateTarget", json!({"targetId": tab.target}))?;
    let mut request = json!({"format": "png"});
    if let Some(area) = area(browser, element, full_page)? {
        let limit = f64::from(MAX_SIDE);
        if area.width.max(area.height) > limit {
            browser.state.note(format!("The image stops at {MAX_SIDE} px; `scroll` to see more."));
        }
        let (width, height) = (area.width.min(limit), area.height.min(limit));
        request["clip"] =
            json!({"x": area.x, "y": area.y, "width": width, "height": height, "scale": 1});
        request["captureBeyondViewport"] = true.into();
    }
    let image = browser.call_tab("Page.captureScreenshot", request)?;
    Ok(Answer::from(report::status(browser)?).with_image(text(&image["data"]), "image/png"))
}

/// The part of the document to capture, unless that is the viewport.
fn area(browser: &mut Browser, element: Option<&Element>, full_page: bool) -> Result<Option<Rect>> {
    let metrics = |browser: &mut Browser| browser.call_tab("Page.getLayoutMetrics", json!({}));
    let Some(element) = element else {
        let whole = full_page.then(|| metrics(browser)).transpose()?;
        return Ok(whole
            .map(|mut all| serde_json::from_value(all["cssContentSize"].take()))
            .transpose()?);
    };
    settled(browser, |browser| element.run(browser, "reveal", false))?;
    let bounds =
        element.run::<Rect>(browser, "bounds", ())?.in_viewport(browser, &element.frame)?;
    if bounds.width < 1.0 || bounds.height < 1.0 {
        return Err(Error::bad_input(format!("{} takes up no space.", element.reference)));
    }
    let metrics = metrics(browser)?;
    let scrolled = |axis: &str| metrics["cssLayoutViewport"][axis].as_f64().unwrap_or_default();
    Ok(Some(Rect { x: bounds.x + scrolled("pageX"), y: bounds.y + scrolled("pageY"), ..bounds }))
}

/// Sets the viewport of every tab, present and future.
pub fn resize(browser: &mut Browser, width: u32, height: u32) -> Result<()> {
    if ![width, height].iter().all(|side| (100..=MAX_SIDE).contains(side)) {
        return Err(Error::bad_input(format!("`width` and `height` run from 100 to {MAX_SIDE}.")));
    }
    browser.state.viewport = Some((width, height));
    settled(browser, |browser| {
        let (method, params) = viewport_command(browser.state.viewport);
        for tab in browser.state.tabs.clone() {
            browser.send(&tab.session, method, params.clone())?;
        }
        Ok(())
    })
}

pub fn console(browser: &mut Browser) -> String {
    browser.state.unreported_errors = 0;
    let lines = browser.state.console.take_lines(|line| line);
    if lines.is_empty() { "No new console messages.".to_owned() } else { lines.join("\n") }
}

pub fn network(browser: &mut Browser) -> String {
    let lines = browser.state.requests.take_lines(|request| {
        let outcome = request.outcome.as_deref().unwrap_or("pending");
        format!("{} {} {outcome}", request.method, request.url)
    });
    if lines.is_empty() { "No new requests.".to_owned() } else { lines.join("\n") }
}
