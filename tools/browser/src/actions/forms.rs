//! Answers what a page asks for: an option, a file, a decision.

use std::path::Path;
use std::time::Duration;

use library::json;

use super::pointer::{self, Button};
use super::shareable;
use super::waiting::settled;
use crate::error::{Error, Result};
use crate::page::Element;
use crate::session::Browser;
use crate::session::state::FileChooser;

pub fn select(browser: &mut Browser, list: &Element, options: &[String]) -> Result<()> {
    settled(browser, |browser| list.run(browser, "select", options))
}

/// Gives files to a file input, to the chooser that a button opens, or to the one that is open.
pub fn upload(browser: &mut Browser, element: Option<&Element>, paths: &[String]) -> Result<()> {
    if paths.is_empty() {
        return Err(Error::bad_input("`upload` needs `paths`."));
    }
    let downloads = &browser.state.download_folder;
    let files = paths.iter().map(|path| shareable(Path::new(path), downloads));
    let files: Vec<_> = files.collect::<Result<_>>()?;
    let chooser = match element {
        Some(element) => chooser_of(browser, element)?,
        None => browser.state.file_chooser.clone().ok_or_else(|| {
            Error::bad_input(
                "No file chooser is open. Give the `ref` of a file input or its button.",
            )
        })?,
    };
    if files.len() > 1 && !chooser.multiple {
        return Err(Error::bad_input("This input takes only one file."));
    }
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let choice = json!({"backendNodeId": chooser.node, "files": files});
    settled(browser, |browser| {
        browser.call(&chooser.session, "DOM.setFileInputFiles", choice).map(drop)
    })
}

fn chooser_of(browser: &mut Browser, element: &Element) -> Result<FileChooser> {
    if let Some(multiple) = element.run(browser, "takesSeveralFiles", ())? {
        let node = serde_json::from_value(element.node(browser)?["backendNodeId"].take())?;
        return Ok(FileChooser { session: element.frame.session.clone(), node, multiple });
    }
    pointer::click(browser, element, Button::Left, false)?;
    browser.wait_until(Duration::from_secs(5), |state| state.file_chooser.is_some())?;
    browser.state.file_chooser.clone().ok_or_else(|| {
        Error::bad_input(format!(
            "A click on {} opened no file chooser. Take a `snapshot` to see what it did.",
            element.reference
        ))
    })
}

pub fn answer_dialog(browser: &mut Browser, accept: bool, text: Option<&str>) -> Result<()> {
    if browser.state.dialogs.is_empty() {
        return Err(Error::bad_input(
            "No dialog is open. One drawn by the page itself takes `click`.",
        ));
    }
    let dialog = browser.state.dialogs.remove(0);
    let answer = json!({"accept": accept, "promptText": text.unwrap_or(&dialog.suggestion)});
    settled(browser, |browser| {
        browser.call(&dialog.session, "Page.handleJavaScriptDialog", answer).map(drop)
    })
}
