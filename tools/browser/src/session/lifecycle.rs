//! A browser's life, from its start to its end.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use library::{context, json};

use super::pipe::Pipe;
use super::state::{State, Window};
use super::{Browser, CALL_TIME, CHROMIUM, PROFILE, TICK, attendant, process};
use crate::error::{Error, Result};
use crate::options::Options;

impl Browser {
    /// Picks up where the last call left off, or says why that cannot be.
    pub fn resume(&mut self, options: &Options) -> Result<()> {
        let idle_time = Duration::from_secs(options.idle_seconds.get().into());
        self.idle_time = Some(idle_time);
        self.lease(CALL_TIME + idle_time);
        match self.catch_up() {
            Err(_) if !self.is_running() => {
                Err(Error::bad_input(format!("{} Start one with `go`.", self.absence())))
            }
            caught_up => caught_up,
        }
    }

    pub fn resume_or_start(&mut self, options: &Options) -> Result<()> {
        let resumed = self.resume(options);
        if self.is_running() {
            return resumed;
        }
        let loss = self.state.started.then(|| self.absence());
        self.start(options)?;
        if let Some(loss) = loss {
            self.state.note(format!("{loss} This is a new one."));
        }
        Ok(())
    }

    fn absence(&self) -> String {
        let name = self.folder.file_name().unwrap_or_default().display();
        if self.state.started {
            format!("The browser `{name}` idled too long or crashed, and its state is gone.")
        } else {
            format!("No browser named `{name}` is open.")
        }
    }

    /// Starts a hidden browser with a new profile.
    fn start(&mut self, options: &Options) -> Result<()> {
        self.close();
        if let Some(template) = &options.profile {
            let template = context::workspace().join(template);
            copy_profile(&template, &self.folder.join(PROFILE)).map_err(|error| {
                Error::upstream(format!(
                    "Cannot copy `options.profile`, {}: {error}. It needs a `read` grant.",
                    template.display()
                ))
            })?;
        }
        self.launch(options, Window::Hidden)
    }

    /// Starts Chromium on the profile as it is, with no tab.
    pub fn launch(&mut self, options: &Options, window: Window) -> Result<()> {
        let program = process::find_program(options)?;
        let downloads = options.downloads();
        fs::create_dir_all(&downloads)?;
        let download_folder = downloads.canonicalize()?;
        process::spawn(&self.folder, &program, options, window).map_err(|error| {
            Error::upstream(format!(
                "Cannot start Chromium: {error}. It takes `bash` and `mkfifo` on PATH."
            ))
        })?;
        let (refs, viewport) = (self.state.refs.expired(), self.state.viewport);
        self.state = State { refs, viewport, window, download_folder, ..State::default() };

        self.pipe = Pipe::open(&self.folder).ok();
        if self.subscribe().is_err() {
            self.kill();
            return Err(process::failure_to_start(&self.folder));
        }
        self.state.started = true;
        attendant::attend(self.folder.clone());
        Ok(())
    }

    fn subscribe(&mut self) -> Result<()> {
        let tabs = json!({
            "autoAttach": true,
            "waitForDebuggerOnStart": true,
            "flatten": true,
            "filter": [{"type": "page"}],
        });
        self.call_within(CALL_TIME, CHROMIUM, "Target.setAutoAttach", tabs)?;
        let downloads = json!({
            "behavior": "allowAndName",
            "downloadPath": self.state.download_folder.to_string_lossy(),
            "eventsEnabled": true,
        });
        self.call(CHROMIUM, "Browser.setDownloadBehavior", downloads).map(drop)
    }

    /// Ends Chromium in good order, so that its profile is complete.
    pub fn quit(&mut self) {
        let _ = self.send(CHROMIUM, "Browser.close", json!({}));
        if !self.await_end(Duration::from_secs(10)) {
            self.kill();
        }
    }

    /// Ends Chromium, and forgets its profile and all else about it.
    pub fn close(&mut self) {
        self.quit();
        self.remove_profile();
        self.state.reset();
    }

    fn kill(&mut self) {
        self.lease(Duration::ZERO);
        self.await_end(Duration::from_secs(5));
        self.pipe = None;
    }

    fn await_end(&mut self, patience: Duration) -> bool {
        let until = Instant::now() + patience;
        while self.pipe.is_some() && Instant::now() < until {
            self.pipe.take_if(|pipe| pipe.receive(TICK).is_err());
        }
        self.pipe.is_none()
    }
}

/// Leaves out caches, and links, which are how a running Chromium locks its profile.
fn copy_profile(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, entry.file_name());
        if kind.is_dir() && !name.to_string_lossy().ends_with("Cache") {
            copy_profile(&entry.path(), &to.join(name))?;
        } else if kind.is_file() {
            io::copy(&mut File::open(entry.path())?, &mut File::create(to.join(name))?)?;
        }
    }
    Ok(())
}
