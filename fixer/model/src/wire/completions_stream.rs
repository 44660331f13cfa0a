//! Puts the deltas of Chat Completions together, with the fields that only one provider knows.

use serde_json::{Value, json};

use super::{Assembly, append, extend, items, overlay, text_of};

pub struct Completion {
    message: Value,
    calls: Vec<Value>,
    reasoning: Vec<Value>,
    finish_reason: Option<String>,
    usage: Value,
}

impl Default for Completion {
    fn default() -> Self {
        let (calls, reasoning) = Default::default();
        Self { message: json!({}), calls, reasoning, finish_reason: None, usage: Value::Null }
    }
}

impl Completion {
    fn add_field(&mut self, name: &str, value: &Value) {
        let message = &mut self.message;
        match (name, value) {
            (_, Value::Null) | ("role", _) => {}
            ("tool_calls", _) => items(value).iter().for_each(|part| self.add_call(part)),
            ("reasoning_details", _) => {
                items(value).iter().for_each(|part| self.add_reasoning(part))
            }
            ("content", _) if value.is_array() || message[name].is_array() => {
                message[name] = [as_parts(&message[name]), as_parts(value)].concat().into();
            }
            (_, Value::String(_)) => append(message, name, value),
            (_, Value::Array(more)) => extend(message, name, more),
            _ => message[name] = value.clone(),
        }
    }

    /// Some servers number every call 0, or none. So a new id begins a new call, as does a name
    /// where nothing else tells them apart.
    fn add_call(&mut self, part: &Value) {
        let given = |text: &Value| text.as_str().is_some_and(|text| !text.is_empty());
        let (has_id, has_index) = (given(&part["id"]), !part["index"].is_null());
        let is_continued = |call: &&mut Value| match (has_id, has_index) {
            (true, _) => call["id"] == part["id"] && call["index"] == part["index"],
            (false, true) => call["index"] == part["index"],
            (false, false) => !given(&part["function"]["name"]),
        };
        let Some(call) = self.calls.iter_mut().rfind(is_continued) else {
            return self.calls.extend(Some(part.clone()).filter(Value::is_object));
        };
        for (name, value) in part.as_object().into_iter().flatten() {
            match call.get_mut(name).filter(|known| !known.is_null()) {
                Some(function) if name == "function" => {
                    if !given(&function["name"]) {
                        append(function, "name", &value["name"]);
                    }
                    append(function, "arguments", &value["arguments"])
                }
                Some(_) => {}
                None => call[name] = value.clone(),
            }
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

fn as_parts(content: &Value) -> Vec<Value> {
    let text = content.as_str().filter(|text| !text.is_empty());
    text.map_or_else(|| items(content).to_vec(), |text| vec![json!({"type": "text", "text": text})])
}

impl Assembly for Completion {
    fn add(&mut self, event: &Value) -> Option<String> {
        let choice = &event["choices"][0];
        overlay(&mut self.usage, &event["usage"]);
        if let Some(reason) = choice["finish_reason"].as_str().filter(|it| !it.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
        let delta = &choice["delta"];
        delta.as_object()?.iter().for_each(|(name, value)| self.add_field(name, value));
        Some(text_of(&delta["content"]) + &text_of(&delta["refusal"]))
    }

    fn finish(self: Box<Self>, is_done: bool) -> Option<Value> {
        let Self { mut message, calls, reasoning, finish_reason, usage } = *self;
        message["tool_calls"] = calls.into();
        message["content"] = message["content"].take();
        if !reasoning.is_empty() {
            message["reasoning_details"] = reasoning.into();
        }
        let finish_reason = finish_reason.or(is_done.then(|| "stop".into()))?;
        let choice = json!({"message": message, "finish_reason": finish_reason});
        Some(json!({"choices": [choice], "usage": usage}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assembled(deltas: Value) -> (String, Value) {
        let mut assembly = Box::<Completion>::default();
        let add = |delta: &Value| assembly.add(&json!({"choices": [{"delta": delta}]}));
        let text = items(&deltas).iter().filter_map(add).collect();
        (text, assembly.finish(true).unwrap()["choices"][0]["message"].take())
    }

    #[test]
    fn calls_without_an_index_keep_their_pieces_and_a_late_signature() {
        let call = |part: Value| json!({"tool_calls": [part]});
        let (_, message) = assembled(json!([
            call(json!({"id": "a", "function": {"name": "f", "arguments": "{"}})),
            call(json!({"function": {"arguments": "}"}})),
            call(json!({"extra_content": {"signature": "s"}})),
            call(json!({"id": "", "function": {"name": "g", "arguments": "{}"}})),
        ]));
        let calls = json!([
            {"id": "a", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"signature": "s"}},
            {"id": "", "function": {"name": "g", "arguments": "{}"}},
        ]);
        assert_eq!(message["tool_calls"], calls);
    }

    #[test]
    fn reasoning_is_kept_and_not_shown_and_content_may_turn_into_parts() {
        let (text, message) = assembled(json!([
            {"role": "assistant", "content": "", "reasoning_content": "Hm"},
            {"reasoning_content": "m", "content": null},
            {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "H"}]},
            {"content": "i"},
        ]));
        assert_eq!((&*text, &*text_of(&message["content"])), ("Hi", "Hi"));
        assert_eq!(message["reasoning_content"], "Hmm");
    }
}
