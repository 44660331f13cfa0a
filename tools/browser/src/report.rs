//! Puts an answer together: where the browser is, what has happened, and what the page shows.

use library::json;

use crate::error::{Error, Result};
use crate::outline::Outline;
use crate::page::Element;
use crate::session::state::{Dialog, Phase, Tab, Window};
use crate::session::{Browser, CHROMIUM};
use crate::strings::{excerpt, text};

pub struct TabInfo {
    pub tab: Tab,
    pub title: String,
    pub url: String,
}

impl TabInfo {
    pub fn all(browser: &mut Browser) -> Result<Vec<Self>> {
        let targets = browser.call(CHROMIUM, "Target.getTargets", json!({}))?;
        let info = |tab: &Tab| {
            let mut targets = targets["targetInfos"].as_array()?.iter();
            let target = targets.find(|target| target["targetId"] == tab.target)?;
            let [title, url] = ["title", "url"].map(|key| text(&target[key]).to_owned());
            Some(Self { tab: tab.clone(), title, url })
        };
        Ok(browser.state.tabs.iter().filter_map(info).collect())
    }

    pub fn summary(&self) -> String {
        if self.url.is_empty() {
            return "(nothing loaded yet)".to_owned();
        }
        format!("{} <{}>", excerpt(&self.title, 150), excerpt(&self.url, 400))
    }
}

/// The page or one element of it: from a line on, or else around the viewport.
pub fn snapshot(
    browser: &mut Browser,
    within: Option<&Element>,
    offset: Option<usize>,
    bytes: usize,
) -> Result<String> {
    if within.is_none() && offset.is_none() {
        browser.state.shown.clear();
        return changes(browser, bytes);
    }
    with_status(browser, |outline| match (outline.within(within)?, offset) {
        (outline, None) => Ok(outline.around_viewport(bytes)),
        (outline, Some(offset)) => Ok(outline.starting_at(offset, bytes)?.0),
    })
}

/// The page around the viewport, or only what has changed there if that is much shorter.
pub fn changes(browser: &mut Browser, bytes: usize) -> Result<String> {
    let mut shown = browser.state.shown.clone();
    let answer = with_status(browser, |outline| {
        let text;
        (text, shown) = outline.changes_since(&shown, bytes);
        Ok(text)
    })?;
    browser.state.shown = shown;
    Ok(answer)
}

pub fn find(
    browser: &mut Browser,
    within: Option<&Element>,
    text: &str,
    offset: Option<usize>,
    bytes: usize,
) -> Result<String> {
    with_status(browser, |outline| {
        Ok(outline.within(within)?.search(text, offset.unwrap_or(0), bytes))
    })
}

/// The status, and below it what `choose` picks from the outline, if the page can be read now.
fn with_status(
    browser: &mut Browser,
    choose: impl FnOnce(Outline) -> Result<String>,
) -> Result<String> {
    let is_readable = browser.state.dialogs.is_empty() && browser.tab()?.phase != Phase::Requesting;
    let body = match is_readable.then(|| Outline::take(browser)) {
        None | Some(Err(Error::Dialog)) => return status(browser),
        Some(outline) => choose(outline?)?,
    };
    Ok(format!("{}\n\n{body}", status(browser)?))
}

pub fn status(browser: &mut Browser) -> Result<String> {
    let tabs = TabInfo::all(browser)?;
    let current = tabs.iter().find(|info| info.tab.number == browser.state.current_tab);
    let heading = current.map(|info| match tabs.len() {
        1 => format!("Page: {}", info.summary()),
        count => format!("Page (tab {}, {count} open): {}", info.tab.number, info.summary()),
    });
    Ok(heading.into_iter().chain(news(browser, &tabs)).collect::<Vec<_>>().join("\n"))
}

/// What has happened since the last answer, and what still awaits the caller.
pub fn news(browser: &mut Browser, tabs: &[TabInfo]) -> Vec<String> {
    let state = &mut browser.state;
    let mut lines = state.notes.take_lines(|note| note);
    for info in tabs.iter().filter(|info| !info.tab.announced) {
        let (number, page) = (info.tab.number, info.summary());
        lines.push(format!("A new tab opened: {page}. `tabs` with tab={number} switches to it."));
    }
    state.tabs.iter_mut().for_each(|tab| tab.announced = true);
    match std::mem::take(&mut state.unreported_errors) {
        0 => {}
        count => lines.push(format!("New errors in the `console`: {count}.")),
    }

    let downloads = state.downloads.values();
    lines.extend(downloads.map(|name| format!("Still downloading {name:?}; `wait` for it.")));
    lines.extend(state.dialogs.first().map(describe_dialog));
    let conditions = [
        (state.file_chooser.is_some(), "A file chooser is open; `upload` fills it."),
        (state.window != Window::Hidden, "The window is on the user's screen."),
        (
            state.dialogs.is_empty()
                && state.tab().is_some_and(|tab| tab.phase == Phase::Requesting),
            "The server has not answered yet; `wait` for it, or `go` elsewhere.",
        ),
        (state.tab().is_some_and(|tab| tab.phase == Phase::Loading), "The page is still loading."),
    ];
    lines.extend(conditions.iter().filter(|(holds, _)| *holds).map(|(_, line)| line.to_string()));
    lines
}

pub fn describe_dialog(dialog: &Dialog) -> String {
    let Dialog { kind, message, .. } = dialog;
    let what = match kind.as_str() {
        "beforeunload" => "A dialog asks whether to leave the page and its unsaved changes".into(),
        _ => format!("A {kind} dialog is open: {message:?}"),
    };
    format!("{what}. Answer it with `dialog`, and accept=true or false.")
}
