//! rmcp's transport on pipes, except that a tool's result is read directly. rmcp would first try,
//! and fail, to read it as each of fifteen other results.
//!
//! `library/wire` has a twin of this for calls. The host may use no code that a fix can edit.

use std::io;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Poll, ready};

use rmcp::RoleClient;
use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcResponse, ServerJsonRpcMessage,
    ServerResult,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};

pub struct Shortcut<R: AsyncRead + Unpin, W: AsyncWrite> {
    rest: AsyncRwTransport<RoleClient, Sieve<R>, W>,
    caught: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Shortcut<R, W> {
    pub fn new(input: R, output: W) -> Self {
        let (catch, caught) = mpsc::channel();
        let input = BufReader::with_capacity(1 << 16, input);
        let sieve = Sieve { input, at_line_start: true, catch };
        Self { rest: AsyncRwTransport::new(sieve, output), caught }
    }
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<RoleClient>
    for Shortcut<R, W>
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.rest.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let (mut other, caught) = (pin!(self.rest.receive()), &mut self.caught);
        let either = move |context: &mut Context<'_>| match other.as_mut().poll(context) {
            Poll::Pending => {
                caught.try_recv().map_or(Poll::Pending, |message| Some(message).into())
            }
            ready => ready,
        };
        std::future::poll_fn(either).await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.rest.close().await
    }
}

/// Passes on one line at a time, so that messages stay in order.
struct Sieve<R> {
    input: BufReader<R>,
    at_line_start: bool,
    catch: mpsc::Sender<ServerJsonRpcMessage>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Sieve<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        passed: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, at_line_start, catch } = self.get_mut();
        let available = ready!(Pin::new(&mut *input).poll_fill_buf(context))?;
        let line = available.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_whole = *at_line_start && line.ends_with(b"\n");
        if let Some(message) = is_whole.then(|| tool_result(line)).flatten() {
            let length = line.len();
            Pin::new(input).consume(length);
            let _ = catch.send(message);
            // No wake-up is due: `receive` returns the message at once, and is then called anew.
            return Poll::Pending;
        }
        let length = line.len().min(passed.remaining());
        passed.put_slice(&line[..length]);
        *at_line_start = line[..length].ends_with(b"\n");
        Pin::new(input).consume(length);
        Poll::Ready(Ok(()))
    }
}

fn tool_result(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    let reply: JsonRpcResponse<CallToolResult> = serde_json::from_slice(line).ok()?;
    let is_plain = !reply.result.content.is_empty();
    is_plain.then(|| JsonRpcMessage::response(ServerResult::CallToolResult(reply.result), reply.id))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn messages_arrive_whole_and_in_order_however_they_are_cut() {
        let result = |id: u8, text: &str| json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}]}});
        let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        let listed = json!({"jsonrpc": "2.0", "id": 3, "result": {"tools": []}});
        let long = result(4, &"é".repeat(50_000));
        let sent = [result(1, "a"), changed, result(2, "b"), listed, long, result(5, "c")];
        let text: String =
            sent.iter().map(|message| format!("{message}\nstray output\n")).collect();

        for pipe_size in [7, 100, 1 << 20] {
            let (mut server, input) = tokio::io::duplex(pipe_size);
            let text = text.clone();
            tokio::spawn(async move { server.write_all(text.as_bytes()).await });
            let mut transport = Shortcut::new(input, tokio::io::sink());
            let mut received = Vec::<Value>::new();
            while let Some(message) = transport.receive().await {
                received.push(json!(message));
            }
            assert!(received == sent, "with a pipe of {pipe_size} bytes");
        }
    }
}
