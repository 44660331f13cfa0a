//! Finds Chromium and runs it, detached, under `keeper.bash`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use library::context;

use super::pipe::{COMMANDS, MESSAGES, UNREAD};
use super::state::Window;
use super::{CALL_TIME, LEASE, PROFILE, scratch};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::strings::excerpt;

const LOG: &str = "log";

const PROGRAMS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--window-size=1280,900",
    // It asks nothing of the user, and nothing of the network, by itself.
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-breakpad",
    // The last four ignore early input, unload the profile, or cost a process for the address bar.
    "--disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,\
     PaintHolding,DestroyProfileOnBrowserClose,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    // The sandbox offers no GPU, shared memory or keyring.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-xshm",
    "--password-store=basic",
    "--use-mock-keychain",
    // Pages run alike in every tab, and load again on `back`.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-popup-blocking",
    "--disable-back-forward-cache",
];

/// All that Chromium sees of the environment, which may also hold a model's key.
const VARIABLES: &str = "PATH HOME LANG TZ DISPLAY XAUTHORITY WAYLAND_DISPLAY XDG_RUNTIME_DIR \
    HTTP_PROXY http_proxy HTTPS_PROXY https_proxy ALL_PROXY all_proxy NO_PROXY no_proxy";

pub fn find_program(options: &Options) -> Result<PathBuf> {
    let search = context::env("PATH").unwrap_or_default();
    // Joining an absolute path gives that path.
    let locate = |name: &Path| {
        std::env::split_paths(&search).map(|folder| folder.join(name)).find(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
    };
    match &options.chromium {
        Some(program) => locate(program).ok_or_else(|| {
            let program = program.display();
            Error::upstream(format!("`options.chromium` names {program}, which is no program."))
        }),
        None => PROGRAMS.iter().find_map(|name| locate(name.as_ref())).ok_or_else(|| {
            Error::upstream(
                "Chromium is not on PATH. Install it (Debian: `apt install chromium`), or set \
                 this pack's `options.chromium` to its path.",
            )
        }),
    }
}

pub fn spawn(folder: &Path, program: &Path, options: &Options, window: Window) -> io::Result<()> {
    let file = |name| folder.join(name);
    for leftover in [COMMANDS, MESSAGES, LEASE, UNREAD] {
        let _ = fs::remove_file(file(leftover));
    }
    Command::new("mkfifo").args([COMMANDS, MESSAGES, LEASE].map(file)).output()?;
    let both_ends = |name| File::options().read(true).write(true).open(file(name));
    let variable = |name| Some((name, context::env(name)?));

    let mut keeper = Command::new("bash")
        // Without `--norc`, some builds of bash read start-up files even here.
        .args(["--norc", "-c", include_str!("keeper.bash"), "keeper"])
        .arg((CALL_TIME.as_secs() + u64::from(options.idle_seconds.get())).to_string())
        .arg(program)
        .args(FLAGS)
        .arg(format!("--user-data-dir={}", file(PROFILE).display()))
        .args((window == Window::Hidden).then_some("--headless"))
        // Chromium's own sandbox refuses to run as root.
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .args(&options.args)
        .env_clear()
        .envs(VARIABLES.split_whitespace().filter_map(variable))
        .env("TMPDIR", scratch())
        .current_dir(folder)
        .stdin(both_ends(COMMANDS)?)
        .stdout(both_ends(MESSAGES)?)
        .stderr(File::create(file(LOG))?)
        // A swap ends the worker's own group.
        .process_group(0)
        .spawn()?;
    std::thread::spawn(move || keeper.wait());
    Ok(())
}

pub fn failure_to_start(folder: &Path) -> Error {
    let log = fs::read_to_string(folder.join(LOG)).unwrap_or_default();
    // It always complains that there is no D-Bus.
    let lines: Vec<_> = log.lines().filter(|line| !line.contains("dbus")).collect();
    Error::upstream(format!(
        "Chromium did not start. Compare this pack's grants with docs/packs/browser.md, which \
         also says what to do if Chromium's own sandbox cannot run here. It said: {}",
        excerpt(&lines.join(" "), 1000)
    ))
}
