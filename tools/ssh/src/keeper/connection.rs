//! One authenticated connection. Its master process writes the remote log, and everything else
//! is a channel on it.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use library::{Failure, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

use super::screen::mask;
use crate::remote::{self, Script};
use crate::servers::{Server, cannot_run_ssh};

/// Both are in the session's folder.
const CONTROL_SOCKET: &str = "control";
const ERRORS: &str = "errors";

/// The exit status of `ssh` when it, and not the remote command, has failed.
pub const SSH_FAILED: i32 = 255;

/// These come first, so they override the user's configuration.
const MASTER_OPTIONS: &str = "-T -M -S control -oControlPersist=no -oBatchMode=yes \
    -oConnectTimeout=20 -oServerAliveInterval=15 -oServerAliveCountMax=4 -oLogLevel=ERROR \
    -oClearAllForwardings=yes -oForwardAgent=no -oForwardX11=no -oRemoteCommand=none \
    -oUpdateHostKeys=no -oNoHostAuthenticationForLocalhost=no";

/// The options of a channel. The proxy command keeps `ssh` from dialling when the master is gone.
pub const CHANNEL_OPTIONS: &str = "-F /dev/null -S control -e none -oProxyCommand=false";

/// A channel needs a host's name, and ignores it.
pub const CHANNEL_HOST: &str = "server";

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

/// A server that takes longer over a trifle counts as gone.
pub const REPLY_LIMIT: Duration = Duration::from_secs(15);

pub struct Connection {
    pub server: Server,
    pub home: String,
    pub log_path: String,
    log: Input,
    master: Mutex<Child>,
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self> {
        check_key_file(server)?;
        let _ = fs::remove_file(CONTROL_SOCKET);
        let mut master = File::create(ERRORS)
            .and_then(|errors| {
                Command::new("ssh")
                    .args(MASTER_OPTIONS.split(' '))
                    .args(&server.arguments)
                    .arg(remote::CONNECT.command_line(&[]))
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(errors)
                    .kill_on_drop(true)
                    .spawn()
            })
            .map_err(|error| cannot_run_ssh(&error))?;
        let (log, output) = pipes(&mut master);
        let Ok(Some((home, log_path))) = timeout(CONNECT_LIMIT, greeting(output)).await else {
            let _ = timeout(CLOSE_LIMIT, master.wait()).await;
            return Err(refusal(server, &fs::read_to_string(ERRORS).unwrap_or_default()));
        };
        Ok(Self { server: server.clone(), home, log_path, log, master: Mutex::new(master) })
    }

    /// An `ssh` command that opens a channel. `mode` says whether it has a terminal.
    pub fn channel(&self, mode: &str, command_line: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(CHANNEL_OPTIONS.split(' ')).args([mode, CHANNEL_HOST, command_line]);
        ssh.stdin(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        ssh
    }

    /// Runs a script beside the shell, and returns what it printed.
    pub async fn run(&self, script: &Script, arguments: &[&str]) -> Result<Vec<u8>> {
        // A login shell may print something of its own first.
        const START: &str = "toolmend-output\n";
        let line = format!("echo {}; {}", START.trim_end(), script.command_line(arguments));
        let finished = timeout(REPLY_LIMIT, self.channel("-T", &line).output()).await;
        if let Ok(Ok(output)) = finished
            && output.status.code().is_some_and(|code| code != SSH_FAILED)
            && let Some(at) = output.stdout.windows(START.len()).position(|w| w == START.as_bytes())
        {
            return Ok(output.stdout[at + START.len()..].to_vec());
        }
        Err(Failure::upstream(format!("{} did not answer. Call again.", self.server.alias)))
    }

    pub async fn answers(&self) -> bool {
        let finished = timeout(REPLY_LIMIT, self.channel("-T", "true").output()).await;
        matches!(finished, Ok(Ok(output)) if output.status.success())
    }

    pub fn log(&self, text: &str) {
        self.log.send(self.mask(text));
    }

    pub fn mask(&self, text: &str) -> String {
        mask(text, self.server.sudo_password.as_deref())
    }

    /// Lets the log reach the server first, if it can.
    pub async fn close(&self) {
        self.log.finish();
        let mut master = self.master.lock().await;
        if timeout(CLOSE_LIMIT, master.wait()).await.is_err() {
            let _ = master.kill().await;
        }
    }
}

/// A process's standard input, which takes text without making the writer wait.
#[derive(Clone)]
pub struct Input(mpsc::UnboundedSender<Option<String>>);

impl Input {
    fn new(mut pipe: ChildStdin) -> Self {
        let (sender, mut queue) = mpsc::unbounded_channel::<Option<String>>();
        tokio::spawn(async move {
            while let Some(Some(text)) = queue.recv().await
                && pipe.write_all(text.as_bytes()).await.is_ok()
            {}
        });
        Self(sender)
    }

    /// Text for a process that has ended is dropped. Its end is noticed by its reader.
    pub fn send(&self, text: impl Into<String>) {
        let _ = self.0.send(Some(text.into()));
    }

    fn finish(&self) {
        let _ = self.0.send(None);
    }
}

pub fn pipes(child: &mut Child) -> (Input, ChildStdout) {
    let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    (Input::new(input), output)
}

/// The home folder and the log's path, which `connect.sh` prints.
async fn greeting(output: ChildStdout) -> Option<(String, String)> {
    let mut lines = BufReader::new(output).split(b'\n');
    let mut next = async || {
        let line = lines.next_segment().await.ok()??;
        Some(String::from_utf8_lossy(&line).into_owned())
    };
    while next().await? != "toolmend-connected" {}
    Some((next().await?, next().await?))
}

/// `ssh` would only say that the server denied permission.
fn check_key_file(server: &Server) -> Result<()> {
    let Some(file) = &server.key_file else { return Ok(()) };
    File::open(file).map(drop).map_err(|error| {
        Failure::upstream(format!(
            "Cannot read the key of {}, {}: {error}. Check `key_file`, and name the file in this \
             pack's `read` grant.",
            server.alias,
            file.display()
        ))
    })
}

fn refusal(server: &Server, errors: &str) -> Failure {
    let advice = if errors.contains("IDENTIFICATION HAS CHANGED") {
        "Refused: its host key has changed, so this may be another machine. Tell the user, who can \
         check the new key and remove the old one."
    } else if errors.contains("Host key verification failed") {
        "Its host key is not known. The user can accept it by connecting once with ssh."
    } else if errors.contains("Permission denied (") {
        "Check `user` and `key_file`. A key with a passphrase needs ssh-agent, and \
         \"SSH_AUTH_SOCK\" in this pack's `env` grant."
    } else {
        "Check that it is up and gives this user a shell, and that this pack has the `network` grant."
    };
    // The warning about a changed key is framed in these.
    let said: Vec<_> = errors.lines().filter(|line| !line.starts_with('@')).collect();
    let Server { alias, address, .. } = server;
    let message = format!("Cannot connect to {alias} ({address}). {advice}\n{}", said.join("\n"));
    Failure::upstream(message.trim_end())
}
