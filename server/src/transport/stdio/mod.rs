//! MCP on standard input and output.

mod parse;
mod pressure;
mod short_path;
mod socket;
mod streams;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, JsonRpcRequest,
    ServerJsonRpcMessage,
};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use serde_json::Value;
use tokio::time::Instant;

use self::parse::{INVALID_REQUEST, parse, refusal};
use self::pressure::{MAX_REQUESTS, Pressure};
use self::short_path::ShortPath;
use self::streams::{Input, Output};
use super::ServeFuture;
use crate::gateway::Gateway;
use crate::handler::Handler;

/// How long after the end of the input a call may still be answered. rmcp waits as long.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// Returns when the input ends.
pub fn serve_stdio(gateway: Arc<Gateway>) -> ServeFuture {
    Box::pin(async move {
        tokio::select! {
            ended = serve(&gateway) => ended,
            () = gateway.sources().keep_current() => Ok(()),
        }
    })
}

async fn serve(gateway: &Arc<Gateway>) -> Result<()> {
    let ((reader, writer), pressure) = (streams::standard(), Pressure::default());
    let (input, output) = (Input::new(reader), Output::new(writer, pressure.clone()));
    let path = ShortPath::new(gateway.clone(), output.clone());
    let lines = Lines {
        input,
        output,
        pressure,
        short_path: path.clone(),
        must_yield: false,
        ended_at: None,
    };
    match Handler::new(gateway.clone()).serve(lines).await {
        Ok(session) => {
            path.open(session.peer());
            Ok(session.waiting().await.map(drop)?)
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// rmcp's transport. The session gets each message that the short path does not take.
struct Lines {
    input: Input,
    output: Output,
    pressure: Pressure,
    short_path: Arc<ShortPath>,
    /// rmcp starts a task for each notification, and a flood of them must not outrun those.
    must_yield: bool,
    ended_at: Option<Instant>,
}

impl Lines {
    /// A message for the session, nothing, or the error to send back.
    fn route(&mut self, line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
        let is_over_limit = self.pressure.is_over_limit();
        if !is_over_limit && let Some(call) = self.short_path.read(line) {
            self.pressure.open(&call.id, line.len());
            self.short_path.start(call);
            return Ok(None);
        }
        let message = parse(line)?;
        match &message {
            Some(JsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::CallToolRequest(_),
                ..
            })) if is_over_limit => {
                let text = format!(
                    "Too many calls are running: the limit is {MAX_REQUESTS}, or 32 MB. Wait or cancel some."
                );
                return Err(refusal(line, INVALID_REQUEST, text));
            }
            Some(JsonRpcMessage::Request(request)) => self.pressure.open(&request.id, line.len()),
            Some(JsonRpcMessage::Notification(sent)) => {
                self.must_yield = true;
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.pressure.cancel(id);
                    self.short_path.cancel(id);
                }
            }
            _ => {}
        }
        Ok(message)
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(&message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.must_yield {
                tokio::task::yield_now().await;
                self.must_yield = false;
            }
            self.pressure.room().await;
            let Some(line) = self.input.next_line().await else {
                self.ended_at = Some(Instant::now());
                return None;
            };
            match self.route(&line) {
                Ok(None) => {}
                Ok(message) => return message,
                // Spawned, so that it is written whole even if this future is dropped.
                Err(refusal) => drop(tokio::spawn(self.output.write(&refusal)).await),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        if let Some(ended_at) = self.ended_at {
            let _ =
                tokio::time::timeout_at(ended_at + LAST_ANSWERS, self.short_path.all_answered())
                    .await;
        }
        Ok(())
    }
}
