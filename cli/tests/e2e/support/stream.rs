//! A scripted reply as server-sent events, with every text cut into small pieces.

use axum::response::{IntoResponse, Response};

use super::model::items;
use super::{Provider, Value, json};

pub fn of_events(events: &[Value]) -> Response {
    let event = |data: &Value| {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {}\n\n", data.as_str().map_or(data.to_string(), str::to_owned))
    };
    let body: String = events.iter().map(event).collect();
    ([("content-type", "text/event-stream")], format!(": hello\r\n\r\n{body}")).into_response()
}

pub fn of_message(reply: &Value) -> Vec<Value> {
    let mut start = reply.clone();
    (start["content"], start["stop_reason"]) = (json!([]), Value::Null);
    start["usage"]["output_tokens"] = 1.into();
    let mut events =
        vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
    for (index, block) in reply["content"].as_array().unwrap().iter().enumerate() {
        let (field, empty, kind, part) = match block["type"].as_str().unwrap() {
            "thinking" => ("signature", json!(""), "signature_delta", "signature"),
            "text" => ("text", json!(""), "text_delta", "text"),
            _ => ("input", json!({}), "input_json_delta", "partial_json"),
        };
        let mut start = block.clone();
        start[field] = empty;
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for piece in pieces(&block[field]) {
            let delta = json!({"type": kind, part: piece});
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"input_tokens": null, "output_tokens": reply["usage"]["output_tokens"]});
    let delta = json!({"stop_reason": reply["stop_reason"]});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

pub fn of_response(reply: &Value) -> Vec<Value> {
    let mut events = Vec::new();
    for (index, item) in items(&reply["output"]).iter().enumerate() {
        events.extend(pieces(&item["content"][0]["text"]).iter().map(|piece| {
            json!({"type": "response.output_text.delta", "delta": piece, "item_id": item["id"],
                "output_index": index, "content_index": 0, "logprobs": []})
        }));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(json!({"type": format!("response.{}", reply["status"].as_str().unwrap()), "response": reply}));
    (0..).zip(&mut events).for_each(|(number, event)| event["sequence_number"] = json!(number));
    events
}

pub fn of_completion(reply: &Value, request: &Value, provider: Option<Provider>) -> Vec<Value> {
    let (choice, mut deltas) = (&reply["choices"][0], vec![json!({"role": "assistant"})]);
    let message = &choice["message"];
    for field in ["reasoning", "reasoning_content", "content"] {
        deltas.extend(pieces(&message[field]).iter().map(|piece| json!({field: piece})));
    }
    for detail in items(&message["reasoning_details"]) {
        let texts = pieces(&detail["text"]).into_iter().map(|piece| ("text", piece));
        deltas.extend(texts.chain([("signature", "signed".into())]).map(|(field, piece)| {
            json!({"reasoning_details": [{"type": detail["type"], "index": 0, field: piece}]})
        }));
    }
    for (index, call) in items(&message["tool_calls"]).iter().enumerate() {
        // It sends each call whole, and numbers none.
        if provider == Some(Provider::Gemini) {
            deltas.push(json!({"tool_calls": [call]}));
            continue;
        }
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        let start = json!({"index": index, "id": call["id"], "function": function});
        let rest = pieces(&call["function"]["arguments"]).into_iter();
        let rest = rest.map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        deltas.extend([start].into_iter().chain(rest).map(|part| json!({"tool_calls": [part]})));
    }
    let chunk = |choices: Value, usage: &Value| json!({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, "usage": usage});
    let choices = deltas.iter().map(|delta| json!([{"index": 0, "delta": delta}]));
    let last = json!([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]);
    // Azure opens with a chunk that has no choice.
    let all = [json!([])].into_iter().chain(choices).chain([last]);
    let mut events = Vec::from_iter(all.map(|choices| chunk(choices, &Value::Null)));
    if request["stream_options"]["include_usage"] == true {
        events.push(chunk(json!([]), &reply["usage"]));
    }
    events.push("[DONE]".into());
    events
}

fn pieces(whole: &Value) -> Vec<String> {
    let text = match whole {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.chars().collect::<Vec<_>>().chunks(4).map(String::from_iter).collect()
}
