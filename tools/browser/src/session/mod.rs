//! One named browser, held for the length of a call.

pub mod attendant;
pub mod cookies;
mod downloads;
mod events;
mod lifecycle;
mod logs;
mod pipe;
mod process;
pub mod setup;
pub mod state;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use library::{Failure, Value, context, json};
use rustix::fs::OFlags;

use self::pipe::{Message, Pipe};
use self::state::{Phase, State, Tab};
use crate::error::{Error, Result};

/// Hosts give up on a call soon after this.
const CALL_TIME: Duration = Duration::from_secs(48);
const REPLY_TIME: Duration = Duration::from_secs(30);
/// How often a wait looks up from the pipe.
const TICK: Duration = Duration::from_millis(25);

const STATE: &str = "state.json";
const PROFILE: &str = "profile";
const LEASE: &str = "lease";

/// The session for commands to Chromium itself. They work whatever the pages are doing.
pub const CHROMIUM: &str = "";

pub struct Browser {
    pub state: State,
    folder: PathBuf,
    /// Absent while Chromium is not running.
    pipe: Option<Pipe>,
    deadline: Instant,
    /// How long Chromium may idle after this call. Looking in between calls renews nothing.
    idle_time: Option<Duration>,
    _lock: File,
}

impl Browser {
    /// Waits for its turn at the browser of this name, which need not be running.
    pub fn claim(name: &str) -> Result<Self> {
        let plain = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
        if !(1..=64).contains(&name.len()) || !name.chars().all(plain) {
            return Err(Error::bad_input("`name` takes up to 64 letters, digits, `-` and `_`."));
        }
        let deadline = Instant::now() + CALL_TIME;
        let folder = sessions_folder()?.join(name);
        fs::create_dir_all(&folder)?;
        while Instant::now() + Duration::from_secs(10) < deadline && !context::is_cancelled() {
            if let Some(browser) = Self::try_claim(&folder, deadline)? {
                return Ok(browser);
            }
            std::thread::sleep(TICK);
        }
        Err(Error::upstream(format!(
            "The browser `{name}` is busy with another call. Try again, or use another `name`."
        )))
    }

    fn try_claim(folder: &Path, deadline: Instant) -> io::Result<Option<Self>> {
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let saved = fs::read(folder.join(STATE)).unwrap_or_default();
        let state = serde_json::from_slice(&saved).unwrap_or_default();
        let pipe = Pipe::open(folder).ok();
        Ok(Some(Self {
            state,
            folder: folder.to_owned(),
            pipe,
            deadline,
            idle_time: None,
            _lock: lock,
        }))
    }

    pub fn save(&self) -> io::Result<()> {
        let draft = self.folder.join("state.new");
        fs::write(&draft, serde_json::to_vec(&self.state)?)?;
        fs::rename(draft, self.folder.join(STATE))
    }

