//! Writes the grants that a person approved into `settings.local.json`, keeping its comments.

use anyhow::Result;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toolmend_runtime::settings::JSON_AS_SAVED;
use toolmend_runtime::{Toolbox, disk};

use crate::gate::Request;

pub fn apply(toolbox: &Toolbox, request: &Request) -> Result<()> {
    if request.grants.is_empty() {
        return Ok(());
    }
    let path = toolbox.root().join("settings.local.json");
    let saved = if path.exists() { std::fs::read_to_string(&path)? } else { String::new() };
    let document = CstRootNode::parse(saved.trim_start_matches('\u{feff}'), &JSON_AS_SAVED)?;
    let packs = document.object_value_or_set().object_value_or_set("packs");
    for (name, asked) in &request.grants {
        let (pack, present) =
            (packs.object_value_or_set(name), toolbox.config().settings.pack(name));
        // A list in the overlay replaces the shared one, so it has to repeat it.
        for (key, mut all, more) in [
            ("read", present.read, &asked.read),
            ("write", present.write, &asked.write),
            ("env", present.env, &asked.env),
        ] {
            if !more.is_empty() {
                all.retain(|grant| !more.contains(grant));
                set(&pack, key, [all, more.clone()].concat().into());
            }
        }
        for (key, wanted) in [("network", asked.network), ("sockets", asked.sockets)] {
            if wanted {
                set(&pack, key, true.into());
            }
        }
    }
    disk::write_atomically(&path, document.to_string().as_bytes(), 0o600)
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}
