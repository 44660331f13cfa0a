//! `docs/settings.md` and the settings' JSON Schema.

use schemars::generate::SchemaSettings;
use serde_json::Value;
use toolmend_runtime::settings::Settings;

use crate::markdown::{code, table, text};

const INTRODUCTION: &str = "A toolbox reads `settings.json`, and lays the git-ignored \
    `settings.local.json` over it key by key. A list replaces the shared one, unless it is a list \
    of grants and holds `\"...\"` for it. Every key is optional, and comments and trailing \
    commas are allowed. Secrets belong in the environment or in `.env`. Changes apply without a \
    restart, and a broken file keeps the last good settings in force.\n\n\
    Editors can check and complete the file from [settings.schema.json](settings.schema.json).";

/// In draft 7, which editors know best.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Settings>().into()
}

pub fn blocks() -> Vec<String> {
    [vec![INTRODUCTION.to_owned()], section("", &schema())].concat()
}

/// A table of an object's keys, then a section for each object inside it.
fn section(prefix: &str, object: &Value) -> Vec<String> {
    let (mut rows, mut inner_sections) = (Vec::new(), Vec::new());
    for (key, schema) in object["properties"].as_object().into_iter().flatten() {
        let meaning = text(schema["description"].as_str().unwrap_or_default());
        assert!(!meaning.is_empty(), "the setting {prefix}{key} needs a doc comment");
        let default = match &schema["default"] {
            Value::Null | Value::Object(_) => String::new(),
            default => code(&default.to_string()),
        };
        rows.push([code(key), kind(schema), default, meaning.clone()]);

        let by_name = (format!("{prefix}{key}.NAME"), &schema["additionalProperties"]);
        for (path, inner) in [(format!("{prefix}{key}"), schema), by_name] {
            if inner["properties"].is_object() {
                inner_sections.extend([format!("## {}", code(&path)), meaning.clone()]);
                inner_sections.extend(section(&format!("{path}."), inner));
            }
        }
    }
    [vec![table(["Key", "Type", "Default", "Meaning"], &rows)], inner_sections].concat()
}

/// Leaves out `null`, which only says that a key is optional.
fn kind(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let word =
            |choice: &Value| code(&choice.as_str().map_or(choice.to_string(), str::to_owned));
        let choices: Vec<_> = choices.iter().filter(|it| !it.is_null()).map(word).collect();
        return choices.join(", ");
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("array") => format!("list of {}s", kind(&schema["items"])),
        name => name.unwrap_or("any").to_owned(),
    }
}
