//! A client that calls a pack, and the replies it gets.

use library_wire::Client;
use serde_json::{Value, json};

use crate::context::REPLAY_KEY;
use crate::failure::FAILURE_KEY;
use crate::served::Served;
use crate::{Kind, Pack};

/// A client connected to a pack. Its methods block, so tests are plain functions,
/// and several threads may share it.
pub struct Harness {
    client: Client,
}

impl Harness {
    pub fn new(pack: Pack) -> Self {
        Self { client: Client::connect(Box::new(Served(pack))) }
    }

    /// The pack's tools, as `tools/list` gives them.
    pub fn tools(&self) -> Vec<Value> {
        let listed = self.client.request("tools/list", json!({})).expect("a pack lists its tools");
        listed["tools"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.send(tool, arguments, json!({}))
    }

    /// Calls a tool whose HTTP requests are answered from `exchanges`.
    #[track_caller]
    pub fn replay(&self, tool: &str, arguments: Value, exchanges: &[Value]) -> Reply {
        self.send(tool, arguments, json!({REPLAY_KEY: exchanges}))
    }

    #[track_caller]
    fn send(&self, tool: &str, arguments: Value, meta: Value) -> Reply {
        assert!(arguments.is_object(), "arguments are a JSON object");
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        match self.client.request("tools/call", params) {
            Ok(result) => Reply::of(&result),
            Err(refusal) => panic!("calling {tool} failed: {refusal:?}"),
        }
    }
}

/// A tool's answer or failure.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    pub text: String,
    /// Each image, in base64.
    pub images: Vec<String>,
    /// Those of its content blocks, in order.
    pub types: Vec<String>,
    pub structured: Option<Value>,
    pub failure: Option<Kind>,
    /// The HTTP exchanges attached to a defect.
    pub exchanges: Vec<Value>,
}

impl Reply {
    /// The text of a successful call. Panics if it failed.
    #[track_caller]
    pub fn answer(self) -> String {
        assert_eq!(self.failure, None, "the call failed: {}", self.text);
        self.text
    }

    /// The JSON of a successful call.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.answer();
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("the answer is not JSON: {text}"))
    }

    /// The message of a call that failed in this way. Panics otherwise.
    #[track_caller]
    pub fn error(self, kind: Kind) -> String {
        assert_eq!(self.failure, Some(kind), "the reply was: {}", self.text);
        self.text
    }

    fn of(result: &Value) -> Self {
        let of_blocks = |field: &str| -> Vec<String> {
            let blocks = result["content"].as_array().into_iter().flatten();
            blocks.filter_map(|block| block[field].as_str().map(str::to_owned)).collect()
        };
        let mark = &result["_meta"][FAILURE_KEY];
        Self {
            text: of_blocks("text").join("\n"),
            images: of_blocks("data"),
            types: of_blocks("type"),
            structured: result.get("structuredContent").cloned(),
            failure: serde_json::from_value(mark["kind"].clone()).ok(),
            exchanges: mark["http"].as_array().cloned().unwrap_or_default(),
        }
    }
}
