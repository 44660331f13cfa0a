use serde_json::{Value, json};

use super::{Client, Conversation, FinishReason, ModelReply, ToolCall, Usage, Wire, is_loopback};

/// As spoken by OpenAI, OpenRouter, Ollama and llama.cpp.
pub struct ChatCompletions;

impl Wire for ChatCompletions {
    fn url(&self, base: &str) -> String {
        format!("{base}/chat/completions")
    }

    fn body(&self, client: &Client, conversation: &Conversation, max_tokens: u64) -> Value {
        let system = json!({"role": "system", "content": conversation.system});
        let messages: Vec<_> = [&system].into_iter().chain(&conversation.messages).collect();
        let mut body = json!({"model": client.name, "messages": messages});
        // OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        let at_openai = client.base_url.host_str() == Some("api.openai.com");
        body[if at_openai { "max_completion_tokens" } else { "max_tokens" }] = max_tokens.into();
        if let Some(temperature) =
            conversation.temperature.filter(|_| is_loopback(&client.base_url))
        {
            body["temperature"] = temperature.into();
        }
        if conversation.one_line && is_loopback(&client.base_url) {
            body["stop"] = json!(["\n"]);
        }
        if !conversation.tools.is_empty() {
            let declare = |tool: &super::ToolSpec| {
                let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
                json!({"type": "function", "function": function})
            };
            body["tools"] = conversation.tools.iter().map(declare).collect();
            // These models refuse function tools on this endpoint while they reason.
            if client.name.starts_with("gpt-6") || client.name.starts_with("gpt-5.6") {
                body["reasoning_effort"] = "none".into();
            }
        }
        body
    }

    fn reply(&self, body: &Value, turn: usize) -> Option<ModelReply> {
        let choice = &body["choices"][0];
        let said = Some(&choice["message"]).filter(|message| message.is_object())?;
        let text = said["content"].as_str().unwrap_or_default().to_owned();
        let calls = said["tool_calls"].as_array().into_iter().flatten().enumerate();
        let calls: Vec<_> = calls.map(|(index, call)| read_call(call, turn, index)).collect();

        let mut message = json!({"role": "assistant", "content": text});
        if !calls.is_empty() {
            message["tool_calls"] = calls.iter().map(write_call).collect();
        }
        if let Some(reasoning) = said.get("reasoning_details") {
            message["reasoning_details"] = reasoning.clone();
        }
        let stop = match choice["finish_reason"].as_str() {
            Some("length" | "error") => FinishReason::CutShort,
            Some("content_filter") => FinishReason::Refused,
            _ => FinishReason::Finished,
        };
        Some(ModelReply { text, calls, stop, usage: usage(&body["usage"]), message })
    }

    fn results(&self, results: &[(&ToolCall, Result<String, String>)]) -> Vec<Value> {
        let answer = |(call, result): &(&ToolCall, Result<String, String>)| {
            let content = result.clone().unwrap_or_else(|problem| format!("Error: {problem}"));
            json!({"role": "tool", "tool_call_id": call.id, "content": content})
        };
        results.iter().map(answer).collect()
    }
}

/// llama.cpp may leave out the id, and may send the arguments as an object.
fn read_call(call: &Value, turn: usize, index: usize) -> ToolCall {
    let arguments = match &call["function"]["arguments"] {
        Value::Null => Ok(json!({})),
        Value::String(text) if text.trim().is_empty() => Ok(json!({})),
        Value::String(text) => serde_json::from_str(text)
            .map_err(|error| format!("the arguments are not JSON: {error}")),
        given => Ok(given.clone()),
    };
    let as_object = |value: Value| {
        Some(value).filter(Value::is_object).ok_or("the arguments must be a JSON object".into())
    };
    let id = call["id"].as_str().filter(|id| !id.is_empty());
    ToolCall {
        id: id.map_or_else(|| format!("c{turn:04}{index:04}"), str::to_owned),
        name: call["function"]["name"].as_str().unwrap_or("unnamed").to_owned(),
        arguments: arguments.and_then(as_object),
    }
}

/// Ollama refuses a history that holds unparsable arguments.
fn write_call(call: &ToolCall) -> Value {
    let arguments = call.arguments.as_ref().map_or("{}".to_owned(), Value::to_string);
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

/// Cached tokens are charged at the full rate, since their discount varies by service.
fn usage(usage: &Value) -> Option<Usage> {
    Some(Usage {
        input: usage["prompt_tokens"].as_u64()?,
        output: usage["completion_tokens"].as_u64()?,
        dollars: usage["cost"].as_f64(),
        ..Usage::default()
    })
}
