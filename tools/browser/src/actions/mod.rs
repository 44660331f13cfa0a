//! What a caller can do with a browser.

pub mod capture;
pub mod forms;
pub mod keyboard;
pub mod navigation;
pub mod pointer;
pub mod script;
pub mod surface;
pub mod tabs;
pub mod waiting;

use std::path::{Path, PathBuf};

use library::{Value, context};

use crate::error::{Error, Result};
use crate::session::Browser;

/// Sends an input event to the current tab.
fn input(browser: &mut Browser, method: &str, event: Value) -> Result<()> {
    let tab = browser.tab()?;
    match browser.call(&tab.session, method, event) {
        // A tab that the event has closed acknowledges nothing.
        Err(Error::Declined(_)) if browser.state.current_tab != tab.number => Ok(()),
        reply => reply.map(drop),
    }
}

/// The real path of a file that a page may be given: one in the workspace, or one downloaded.
fn shareable(path: &Path, downloads: &Path) -> Result<PathBuf> {
    let workspace = context::workspace();
    let shown = path.display();
    let real = workspace.join(path).canonicalize().map_err(|error| {
        Error::bad_input(format!("Cannot find {shown}: {error}. Paths start at the workspace."))
    })?;
    if !real.starts_with(workspace.canonicalize()?) && !real.starts_with(downloads) {
        return Err(Error::bad_input(format!("{shown} is outside the workspace. Copy it there.")));
    }
    match std::fs::File::open(&real) {
        Ok(_) => Ok(real),
        Err(error) => Err(Error::upstream(format!(
            "Cannot read {shown}: {error}. This pack needs a `read` grant for it."
        ))),
    }
}
