//! rmcp's transport on pipes, except that a tool's result is read directly. rmcp would first try,
//! and fail, to read it as each of fifteen other results.
//!
//! `library/wire` has a twin of this for calls. The host may use no code that a fix can edit.

use std::io;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll};

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite};

use super::process::Tail;
use super::sieve::Sieve;

pub struct Shortcut<R: AsyncRead + Unpin, W: AsyncWrite> {
    rest: AsyncRwTransport<RoleClient, Sieve<R>, W>,
    caught: mpsc::Receiver<ServerJsonRpcMessage>,
    /// rmcp starts a task for each notification, and a flood of them must not outrun those.
    must_yield: bool,
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Shortcut<R, W> {
    /// What the server prints besides its messages goes to `stray`.
    pub fn new(input: R, output: W, stray: Tail) -> Self {
        let (catch, caught) = mpsc::channel();
        let sieve = Sieve::new(input, catch, stray);
        Self { rest: AsyncRwTransport::new(sieve, output), caught, must_yield: false }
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
        if self.must_yield {
            tokio::task::yield_now().await;
            self.must_yield = false;
        }
        let (mut other, caught) = (pin!(self.rest.receive()), &mut self.caught);
        let either = move |context: &mut Context<'_>| match other.as_mut().poll(context) {
            Poll::Pending => {
                caught.try_recv().map_or(Poll::Pending, |message| Some(message).into())
            }
            ready => ready,
        };
        let message = std::future::poll_fn(either).await;
        self.must_yield = matches!(message, Some(ServerJsonRpcMessage::Notification(_)));
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.rest.close().await
    }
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
        let echo = json!({"jsonrpc": "2.0", "id": 9, "method": "tools/call"});
        let noisy = |message: &Value| {
            let unended = if message.get("id").is_some() { r#"{"no": 1} newline {"# } else { "" };
            format!("{unended}{message}\nstray output\n{{\"id\": 1}}\ngot {echo}\n")
        };
        let text: String = sent.iter().map(noisy).collect();

        for pipe_size in [7, 100, 1 << 20] {
            let (mut server, input) = tokio::io::duplex(pipe_size);
            let text = text.clone();
            tokio::spawn(async move { server.write_all(text.as_bytes()).await });
            let stray = Tail::default();
            let mut transport = Shortcut::new(input, tokio::io::sink(), stray.clone());
            let mut received = Vec::<Value>::new();
            while let Some(message) = transport.receive().await {
                received.push(json!(message));
            }
            assert!(received == sent, "with a pipe of {pipe_size} bytes");
            assert!(stray.text().contains("{\"no\": 1} newline {\nstray output\n"));
        }
    }
}
