//! Puts toolmend's entry into the text of a host's configuration, and keeps all else:
//! other servers, comments, layout, and what the user added to the entry.

use anyhow::{Result, anyhow};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};
use toolmend_runtime::settings::JSON_AS_SAVED;

const ENTRY: &str = "toolmend";

/// Left in an entry, these would make the host connect over HTTP instead.
const HTTP_KEYS: [&str; 5] = ["url", "httpUrl", "headers", "http_headers", "bearer_token_env_var"];

/// How a host starts toolmend.
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Syntax {
    Json { servers: &'static str, names_transport: bool },
    Toml,
}

impl Syntax {
    /// An error starts with the line at fault.
    pub fn merge(self, saved: &str, launch: &Launch) -> Result<String> {
        match self {
            Self::Json { servers, names_transport } => {
                merge_json(saved, servers, names_transport, launch)
            }
            Self::Toml => merge_toml(saved, launch),
        }
    }
}

fn merge_json(
    saved: &str,
    servers: &str,
    names_transport: bool,
    launch: &Launch,
) -> Result<String> {
    let document = CstRootNode::parse(saved, &JSON_AS_SAVED)
        .map_err(|error| anyhow!("line {}: {}", error.line_display(), error.kind()))?;
    let top = document.object_value_or_create();
    let mut entry = top.ok_or_else(|| anyhow!("line 1: expected a JSON object"))?;
    for key in [servers, ENTRY] {
        entry =
            entry.object_value_or_create(key).ok_or_else(|| not_a("JSON object", saved, key))?;
    }
    if names_transport || entry.get("type").is_some() {
        set(&entry, "type", "stdio".into());
    }
    set(&entry, "command", launch.command.as_str().into());
    set(&entry, "args", launch.args.clone().into());
    HTTP_KEYS.iter().filter_map(|key| entry.get(key)).for_each(|property| property.remove());
    Ok(document.to_string())
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}

fn merge_toml(saved: &str, launch: &Launch) -> Result<String> {
    let mut document = saved.parse::<DocumentMut>().map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        anyhow!("line {}: {}", line_at(saved, offset), error.message())
    })?;
    let mut entry: &mut dyn TableLike = document.as_table_mut();
    for key in ["mcp_servers", ENTRY] {
        if !entry.contains_key(key) {
            let mut table = Table::new();
            table.set_implicit(true);
            entry.insert(key, table.into());
        }
        let inner = entry.get_mut(key).and_then(Item::as_table_like_mut);
        entry = inner.ok_or_else(|| not_a("table", saved, key))?;
    }
    let args = Array::from_iter(&launch.args);
    for (key, mut value) in
        [("command", toml_edit::Value::from(&launch.command)), ("args", args.into())]
    {
        match entry.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                value.decor_mut().clone_from(old.decor());
                *old = value;
            }
            None => drop(entry.insert(key, value.into())),
        }
    }
    for key in HTTP_KEYS {
        entry.remove(key);
    }
    let merged = document.to_string();
    Ok(if saved.contains("\r\n") {
        merged.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        merged
    })
}

fn not_a(expected: &str, saved: &str, key: &str) -> anyhow::Error {
    anyhow!("line {}: `{key}` is not a {expected}", line_at(saved, saved.find(key).unwrap_or(0)))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}
