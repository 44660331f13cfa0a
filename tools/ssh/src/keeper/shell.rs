//! An interactive shell on a remote terminal, and this side of the protocol in `prompt.sh`.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use library::{Failure, Result};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdout};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Connection, Input, REPLY_LIMIT, SSH_FAILED, pipes};
use super::excerpt::Excerpt;
use super::screen::Screen;
use crate::remote;
use crate::servers::cannot_run_ssh;

/// How long a command has to end after Ctrl-C, and again after SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// A runaway command must not fill the server's disk.
const LOGGED_BYTES_PER_COMMAND: usize = 16 << 20;

pub enum Phase {
    Opening,
    Idle,
    /// The shell has been asked to listen. Until it does, this command has certainly not run.
    Offering(String),
    Sent,
    Running,
    Exited(i32),
    Disconnected,
}

pub struct State {
    pub phase: Phase,
    pub screen: Screen,
    /// What no call has reported yet.
    pub output: Excerpt,
    pub status: i32,
    pub folder: String,
    pub terminal: String,
    pid: String,
    /// When something was last printed or typed.
    pub last_activity: Instant,
    /// Whether the program has printed anything since it was last typed to.
    pub has_spoken: bool,
    /// The start of the silence that the caller was last told might be a question.
    pub reported_silence: Option<Instant>,
    /// Whether a command has started whose end no call has reported.
    pub owes_result: bool,
    /// Whether the caller was told that the shell ended, before it wrote its next command.
    pub end_is_known: bool,
    /// The process id of the last sudo that was given the password.
    pub answered_sudo: Option<u32>,
    logged_bytes: usize,
}

impl State {
    pub fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Offering(_) | Phase::Sent | Phase::Running)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Exited(_) | Phase::Disconnected)
    }
}

pub struct Shell {
    pub connection: Arc<Connection>,
    token: String,
    keyboard: Input,
    state: watch::Sender<State>,
    hangup: CancellationToken,
    _hang_up_on_drop: DropGuard,
}

impl Shell {
    pub async fn open(connection: Arc<Connection>) -> Result<Self> {
        let mut ssh = connection.channel("-tt", &remote::LOGIN.command_line(&[]));
        ssh.env("TERM", "dumb").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut ssh = ssh.spawn().map_err(|error| cannot_run_ssh(&error))?;
        let (keyboard, output) = pipes(&mut ssh);
        let token = format!("toolmend{:016x}", fastrand::u64(..));
        keyboard.send(remote::prompt_setup(&token));

        let state = watch::Sender::new(State {
            phase: Phase::Opening,
            screen: Screen::hiding(connection.server.sudo_password.as_deref()),
            output: Excerpt::default(),
            status: 0,
            folder: String::new(),
            terminal: String::new(),
            pid: String::new(),
            last_activity: Instant::now(),
            has_spoken: false,
            reported_silence: None,
            owes_result: false,
            end_is_known: false,
            answered_sudo: None,
            logged_bytes: 0,
        });
        let hangup = CancellationToken::new();
        let reader = Reader {
            connection: connection.clone(),
            token: token.clone(),
            keyboard: keyboard.clone(),
        };
        tokio::spawn(reader.run(ssh, output, state.clone(), hangup.clone()));
        let _hang_up_on_drop = hangup.clone().drop_guard();
        let shell = Self { connection, token, keyboard, state, hangup, _hang_up_on_drop };

        shell.reaches(REPLY_LIMIT, |state| !matches!(state.phase, Phase::Opening)).await;
        if !matches!(shell.look().phase, Phase::Idle) {
            return Err(Failure::upstream(format!(
                "{} accepted the login but gave no shell. It must allow a terminal and several \
                 sessions on a connection, and the user's profile must not ask questions.",
                shell.connection.server.alias
            )));
        }
        Ok(shell)
    }

    pub fn look(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub fn change<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.state.send_modify(|state| result = change(state));
        result
    }

    pub fn is_on(&self, connection: &Arc<Connection>) -> bool {
        Arc::ptr_eq(&self.connection, connection)
    }

    pub fn describe(&self) -> String {
        match &*self.look() {
            state if state.has_ended() => "not open".to_owned(),
            state if state.is_busy() => "running a command".to_owned(),
            state => format!("idle in {}", self.connection.mask(&state.folder)),
        }
    }

    /// Starts a command in an idle shell. False means that the shell is gone and never saw it.
    pub async fn start(&self, command: &str, logged_as: &str) -> bool {
        self.connection.log(&format!("$ {logged_as}\n"));
        self.change(|state| state.phase = Phase::Offering(remote::typed_command(command)));
        self.keyboard.send(format!("\n{}\n", self.token));
        let settled = |state: &State| !matches!(state.phase, Phase::Offering(_) | Phase::Sent);
        if !self.reaches(REPLY_LIMIT, settled).await && !self.look().owes_result {
            self.hang_up().await;
            self.connection.close().await;
        }
        self.look().owes_result
    }

