//! What a tool said to a call.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::map_texts;
use crate::text::{shorten, without_numbers};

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
    /// The exception behind an error, where the server's SDK keeps it from the caller. No check
    /// sees it.
    pub withheld: Option<String>,
    /// For a defect, what distinguishes it from others in the same tool.
    pub cause: Option<String>,
    /// For a defect, the HTTP exchanges that led to it.
    pub http: Vec<Value>,
    /// Whether the host gave up waiting for it, which makes it a defect.
    pub timed_out: bool,
    pub structured: Option<Value>,
    /// Those of its content blocks, in order.
    pub types: Vec<String>,
    /// The blocks that are not text, as MCP has them.
    pub attachments: Vec<Value>,
    /// What its case's `after` printed.
    pub after: Option<String>,
    /// Whether the case itself could not be run, which says nothing about the tool.
    pub broken_case: bool,
}

impl Reply {
    pub fn new(kind: ReplyKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            withheld: None,
            cause: None,
            http: Vec::new(),
            timed_out: false,
            structured: None,
            types: vec!["text".to_owned()],
            attachments: Vec::new(),
            after: None,
            broken_case: false,
        }
    }

    /// No case accepts it, and it shows no fault.
    pub fn of_broken_case(why: impl Into<String>) -> Self {
        Self { broken_case: true, ..Self::new(ReplyKind::Upstream, why) }
    }

    pub fn is_defect(&self) -> bool {
        self.kind == ReplyKind::Defect
    }

    pub fn is_error(&self) -> bool {
        self.kind != ReplyKind::Answer
    }

    /// Its text, and what was withheld.
    pub fn in_full(&self) -> String {
        match &self.withheld {
            Some(exception) => format!("{}\nNot shown to the caller: {exception}", self.text),
            None => self.text.clone(),
        }
    }

    /// Its text as it is, and below that whatever else a check may be about.
    pub fn as_shown(&self) -> String {
        let mut parts = vec![self.in_full()];
        if !self.attachments.is_empty() {
            parts.push(format!("Its blocks: {}", self.types.join(", ")));
        }
        parts.extend(self.structured.iter().map(|all| format!("Its structured content: {all}")));
        parts.extend(self.after.iter().map(|printed| format!("`after` prints: {printed}")));
        parts.join("\n\n")
    }

    /// Any two defects agree, since the text of a crash holds process ids and the like.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_same = || {
            (&self.text, &self.structured, &self.types)
                == (&other.text, &other.structured, &other.types)
                && (&self.attachments, &self.after) == (&other.attachments, &other.after)
        };
        self.kind == other.kind && (self.is_defect() || is_same())
    }

    /// Whether they agree but for words with digits, such as times, hashes and addresses.
    pub fn resembles(&self, other: &Self) -> bool {
        let outline = |reply: &Self| reply.clone().with_texts(&without_numbers);
        let (ours, theirs) = (outline(self), outline(other));
        // Structured content has such values as numbers too, and its text repeats it.
        ours.agrees_with(&Self { structured: ours.structured.clone(), ..theirs })
    }

    /// This with each of its texts changed.
    pub fn with_texts(mut self, change: &dyn Fn(&str) -> String) -> Self {
        self.text = change(&self.text);
        self.withheld = self.withheld.as_deref().map(change);
        self.after = self.after.as_deref().map(change);
        for value in self.structured.iter_mut().chain(&mut self.attachments) {
            map_texts(value, change);
        }
        self
    }

    /// Words that follow "the call", with each part cut to `max_bytes`.
    pub fn in_words(&self, max_bytes: usize) -> String {
        let quoted = |text: &str| Value::from(shorten(text, max_bytes));
        let verb = match self.kind {
            _ if self.broken_case => return format!("cannot be made: {}", self.text),
            ReplyKind::Answer => "answers",
            ReplyKind::Defect => "crashes with",
            ReplyKind::BadInput | ReplyKind::Upstream | ReplyKind::Unmarked => "fails with",
        };
        let mut words = format!("{verb} {}", quoted(&self.in_full()));
        if !self.attachments.is_empty() {
            let blocks = Value::from(self.attachments.clone()).to_string();
            words += &format!(" and the blocks {}", shorten(&blocks, max_bytes.min(400)));
        }
        if let Some(structured) = &self.structured {
            let structured = shorten(&structured.to_string(), max_bytes);
            words += &format!(" with the structured content {structured}");
        }
        if let Some(printed) = &self.after {
            words += &format!(", and `after` prints {}", quoted(printed));
        }
        words
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.in_words(600))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replies_agree_only_as_whole_results() {
        let plain = || Reply::new(ReplyKind::Answer, "a");
        for other in [
            Reply { structured: Some(json!({})), ..plain() },
            Reply { types: vec!["text".into(); 2], ..plain() },
            Reply { attachments: vec![json!({"type": "image"})], ..plain() },
            Reply { after: Some(String::new()), ..plain() },
        ] {
            assert!(other.agrees_with(&other) && !other.agrees_with(&plain()), "{other}");
        }
    }

    #[test]
    fn replies_that_differ_only_in_hashes_times_and_addresses_resemble() {
        let answer = |text| Reply::new(ReplyKind::Answer, text);
        let first = answer("commit 3fa9c1 at 12:00:07 <Actor at 0x7f2a>");
        assert!(first.resembles(&answer("commit e07b22 at 12:00:08 <Actor at 0x55d0>")));
        assert!(!first.resembles(&answer("nothing 3fa9c1 at 12:00:07 <Actor at 0x7f2a>")));
    }
}
