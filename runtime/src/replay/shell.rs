//! Runs a case's `setup` and `after`. An agent wrote them, so whatever their pack is granted, they
//! reach only the case's workspace and the programs.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use toolmend_core::process::{Command, Exit, Output};
use toolmend_core::text::{one_line, shorten};
use toolmend_sandbox::{Jail, Policy, SandboxMode};

use super::Reach;
use crate::release::Release;
use crate::{Toolbox, launch};

/// For all of `setup`, and again for `after`.
const DEADLINE: Duration = Duration::from_secs(60);

/// The limit on a file's size is 256 MB, in blocks of 512 bytes.
const PRELUDE: &str = r#"umask 022; ulimit -f 524288; exec /bin/sh -c "$1""#;

/// In a file and not in variables, so that a case's own `git config` takes its place.
const GIT_SETTINGS: &str = "[user]\nname = toolmend\nemail = toolmend@localhost\n";

pub struct Shell<'a> {
    pub toolbox: &'a Toolbox,
    pub release: &'a Release,
    pub workspace: &'a Path,
}

/// The sandbox of a pack's cases. The pack's own `"off"` does not count.
pub fn mode(toolbox: &Toolbox, pack: &str) -> SandboxMode {
    Reach::Bare.policy(toolbox, pack).mode
}

/// Gives the programs of a jail a git identity. A file or link that is there already stays.
pub fn give_git_identity(home: &Path) -> std::io::Result<()> {
    std::fs::File::create_new(home.join(".gitconfig"))?.write_all(GIT_SETTINGS.as_bytes())
}

impl Shell<'_> {
    /// The inner error says which line failed. Nothing that they started is left afterwards.
    pub async fn set_up(&self, lines: &[String]) -> Result<Result<(), String>> {
        if lines.is_empty() {
            return Ok(Ok(()));
        }
        let (jail, started, mut done) = (self.jail().await?, Instant::now(), Ok(()));
        for (number, line) in (1..).zip(lines) {
            let output = self.run(&jail, line, DEADLINE.saturating_sub(started.elapsed())).await?;
            if !output.succeeded() {
                done = Err(failure(&format!("line {number} of its `setup`"), line, &output));
                break;
            }
        }
        jail.close().await;
        Ok(done)
    }

    /// What a command prints, whatever its exit status. The inner error says that it did not end.
    pub async fn after(&self, command: &str) -> Result<Result<String, String>> {
        let jail = self.jail().await?;
        let output = self.run(&jail, command, DEADLINE).await?;
        jail.close().await;
        Ok(match output.exit {
            Exit::TimedOut => Err(failure("its `after`", command, &output)),
            _ => Ok(output.stdout),
        })
    }

    async fn jail(&self) -> Result<Jail> {
        let launch = &self.release.launch;
        let policy = Policy {
            mode: mode(self.toolbox, &self.release.pack),
            own_read: [&launch.read[..], &launch.path].concat(),
            own_write: vec![self.workspace.to_owned()],
            changes_metadata: true,
            ..Policy::default()
        };
        let jail = Jail::start(&self.toolbox.surroundings(), &policy).await?;
        give_git_identity(jail.scratch())?;
        Ok(jail)
    }

    async fn run(&self, jail: &Jail, line: &str, deadline: Duration) -> Result<Output> {
        // The shell goes there itself: if a line has locked the folder, the next line fails.
        let script = format!(r#"cd "$2" || exit; {PRELUDE}"#);
        let command = Command::new("/bin/sh")
            .args(["-c", &script, "sh", line])
            .args([self.workspace])
            .env("PATH", launch::search_path(self.toolbox, &self.release.launch.path))
            .env("LANG", "C.UTF-8")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let output = jail.spawn(command)?.output("", deadline, |_| {}).await?;
        if output.exit == Exit::Lost {
            bail!("the sandbox of a case's command ended before the command");
        }
        Ok(output)
    }
}

fn failure(place: &str, command: &str, Output { exit, stdout, stderr }: &Output) -> String {
    let how = match exit {
        Exit::TimedOut => format!("passed the limit of {} s", DEADLINE.as_secs()),
        other => other.to_string(),
    };
    let said = if stderr.trim().is_empty() { stdout } else { stderr };
    let said = one_line(&shorten(said, 600), 700);
    let failure = format!("{place}, {:?}, {how}: {said}", one_line(command, 200));
    failure.trim_end_matches([':', ' ']).to_owned()
}
