//! Writes the grants that a person approved into `settings.local.json`, keeping its comments, and
//! takes them out again when their fix is rolled back.

use std::collections::BTreeMap;

use anyhow::Result;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toolmend_core::request::Grants;
use toolmend_runtime::settings::{INHERITED, JSON_AS_SAVED};
use toolmend_runtime::{Toolbox, disk};

type ByPack = BTreeMap<String, Grants>;

/// What is asked for and not granted yet.
pub fn missing(toolbox: &Toolbox, asked: &ByPack) -> ByPack {
    let settings = &toolbox.config().settings;
    let beyond = asked
        .iter()
        .map(|(pack, asked)| (pack.clone(), asked.beyond(&settings.pack(pack).grants())));
    beyond.filter(|(_, grants)| *grants != Grants::default()).collect()
}

pub fn change(toolbox: &Toolbox, grant: &ByPack, revoke: &ByPack) -> Result<()> {
    if grant.is_empty() && revoke.is_empty() {
        return Ok(());
    }
    let path = toolbox.root().join("settings.local.json");
    let saved = if path.exists() { std::fs::read_to_string(&path)? } else { String::new() };
    let document = CstRootNode::parse(saved.trim_start_matches('\u{feff}'), &JSON_AS_SAVED)?;
    let packs = document.object_value_or_set().object_value_or_set("packs");
    let changes =
        grant.iter().map(|change| (change, true)).chain(revoke.iter().map(|c| (c, false)));
    for ((name, changed), is_granted) in changes {
        let pack = packs.object_value_or_set(name);
        for (key, entries) in
            [("read", &changed.read), ("write", &changed.write), ("env", &changed.env)]
        {
            if !entries.is_empty() {
                let mut all = own_list(&pack, key).unwrap_or(vec![INHERITED.to_owned()]);
                all.retain(|grant| !entries.contains(grant));
                all.extend(entries.iter().filter(|_| is_granted).cloned());
                set(&pack, key, all.into());
            }
        }
        for (key, is_changed) in [("network", changed.network), ("sockets", changed.sockets)] {
            if is_changed {
                set(&pack, key, is_granted.into());
            }
        }
    }
    disk::write_atomically(&path, document.to_string().as_bytes(), 0o600)
}

fn own_list(pack: &CstObject, key: &str) -> Option<Vec<String>> {
    serde_json::from_value(pack.get(key)?.to_serde_value()?).ok()
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}
