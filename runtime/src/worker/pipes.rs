//! rmcp's transport on a process's pipes, which it shares with the calls that bypass its session.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::{RoleClient, ServiceError};
use tokio::io::{AsyncRead, Sink};

use super::calls::Calls;
use super::process::Tail;
use super::sieve::Sieve;

pub struct Pipes<R: AsyncRead + Unpin> {
    /// Reads what the sieve lets through.
    rest: AsyncRwTransport<RoleClient, Sieve<R>, Sink>,
    pub calls: Arc<Calls>,
    /// The sieve passes on one line at a time, so this is about the message that was just read.
    was_too_long: Arc<AtomicBool>,
    /// rmcp starts a task for each notification, and a flood of them must not outrun those.
    must_yield: bool,
}

impl<R: AsyncRead + Send + Unpin> Pipes<R> {
    /// What the server prints besides its messages goes to `stray`.
    pub fn new(output_of_server: R, calls: Arc<Calls>, stray: Tail) -> Self {
        let sieve = Sieve::new(output_of_server, calls.clone(), stray);
        let was_too_long = sieve.was_too_long.clone();
        let rest = AsyncRwTransport::new(sieve, tokio::io::sink());
        Self { rest, calls, was_too_long, must_yield: false }
    }

    /// Gives a response to its caller, or else gives it back.
    fn deliver(&self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let caller = match &message {
            JsonRpcMessage::Response(response) => self.calls.take_caller(&response.id),
            JsonRpcMessage::Error(error) => {
                error.id.as_ref().and_then(|id| self.calls.take_caller(id))
            }
            _ => None,
        };
        let _ = match (caller, message) {
            (Some(caller), JsonRpcMessage::Response(response)) => caller.send(Ok(response.result)),
            (Some(caller), JsonRpcMessage::Error(_))
                if self.was_too_long.load(Ordering::Relaxed) =>
            {
                caller.send(Err(ServiceError::ResponseTooLarge {
                    max_line_length: DEFAULT_MAX_LINE_LENGTH,
                }))
            }
            (Some(caller), JsonRpcMessage::Error(sent)) => {
                caller.send(Err(ServiceError::McpError(sent.error)))
            }
            (_, message) => return Some(message),
        };
        None
    }
}

impl<R: AsyncRead + Send + Unpin> Transport<RoleClient> for Pipes<R> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.calls.write(&message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        if self.must_yield {
            tokio::task::yield_now().await;
            self.must_yield = false;
        }
        while let Some(Some(message)) =
            self.calls.closed.run_until_cancelled(self.rest.receive()).await
        {
            if let Some(message) = self.deliver(message) {
                self.must_yield = matches!(message, JsonRpcMessage::Notification(_));
                return Some(message);
            }
        }
        self.calls.close();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.calls.close();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::JsonObject;
    use serde_json::{Value, json};
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::worker::ToolCall;

    #[tokio::test]
    async fn each_message_arrives_whole_where_it_belongs_however_it_is_cut() {
        let result = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let response =
            |id: Value, result: &Value| json!({"jsonrpc": "2.0", "id": id, "result": result});
        let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        let for_session =
            [changed, response(3.into(), &json!({"tools": []})), response(4.into(), &result("s"))];
        let results = [result("a"), result(&"é".repeat(50_000)), result("c")];
        let echo = json!({"jsonrpc": "2.0", "id": 9, "method": "tools/call"});

        for (pipe_size, unended) in [(7, ""), (100, r#"{"no": 1} newline {"#), (1 << 20, "")] {
            let (calls, arguments) = (Calls::new(tokio::io::sink()), JsonObject::new());
            let call = ToolCall { name: "t", arguments: &arguments, http: None };
            let mut pending = Vec::from_iter((0..4).map(|_| calls.send(call).unwrap()));
            let id = |at: usize| json!(pending[at].progress_token());
            let ids = [id(0), id(1), id(2).to_string().into()];
            let responses = ids.into_iter().zip(&results).map(|(id, result)| response(id, result));
            let noisy = |(own, other): (Value, &Value)| {
                format!("{unended}{own}\nstray output\n{{\"id\": 1}}\ngot {echo}\n{other}\n")
            };
            let text: String = responses.zip(&for_session).map(noisy).collect();

            let (mut server, output) = tokio::io::duplex(pipe_size);
            tokio::spawn(async move { server.write_all(text.as_bytes()).await });
            let stray = Tail::default();
            let mut transport = Pipes::new(output, calls.clone(), stray.clone());
            let mut received = Vec::<Value>::new();
            while let Some(message) = transport.receive().await {
                received.push(json!(message));
            }
            assert_eq!(received, for_session, "with a pipe of {pipe_size} bytes");
            for (call, result) in pending.iter_mut().zip(&results) {
                assert!(json!(call.response().await.unwrap().unwrap()) == *result);
            }
            assert!(pending[3].response().await.is_none() && calls.send(call).is_none());
            assert!(stray.text().contains(&format!("{unended}\nstray output\n")));
        }
    }
}
