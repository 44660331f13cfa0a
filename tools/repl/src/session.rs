//! Finds or starts a session's keeper, and talks to it.
//!
//! A call is a folder with a request in it. The worker writes that folder's name to the keeper's
//! FIFO and waits for a reply to appear beside the request. A Unix socket would be simpler, but
//! its grant would open every socket on the system to the code that a session runs.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use library::{Answer, Failure, Kind, Result, context};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::folders::{self, unusable};
use crate::interpreter;
use crate::request::{Action, Request};
use crate::sources::RESIDENT_VERSION;

const MAX_NAME_BYTES: usize = 64;
/// How long past its own deadline a keeper may take to reply.
const SLACK: Duration = Duration::from_secs(5);
/// In a session's folder: the [`RESIDENT_VERSION`] that it started with.
const STARTED_WITH: &str = "started-with";
const NOT_RENEWABLE: &str = "[This session was started by another release of the tool, and keeps \
    that code. To get the current code, save what you need and `close` it.]";

pub struct Session {
    folder: PathBuf,
    /// Exists from start to `close`, even across restarts, so a lost session can be admitted.
    open_mark: PathBuf,
}

/// A connection to a living keeper.
pub struct Keeper {
    folder: PathBuf,
    doorbell: File,
}

#[derive(Serialize)]
struct Posted<'a> {
    #[serde(flatten)]
    request: &'a Request,
    is_renewable: bool,
}

#[derive(Deserialize)]
struct Reply {
    text: String,
    /// PNG, in base64.
    images: Vec<String>,
    failure: Option<Kind>,
}

impl Session {
    pub fn named(name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Failure::bad_input(format!(
                "Give a `name` of 1 to {MAX_NAME_BYTES} bytes, or leave it out."
            )));
        }
        // Servers for different workspaces share the pack's lasting folder.
        let mut place = DefaultHasher::new();
        workspace()?.hash(&mut place);
        let key = format!("{}-{:x}", utf8_percent_encode(name, NON_ALPHANUMERIC), place.finish());
        Ok(Self {
            folder: folders::scratch("sessions")?.join(&key),
            open_mark: folders::lasting("open")?.join(key),
        })
    }

    /// Opening a FIFO without blocking succeeds only while something reads it.
    pub fn connect(&self) -> Option<Keeper> {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let doorbell = rustix::fs::open(self.folder.join("doorbell"), flags, Mode::empty()).ok()?;
        Some(Keeper { folder: self.folder.clone(), doorbell: doorbell.into() })
    }

    pub fn connect_or_start(&self, request: &Request) -> Result<Keeper> {
        fs::create_dir_all(&self.folder).map_err(unusable(&self.folder))?;
        let _lock = folders::lock(&self.folder)?;
        if let Some(keeper) = self.connect() {
            return Ok(keeper);
        }
        let venv = match &request.venv {
            Some(venv) => interpreter::check_venv(venv).map(|()| venv.clone())?,
            None => interpreter::own_venv()?,
        };
        fs::write(self.folder.join(STARTED_WITH), &*RESIDENT_VERSION)
            .map_err(unusable(&self.folder))?;
        // It returns once it has opened the FIFO and detached.
        interpreter::run(&mut self.keeper_command(&venv, &request.sources)?)
            .map_err(|problem| Failure::defect(format!("The session did not start: {problem}")))?;
        File::create(&self.open_mark).map_err(unusable(&self.open_mark))?;
        self.connect().ok_or_else(|| keeper_died(&self.folder))
    }

    /// Makes the next session of this name a new one, with no loss to report.
    pub fn forget(&self) {
        let _ = fs::remove_file(&self.open_mark);
    }

    fn keeper_command(&self, venv: &Path, sources: &Path) -> Result<Command> {
        let path = context::env("PATH").unwrap_or_default();
        let mut command = Command::new(interpreter::python_in(venv));
        command
            .args(["-m", "toolmend_repl.keeper"])
            .args([&self.folder, &workspace()?, venv])
            .args(self.open_mark.exists().then_some("--after-loss"))
            // Not the workspace, where a `queue.py` would replace the standard one.
            .current_dir(sources)
            .env("PATH", format!("{}:{path}", venv.join("bin").display()))
            .env("VIRTUAL_ENV", venv)
            .env("PYTHONPATH", sources)
            .env("TOOLMEND_OPTIONS", context::env("TOOLMEND_OPTIONS").unwrap_or_default());
        Ok(command)
    }
}

impl Keeper {
    pub fn ask(&self, request: &Request) -> Result<Answer> {
        let is_renewable = fs::read_to_string(self.folder.join(STARTED_WITH))
            .is_ok_and(|version| version == *RESIDENT_VERSION);
        let (call, _presence) =
            self.post(&Posted { request, is_renewable }).map_err(unusable(&self.folder))?;
        let patience = Duration::from_secs(request.options.wait_seconds.into()) + SLACK;
        let mut reply: Reply = serde_json::from_slice(&self.await_reply(call.path(), patience)?)
            .map_err(|error| Failure::defect(format!("The session's reply is wrong: {error}")))?;
        if !is_renewable && !matches!(request.action, Action::Close) {
            reply.text += &format!("\n{NOT_RENEWABLE}");
        }
        match reply.failure {
            Some(Kind::BadInput) => Err(Failure::bad_input(reply.text)),
            Some(Kind::Upstream) => Err(Failure::upstream(reply.text)),
            Some(Kind::Defect) => Err(Failure::defect(reply.text)),
            None => Ok(reply.images.into_iter().fold(reply.text.into(), |answer: Answer, png| {
                answer.with_image(png, "image/png")
            })),
        }
    }

    /// The request stays locked while its caller waits, which is how the keeper sees one leave.
    fn post(&self, request: &Posted) -> io::Result<(TempDir, File)> {
        let call = TempDir::with_prefix_in("call-", &self.folder)?;
        let mut file = File::create(call.path().join("request"))?;
        file.write_all(&serde_json::to_vec(request)?)?;
        file.lock()?;
        self.ring(&call.path().file_name().unwrap_or_default().to_string_lossy());
        Ok((call, file))
    }

    /// Whether the keeper is still there. It ignores an empty line.
    fn ring(&self, call: &str) -> bool {
        let written = (&self.doorbell).write_all(format!("{call}\n").as_bytes());
        !written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn await_reply(&self, call: &Path, patience: Duration) -> Result<Vec<u8>> {
        let started = Instant::now();
        while started.elapsed() < patience && !context::is_cancelled() {
            // Looking less often as time passes delays no answer by more than a tenth.
            let pause = started.elapsed() / 10;
            thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(50)));
            // Asked first: on `close`, the keeper replies and then exits.
            let is_alive = self.ring("");
            match fs::read(call.join("reply")) {
                Ok(reply) => return Ok(reply),
                Err(_) if is_alive => {}
                Err(_) => return Err(keeper_died(&self.folder)),
            }
        }
        Err(Failure::upstream("The session does not answer. Try again, or use another `name`."))
    }
}

fn keeper_died(folder: &Path) -> Failure {
    let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
    let advice = "Its variables are gone; the next call starts a new one.";
    Failure::upstream(format!("The session has ended. {advice}\n{log}").trim_end())
}

fn workspace() -> Result<PathBuf> {
    let folder = context::workspace();
    folder.canonicalize().map_err(unusable(&folder))
}
