//! A worker's process: whether it has ended, and what it printed last.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolmend_core::process::{Command, Exit};
use toolmend_core::text::one_line;
use toolmend_sandbox::{Jail, each_line};

use super::calls::Calls;
use super::pipes::Pipes;
use super::{StartFailure, lock};
use crate::logs::Log;

/// Enough for an error's message and the stack below it.
const KEPT_LINES: usize = 30;

/// A process closes its output a moment before it has ended.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Process {
    exit: watch::Receiver<Option<Exit>>,
    output: Tail,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
    pub jail: Arc<Jail>,
}

/// The last lines of a process's stderr, and of what is not MCP on its stdout.
#[derive(Clone, Default)]
pub struct Tail {
    lines: Arc<Mutex<VecDeque<String>>>,
    log: Option<Log>,
}

impl Tail {
    pub fn push(&self, line: &str) {
        self.log.iter().for_each(|log| log.push(line));
        let mut lines = lock(&self.lines);
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(one_line(line, 2000));
    }

    pub fn text(&self) -> String {
        lock(&self.lines).make_contiguous().join("\n")
    }
}

impl Process {
    pub fn start(
        jail: Arc<Jail>,
        command: Command,
        log: Option<Log>,
    ) -> Result<(Self, Pipes<Receiver>), StartFailure> {
        let child = jail.spawn(command).map_err(|error| StartFailure::Machine(error.into()))?;
        let stop = CancellationToken::new();
        let (report, exit) = watch::channel(None);
        let output = Tail { log: log.clone(), ..Tail::default() };
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let exit = child.life.ended().await;
            log.iter().for_each(|log| log.remark(&format!("it {exit}")));
            report.send_replace(Some(exit));
        }));
        let stderr = output.clone();
        tokio::spawn(each_line(child.stderr, move |line| stderr.push(line)));
        let pipes = Pipes::new(child.stdout, Calls::new(child.stdin), output.clone());
        Ok((
            Self { exit, output, stop: stop.clone(), _stop_on_drop: stop.drop_guard(), jail },
            pipes,
        ))
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit.borrow().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.exit.borrow().is_some()
    }

    pub async fn ended(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await;
        ended.ok().and_then(|exit| exit.clone()).unwrap_or(Exit::Lost)
    }

    pub async fn ended_soon(&self) -> Option<Exit> {
        tokio::time::timeout(EXIT_PATIENCE, self.ended()).await.ok()
    }

    pub async fn last_words(&self) -> String {
        // Its final lines may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(20)).await;
        match self.output.text() {
            text if text.is_empty() => text,
            text => format!("\nIts last output:\n{text}"),
        }
    }

    /// Its exit status tells whose fault a failed start is.
    pub async fn failure(&self, error: anyhow::Error) -> StartFailure {
        let exit = self.ended_soon().await;
        StartFailure::new(format!("{error:#}{}", self.last_words().await), exit.as_ref())
    }
}
