//! What the `feedback` tool is called with.

use anyhow::{Context, Result, ensure};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::Value;
use toolmend_core::{ItemId, Status};

const MAX_TITLE_CHARS: usize = 500;
pub(super) const MAX_TEXT_BYTES: usize = 100_000;

/// The tool's arguments. `toolmend report` fills them too.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub action: String,
    pub id: Option<String>,
    pub title: String,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub context: String,
    pub call_id: Option<String>,
    pub tool: Option<String>,
    pub arguments: Option<JsonObject>,
    pub expected: Option<Value>,
    pub expected_fields: Option<JsonObject>,
    pub contains: Vec<String>,
    pub error: bool,
    pub status: Option<String>,
    pub resolution_notes: Option<String>,
    pub limit: Option<i64>,
    pub timeout: Option<f64>,
}

impl Arguments {
    pub(super) fn id(&self) -> Result<ItemId> {
        Ok(given(&self.id)
            .with_context(|| format!("`{}` needs an `id`, such as FB-007", self.action))?
            .parse()?)
    }

    pub(super) fn status(&self) -> Result<Option<Status>> {
        Ok(given(&self.status).map(str::parse).transpose()?)
    }

    pub(super) fn check_sizes(&self) -> Result<()> {
        ensure!(
            self.title.chars().count() <= MAX_TITLE_CHARS,
            "the title is over {MAX_TITLE_CHARS} characters. Put the detail in `description`"
        );
        let longest = [&self.description, &self.context]
            .into_iter()
            .chain(&self.resolution_notes)
            .map(String::len)
            .max();
        ensure!(
            longest <= Some(MAX_TEXT_BYTES),
            "a text is over the limit of {MAX_TEXT_BYTES} bytes. Shorten it"
        );
        Ok(())
    }
}

/// Hosts send "" for an argument that they mean to leave out.
pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
