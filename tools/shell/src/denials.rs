//! Names the grant that a command lacked.

use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MAX_WORDS: usize = 200;

/// What the sandbox kept from the command: a program on `PATH`, or a path that its output names.
pub fn note(command: &str, output: &str, folder: &Path) -> Option<String> {
    let denials = output.lines().filter(|line| line.contains("ermission denied"));
    let words = denials.flat_map(|line| line.split(['\'', '"', '`', '‘', '’', ':']));
    let named = words.filter(|word| word.contains('/')).map(|word| folder.join(word.trim()));
    let programs = command.split([';', '|', '&', '(', '\n']).filter_map(first_on_path);
    let closed = named.take(MAX_WORDS).chain(programs.take(MAX_WORDS)).find_map(if_closed)?;
    Some(format!(
        "[The sandbox closes {} to this tool. A person can open it in settings.local.json: \
         \"packs\": {{\"shell\": {{\"read\": [\"...\", \"FOLDER\"]}}}}]\n",
        closed.display()
    ))
}

/// The program that the user's own shell would start for a simple command.
fn first_on_path(command: &str) -> Option<PathBuf> {
    let name = command.split_whitespace().find(|word| !word.contains('='))?;
    let path = env::var_os("PATH").filter(|_| !name.contains('/'))?;
    env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The real path, if it is refused for another reason than its own mode.
fn if_closed(path: PathBuf) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let found = real.metadata().ok().filter(|found| found.is_file() || found.is_dir())?;
    let is_denied =
        File::open(&real).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    (is_denied && found.permissions().mode() & 0o400 != 0).then_some(real)
}
