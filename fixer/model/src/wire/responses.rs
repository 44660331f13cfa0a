//! OpenAI's Responses API, the only one in which its models reason and call tools at once.

use serde_json::{Value, json};

use super::{
    Assembly, NO_REPLY, Question, Results, Wire, items, mend_arguments, result_text, text_of,
};
use crate::{FinishReason, ModelReply, ToolCall, ToolSpec};

pub struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    /// Nothing is stored there, so the reasoning travels with the conversation, encrypted.
    fn request(&self, question: &Question) -> Value {
        const LEAST_OUTPUT_TOKENS: u64 = 16;
        let (conversation, mut body) = (question.conversation, question.start());
        body["instructions"] = conversation.system.as_str().into();
        body["input"] = conversation.messages.as_slice().into();
        body["max_output_tokens"] = question.max_tokens.max(LEAST_OUTPUT_TOKENS).into();
        body["store"] = false.into();
        body["include"] = json!(["reasoning.encrypted_content"]);
        if !conversation.tools.is_empty() {
            body["tools"] = conversation.tools.iter().map(declare).collect();
        }
        body
    }

    fn reply(&self, body: &Value, _turn: usize) -> Option<ModelReply> {
        let mut turn = body["output"].as_array()?.clone();
        // The API takes reasoning back only with what followed it.
        while turn.pop_if(|last| last["type"] == "reasoning").is_some() {}
        let mut calls = Vec::new();
        for call in turn.iter_mut().filter(|item| item["type"] == "function_call") {
            calls.push(ToolCall {
                id: call["call_id"].as_str()?.to_owned(),
                name: call["name"].as_str()?.to_owned(),
                arguments: mend_arguments(&mut call["arguments"]),
            });
        }
        let said = || turn.iter().filter(|item| item["type"] == "message").map(|it| &it["content"]);
        let has_refused = said().flat_map(items).any(|part| part["type"] == "refusal");
        let stop = match body["status"] == "incomplete" {
            _ if has_refused => FinishReason::Refused,
            true if body["incomplete_details"]["reason"] == "content_filter" => {
                FinishReason::Refused
            }
            true => FinishReason::CutShort,
            false => FinishReason::Finished,
        };
        let text = said().map(text_of).collect::<Vec<_>>().join("\n");
        if turn.is_empty() {
            turn.push(json!({"role": "assistant", "content": NO_REPLY}));
        }
        Some(ModelReply::new(text, calls, stop, turn))
    }

    fn results(&self, results: &Results) -> Vec<Value> {
        let answer = |(call, result): &(&ToolCall, _)| json!({"type": "function_call_output", "call_id": call.id, "output": result_text(result)});
        results.iter().map(answer).collect()
    }

    fn assembly(&self) -> Box<dyn Assembly> {
        Box::new(Response::default())
    }
}

/// Strict mode, the default here, would make every optional argument required.
fn declare(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
}

/// The last event repeats the whole reply, though some servers leave its items out.
#[derive(Default)]
struct Response {
    items: Vec<Value>,
    whole: Option<Value>,
}

impl Assembly for Response {
    fn add(&mut self, event: &Value) -> Option<String> {
        match event["type"].as_str()? {
            "response.output_text.delta" | "response.refusal.delta" => {
                return event["delta"].as_str().map(str::to_owned);
            }
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" | "response.incomplete" => {
                self.whole = event.get("response").filter(|it| it.is_object()).cloned();
            }
            _ => {}
        }
        None
    }

    fn finish(self: Box<Self>, _is_done: bool) -> Option<Value> {
        let mut whole = self.whole?;
        if items(&whole["output"]).is_empty() {
            whole["output"] = self.items.into();
        }
        Some(whole)
    }
}
