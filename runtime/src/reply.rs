//! What a tool's result says about itself.

use std::fmt;

use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The `_meta` key of a failure's kind. `docs/writing_tools.md` gives the format.
pub const FAILURE_KEY: &str = "toolmend/failure";

/// How a call ended. It is never guessed from the wording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Answer,
    BadInput,
    Upstream,
    Defect,
    /// A tool error that does not say whose problem it is.
    Unmarked,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub kind: Kind,
    pub text: String,
    /// For a defect, what distinguishes it from others in the same tool.
    pub cause: Option<String>,
    /// For a defect, the HTTP exchanges that led to it.
    pub http: Vec<Value>,
}

impl Reply {
    pub fn of(result: &CallToolResult) -> Self {
        let texts: Vec<&str> = result
            .content
            .iter()
            .filter_map(|block| Some(block.as_text()?.text.as_str()))
            .collect();
        let mark = result.meta.as_ref().and_then(|meta| meta.get(FAILURE_KEY));
        let mark = mark.filter(|mark| mark["version"] == 1).unwrap_or(&Value::Null);
        let kind = match Kind::deserialize(&mark["kind"]) {
            _ if result.is_error != Some(true) => Kind::Answer,
            Ok(Kind::Answer) | Err(_) => Kind::Unmarked,
            Ok(kind) => kind,
        };
        Self {
            kind,
            text: texts.join("\n"),
            cause: mark["cause"].as_str().map(str::to_owned),
            http: mark["http"].as_array().cloned().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            Kind::Answer => "answers",
            Kind::Defect => "crashes with",
            Kind::BadInput | Kind::Upstream | Kind::Unmarked => "fails with",
        };
        write!(formatter, "{verb} {}", Value::from(crate::text::shorten(&self.text, 600)))
    }
}

/// A tool error that toolmend itself gives.
pub fn failure(kind: Kind, text: impl Into<String>) -> CallToolResult {
    marked(text.into(), json!({"version": 1, "kind": kind}))
}

pub fn defect(text: String, cause: &str) -> CallToolResult {
    marked(text, json!({"version": 1, "kind": Kind::Defect, "cause": cause}))
}

fn marked(text: String, mark: Value) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(text)]);
    result.meta = Some(MetaObject([(FAILURE_KEY.to_owned(), mark)].into_iter().collect()));
    result
}
