//! Changes this machine's own settings, and keeps their comments.

use anyhow::Result;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use super::parse::decode;
use super::{JSON_AS_SAVED, LOCAL_SETTINGS};
use crate::{Toolbox, disk};

pub fn edit(toolbox: &Toolbox, change: impl FnOnce(&CstObject)) -> Result<()> {
    let path = toolbox.root().join(LOCAL_SETTINGS);
    let saved = if path.exists() { std::fs::read(&path)? } else { Vec::new() };
    let document = CstRootNode::parse(&decode(LOCAL_SETTINGS, &saved)?, &JSON_AS_SAVED)?;
    change(&document.object_value_or_set());
    disk::write_atomically(&path, document.to_string().as_bytes(), 0o600)
}

pub fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}
