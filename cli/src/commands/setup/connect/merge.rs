//! Puts toolmend's entry into the text of a host's configuration, and keeps all else:
//! other servers, comments, layout, and what the user added to the entry.

use anyhow::{Result, anyhow};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};
use toolmend_runtime::settings::JSON_AS_SAVED;

use super::launch::Launch;

pub const ENTRY: &str = "toolmend";
const TOML_SERVERS: &str = "mcp_servers";

/// Left in an entry, these would make the host connect over HTTP instead.
const HTTP_KEYS: [&str; 5] = ["url", "httpUrl", "headers", "http_headers", "bearer_token_env_var"];

#[derive(Clone, Copy)]
pub enum Syntax {
    Json { servers: &'static str, names_transport: bool },
    Toml,
}

/// In each method, `within` holds the keys above the table of servers. An error starts with the
/// line at fault.
impl Syntax {
    pub fn merge(self, saved: &str, within: &[&str], launch: &Launch) -> Result<String> {
        match self {
            Self::Json { servers, names_transport } => {
                merge_json(saved, &[within, &[servers, ENTRY]].concat(), names_transport, launch)
            }
            Self::Toml => merge_toml(saved, launch),
        }
    }

    /// Each server's entry, by its name.
    pub fn servers(self, saved: &str, within: &[&str]) -> Result<Map<String, Value>> {
        let (whole, servers) = match self {
            Self::Json { servers, .. } => (read_json(saved)?, servers),
            Self::Toml => (as_json(parse_toml(saved)?.as_item()), TOML_SERVERS),
        };
        match within.iter().chain([&servers]).fold(&whole, |table, key| &table[key]) {
            Value::Null => Ok(Map::new()),
            Value::Object(entries) => Ok(entries.clone()),
            _ => Err(not_a("table of servers", saved, servers)),
        }
    }

    pub fn remove(self, saved: &str, within: &[&str], names: &[&str]) -> Result<String> {
        let Self::Json { servers, .. } = self else {
            let mut document = parse_toml(saved)?;
            if let Some(table) = document.get_mut(TOML_SERVERS).and_then(Item::as_table_like_mut) {
                names.iter().for_each(|name| drop(table.remove(name)));
            }
            return Ok(with_line_ends_of(saved, document.to_string()));
        };
        let document = parse_json(saved)?;
        let table = object_at(&document, saved, &[within, &[servers]].concat())?;
        names.iter().filter_map(|name| table.get(name)).for_each(|entry| entry.remove());
        Ok(document.to_string())
    }
}

pub fn read_json(saved: &str) -> Result<Value> {
    Ok(parse_json(saved)?.to_serde_value().unwrap_or_default())
}

fn parse_json(saved: &str) -> Result<CstRootNode> {
    CstRootNode::parse(saved, &JSON_AS_SAVED)
        .map_err(|error| anyhow!("line {}: {}", error.line_display(), error.kind()))
}

fn object_at(document: &CstRootNode, saved: &str, keys: &[&str]) -> Result<CstObject> {
    let top = document.object_value_or_create();
    let top = top.ok_or_else(|| anyhow!("line 1: expected a JSON object"))?;
    keys.iter().try_fold(top, |object, key| {
        object.object_value_or_create(key).ok_or_else(|| not_a("JSON object", saved, key))
    })
}

fn merge_json(
    saved: &str,
    keys: &[&str],
    names_transport: bool,
    launch: &Launch,
) -> Result<String> {
    let document = parse_json(saved)?;
    let entry = object_at(&document, saved, keys)?;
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

fn parse_toml(saved: &str) -> Result<DocumentMut> {
    saved.parse::<DocumentMut>().map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        anyhow!("line {}: {}", line_at(saved, offset), error.message())
    })
}

/// As much of it as a server's entry uses: tables, lists, text and switches.
fn as_json(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, inner)| (key, as_json(inner))).collect();
    } else if let Some(list) = item.as_array() {
        return list.iter().map(|inner| as_json(&Item::Value(inner.clone()))).collect();
    }
    item.as_str().map(Value::from).or(item.as_bool().map(Value::from)).unwrap_or_default()
}

fn merge_toml(saved: &str, launch: &Launch) -> Result<String> {
    let mut document = parse_toml(saved)?;
    let mut entry: &mut dyn TableLike = document.as_table_mut();
    for key in [TOML_SERVERS, ENTRY] {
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
    Ok(with_line_ends_of(saved, document.to_string()))
}

fn with_line_ends_of(saved: &str, text: String) -> String {
    if saved.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
}

fn not_a(expected: &str, saved: &str, key: &str) -> anyhow::Error {
    anyhow!("line {}: `{key}` is not a {expected}", line_at(saved, saved.find(key).unwrap_or(0)))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}
