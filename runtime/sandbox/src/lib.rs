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
mod kernel;
mod launcher;
#[cfg(target_os = "linux")]
mod linux;
pub mod macos;
mod policy;
mod repository;
mod stamps;
mod supervisor;
mod toolchains;
mod wire;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};

pub use self::child::{Child, Life, each_line};
pub use self::kernel::Kernel;
pub use self::launcher::{executable, run_if_launcher};
pub use self::policy::{
    NETWORK_VARIABLES, Policy, REPOSITORY, Rules, SandboxMode, Surroundings, TOOLCHAINS,
    scratch_root,
};
use self::stamps::Stamps;
pub use self::toolchains::Toolchains;
use self::wire::Readiness;

static NAMESPACES_REFUSED: AtomicBool = AtomicBool::new(false);

/// A confined place to run programs. Dropping it, or the end of this process for any
/// reason, kills all of them and removes the scratch folder.
pub struct Jail {
    control: Mutex<UnixStream>,
    launcher: tokio::process::Child,
    scratch: PathBuf,
    layers: String,
    has_namespaces: bool,
    stamps: Stamps,
}

impl Jail {
    pub async fn start(around: &Surroundings, policy: &Policy) -> Result<Self> {
        loop {
            let namespaces =
                policy.mode == SandboxMode::Auto && !NAMESPACES_REFUSED.load(Ordering::Relaxed);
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
            // Resolving reads dozens of folders, and a server has one thread for its calls.
            let (around, policy) = (around.clone(), policy.clone());
            let greet = move || {
                let rules = policy.resolve(&around, namespaces)?;
                let stamps = Stamps::take(&rules);
                anyhow::Ok((handshake(control, &rules)?, rules.scratch, stamps))
            };
            let ((control, readiness), scratch, stamps) =
                tokio::task::spawn_blocking(greet).await??;
            match readiness {
                Readiness::Ready { layers } => {
                    let (control, has_namespaces) = (Mutex::new(control), namespaces);
                    return Ok(Self { control, launcher, scratch, layers, has_namespaces, stamps });
                }
                Readiness::NoNamespaces(why) => {
                    tracing::debug!("going on without namespaces: {why}");
                    NAMESPACES_REFUSED.store(true, Ordering::Relaxed);
                }
                Readiness::Failed(why) => bail!(Fault::setup(
                    format!("cannot confine tools on this system: {why}"),
                    "To run them unconfined, set \"sandbox\": \"off\"",
                )),
            }
        }
    }

    /// Runs one program in a jail of its own, and returns once nothing of it is left.
    pub async fn run_once(
        around: &Surroundings,
        policy: &Policy,
        command: Command,
        input: &str,
        deadline: Duration,
    ) -> Result<Output> {
        let jail = Self::start(around, policy).await?;
        let output = jail.spawn(command)?.output(input, deadline, |_| {}).await;
        jail.close().await;
        output
    }

    /// The protections in force, in words.
    pub fn layers(&self) -> &str {
        &self.layers
    }

    pub fn has_namespaces(&self) -> bool {
        self.has_namespaces
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Whether a path that was granted by name has been replaced or created, and so is closed.
    pub fn has_lost_a_file(&self) -> bool {
        self.stamps.has_lost_a_file()
    }

    /// Whether a folder that was granted entry by entry may have new ones.
    pub fn has_missed_an_entry(&self) -> bool {
        self.stamps.has_missed_an_entry()
    }

    /// Whether it is known that nothing runs inside.
    pub fn is_empty(&self) -> bool {
        let children = |pid: &str| -> Option<String> {
            let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
            threads.map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect()
        };
        let supervisor = self.launcher.id().and_then(|pid| children(&pid.to_string()));
        supervisor.and_then(|pid| children(pid.trim())).is_some_and(|programs| programs.is_empty())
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
/// It is for tests that a build tool starts itself, inside the build's jail.
pub fn read_only_runner() -> Result<Vec<String>> {
    Ok(vec![std::env::current_exe()?.to_string_lossy().into_owned(), launcher::READ_ONLY.into()])
}
