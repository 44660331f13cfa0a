//! What an MCP server offers, and what its hints say about a tool.

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
    pub resource_templates: Vec<ResourceTemplate>,
    pub prompts: Vec<Prompt>,
}

impl Listing {
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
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
