//! `tools --markdown`.

use serde_json::Value;
use toolmend_runtime::listing::{is_pure, is_read_only};
use toolmend_server::{Catalog, Entry};

use crate::markdown::{code, table, text};

const INTRODUCTION: &str = "# Tools\n\n\
    `toolmend tools --markdown` writes this page from the tools' own declarations.";

pub fn page(catalog: &Catalog) -> String {
    let entries: Vec<&Entry> = catalog.entries().collect();
    let packs: Vec<&[&Entry]> = entries.chunk_by(|a, b| a.source == b.source).collect();
    let overview = |pack: &&[&Entry]| {
        let names: Vec<String> = pack.iter().map(|entry| code(&entry.served.name)).collect();
        [text(pack[0].source.name()), names.join(", ")]
    };
    let overview: Vec<_> = packs.iter().map(overview).collect();

    let mut blocks = vec![INTRODUCTION.to_owned(), table(["Pack", "Tools"], &overview)];
    for pack in packs {
        blocks.push(format!("## {}", text(pack[0].source.name())));
        blocks.extend(pack.iter().flat_map(|entry| section(entry)));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn section(entry: &Entry) -> [String; 4] {
    let tool = &entry.served;
    let rows = arguments("", &Value::Object((*tool.input_schema).clone()));
    [
        format!("### {}", code(&tool.name)),
        text(tool.description.as_deref().unwrap_or_default()),
        format!("Effect: {}.", effect(entry)),
        if rows.is_empty() {
            "It takes no arguments.".to_owned()
        } else {
            table(["Argument", "Type", "Default", "Meaning"], &rows)
        },
    ]
}

/// A hint that is missing counts as its worse case, as MCP says.
fn effect(entry: &Entry) -> String {
    let (tool, hints) = (&entry.served, entry.served.annotations.clone().unwrap_or_default());
    let effect = match hints.destructive_hint {
        _ if is_pure(tool) => "only reads, and the same call gives the same answer",
        _ if is_read_only(tool) => "only reads",
        Some(false) => "changes things, but only by adding",
        _ => "may change or delete things",
    };
    match hints.open_world_hint {
        Some(false) => effect.to_owned(),
        _ => format!("{effect}; may reach outside systems"),
    }
}

/// A row for each property, followed by the rows of those inside it.
fn arguments(prefix: &str, schema: &Value) -> Vec<[String; 4]> {
    let mut rows = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
        let default = match &property["default"] {
            _ if is_required => "required".to_owned(),
            Value::Null => String::new(),
            default => code(&default.to_string()),
        };
        let path = format!("{prefix}{name}");
        let meaning = text(property["description"].as_str().unwrap_or_default());
        rows.push([code(&path), kind(property), default, meaning]);
        rows.extend(arguments(&format!("{path}."), property));
        rows.extend(arguments(&format!("{path}[]."), &property["items"]));
    }
    rows
}

fn kind(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<_> = choices.iter().map(|choice| code(&choice.to_string())).collect();
        return choices.join(", ");
    }
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", kind(&schema["items"])),
        name => text(name.unwrap_or("any")),
    }
}
