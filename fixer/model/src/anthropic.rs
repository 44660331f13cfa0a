use serde_json::{Value, json};

use super::{Client, Conversation, FinishReason, ModelReply, ToolCall, Usage, Wire};

pub struct Messages;

impl Wire for Messages {
    fn url(&self, base: &str) -> String {
        format!("{}/v1/messages", base.trim_end_matches("/v1"))
    }

    fn body(&self, client: &Client, conversation: &Conversation, max_tokens: u64) -> Value {
        let mut body = json!({
            "model": client.name,
            "max_tokens": max_tokens,
            "system": conversation.system,
            "messages": conversation.messages,
        });
        if !conversation.tools.is_empty() {
            let declare = |tool: &super::ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema});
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
            blocks.push(json!({"type": "text", "text": "(no reply)"}));
        }
        let stop = match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded" | "schema_enforcement_failed") => {
                FinishReason::CutShort
            }
            Some("refusal") => FinishReason::Refused,
            _ => FinishReason::Finished,
        };
        let message = json!({"role": "assistant", "content": blocks});
        Some(ModelReply { text, calls, stop, usage: usage(&body["usage"]), message })
    }

    fn results(&self, results: &[(&ToolCall, Result<String, String>)]) -> Vec<Value> {
        let blocks = results.iter().map(|(call, result)| {
            let (Ok(text) | Err(text)) = result;
            json!({"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": result.is_err()})
        });
        vec![json!({"role": "user", "content": blocks.collect::<Value>()})]
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    Some(Usage {
        input: usage["input_tokens"].as_u64()?,
        output: usage["output_tokens"].as_u64()?,
        cache_write: usage["cache_creation_input_tokens"].as_u64().unwrap_or(0),
        cache_read: usage["cache_read_input_tokens"].as_u64().unwrap_or(0),
        dollars: None,
    })
}
