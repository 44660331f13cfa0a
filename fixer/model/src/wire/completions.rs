//! Chat Completions, as spoken by Azure, OpenRouter, Gemini, DeepSeek, Ollama and llama.cpp.

use serde_json::{Value, json};

use super::completions_stream::Completion;
use super::{
    Assembly, NO_REPLY, Question, Results, Wire, items, mend_arguments, result_text, text_of,
};
use crate::{FinishReason, ModelReply, ToolCall, ToolSpec};

pub struct ChatCompletions;

impl Wire for ChatCompletions {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn request(&self, question: &Question) -> Value {
        let &Question { model, conversation, is_local, .. } = question;
        let system = json!({"role": "system", "content": conversation.system});
        let mut body = question.start();
        body["messages"] = [system].into_iter().chain(conversation.messages.clone()).collect();
        body[question.output_cap] = question.max_tokens.into();
        if question.streams {
            body["stream_options"] = json!({"include_usage": true});
        }
        if let Some(temperature) = conversation.temperature.filter(|_| is_local) {
            body["temperature"] = temperature.into();
            // Such a request leaves a model no room to think.
            body["reasoning_effort"] = "none".into();
        }
        if conversation.one_line && is_local {
            body["stop"] = json!(["\n"]);
        }
        if !conversation.tools.is_empty() {
            body["tools"] = conversation.tools.iter().map(declare).collect();
            // These refuse function tools in this API while they reason.
            if model.starts_with("gpt-6") || model.starts_with("gpt-5.6") {
                body["reasoning_effort"] = "none".into();
            }
            // OpenRouter caches for Claude only when it is asked to.
            if model.starts_with("anthropic/") {
                body["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        body
    }

    fn reply(&self, body: &Value, turn: usize) -> Option<ModelReply> {
        let choice = &body["choices"][0];
        let (said, finish) = (choice["message"].as_object(), choice["finish_reason"].as_str());
        let mut fields = said.cloned().or(finish.map(|_| Default::default()))?;
        fields.retain(|name, value| match name.as_str() {
            "content" => true,
            "tool_calls" => !items(value).is_empty(),
            _ => !value.is_null(),
        });
        let mut message = Value::Object(fields);
        message["role"] = "assistant".into();

        let mut calls: Vec<ToolCall> = Vec::new();
        for call in
            message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten()
        {
            calls.push(mend_call(call, turn, &calls)?);
        }
        let (text, refusal) = (text_of(&message["content"]), text_of(&message["refusal"]));
        if calls.is_empty() && text.trim().is_empty() {
            message["content"] = NO_REPLY.into();
        }
        let stop = match finish {
            Some("length") => FinishReason::CutShort,
            // Gemini adds which filter it was.
            Some(reason) if reason.starts_with("content_filter") => FinishReason::Refused,
            _ if !refusal.is_empty() => FinishReason::Refused,
            _ => FinishReason::Finished,
        };
        Some(ModelReply::new(text + &refusal, calls, stop, vec![message]))
    }

    fn results(&self, results: &Results) -> Vec<Value> {
        let answer = |(call, result): &(&ToolCall, _)| json!({"role": "tool", "tool_call_id": call.id, "content": result_text(result)});
        results.iter().map(answer).collect()
    }

    fn assembly(&self) -> Box<dyn Assembly> {
        Box::new(Completion::default())
    }
}

fn declare(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    let function = json!({"name": name, "description": description, "parameters": schema});
    json!({"type": "function", "function": function})
}

/// Reads a call, and makes it fit to be sent back. Its id may be missing, or that of another call.
fn mend_call(call: &mut Value, turn: usize, earlier: &[ToolCall]) -> Option<ToolCall> {
    call.as_object_mut()?.retain(|name, value| name != "index" && !value.is_null());
    let is_usable = |id: &&str| !id.is_empty() && earlier.iter().all(|other| other.id != *id);
    let id = call["id"].as_str().filter(is_usable);
    // Mistral's templates want nine letters and digits.
    let id = id.map_or_else(|| format!("c{turn:04}{:04}", earlier.len()), str::to_owned);
    let name = call["function"]["name"].as_str().filter(|name| !name.is_empty());
    let name = name.unwrap_or("unnamed").to_owned();
    if !call["function"].is_object() {
        call["function"] = json!({});
    }
    (call["id"], call["type"]) = (id.as_str().into(), "function".into());
    call["function"]["name"] = name.as_str().into();
    Some(ToolCall { id, name, arguments: mend_arguments(&mut call["function"]["arguments"]) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(choice: Value) -> ModelReply {
        ChatCompletions.reply(&json!({"choices": [choice]}), 1).unwrap()
    }

    #[test]
    fn a_message_goes_back_whole_but_for_what_no_server_takes() {
        let signed = json!({"google": {"thought_signature": "s"}});
        let reply = read(
            json!({"message": {"content": null, "refusal": null, "reasoning_content": "",
                "tool_calls": [
                    {"id": "a", "function": {"name": "f", "arguments": "{ \"n\": 1 }"}, "extra_content": signed},
                    {"id": "a", "index": 1, "function": {"name": "g", "arguments": "{not"}},
            ]}}),
        );
        let back = json!({"role": "assistant", "content": null, "reasoning_content": "", "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{ \"n\": 1 }"},
                "extra_content": signed},
            {"id": "c00010001", "type": "function", "function": {"name": "g", "arguments": "{}"}},
        ]});
        assert_eq!(reply.turn, [back]);
        assert!(reply.calls[0].arguments.is_ok() && reply.calls[1].arguments.is_err());
    }

    #[test]
    fn content_may_be_parts_a_refusal_or_missing() {
        let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]);
        for (choice, text, stop) in [
            (
                json!({"message": {"content": parts, "tool_calls": []}}),
                "Hi",
                FinishReason::Finished,
            ),
            (json!({"message": {"content": null, "refusal": "No"}}), "No", FinishReason::Refused),
            (json!({"finish_reason": "content_filter: RECITATION"}), "", FinishReason::Refused),
        ] {
            let reply = read(choice);
            assert_eq!((&*reply.text, reply.stop), (text, stop));
            assert!(!text_of(&reply.turn[0]["content"]).is_empty());
            assert_eq!(reply.turn[0].get("tool_calls"), None);
        }
    }
}