    /// Runs a short command of the tool's own, and says whether it succeeded.
    pub async fn run_quietly(&self, command: &str) -> bool {
        let finished = self.start(command, command).await
            && self.finishes_by(Instant::now() + REPLY_LIMIT).await;
        self.change(|state| {
            state.output = Excerpt::default();
            state.owes_result = !finished;
            finished && state.status == 0
        })
    }

    pub fn type_keys(&self, keys: String) {
        self.keyboard.send(keys);
        self.change(|state| {
            state.last_activity = Instant::now();
            state.has_spoken = false;
        });
    }

    /// Ctrl-C, then SIGKILL, and as a last resort the end of the shell.
    pub async fn interrupt(&self) {
        if !self.look().is_busy() {
            return;
        }
        self.type_keys("\x03".to_owned());
        if self.finishes_by(Instant::now() + GRACE).await {
            return;
        }
        let pid = self.look().pid.clone();
        let _ = timeout(GRACE, self.connection.run(&remote::KILL_FOREGROUND, &[&pid])).await;
        if !self.finishes_by(Instant::now() + GRACE).await {
            self.hang_up().await;
        }
    }

    pub async fn hang_up(&self) {
        self.hangup.cancel();
        self.reaches(GRACE, State::has_ended).await;
    }

    pub async fn finishes_by(&self, deadline: Instant) -> bool {
        let mut state = self.state.subscribe();
        timeout_at(deadline, state.wait_for(|state| !state.is_busy())).await.is_ok()
    }

    async fn reaches(&self, limit: Duration, condition: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.subscribe();
        timeout(limit, state.wait_for(condition)).await.is_ok()
    }
}

/// Reads the terminal whether or not a call is waiting, so that a command never blocks on output.
struct Reader {
    connection: Arc<Connection>,
    token: String,
    keyboard: Input,
}

impl Reader {
    async fn run(
        self,
        mut ssh: Child,
        mut output: ChildStdout,
        state: watch::Sender<State>,
        hangup: CancellationToken,
    ) {
        let read_to_end = async {
            let mut buffer = vec![0; 32 << 10];
            while let Ok(length @ 1..) = output.read(&mut buffer).await {
                state.send_modify(|state| self.receive(state, &buffer[..length]));
                // A flood of output must leave time for calls.
                tokio::task::yield_now().await;
            }
            ssh.wait().await.ok()?.code()
        };
        let status = hangup.run_until_cancelled(read_to_end).await.flatten();
        let _ = ssh.kill().await;
        state.send_modify(|state| {
            state.screen.finish_line();
            self.collect(state);
            let status = status.filter(|&status| status != SSH_FAILED);
            state.phase = status.map_or(Phase::Disconnected, Phase::Exited);
        });
    }

    fn receive(&self, state: &mut State, bytes: &[u8]) {
        for &byte in bytes {
            if let Some(message) = state.screen.feed(byte)
                && let Some(message) = message.strip_prefix(&self.token)
            {
                self.obey(state, message);
            }
        }
        self.collect(state);
        state.last_activity = Instant::now();
        state.has_spoken = true;
    }

    fn obey(&self, state: &mut State, message: &str) {
        let fields: Vec<_> = message.split(';').skip(1).collect();
        match (&state.phase, &fields[..]) {
            (Phase::Opening, ["terminal", pid, terminal]) => {
                (state.pid, state.terminal) = (pid.to_string(), terminal.to_string());
            }
            (Phase::Offering(line), ["listening"]) => {
                self.keyboard.send(line);
                state.phase = Phase::Sent;
                state.owes_result = true;
                state.logged_bytes = 0;
            }
            (Phase::Sent, ["running"]) => state.phase = Phase::Running,
            (Phase::Opening | Phase::Sent | Phase::Running, ["idle", status, folder]) => {
                state.screen.finish_line();
                self.collect(state);
                if state.is_busy() {
                    self.connection.log(&format!("[exit status {status}]\n"));
                }
                state.phase = Phase::Idle;
                state.status = status.parse().unwrap_or(-1);
                state.folder =
                    String::from_utf8_lossy(&hex::decode(folder).unwrap_or_default()).into();
            }
            _ => {}
        }
    }

    fn collect(&self, state: &mut State) {
        let text = state.screen.take_finished();
        // While the shell opens, the terminal echoes `prompt.sh`.
        if text.is_empty() || matches!(state.phase, Phase::Opening) {
            return;
        }
        state.output.push(&text);
        if state.logged_bytes < LOGGED_BYTES_PER_COMMAND {
            state.logged_bytes += text.len();
            self.connection.log(&text);
            if state.logged_bytes >= LOGGED_BYTES_PER_COMMAND {
                self.connection.log("[The rest of this command's output is not logged.]\n");
            }
        }
    }
}
