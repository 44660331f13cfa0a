//! The one way to start a process.
//!
//! ```text
//! toolmend ── launcher ── supervisor ── programs
//!             outside     └─ confined ──────────
//! ```
//!
//! The launcher outlives toolmend just long enough to kill everything below it. The
//! supervisor starts programs on request, so a pack's sessions outlast any one worker.

mod child;
mod launcher;
#[cfg(target_os = "linux")]
mod linux;
pub mod macos;
mod policy;
mod supervisor;
mod wire;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

pub(crate) use self::child::each_line;
pub use self::child::{Child, Exit, Life, Output};
pub use self::launcher::run_if_launcher;
pub use self::policy::{NETWORK_VARIABLES, Policy, Rules};
use self::wire::Readiness;
use crate::Toolbox;
use crate::settings::SandboxMode;

static NAMESPACES_REFUSED: AtomicBool = AtomicBool::new(false);

/// A program to start. It gets exactly this environment, with `HOME` and `TMPDIR`
/// defaulting to the jail's scratch folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The scratch folder if not given.
    pub cwd: Option<PathBuf>,
}

impl Command {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_string_lossy().into_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
        self
    }

    pub fn envs(mut self, variables: BTreeMap<String, String>) -> Self {
        self.env.extend(variables);
        self
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }
}

/// A confined place to run programs. Dropping it, or the end of this process for any
/// reason, kills all of them and removes the scratch folder.
pub struct Jail {
    control: Mutex<UnixStream>,
    launcher: tokio::process::Child,
    scratch: PathBuf,
    layers: String,
}

impl Jail {
    pub async fn start(toolbox: &Toolbox, policy: &Policy) -> Result<Self> {
        loop {
            let namespaces =
                policy.mode == SandboxMode::Auto && !NAMESPACES_REFUSED.load(Ordering::Relaxed);
            let rules = policy.resolve(toolbox, namespaces)?;
            let scratch = rules.scratch.clone();
            let (control, far_end) = UnixStream::pair()?;
            let launcher = tokio::process::Command::new(launcher::executable()?)
                .arg0("toolmend-sandbox")
                .arg(launcher::LAUNCH)
                .env_clear()
                .current_dir("/")
                .stdin(OwnedFd::from(far_end))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .context("cannot start the sandbox")?;
            let (control, readiness) =
                tokio::task::spawn_blocking(move || handshake(control, &rules)).await??;
            match readiness {
                Readiness::Ready { layers } => {
                    return Ok(Self { control: Mutex::new(control), launcher, scratch, layers });
                }
                Readiness::NoNamespaces(why) => {
                    tracing::debug!("going on without namespaces: {why}");
                    NAMESPACES_REFUSED.store(true, Ordering::Relaxed);
                }
                Readiness::Failed(why) => bail!(
                    "cannot confine tools on this system: {why}. \
                     To run them unconfined, set \"sandbox\": \"off\""
                ),
            }
        }
    }

    /// Runs one program in a jail of its own, and returns once nothing of it is left.
    pub async fn run_once(
        toolbox: &Toolbox,
        policy: &Policy,
        command: Command,
        input: &str,
        deadline: Duration,
    ) -> Result<Output> {
        let jail = Self::start(toolbox, policy).await?;
        let output = jail.spawn(command)?.output(input, deadline, |_| {}).await;
        jail.close().await;
        output
    }

    /// The protections in force, in words.
    pub fn layers(&self) -> &str {
        &self.layers
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// False once the supervisor has gone.
    pub fn is_alive(&self) -> bool {
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hangup = [PollFd::new(&*control, PollFlags::HUP)];
        rustix::event::poll(&mut hangup, Some(&Default::default())) == Ok(0)
    }

    pub fn spawn(&self, mut command: Command) -> Result<Child> {
        for name in ["HOME", "TMPDIR"] {
            command.env.entry(name.into()).or_insert(self.scratch.to_string_lossy().into_owned());
        }
        command.cwd.get_or_insert_with(|| self.scratch.clone());
        let (child, far_ends) = Child::pipes()?;
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(&control, &command, &far_ends.each_ref().map(AsFd::as_fd))
            .context("the sandbox has ended")?;
        Ok(child)
    }

    /// Kills everything inside and waits until it is gone.
    pub async fn close(mut self) {
        drop(self.control);
        let _ = self.launcher.wait().await;
    }
}

fn handshake(control: UnixStream, rules: &Rules) -> Result<(UnixStream, Readiness)> {
    const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
    control.set_read_timeout(PATIENCE)?;
    control.set_write_timeout(PATIENCE)?;
    wire::send(&control, rules, &[])?;
    let (readiness, _) = wire::receive(&control).context("the sandbox did not start")?;
    Ok((control, readiness))
}

/// A command prefix that drops a program's right to write anywhere but the scratch folder.
/// It is for programs that cargo starts itself inside the build's jail: doctests.
pub fn read_only_runner() -> Result<Vec<String>> {
    Ok(vec![std::env::current_exe()?.to_string_lossy().into_owned(), launcher::READ_ONLY.into()])
}
