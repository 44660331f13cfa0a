//! A client that calls a pack, and the replies it gets.

use library_wire::Client;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ContentBlock, ListToolsRequest,
    RequestMetaObject, ServerResult,
};
use serde_json::Value;

use crate::context::REPLAY_KEY;
use crate::failure::FAILURE_KEY;
use crate::pack::Served;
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
        match self.client.request(ListToolsRequest::default().into()) {
            Ok(ServerResult::ListToolsResult(listed)) => {
                listed.tools.iter().map(|tool| serde_json::json!(tool)).collect()
            }
            other => panic!("listing the tools failed: {other:?}"),
        }
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.send(tool, arguments, None)
    }

    /// Calls a tool whose HTTP requests are answered from `exchanges`.
    #[track_caller]
    pub fn replay(&self, tool: &str, arguments: Value, exchanges: &[Value]) -> Reply {
        let mut meta = RequestMetaObject::new();
        meta.insert(REPLAY_KEY.to_owned(), exchanges.into());
        self.send(tool, arguments, Some(meta))
    }

    #[track_caller]
    fn send(&self, tool: &str, arguments: Value, meta: Option<RequestMetaObject>) -> Reply {
        let Value::Object(arguments) = arguments else { panic!("arguments are a JSON object") };
        let mut request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        request.meta = meta;
        match self.client.request(CallToolRequest::new(request).into()) {
            Ok(ServerResult::CallToolResult(result)) => Reply::from(result),
            other => panic!("calling {tool} failed: {other:?}"),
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
}

impl From<CallToolResult> for Reply {
    fn from(result: CallToolResult) -> Self {
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        let type_of = |block| serde_json::json!(block)["type"].as_str().map(str::to_owned);
        let types = result.content.iter().filter_map(type_of).collect();
        for block in result.content {
            match block {
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::Image(block) => images.push(block.data),
                _ => {}
            }
        }
        let mark = result.meta.and_then(|mut meta| meta.0.remove(FAILURE_KEY)).unwrap_or_default();
        Self {
            text: texts.join("\n"),
            images,
            types,
            structured: result.structured_content,
            failure: serde_json::from_value(mark["kind"].clone()).ok(),
            exchanges: mark["http"].as_array().cloned().unwrap_or_default(),
        }
    }
}
