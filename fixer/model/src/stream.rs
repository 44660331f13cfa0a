//! Puts a stream of server-sent events back together as the reply that the API would have sent
//! whole, so that one parser serves both.

use std::collections::BTreeMap;

use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use toolmend_runtime::settings::Provider;

use super::{Client, ModelError, transport};

/// Each token comes wrapped in an event, so a stream is far longer than its reply.
const MAX_STREAM_BYTES: usize = 4 * transport::MAX_REPLY_BYTES;

pub(super) async fn post(
    client: &Client,
    mut request: Value,
    mut on_text: impl FnMut(&str),
) -> Result<Value, ModelError> {
    request["stream"] = true.into();
    let mut assembly: Box<dyn Assembly> = if client.provider == Provider::Anthropic {
        Box::new(Message::default())
    } else {
        request["stream_options"] = json!({"include_usage": true});
        Box::new(Completion::default())
    };
    let mut response = transport::send(client, &request).await?;

    let format = response.headers().get(CONTENT_TYPE);
    if !format.is_some_and(|format| format.as_bytes().starts_with(b"text/event-stream")) {
        // Some proxies answer in one piece, whatever they are asked.
        let whole = transport::parse(client, &transport::read(response).await?)?;
        if let Some(reply) = client.wire().reply(&whole, 0) {
            on_text(&reply.text);
        }
        return Ok(whole);
    }

    let (mut events, mut received) = (Events::default(), 0);
    while let Some(chunk) = response.chunk().await.map_err(ModelError::from_transport)? {
        received += chunk.len();
        if received > MAX_STREAM_BYTES {
            return Err(ModelError::garbled("it has no end"));
        }
        for data in events.feed(&chunk).iter().filter(|data| *data != "[DONE]") {
            if let Some(text) = assembly.add(&transport::parse(client, data)?) {
                on_text(text);
            }
        }
    }
    assembly.finish().ok_or_else(|| ModelError::garbled("the stream ended early"))
}

/// Finds the `data` of each event in bytes that may be cut anywhere.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
    data: String,
}

impl Events {
    fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut complete = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = String::from_utf8_lossy(&self.line);
            if let Some(data) = line.strip_prefix("data:") {
                self.data += data;
            } else if line.trim().is_empty() && !self.data.trim().is_empty() {
                complete.push(std::mem::take(&mut self.data).trim().to_owned());
            }
            self.line.clear();
        }
        complete
    }
}

trait Assembly {
    /// Returns the text that the event adds to the answer.
    fn add<'a>(&mut self, event: &'a Value) -> Option<&'a str>;
    /// The whole reply, unless the stream broke off.
    fn finish(self: Box<Self>) -> Option<Value>;
}

/// A reply of Anthropic Messages.
#[derive(Default)]
struct Message {
    /// Each block by its index, with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
    stop_reason: Value,
    usage: Value,
    has_ended: bool,
}

impl Assembly for Message {
    fn add<'a>(&mut self, event: &'a Value) -> Option<&'a str> {
        let delta = &event["delta"];
        match event["type"].as_str()? {
            "message_start" => overlay(&mut self.usage, &event["message"]["usage"]),
            "content_block_start" => {
                let block = event.get("content_block").filter(|block| block.is_object())?;
                self.blocks.insert(event["index"].as_u64()?, (block.clone(), String::new()));
                return block["text"].as_str();
            }
            "content_block_delta" => {
                let (block, input) = self.blocks.get_mut(&event["index"].as_u64()?)?;
                for field in ["text", "thinking", "signature"] {
                    append(block, field, &delta[field]);
                }
                *input += delta["partial_json"].as_str().unwrap_or_default();
                return delta["text"].as_str();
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

    fn finish(self: Box<Self>) -> Option<Value> {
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

/// A reply of Chat Completions.
#[derive(Default)]
struct Completion {
    text: String,
    calls: Vec<Value>,
    reasoning: Vec<Value>,
    finish_reason: Option<String>,
    usage: Value,
}

impl Completion {
    fn add_call(&mut self, part: &Value) {
        // Some servers number every call 0, so a new id also begins a new call.
        let names_no_call = part["id"].as_str().is_none_or(str::is_empty);
        let continued = self.calls.iter_mut().rfind(|call| {
            call["index"] == part["index"] && (names_no_call || call["id"] == part["id"])
        });
        match continued.and_then(|call| call.get_mut("function")) {
            Some(function) => append(function, "arguments", &part["function"]["arguments"]),
            None => self.calls.push(part.clone()),
        }
    }

    fn add_reasoning(&mut self, part: &Value) {
        let continued = self.reasoning.last_mut().filter(|last| {
            let is_whole = part["data"].is_string();
            last["index"] == part["index"] && last["type"] == part["type"] && !is_whole
        });
        let Some(detail) = continued else { return self.reasoning.push(part.clone()) };
        for field in ["text", "summary", "signature"] {
            append(detail, field, &part[field]);
        }
    }
}

impl Assembly for Completion {
    fn add<'a>(&mut self, event: &'a Value) -> Option<&'a str> {
        let choice = &event["choices"][0];
        let parts = |field: &str| choice["delta"][field].as_array().into_iter().flatten();
        parts("tool_calls").for_each(|part| self.add_call(part));
        parts("reasoning_details").for_each(|part| self.add_reasoning(part));
        overlay(&mut self.usage, &event["usage"]);
        if let Some(reason) = choice["finish_reason"].as_str() {
            self.finish_reason = Some(reason.to_owned());
        }
        choice["delta"]["content"].as_str().inspect(|text| self.text.push_str(text))
    }

    fn finish(self: Box<Self>) -> Option<Value> {
        let Self { text, calls, reasoning, finish_reason, usage } = *self;
        let mut message = json!({"content": text, "tool_calls": calls});
        if !reasoning.is_empty() {
            message["reasoning_details"] = reasoning.into();
        }
        let choice = json!({"message": message, "finish_reason": finish_reason?});
        Some(json!({"choices": [choice], "usage": usage}))
    }
}

fn append(object: &mut Value, field: &str, piece: &Value) {
    if let (Some(fields), Some(piece)) = (object.as_object_mut(), piece.as_str()) {
        match fields.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(piece),
            unset => *unset = piece.into(),
        }
    }
}

/// Later counts replace earlier ones, and a null says nothing.
fn overlay(usage: &mut Value, later: &Value) {
    let counts = later.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
    counts.for_each(|(name, count)| usage[name] = count.clone());
}
