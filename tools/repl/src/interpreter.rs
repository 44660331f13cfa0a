//! Which Python a session runs on.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use library::{Failure, Result, context};

use crate::folders;

/// Prints a name for the interpreter: an environment works only with the one that made it.
const IDENTIFY: &str = "\
import os, sys, zlib
assert sys.version_info >= (3, 9), 'it is older than 3.9'
place = zlib.crc32(os.fsencode(os.path.realpath(sys.executable)))
print('%d.%d-%08x' % (sys.version_info[0], sys.version_info[1], place))";

const GRANT_HINT: &str = "If Python is outside the system's folders, as under pyenv, uv or conda, \
    add its folder to this pack's `read` in the settings.";

pub fn python_in(venv: &Path) -> PathBuf {
    venv.join("bin/python")
}

/// The real path of an environment that the caller named.
pub fn find_venv(path: &str) -> Result<PathBuf> {
    let venv = context::workspace().join(path).canonicalize().ok();
    venv.filter(|venv| python_in(venv).symlink_metadata().is_ok()).ok_or_else(|| {
        Failure::bad_input(format!(
            "`{path}` has no bin/python. Give `venv` as the folder of a virtual environment, \
             relative to the workspace, or leave it out."
        ))
    })
}

pub fn check_venv(venv: &Path) -> Result<()> {
    identify(&python_in(venv))
        .map(drop)
        .map_err(|problem| Failure::upstream(format!("Cannot use {problem}\n{GRANT_HINT}")))
}

/// The pack's own environment, which all sessions share and which outlasts them.
pub fn own_venv() -> Result<PathBuf> {
    let (python, identity) = first_working_python()?;
    let environments = folders::lasting("environments")?;
    let venv = environments.join(identity);
    let _lock = folders::lock(&environments)?;
    if !python_in(&venv).exists() {
        // Adding pip takes seconds, so that is left to the first install that needs it.
        run(Command::new(&python).args(["-I", "-m", "venv", "--without-pip"]).arg(&venv)).map_err(
            |problem| Failure::upstream(format!("Cannot make a virtual environment: {problem}")),
        )?;
    }
    venv.canonicalize().map_err(folders::unusable(&venv))
}

/// The first on `PATH` may be a version manager's shim that the sandbox cannot run.
fn first_working_python() -> Result<(PathBuf, String)> {
    let path = context::env("PATH").unwrap_or_default();
    let candidates = std::env::split_paths(&path).map(|folder| folder.join("python3"));
    let mut problems = String::new();
    for python in candidates.filter(|python| python.is_absolute() && python.exists()) {
        match identify(&python) {
            Ok(identity) => return Ok((python, identity)),
            Err(problem) => problems += &format!("\nTried {problem}"),
        }
    }
    Err(Failure::upstream(format!(
        "There is no working python3 on PATH. Install Python 3.9 or later. {GRANT_HINT}{problems}"
    )))
}

fn identify(python: &Path) -> Result<String, String> {
    run(Command::new(python).args(["-I", "-S", "-c", IDENTIFY])).map_err(|problem| {
        format!("{}: {}", python.display(), problem.lines().last().unwrap_or_default())
    })
}

/// What a short program printed, or why it failed.
pub fn run(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false if output.stderr.is_empty() => Err(output.status.to_string()),
        false => Err(text(&output.stderr)),
    }
}
