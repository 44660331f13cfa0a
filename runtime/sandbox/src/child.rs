//! toolmend's ends of a program that runs in a jail.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use toolmend_core::process::{Exit, Output};

/// What is kept of each end of a stream, and of any one line.
const KEPT_BYTES: usize = 1 << 20;

pub struct Child {
    pub stdin: Sender,
    pub stdout: Receiver,
    pub stderr: Receiver,
    pub life: Life,
}

/// Dropping this sends the program's process group SIGTERM, and a moment later SIGKILL.
pub struct Life(UnixStream);

impl Life {
    pub async fn ended(mut self) -> Exit {
        let mut report = Vec::new();
        let _ = (&mut self.0).take(4096).read_to_end(&mut report).await;
        serde_json::from_slice(&report).unwrap_or(Exit::Lost)
    }
}

impl Child {
    /// A child, and the far ends of its input, output, errors and status.
    pub(super) fn pipes() -> std::io::Result<(Self, [OwnedFd; 4])> {
        let (far_in, stdin) = std::io::pipe()?;
        let (stdout, far_out) = std::io::pipe()?;
        let (stderr, far_err) = std::io::pipe()?;
        let (status, far_status) = std::os::unix::net::UnixStream::pair()?;
        status.set_nonblocking(true)?;
        let child = Self {
            stdin: Sender::from_owned_fd(stdin.into())?,
            stdout: Receiver::from_owned_fd(stdout.into())?,
            stderr: Receiver::from_owned_fd(stderr.into())?,
            life: Life(UnixStream::from_std(status)?),
        };
        Ok((child, [far_in.into(), far_out.into(), far_err.into(), far_status.into()]))
    }

    /// Feeds the program and collects what it prints, telling `on_line` each line of stdout.
    pub async fn output(
        self,
        input: &str,
        deadline: Duration,
        mut on_line: impl FnMut(&str) + Send,
    ) -> Result<Output> {
        let Self { mut stdin, stdout, stderr, life } = self;
        let (mut out, mut err) = (Capture::default(), Capture::default());
        let exit = {
            let mut streams = std::pin::pin!(async {
                // A program may end without reading its input.
                let feed = async move { stdin.write_all(input.as_bytes()).await.is_ok() };
                let read_out = each_line(stdout, |line| {
                    on_line(line);
                    out.push(line);
                });
                tokio::join!(feed, read_out, each_line(stderr, |line| err.push(line)));
            });
            let mut ended = std::pin::pin!(tokio::time::timeout(deadline, life.ended()));
            tokio::select! {
                () = &mut streams => ended.await,
                exit = &mut ended => {
                    // A grandchild may hold the pipes open for ever.
                    let _ = tokio::time::timeout(Duration::from_millis(500), streams).await;
                    exit
                }
            }
        };
        match exit.unwrap_or(Exit::TimedOut) {
            Exit::NotStarted(why) => bail!("{why}"),
            exit => Ok(Output { exit, stdout: out.finish(), stderr: err.finish() }),
        }
    }
}

/// Reads a pipe to its end in bounded memory: a very long line arrives in pieces.
pub async fn each_line(pipe: Receiver, mut on_line: impl FnMut(&str)) {
    let mut reader = BufReader::new(pipe);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut reader).take(KEPT_BYTES as u64).read_until(b'\n', &mut line).await {
        on_line(&String::from_utf8_lossy(&line));
        line.clear();
    }
}

/// The head and tail of a stream.
#[derive(Default)]
struct Capture {
    head: String,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    fn push(&mut self, line: &str) {
        if self.head.len() < KEPT_BYTES {
            return self.head.push_str(line);
        }
        self.tail.extend(line.as_bytes());
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.dropped += self.tail.drain(..excess).len();
    }

    fn finish(mut self) -> String {
        if self.dropped > 0 {
            self.head += &format!("\n[{} bytes left out]\n", self.dropped);
        }
        self.head + &String::from_utf8_lossy(self.tail.make_contiguous())
    }
}
