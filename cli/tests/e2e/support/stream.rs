//! A scripted reply as server-sent events, with every text cut into small pieces.

use axum::response::{IntoResponse, Response};

use super::{Value, json};

pub fn of_events(events: &[Value]) -> Response {
    let event = |data: &Value| {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {}\n\n", data.as_str().map_or(data.to_string(), str::to_owned))
    };
    let body: String = events.iter().map(event).collect();
    ([("content-type", "text/event-stream")], format!(": hello\r\n\r\n{body}")).into_response()
}

pub fn of_message(reply: &Value) -> Response {
    let usage = json!({"input_tokens": reply["usage"]["input_tokens"], "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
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
    of_events(&events)
}

pub fn of_completion(reply: &Value, with_usage: bool) -> Response {
    let choice = &reply["choices"][0];
    let mut deltas: Vec<Value> =
        pieces(&choice["message"]["content"]).iter().map(|text| json!({"content": text})).collect();
    for (index, call) in choice["message"]["tool_calls"].as_array().unwrap().iter().enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        let start = json!({"index": index, "id": call["id"], "function": function});
        let rest = pieces(&call["function"]["arguments"]).into_iter();
        let rest = rest.map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        deltas.extend([start].into_iter().chain(rest).map(|part| json!({"tool_calls": [part]})));
    }
    let chunk = |delta: &Value| json!({"choices": [{"delta": delta}], "usage": null});
    let mut events: Vec<Value> = deltas.iter().map(chunk).collect();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}));
    events.extend(with_usage.then(|| json!({"choices": [], "usage": reply["usage"]})));
    events.push("[DONE]".into());
    of_events(&events)
}

fn pieces(whole: &Value) -> Vec<String> {
    let text = whole.as_str().map_or(whole.to_string(), str::to_owned);
    text.chars().collect::<Vec<_>>().chunks(4).map(String::from_iter).collect()
}
