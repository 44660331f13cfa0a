//! rmcp's transport on pipes, except that a call is read directly. rmcp would first try, and
//! fail, to read it as each of a dozen other requests.
//!
//! The host has a twin of this for results, because it may use no code that a fix can edit.

use std::io;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Poll, ready};

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};

pub struct Shortcut<R: AsyncRead + Unpin, W: AsyncWrite> {
    rest: AsyncRwTransport<RoleServer, Sieve<R>, W>,
    caught: mpsc::Receiver<ClientJsonRpcMessage>,
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Shortcut<R, W> {
    pub fn new(input: R, output: W) -> Self {
        let (catch, caught) = mpsc::channel();
        let input = BufReader::with_capacity(1 << 16, input);
        let sieve = Sieve { input, at_line_start: true, catch };
        Self { rest: AsyncRwTransport::new(sieve, output), caught }
    }
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<RoleServer>
    for Shortcut<R, W>
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.rest.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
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
    catch: mpsc::Sender<ClientJsonRpcMessage>,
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
        if let Some(message) = is_whole.then(|| tool_call(line)).flatten() {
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

fn tool_call(line: &[u8]) -> Option<ClientJsonRpcMessage> {
    let call: JsonRpcRequest<CallToolRequest> = serde_json::from_slice(line).ok()?;
    Some(JsonRpcMessage::request(call.request.into(), call.id))
}
