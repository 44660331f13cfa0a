//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Assembly, NO_REPLY, Question, Results, Wire, append, extend, overlay};
use crate::{FinishReason, ModelReply, ToolCall, ToolSpec};

pub struct Messages;

impl Wire for Messages {
    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn request(&self, question: &Question) -> Value {
        let conversation = question.conversation;
        let mut body = question.start();
        body["max_tokens"] = question.max_tokens.into();
        body["system"] = conversation.system.as_str().into();
        body["messages"] = conversation.messages.as_slice().into();
        if !conversation.tools.is_empty() {
            let declare = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema});
            body["tools"] = conversation.tools.iter().map(declare).collect();
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        body
    }

    fn reply(&self, body: &Value, _turn: usize) -> Option<ModelReply> {
        let mut blocks = body["content"].as_array()?.clone();
        // The API sends empty text and empty turns, but does not take them back.
        blocks.retain(|block| {
            block["type"] != "text" || block["text"].as_str().is_some_and(|t| !t.trim().is_empty())
        });
        let text: Vec<&str> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let text = text.join("\n");
        let mut calls = Vec::new();
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let arguments = Some(block["input"].clone()).filter(Value::is_object);
            block["input"] = arguments.clone().unwrap_or(json!({}));
            calls.push(ToolCall {
                id: block["id"].as_str()?.to_owned(),
                name: block["name"].as_str()?.to_owned(),
                arguments: arguments.ok_or_else(|| "the input must be a JSON object".to_owned()),
            });
        }
        if blocks.is_empty() {
            blocks.push(json!({"type": "text", "text": NO_REPLY}));
        }
        let stop = match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded" | "schema_enforcement_failed") => {
                FinishReason::CutShort
            }
            Some("refusal") => FinishReason::Refused,
            _ => FinishReason::Finished,
        };
        let message = json!({"role": "assistant", "content": blocks});
        Some(ModelReply::new(text, calls, stop, vec![message]))
    }

    fn results(&self, results: &Results) -> Vec<Value> {
        let blocks = results.iter().map(|(call, result)| {
            let (Ok(text) | Err(text)) = result;
            json!({"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": result.is_err()})
        });
        vec![json!({"role": "user", "content": blocks.collect::<Value>()})]
    }

    fn assembly(&self) -> Box<dyn Assembly> {
        Box::new(Message::default())
    }
}

#[derive(Default)]
struct Message {
    /// Each block by its index, with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
    stop_reason: Value,
    usage: Value,
    has_ended: bool,
}

impl Assembly for Message {
    fn add(&mut self, event: &Value) -> Option<String> {
        let delta = &event["delta"];
        match event["type"].as_str()? {
            "message_start" => overlay(&mut self.usage, &event["message"]["usage"]),
            "content_block_start" => {
                let block = event.get("content_block").filter(|block| block.is_object())?;
                self.blocks.insert(event["index"].as_u64()?, (block.clone(), String::new()));
                return block["text"].as_str().map(str::to_owned);
            }
            "content_block_delta" => {
                let (block, input) = self.blocks.get_mut(&event["index"].as_u64()?)?;
                for field in ["text", "thinking", "signature"] {
                    append(block, field, &delta[field]);
                }
                if let Some(citation) = delta.get("citation") {
                    extend(block, "citations", std::slice::from_ref(citation));
                }
                *input += delta["partial_json"].as_str().unwrap_or_default();
                return delta["text"].as_str().map(str::to_owned);
            }
            "message_delta" => {
                self.stop_reason = delta["stop_reason"].clone();
                overlay(&mut self.usage, &event["usage"]);
            }
            "message_stop" => self.has_ended = true,
            _ => {}
        }
        None
    }

    fn finish(self: Box<Self>, _is_done: bool) -> Option<Value> {
        let with_input = |(mut block, input): (Value, String)| {
            if !input.is_empty() {
                block["input"] = serde_json::from_str(&input).unwrap_or_default();
            }
            block
        };
        let Self { blocks, stop_reason, usage, has_ended } = *self;
        let content: Value = blocks.into_values().map(with_input).collect();
        has_ended.then(|| json!({"content": content, "stop_reason": stop_reason, "usage": usage}))
    }
}
