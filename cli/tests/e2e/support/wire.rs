//! The three APIs as a server sees them: what a request must be like, and a reply.

use super::model::{items, require};
use super::{Value, json};

/// A scripted reply, with its tokens.
pub struct Said {
    /// Id, name and arguments. A string stands for arguments that are sent as they are.
    pub calls: Vec<(String, &'static str, Value)>,
    pub text: String,
    pub is_cut: bool,
    pub input: u64,
    pub output: u64,
}

fn as_text(arguments: &Value) -> String {
    arguments.as_str().map_or(arguments.to_string(), str::to_owned)
}

impl Said {
    fn stop<'a>(&self, [cut, calling, ended]: [&'a str; 3]) -> &'a str {
        match (self.is_cut, self.calls.is_empty()) {
            (true, _) => cut,
            (false, false) => calling,
            (false, true) => ended,
        }
    }

    pub fn as_message(&self) -> Value {
        let mut content = vec![
            json!({"type": "thinking", "thinking": "", "signature": "signed"}),
            json!({"type": "text", "text": self.text}),
        ];
        content.extend(self.calls.iter().map(
            |(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        ));
        json!({
            "id": "msg_1", "type": "message", "model": "m", "role": "assistant", "content": content,
            "stop_reason": self.stop(["max_tokens", "tool_use", "end_turn"]),
            "usage": {"input_tokens": self.input, "output_tokens": self.output},
        })
    }

    pub fn as_completion(&self) -> Value {
        let calls = Vec::from_iter(self.calls.iter().map(|(id, name, arguments)| {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}})
        }));
        let message = json!({"role": "assistant", "content": self.text, "tool_calls": calls});
        let stop = self.stop(["length", "tool_calls", "stop"]);
        let (input, output) = (self.input, self.output);
        json!({
            "id": "c1", "object": "chat.completion", "created": 1, "model": "m",
            "choices": [{"index": 0, "finish_reason": stop, "message": message}],
            "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
        })
    }

    pub fn as_response(&self) -> Value {
        let mut output = vec![
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}),
        ];
        if !self.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.text, "annotations": []}]);
            output.push(json!({"type": "message", "id": "msg_1", "role": "assistant",
                "status": "completed", "content": content}));
        }
        output.extend(self.calls.iter().map(|(id, name, arguments)| {
            json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": as_text(arguments)})
        }));
        json!({
            "id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": output,
            "status": self.stop(["incomplete", "completed", "completed"]),
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": self.input, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": self.output, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": self.input + self.output,
            },
        })
    }
}

pub fn output_cap(body: &Value) -> Option<u64> {
    ["max_tokens", "max_completion_tokens", "max_output_tokens"]
        .iter()
        .find_map(|it| body[it].as_u64())
}

pub fn check_responses(body: &Value) -> Result<(), &'static str> {
    require(body["max_output_tokens"].as_u64() >= Some(16), "max_output_tokens is too low")?;
    let foreign = ["messages", "max_tokens", "reasoning_effort", "stream_options", "stop"];
    require(foreign.iter().all(|name| body.get(name).is_none()), "a parameter is unknown")?;
    let is_declared = |tool: &Value| tool["name"].is_string() && tool["strict"] == false;
    require(
        items(&body["tools"]).iter().all(is_declared),
        "a tool lacks its name, or is not strict",
    )?;
    let is_kept = body["store"] != false || body["include"][0] == "reasoning.encrypted_content";
    let (mut open, mut last) = (Vec::new(), "");
    for item in items(&body["input"]) {
        let kind = item["type"].as_str().unwrap_or("text");
        let follows_reasoning = matches!(last, "reasoning" | "message" | "function_call");
        match kind {
            "reasoning" => {
                require(is_kept && item["encrypted_content"] == "sealed", "no such item")?
            }
            "message" | "function_call" => require(follows_reasoning, "its reasoning is missing")?,
            "function_call_output" => {
                require(!open.is_empty() && open.remove(0) == &item["call_id"], "no such call")?;
            }
            _ => require(last != "reasoning" && open.is_empty(), "an item lacks what follows it")?,
        }
        open.extend(item.get("call_id").filter(|_| kind == "function_call"));
        last = kind;
    }
    require(open.is_empty(), "a call has no output")
}

pub fn check_messages(body: &Value) -> Result<(), &'static str> {
    require(
        body["model"].is_string() && body["max_tokens"].as_u64() > Some(0),
        "model and max_tokens are required",
    )?;
    require(body.get("temperature").is_none(), "temperature is not supported")?;
    require(
        items(&body["tools"]).iter().all(|tool| tool["input_schema"]["type"] == "object"),
        "a tool lacks its schema",
    )?;
    let messages = items(&body["messages"]);
    require(messages.len() % 2 == 1, "the last message must be the user's")?;
    let mut open: Vec<&Value> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        let field = |kind: &str, key: &str| {
            blocks
                .iter()
                .filter(|block| block["type"] == kind)
                .map(|block| &block[key])
                .collect::<Vec<_>>()
        };
        require(message["role"] == ["user", "assistant"][index % 2], "roles must alternate")?;
        require(
            field("text", "text").iter().all(|text| *text != ""),
            "text blocks must not be empty",
        )?;
        require(
            field("tool_result", "tool_use_id") == open,
            "each tool_use needs its tool_result next",
        )?;
        require(
            index % 2 == 0 || blocks[0]["signature"] == "signed",
            "thinking blocks must come back unchanged",
        )?;
        open = field("tool_use", "id");
    }
    Ok(())
}

pub fn check_completions(body: &Value) -> Result<(), &'static str> {
    require(
        body["model"].is_string() && output_cap(body) > Some(0),
        "model and max_tokens are required",
    )?;
    require(
        items(&body["tools"]).iter().all(|tool| tool["function"]["parameters"].is_object()),
        "a tool lacks parameters",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for message in items(&body["messages"]) {
        if message["role"] == "tool" {
            require(
                !open.is_empty() && *open.remove(0) == message["tool_call_id"],
                "a result answers no call",
            )?;
            continue;
        }
        require(open.is_empty(), "a call has no result")?;
        for call in items(&message["tool_calls"]) {
            let arguments =
                call["function"]["arguments"].as_str().map(serde_json::from_str::<Value>);
            require(
                arguments.is_some_and(|parsed| parsed.is_ok()),
                "arguments must be JSON in a string",
            )?;
            open.push(&call["id"]);
        }
    }
    require(
        open.is_empty()
            && items(&body["messages"]).last().is_some_and(|last| last["role"] != "assistant"),
        "it is not the model's turn",
    )
}
