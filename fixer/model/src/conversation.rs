//! What has been said to a model, and by it, whatever its API.

use serde_json::{Value, json};

use crate::Usage;

pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// Append-only, since providers bind thinking blocks and caches to the exact history.
pub struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// A wish, which only a model on this machine is told.
    pub temperature: Option<f64>,
    /// Like `temperature`: a wish that the reply end with its first line.
    pub one_line: bool,
    pub(crate) messages: Vec<Value>,
    replies: usize,
    counted: Option<Counted>,
}

/// What the provider counted in the last request that it gave usage for.
#[derive(Clone, Copy)]
struct Counted {
    usage: Usage,
    /// The size of the messages, with that request's reply.
    bytes: u64,
}

impl Conversation {
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        let messages = Vec::new();
        Self {
            system,
            tools,
            temperature: None,
            one_line: false,
            messages,
            replies: 0,
            counted: None,
        }
    }

    pub fn say(&mut self, text: &str) {
        // Roles must alternate, so text joins tool results that are still unanswered.
        match self.unanswered().and_then(Value::as_array_mut) {
            Some(blocks) => blocks.push(json!({"type": "text", "text": text})),
            None => self.messages.push(json!({"role": "user", "content": text})),
        }
    }

    /// A worked example, as if the model had given this answer.
    pub fn show(&mut self, question: &str, answer: &str) {
        self.say(question);
        self.messages.push(json!({"role": "assistant", "content": answer}));
    }

    /// Takes back what was said since the last reply. Tool results stay.
    pub fn retract(&mut self) {
        match self.unanswered() {
            Some(Value::Array(blocks)) => blocks.retain(|block| block["type"] != "text"),
            Some(_) => drop(self.messages.pop()),
            None => {}
        }
    }

    fn unanswered(&mut self) -> Option<&mut Value> {
        self.messages.last_mut().filter(|last| last["role"] == "user")?.get_mut("content")
    }

    pub fn has_replies(&self) -> bool {
        self.replies > 0
    }

    pub(crate) fn add(&mut self, reply: &ModelReply) {
        self.messages.extend(reply.turn.iter().cloned());
        self.replies += 1;
        self.counted =
            reply.usage.map(|usage| Counted { usage, bytes: self.bytes() }).or(self.counted);
    }

    fn bytes(&self) -> u64 {
        self.messages.iter().map(|message| message.to_string().len() as u64).sum()
    }

    /// The most tokens that the next request can have, once one has been counted. No tokenizer makes
    /// more than one token of a byte.
    pub(crate) fn most_tokens(&self) -> Option<u64> {
        let Counted { usage, bytes } = self.counted.filter(|it| it.usage.prompt() > 0)?;
        let added = self.bytes().saturating_sub(bytes);
        Some(usage.prompt().saturating_add(usage.output).saturating_add(added))
    }

    /// Whether the server counted less than last time, though only tool results were added. After
    /// new text, it may rightly leave out earlier thinking.
    pub(crate) fn has_shrunk_to(&self, now: &Usage) -> bool {
        self.messages.last().is_some_and(|last| last["role"] == "tool")
            && self.counted.is_some_and(|before| now.prompt() < before.usage.prompt())
    }
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or what was wrong with the model's JSON.
    pub arguments: Result<Value, String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FinishReason {
    Finished,
    /// It reached the output cap, so its calls may be incomplete.
    CutShort,
    Refused,
}

pub struct ModelReply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: FinishReason,
    pub usage: Option<Usage>,
    /// Whether a local server has dropped the start of the conversation to make it fit.
    pub has_lost_context: bool,
    /// The reply as the provider wants it back.
    pub(crate) turn: Vec<Value>,
}

impl ModelReply {
    pub(crate) fn new(
        text: String,
        calls: Vec<ToolCall>,
        stop: FinishReason,
        turn: Vec<Value>,
    ) -> Self {
        Self { text, calls, stop, usage: None, has_lost_context: false, turn }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_what_was_counted_and_a_token_for_each_byte_since() {
        let mut conversation = Conversation::new(String::new(), Vec::new());
        conversation.say(&"long ".repeat(9000));
        assert_eq!(conversation.most_tokens(), None);

        let usage = Usage { input: 10, cache_read: 9000, output: 700, ..Usage::default() };
        let turn = vec![json!({"role": "assistant", "content": "so"})];
        let reply = ModelReply::new(String::new(), Vec::new(), FinishReason::Finished, turn);
        conversation.add(&ModelReply { usage: Some(usage), ..reply });
        conversation.say("é");
        let added = r#"{"role":"user","content":"é"}"#.len() as u64;
        assert_eq!(conversation.most_tokens(), Some(9710 + added));
    }
}
