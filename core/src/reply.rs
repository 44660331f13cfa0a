//! What a tool said to a call.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::shorten;

/// How a call ended. It is never guessed from the wording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyKind {
    Answer,
    BadInput,
    Upstream,
    Defect,
    /// A tool error that does not say whose problem it is.
    Unmarked,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub kind: ReplyKind,
    pub text: String,
    /// For a defect, what distinguishes it from others in the same tool.
    pub cause: Option<String>,
    /// For a defect, the HTTP exchanges that led to it.
    pub http: Vec<Value>,
    /// Whether the host gave up waiting for it, which makes it a defect.
    pub timed_out: bool,
}

impl Reply {
    pub fn new(kind: ReplyKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), cause: None, http: Vec::new(), timed_out: false }
    }

    pub fn is_defect(&self) -> bool {
        self.kind == ReplyKind::Defect
    }

    /// Any two defects agree, since the text of a crash holds process ids and the like.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.kind == other.kind && (self.is_defect() || self.text == other.text)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            ReplyKind::Answer => "answers",
            ReplyKind::Defect => "crashes with",
            ReplyKind::BadInput | ReplyKind::Upstream | ReplyKind::Unmarked => "fails with",
        };
        write!(formatter, "{verb} {}", Value::from(shorten(&self.text, 600)))
    }
}
