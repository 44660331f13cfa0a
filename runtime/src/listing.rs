//! What an MCP server offers, and what its hints say about a tool.

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::{Deserialize, Serialize};

use crate::settings::PackSettings;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
    pub resource_templates: Vec<ResourceTemplate>,
    pub prompts: Vec<Prompt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

impl Listing {
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// The tools that a pack's settings allow, with the hints that they give them.
    pub fn as_served(&self, settings: &PackSettings) -> Self {
        let allowed = self.tools.iter().filter(|tool| names(&settings.tools, tool) != Some(false));
        let tools = allowed.map(|tool| with_hints(tool.clone(), settings)).collect();
        Self { tools, ..self.clone() }
    }

    /// The names in a pack's lists of tools that it has no tool for, each with its setting.
    pub fn unknown_names<'a>(&self, settings: &'a PackSettings) -> Vec<(&'static str, &'a str)> {
        let PackSettings { tools, pure, read_only, .. } = settings;
        let lists = [("tools", tools), ("pure", pure), ("read_only", read_only)].into_iter();
        let named =
            lists.flat_map(|(key, list)| list.iter().flatten().map(move |name| (key, &**name)));
        named.filter(|(_, name)| self.tool(name).is_none()).collect()
    }
}

/// `None` if the list is not set.
fn names(list: &Option<Vec<String>>, tool: &Tool) -> Option<bool> {
    Some(list.as_ref()?.iter().any(|name| *name == tool.name))
}

/// A pure tool is read-only, whether or not `read_only` names it too.
fn with_hints(mut tool: Tool, settings: &PackSettings) -> Tool {
    let pure = names(&settings.pure, &tool);
    let read_only = pure.filter(|named| *named).or(names(&settings.read_only, &tool));
    if let Some(read_only) = read_only {
        let hints = tool.annotations.get_or_insert_default();
        // This hint means nothing for a tool that only reads, and its default is the careful one.
        hints.destructive_hint.take_if(|_| read_only || hints.read_only_hint == Some(true));
        hints.read_only_hint = Some(read_only);
    }
    if pure == Some(true) {
        let hints = tool.annotations.get_or_insert_default();
        (hints.idempotent_hint, hints.open_world_hint) = (Some(true), Some(false));
    } else if pure == Some(false) && is_pure(&tool) {
        tool.annotations.get_or_insert_default().idempotent_hint = Some(false);
    }
    tool
}

pub fn is_read_only(tool: &Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

/// Read-only, idempotent and closed-world: safe and meaningful to replay.
pub fn is_pure(tool: &Tool) -> bool {
    let repeatable = |hints: &rmcp::model::ToolAnnotations| {
        hints.idempotent_hint == Some(true) && hints.open_world_hint == Some(false)
    };
    is_read_only(tool) && tool.annotations.as_ref().is_some_and(repeatable)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn listing() -> Listing {
        let pure = json!({"readOnlyHint": true, "idempotentHint": true, "openWorldHint": false});
        let tools = json!([
            {"name": "bare", "inputSchema": {}},
            {"name": "hinted", "inputSchema": {}, "annotations": pure},
        ]);
        serde_json::from_value(json!({"tools": tools})).unwrap()
    }

    fn settings(given: Value) -> PackSettings {
        serde_json::from_value(given).unwrap()
    }

    #[test]
    fn a_list_in_the_settings_replaces_the_hints() {
        for (given, served) in [
            (json!({}), "bare writes, hinted is pure"),
            (json!({"pure": ["bare"]}), "bare is pure, hinted reads"),
            (json!({"pure": []}), "bare writes, hinted reads"),
            (json!({"read_only": ["bare"]}), "bare reads, hinted writes"),
            (json!({"read_only": ["hinted"]}), "bare writes, hinted is pure"),
            (json!({"read_only": [], "pure": ["bare"]}), "bare is pure, hinted writes"),
            (json!({"tools": ["hinted"], "pure": ["bare"]}), "hinted reads"),
            (json!({"tools": []}), ""),
        ] {
            let describe = |tool: &Tool| match (is_pure(tool), is_read_only(tool)) {
                (true, _) => format!("{} is pure", tool.name),
                (_, true) => format!("{} reads", tool.name),
                _ => format!("{} writes", tool.name),
            };
            let tools = listing().as_served(&settings(given.clone())).tools;
            assert_eq!(Vec::from_iter(tools.iter().map(describe)).join(", "), served, "{given}");
        }
    }

    #[test]
    fn a_misspelt_name_is_found() {
        let given = settings(json!({"tools": ["bare"], "pure": ["hintde"]}));
        assert_eq!(listing().unknown_names(&given), [("pure", "hintde")]);
    }
}
