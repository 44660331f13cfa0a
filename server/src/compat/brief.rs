//! The short listing of a tool that is not set up. Its whole listing would cost every prompt.

use rmcp::model::Tool;
use serde_json::{Value, json};
use toolmend_runtime::settings::Config;

/// In a tool's `_meta`: the variables and options of which it needs one.
const NEEDS_KEY: &str = "toolmend/needs";

/// `None` if it is set up.
pub fn until_set_up(tool: &Tool, pack: &str, config: &Config) -> Option<Tool> {
    let needs = tool.meta.as_ref()?.get(NEEDS_KEY)?.as_array()?;
    let names: Vec<&str> = needs.iter().filter_map(Value::as_str).collect();
    let options = &config.settings.pack(pack).options;
    if names.iter().any(|name| config.variable(name).is_some() || options.contains_key(*name)) {
        return None;
    }
    let purpose = tool.description.as_deref()?.split_inclusive(". ").next()?.trim();
    let description =
        format!("{purpose} Not set up: it needs {} in the user's settings.", names.first()?);
    let mut schema = (*tool.input_schema).clone();
    let required = schema.get("required").cloned().unwrap_or(json!([]));
    let is_required =
        |name: &String| required.as_array().is_some_and(|it| it.contains(&json!(name)));
    schema.get_mut("properties")?.as_object_mut()?.retain(|name, _| is_required(name));
    let mut brief = tool.clone();
    (brief.description, brief.input_schema, brief.meta) =
        (Some(description.into()), schema.into(), None);
    Some(brief)
}
