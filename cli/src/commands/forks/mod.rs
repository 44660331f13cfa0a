//! `upgrade NAME` and `export`, which keep a local fix from being a dead end.

use anyhow::{Result, bail};

use super::App;

pub(super) async fn upgrade(_: &App, _: &str, _: Option<&str>, _: bool) -> Result<bool> {
    bail!("`upgrade NAME` is not available yet")
}

pub(super) async fn export(_: &App, _: toolmend_core::ItemId) -> Result<()> {
    bail!("`export` is not available yet")
}
