//! CDP over two FIFOs, which unlike a debugging port only this user can open.
//!
//! Chromium holds both ends of each. So it never sees a worker leave, and what it says meanwhile
//! waits for the next one.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use library::{Value, json};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use serde::Deserialize;

pub const COMMANDS: &str = "commands";
pub const MESSAGES: &str = "messages";
/// What one holder of the pipe took from it and did not get to.
pub const UNREAD: &str = "unread";

/// The reply to the command `id`, or else an event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub id: Option<u32>,
    pub result: Value,
    pub error: Option<Refusal>,
    pub method: String,
    pub params: Value,
    pub session_id: String,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub code: i32,
    pub message: String,
}

pub struct Pipe {
    commands: File,
    messages: File,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no terminator.
    scanned: usize,
    unread_file: PathBuf,
    last_id: u32,
}

impl Pipe {
    /// Fails if no browser is listening.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut commands = open_fifo(&folder.join(COMMANDS), OFlags::WRONLY)?;
        rustix::fs::fcntl_setfl(&commands, OFlags::empty())?;
        let messages = open_fifo(&folder.join(MESSAGES), OFlags::RDONLY)?;
        // Ends any command that a killed worker left half written.
        commands.write_all(b"\0")?;
        let unread_file = folder.join(UNREAD);
        let unread = fs::read(&unread_file).unwrap_or_default();
        let _ = fs::remove_file(&unread_file);
        // A late reply to an earlier holder must not pass for one of ours.
        let last_id = fastrand::u32(..1 << 30);
        Ok(Self { commands, messages, unread, scanned: 0, unread_file, last_id })
    }

    /// Sends a command to a session, or with an empty one to the browser, and returns its id.
    pub fn send(&mut self, session: &str, method: &str, params: Value) -> io::Result<u32> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if !session.is_empty() {
            command["sessionId"] = session.into();
        }
        self.commands.write_all(format!("{command}\0").as_bytes())?;
        Ok(self.last_id)
    }

    /// The next message, unless the pipe stays silent for `patience`. Fails if the browser ended.
    pub fn receive(&mut self, patience: Duration) -> io::Result<Option<Message>> {
        loop {
            if let Some(end) = self.unread[self.scanned..].iter().position(|&byte| byte == 0) {
                let rest = self.unread.split_off(self.scanned + end + 1);
                let bytes = std::mem::replace(&mut self.unread, rest);
                self.scanned = 0;
                return Ok(Some(parse(&bytes[..bytes.len() - 1])));
            }
            self.scanned = self.unread.len();
            await_input(&self.messages, patience);
            let mut chunk = [0; 1 << 16];
            match self.messages.read(&mut chunk) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.unread.extend_from_slice(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        if !self.unread.is_empty() {
            let _ = fs::write(&self.unread_file, &self.unread);
        }
    }
}

/// Waits until the browser says something or ends, and takes nothing from the pipe.
pub fn has_news(folder: &Path, patience: Duration) -> bool {
    let listening = open_fifo(&folder.join(COMMANDS), OFlags::WRONLY);
    match listening.and_then(|_| open_fifo(&folder.join(MESSAGES), OFlags::RDONLY)) {
        Ok(messages) => folder.join(UNREAD).exists() || await_input(&messages, patience),
        Err(_) => true,
    }
}

/// Never waits for the other end. Opening one for writing fails if nothing reads it.
pub fn open_fifo(path: &Path, access: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn await_input(fifo: &File, patience: Duration) -> bool {
    let patience = Timespec::try_from(patience).unwrap_or_default();
    rustix::event::poll(&mut [PollFd::new(fifo, PollFlags::IN)], Some(&patience)) == Ok(1)
}

/// The tail of a message whose reader was killed becomes an event that means nothing.
fn parse(bytes: &[u8]) -> Message {
    serde_json::from_slice(bytes)
        .or_else(|_| serde_json::from_str(&without_surrogates(&String::from_utf8_lossy(bytes))))
        .unwrap_or_default()
}

/// JavaScript strings may hold half of a surrogate pair, and Rust's may not.
fn without_surrogates(json: &str) -> String {
    let mut pieces = json.split("\\ud");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |json, piece| match piece.get(3..) {
        Some(rest) if piece >= "8" => json + "\\ufffd" + rest,
        _ => json + "\\ud" + piece,
    })
}
