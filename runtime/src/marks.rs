//! The mark by which a tool's result says whose problem a failure is.

use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde::Deserialize;
use serde_json::{Value, json};
use toolmend_core::reply::{Reply, ReplyKind};

/// The `_meta` key of a failure's kind. `docs/writing_tools.md` gives the format.
pub const FAILURE_KEY: &str = "toolmend/failure";

/// The `_meta` key of [`Reply::withheld`], which goes no further than the gateway.
pub const WITHHELD_KEY: &str = "toolmend/withheld";

pub fn reply_of(result: &CallToolResult) -> Reply {
    let (mut texts, mut types, mut attachments) = (Vec::new(), Vec::new(), Vec::new());
    for block in &result.content {
        if let Some(text) = block.as_text() {
            texts.push(text.text.as_str());
            types.push("text".to_owned());
        } else {
            let block = json!(block);
            types.push(block["type"].as_str().unwrap_or_default().to_owned());
            attachments.push(block);
        }
    }
    let mark = mark_of(result);
    let withheld = result.meta.as_ref().and_then(|meta| meta.get(WITHHELD_KEY)?.as_str());
    Reply {
        withheld: withheld.map(str::to_owned),
        cause: mark["cause"].as_str().map(str::to_owned),
        http: mark["http"].as_array().cloned().unwrap_or_default(),
        structured: result.structured_content.clone(),
        types,
        attachments,
        ..Reply::new(kind_of(result), texts.join("\n"))
    }
}

pub fn kind_of(result: &CallToolResult) -> ReplyKind {
    if result.is_error != Some(true) {
        return ReplyKind::Answer;
    }
    let marked = ReplyKind::deserialize(&mark_of(result)["kind"]).ok();
    marked.filter(|kind| *kind != ReplyKind::Answer).unwrap_or(ReplyKind::Unmarked)
}

fn mark_of(result: &CallToolResult) -> &Value {
    let mark = result.meta.as_ref().and_then(|meta| meta.get(FAILURE_KEY));
    mark.filter(|mark| mark["version"] == 1).unwrap_or(&Value::Null)
}

/// A tool error that toolmend itself gives.
pub fn failure(kind: ReplyKind, text: impl Into<String>) -> CallToolResult {
    marked(text.into(), json!({"version": 1, "kind": kind}))
}

pub fn defect(text: String, cause: &str) -> CallToolResult {
    marked(text, json!({"version": 1, "kind": ReplyKind::Defect, "cause": cause}))
}

pub fn hang(deadline: Duration) -> CallToolResult {
    defect(format!("The tool gave no answer in {} s and was stopped.", deadline.as_secs()), "hang")
}

/// For a mounted server.
pub fn too_slow(deadline: Duration) -> CallToolResult {
    let text = format!(
        "The server gave no answer or progress in {} s, so the call was cancelled. A person can \
         raise its `call_timeout_seconds` in `mcpServers`, or use `toolmend restart`.",
        deadline.as_secs()
    );
    failure(ReplyKind::Upstream, text)
}

pub fn cancelled() -> CallToolResult {
    failure(ReplyKind::BadInput, "The call was cancelled.")
}

/// For a call that was lost with its process, and is not known to be the cause.
pub fn bystander() -> CallToolResult {
    failure(
        ReplyKind::Upstream,
        "The tool's process ended or hung while it had other calls too, so this one may not have \
         been carried out. Retry it by itself.",
    )
}

fn marked(text: String, mark: Value) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(text)]);
    result.meta = Some(MetaObject([(FAILURE_KEY.to_owned(), mark)].into_iter().collect()));
    result
}
