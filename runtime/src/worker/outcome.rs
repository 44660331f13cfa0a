//! How a worker's start, or a call to it, ended.

use std::fmt;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, ErrorData, MetaObject, ServerResult};
use toolmend_core::fault::Fault;
use toolmend_core::process::Exit;
use toolmend_core::reply::ReplyKind;

use crate::marks;

/// The signal with which the kernel ends a process when memory runs out.
pub(super) const KILLED: i32 = 9;

/// The status with which a Python or Node pack ends after a programming error of its own.
const DEFECT_STATUS: i32 = 70;

/// The JSON-RPC error with which it answers after one. The error's `data` has the mark.
const DEFECT_CODE: ErrorCode = ErrorCode(-32070);

/// For resources and prompts.
const LIST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum StartFailure {
    Machine(Fault),
    /// It ran, and then ended or did not speak MCP.
    Program(String),
    /// The same, through a programming error in the pack's own files.
    Defect(String),
}

pub struct Called {
    pub result: CallToolResult,
    pub end: CallEnd,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CallEnd {
    /// The result says all that is known.
    Answered,
    /// The process may still be working on it.
    Cancelled,
    TimedOut,
    /// It ran out of time after another call had, and may only have waited for that one.
    Stuck,
    /// With `in_company`, another call may have been the cause.
    Died {
        in_company: bool,
    },
}

impl StartFailure {
    pub(super) fn new(problem: String, exit: Option<&Exit>) -> Self {
        match exit {
            Some(Exit::NotStarted(_) | Exit::Lost | Exit::Signal(KILLED)) => {
                Self::Machine(Fault::unforeseen(problem))
            }
            Some(Exit::Code(DEFECT_STATUS)) => Self::Defect(problem),
            _ => Self::Program(problem),
        }
    }

    /// For an error of [`super::Worker::listing`].
    pub fn of_listing(error: anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(ServiceError::McpError(answer)) if answer.code == DEFECT_CODE => {
                Self::Defect(format!("it could not list what it offers: {}", answer.message))
            }
            _ => error.downcast().unwrap_or_else(|other| Self::Program(format!("{other:#}"))),
        }
    }

    /// For a release that is known to work, so that the failure cannot be its own.
    pub fn of_known_release(self, pack: &str) -> Fault {
        match self {
            Self::Machine(fault) => fault,
            Self::Program(problem) | Self::Defect(problem) => Fault::unforeseen(format!(
                "the {pack} pack did not start in the gate's sandbox, which gives it no key, \
                 network or `write` grant. A server that needs one to start cannot be repaired: \
                 {problem}"
            )),
        }
    }
}

impl fmt::Display for StartFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(fault) => fault.fmt(formatter),
            Self::Program(problem) | Self::Defect(problem) => formatter.write_str(problem),
        }
    }
}

impl std::error::Error for StartFailure {}

/// A server keeps its tools where it fails to list something else, unless that is its defect.
pub(super) async fn or_none<T>(
    is_offered: bool,
    list: impl Future<Output = Result<Vec<T>, ServiceError>>,
) -> Result<Vec<T>, ServiceError> {
    if !is_offered {
        return Ok(Vec::new());
    }
    match tokio::time::timeout(LIST_PATIENCE, list).await.unwrap_or(Ok(Vec::new())) {
        Err(ServiceError::McpError(error)) if error.code != DEFECT_CODE => Ok(Vec::new()),
        Err(ServiceError::ResponseDecode { .. } | ServiceError::UnexpectedResponse) => {
            Ok(Vec::new())
        }
        listed => listed,
    }
}

/// `None` if the connection ended first.
pub(super) fn result_of(response: Result<ServerResult, ServiceError>) -> Option<CallToolResult> {
    Some(match response {
        Ok(ServerResult::CallToolResult(result)) => result,
        Err(ServiceError::McpError(error)) => result_of_error(error),
        Err(ServiceError::ResponseTooLarge { max_line_length }) => marks::failure(
            ReplyKind::BadInput,
            format!("The answer is over the limit of {} MB. Ask for less.", max_line_length >> 20),
        ),
        Ok(_) | Err(ServiceError::ResponseDecode { .. }) => {
            marks::defect("The tool's reply is not a tool result.".into(), "malformed result")
        }
        Err(_) => return None,
    })
}

/// A low-level server answers a tool's exception with a protocol error.
fn result_of_error(ErrorData { code, message, data }: ErrorData) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(message)]);
    if let (true, Some(serde_json::Value::Object(mark))) = (code == DEFECT_CODE, data) {
        result.meta = Some(MetaObject(mark));
    }
    result
}