    pub fn is_running(&self) -> bool {
        self.pipe.is_some()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Tells the keeper to end Chromium after this long, unless it hears again.
    fn lease(&self, time: Duration) {
        if let Ok(mut keeper) = pipe::open_fifo(&self.folder.join(LEASE), OFlags::RDWR) {
            let _ = keeper.write_all(format!("{}\n", time.as_secs()).as_bytes());
        }
    }

    /// The current tab. If the last one has closed, a blank one opens.
    pub fn tab(&mut self) -> Result<Tab> {
        match self.state.tab() {
            Some(tab) => Ok(tab.clone()),
            None => self.open_tab(),
        }
    }

    pub fn open_tab(&mut self) -> Result<Tab> {
        let created = self.call(CHROMIUM, "Target.createTarget", json!({"url": "about:blank"}))?;
        let is_new = |tab: &Tab| created["targetId"] == tab.target;
        self.wait_until(REPLY_TIME, |state| state.tabs.iter().any(is_new))?;
        let tab = self.state.tabs.iter_mut().find(|tab| is_new(tab)).ok_or(Error::Silent)?;
        tab.announced = true;
        self.state.current_tab = tab.number;
        let tab = tab.clone();
        // Its blank page must have loaded, or that would pass for the end of the next navigation.
        self.call(&tab.session, "Page.getFrameTree", json!({}))?;
        Ok(tab)
    }

    /// Sends a command whose reply does not matter.
    pub fn send(&mut self, session: &str, method: &str, params: Value) -> Result<u32> {
        let sent = self.pipe.as_mut().and_then(|pipe| pipe.send(session, method, params).ok());
        sent.ok_or_else(|| self.hang_up())
    }

    pub fn call(&mut self, session: &str, method: &str, params: Value) -> Result<Value> {
        self.call_within(REPLY_TIME, session, method, params)
    }

    pub fn call_tab(&mut self, method: &str, params: Value) -> Result<Value> {
        let tab = self.tab()?;
        self.call(&tab.session, method, params)
    }

    pub fn call_within(
        &mut self,
        patience: Duration,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value> {
        let until = self.deadline.min(Instant::now() + patience);
        let id = self.send(session, method, params)?;
        while Instant::now() < until {
            match self.next(TICK)? {
                Some(reply) if reply.id == Some(id) => return outcome(method, reply),
                Some(event) if events::ends(&event, session) => {
                    return Err(Error::Declined("the tab or frame has closed".to_owned()));
                }
                _ => {}
            }
            // Tabs share processes, so a dialog in one may hold up any.
            if session != CHROMIUM && !self.state.dialogs.is_empty() {
                return Err(Error::Dialog);
            }
            let crashed = |tab: &Tab| tab.session == session && tab.phase == Phase::Crashed;
            if self.state.tabs.iter().any(crashed) {
                return Err(Error::upstream("The tab has crashed. Use `refresh` or `go`."));
            }
        }
        Err(Error::Silent)
    }

    /// Whether a page answers at all, as one that is stuck in a script does not.
    pub fn is_responsive(&mut self, session: &str) -> bool {
        let nothing = json!({"expression": "0"});
        self.call_within(Duration::from_secs(5), session, "Runtime.evaluate", nothing).is_ok()
    }

    pub fn stop_script(&mut self, session: &str) -> Result<()> {
        self.send(session, "Runtime.terminateExecution", json!({}))?;
        // With none running, that stops the next, which must not be the page's own.
        self.send(session, "Runtime.evaluate", json!({"expression": "0"})).map(drop)
    }

    /// Follows events until the condition holds, and says whether it did in time.
    pub fn wait_until(
        &mut self,
        patience: Duration,
        condition: impl Fn(&State) -> bool,
    ) -> Result<bool> {
        // The rest is for describing the page.
        let patience = patience.min(self.time_left().saturating_sub(Duration::from_secs(3)));
        let until = Instant::now() + patience;
        while !condition(&self.state) {
            if Instant::now() >= until {
                return Ok(false);
            }
            self.next(TICK)?;
        }
        Ok(true)
    }

    pub fn pause(&mut self, time: Duration) -> Result<()> {
        self.wait_until(time, |_| false).map(drop)
    }

    /// Takes in what has happened since the last call.
    fn catch_up(&mut self) -> Result<()> {
        // A page may log faster than this reads.
        let until = Instant::now() + Duration::from_secs(1);
        while self.next(Duration::ZERO)?.is_some() && Instant::now() < until {}
        Ok(())
    }

    /// The next message. If it is an event, the state already reflects it.
    fn next(&mut self, patience: Duration) -> Result<Option<Message>> {
        if context::is_cancelled() {
            return Err(Error::bad_input("The call was cancelled."));
        }
        let received = self.pipe.as_mut().and_then(|pipe| pipe.receive(patience).ok());
        let message = received.ok_or_else(|| self.hang_up())?;
        if let Some(event) = message.as_ref().filter(|message| message.id.is_none()) {
            for command in events::observe(&mut self.state, event) {
                self.send(command.session, command.method, command.params)?;
            }
        }
        Ok(message)
    }

    fn remove_profile(&mut self) {
        self.state.spare_cookies.clear();
        let _ = fs::remove_dir_all(self.folder.join(PROFILE));
    }

    fn hang_up(&mut self) -> Error {
        self.pipe = None;
        Error::upstream("Chromium has ended, and its pages and cookies with it. `go` starts anew.")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The pipe leaves its unread bytes for the next holder, so it goes before the lock.
        self.pipe = None;
        let _ = self.save();
        if let Some(time) = self.idle_time {
            self.lease(time);
        }
    }
}

fn outcome(method: &str, reply: Message) -> Result<Value> {
    const UNKNOWN_METHOD: i32 = -32601;
    match reply.error {
        None => Ok(reply.result),
        Some(refusal) if refusal.code == UNKNOWN_METHOD => {
            Err(Failure::defect(format!("This Chromium does not know {method}.")).into())
        }
        Some(refusal) => Err(Error::Declined(format!("{} ({method})", refusal.message))),
    }
}

fn scratch() -> PathBuf {
    context::env("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from)
}

/// Whoever can enter it can drive the browsers, and outside a sandbox it lies in a shared place.
fn sessions_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = scratch().join(format!("toolmend-browsers-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(Error::upstream(format!(
            "{} is not a private folder of this user. Remove it, or set TMPDIR.",
            folder.display()
        )));
    }
    Ok(folder)
}
