//! Sorts a server's stdout, line by line, into tool results, other messages and stray prints.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use rmcp::model::{CallToolResult, JsonRpcResponse, RequestId, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufRead, AsyncRead, BufReader, ReadBuf};
use toolmend_core::reply::ReplyKind;
use toolmend_core::text::has_more_values;

use super::calls::Calls;
use super::process::Tail;
use crate::marks;

const MAX_VALUES: usize = 500_000;
const BUFFER_BYTES: usize = 1 << 16;

/// A search from every brace of a long print would take too long.
const MAX_TRIED_STARTS: usize = 1000;

/// Reads as the other messages. It passes on one at a time, so that all stay in order.
pub struct Sieve<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    /// Where the part of `line` begins that the reader has yet to take.
    passing_from: Option<usize>,
    /// In a line that is over the limit. rmcp gets it as it comes, and fails its call.
    is_in_long_line: bool,
    /// Whether the last line was such a one.
    pub was_too_long: Arc<AtomicBool>,
    calls: Arc<Calls>,
    stray: Tail,
}

impl<R: AsyncRead + Unpin> Sieve<R> {
    pub fn new(input: R, calls: Arc<Calls>, stray: Tail) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        let (line, passing_from, is_in_long_line, was_too_long) = Default::default();
        Self { input, line, passing_from, is_in_long_line, was_too_long, calls, stray }
    }

    /// Reads to the end of the line, of the input, or of what may be kept.
    fn poll_line(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            let available = ready!(Pin::new(&mut self.input).poll_fill_buf(context))?;
            let part = memchr::memchr(b'\n', available).map_or(available, |end| &available[..=end]);
            let (length, is_last) = (part.len(), part.is_empty() || part.ends_with(b"\n"));
            self.line.extend_from_slice(part);
            Pin::new(&mut self.input).consume(length);
            if is_last || self.is_in_long_line || self.line.len() > DEFAULT_MAX_LINE_LENGTH {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Gives a tool's result to its caller. rmcp would first try, and fail, to read it as each of
    /// fifteen other results.
    fn deliver_result(&self) -> bool {
        let response = serde_json::from_slice::<JsonRpcResponse<CallToolResult>>(&self.line).ok();
        let Some(response) = response.filter(|it| !it.result.content.is_empty()) else {
            return false;
        };
        let Some(caller) = self.calls.take_caller(&response.id) else { return false };
        let _ = caller.send(Ok(ServerResult::CallToolResult(response.result)));
        true
    }

    fn forget_line(&mut self) {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES);
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Sieve<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        passed: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        loop {
            if let Some(from) = this.passing_from {
                let to = this.line.len().min(from + passed.remaining());
                passed.put_slice(&this.line[from..to]);
                this.passing_from = (to < this.line.len()).then_some(to);
                if this.passing_from.is_none() {
                    this.forget_line();
                }
                return Poll::Ready(Ok(()));
            }
            ready!(this.poll_line(context))?;
            if this.line.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let is_too_long = this.is_in_long_line || this.line.len() > DEFAULT_MAX_LINE_LENGTH;
            this.was_too_long.store(is_too_long, Ordering::Relaxed);
            if is_too_long {
                (this.is_in_long_line, this.passing_from) = (!this.line.ends_with(b"\n"), Some(0));
                continue;
            }
            let mut is_too_large = has_more_values(&this.line, MAX_VALUES);
            if is_too_large && let Some(refusal) = refusal(&this.line) {
                (this.line, is_too_large) = (refusal, false);
            }
            if !is_too_large && this.deliver_result() {
                this.forget_line();
                continue;
            }
            this.passing_from = message_start(&this.line).filter(|_| !is_too_large);
            let printed = this.line[..this.passing_from.unwrap_or(this.line.len())].trim_ascii();
            let printed = &printed[..printed.len().min(BUFFER_BYTES)];
            if !printed.is_empty() {
                this.stray.push(&String::from_utf8_lossy(printed));
            }
            if this.passing_from.is_none() {
                this.forget_line();
            }
        }
    }
}

/// The line that stands for an answer which would take a gigabyte to read.
fn refusal(line: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Answer {
        id: RequestId,
        method: Option<IgnoredAny>,
    }
    let answer = serde_json::from_slice(&line[message_start(line)?..]);
    let Answer { id, .. } = answer.ok().filter(|it: &Answer| it.method.is_none())?;
    let text = format!("The answer is over the limit of {MAX_VALUES} JSON values. Ask for less.");
    let result = ServerResult::CallToolResult(marks::failure(ReplyKind::BadInput, text));
    Some(format!("{}\n", serde_json::json!(ServerJsonRpcMessage::response(result, id))).into())
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    method: Option<IgnoredAny>,
}

/// A print with no newline puts a message in the middle of a line. Only a response is taken from
/// there, since a server that logs what it receives would seem to send our requests back.
fn message_start(line: &[u8]) -> Option<usize> {
    const VERSION_KEY: &[u8] = br#""jsonrpc""#;
    if !line.windows(VERSION_KEY.len()).any(|window| window == VERSION_KEY) {
        return None;
    }
    let is_indent = |before: &[u8]| {
        before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before).trim_ascii().is_empty()
    };
    let is_start = |&at: &usize| {
        let envelope = serde_json::from_slice::<Envelope>(&line[at..]);
        envelope.is_ok_and(|envelope| envelope.method.is_none() || is_indent(&line[..at]))
    };
    let braces = (0..line.len()).filter(|&at| line[at] == b'{');
    // rmcp may still find which call a broken message answers.
    braces.take(MAX_TRIED_STARTS).find(is_start).or(line.starts_with(b"{").then_some(0))
}
