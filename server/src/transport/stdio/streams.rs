//! The process's own input and output, a line at a time.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rmcp::model::{JsonRpcMessage, ServerJsonRpcMessage};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::pressure::Pressure;
use super::socket::Socket;
use crate::transport::MAX_MESSAGE_BYTES;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Hosts written for Node give sockets, for which rmcp would use a thread in each direction.
pub fn standard() -> (Reader, Writer) {
    if let Some((input, output)) =
        Socket::of(io::stdin().as_fd()).zip(Socket::of(io::stdout().as_fd()))
    {
        return (Box::new(input), Box::new(output));
    }
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (Box::new(input), Box::new(output))
}

pub struct Input {
    reader: BufReader<Reader>,
    /// Kept here, since reading may be cancelled in the middle of a line.
    line: Vec<u8>,
}

impl Input {
    pub fn new(reader: Reader) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, reader), line: Vec::new() }
    }

    /// The next line, cut to one byte over the limit.
    pub async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let available = self.reader.fill_buf().await.ok()?;
            let end = memchr::memchr(b'\n', available);
            let taken = end.map_or(available.len(), |end| end + 1);
            let room = (MAX_MESSAGE_BYTES + 1).saturating_sub(self.line.len());
            self.line.extend_from_slice(&available[..taken.min(room)]);
            self.reader.consume(taken);
            if end.is_some() || taken == 0 {
                return Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty());
            }
        }
    }
}

#[derive(Clone)]
pub struct Output {
    writer: Arc<Mutex<Writer>>,
    pressure: Pressure,
}

impl Output {
    pub fn new(writer: Writer, pressure: Pressure) -> Self {
        Self { writer: Arc::new(Mutex::new(writer)), pressure }
    }

    /// Writes a message. If it answers a request, that one then counts no longer.
    pub fn send(
        &self,
        message: &ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let answered = match message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            _ => None,
        };
        let (written, pressure) = (self.write(message), self.pressure.clone());
        async move {
            let written = written.await;
            answered.iter().for_each(|id| pressure.answer(id));
            written
        }
    }

    pub fn write<M: Serialize>(
        &self,
        message: &M,
    ) -> impl Future<Output = io::Result<()>> + use<M> {
        let (writer, line) = (self.writer.clone(), serde_json::to_vec(message));
        let held = self.pressure.hold(line.as_ref().map_or(0, Vec::len));
        async move {
            let _held = held;
            let mut line = line?;
            line.push(b'\n');
            let mut writer = writer.lock().await;
            writer.write_all(&line).await?;
            writer.flush().await
        }
    }
}
