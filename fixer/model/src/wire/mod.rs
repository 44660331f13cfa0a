//! What differs between the APIs. Each gets its own reply back whole, since providers put
//! signatures and reasoning there that they insist on.

mod completions;
mod completions_stream;
mod messages;
mod responses;
mod usage;

use serde_json::{Value, json};

pub use self::completions::ChatCompletions;
pub use self::messages::Messages;
pub use self::responses::Responses;
pub use self::usage::usage_in;
use crate::{Conversation, ModelReply, ToolCall};

/// Providers send empty turns, but do not take them back.
const NO_REPLY: &str = "(no reply)";

type Results<'a> = [(&'a ToolCall, Result<String, String>)];

pub struct Question<'a> {
    pub model: &'a str,
    pub conversation: &'a Conversation,
    pub max_tokens: u64,
    /// What Chat Completions calls that.
    pub output_cap: &'a str,
    pub streams: bool,
    /// Whether the server is on this machine.
    pub is_local: bool,
}

impl Question<'_> {
    fn start(&self) -> Value {
        match self.streams {
            true => json!({"model": self.model, "stream": true}),
            false => json!({"model": self.model}),
        }
    }
}

pub trait Wire: Sync {
    fn path(&self) -> &'static str;
    fn request(&self, question: &Question) -> Value;
    /// `turn` makes the ids unique that it has to invent.
    fn reply(&self, body: &Value, turn: usize) -> Option<ModelReply>;
    fn results(&self, results: &Results) -> Vec<Value>;
    fn assembly(&self) -> Box<dyn Assembly>;
}

/// A reply that arrives as events.
pub trait Assembly: Send {
    /// Returns the text that the event adds to the answer.
    fn add(&mut self, event: &Value) -> Option<String>;
    /// The whole reply, unless the stream broke off. `is_done` says that `[DONE]` came.
    fn finish(self: Box<Self>, is_done: bool) -> Option<Value>;
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Of a string, or of a list of parts.
fn text_of(content: &Value) -> String {
    let parts = items(content).iter().filter_map(|part| match part["type"].as_str()? {
        "text" | "output_text" => part["text"].as_str(),
        "refusal" => part["refusal"].as_str(),
        _ => None,
    });
    content.as_str().into_iter().chain(parts).collect()
}

/// Reads a call's arguments, and leaves them as JSON in a string: Ollama refuses a history with
/// anything else. llama.cpp may send an object.
fn mend_arguments(given: &mut Value) -> Result<Value, String> {
    let parsed = match &*given {
        Value::Null => Ok(json!({})),
        Value::String(text) if text.trim().is_empty() => Ok(json!({})),
        Value::String(text) => serde_json::from_str(text)
            .map_err(|error| format!("the arguments are not JSON: {error}")),
        other => Ok(other.clone()),
    };
    let arguments = parsed.and_then(|value| {
        Some(value).filter(Value::is_object).ok_or("the arguments must be a JSON object".into())
    });
    if arguments.is_err() || given.as_str().is_none_or(|text| text.trim().is_empty()) {
        *given = arguments.as_ref().map_or("{}".to_owned(), Value::to_string).into();
    }
    arguments
}

/// For the APIs whose results have no flag for an error.
fn result_text(result: &Result<String, String>) -> String {
    result.clone().unwrap_or_else(|problem| format!("Error: {problem}"))
}

fn append(object: &mut Value, field: &str, piece: &Value) {
    if let (Some(fields), Some(piece)) = (object.as_object_mut(), piece.as_str()) {
        match fields.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(piece),
            unset => *unset = piece.into(),
        }
    }
}

fn extend(object: &mut Value, field: &str, more: &[Value]) {
    match &mut object[field] {
        Value::Array(list) => list.extend_from_slice(more),
        unset => *unset = more.into(),
    }
}

/// Later fields replace earlier ones, and a null says nothing.
fn overlay(object: &mut Value, later: &Value) {
    let fields = later.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.for_each(|(name, value)| object[name] = value.clone());
}
