//! Says what the sandbox kept from a command, and names the grant.

use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use library::context;

const MAX_WORDS: usize = 200;

/// Some programs name the path a few lines above the reason.
const LINES_ABOVE: usize = 4;

/// Each runs the program that follows it.
const WRAPPERS: [&str; 9] = ["timeout", "env", "time", "nice", "xargs", "exec", "do", "then", "if"];

/// In the toolbox.
const PRIVATE: [&str; 3] = [".toolmend", ".env", "settings.local.json"];

pub fn note(command: &str, output: &str, folder: &Path) -> Option<String> {
    let commands: Vec<Vec<&str>> =
        command.split([';', '|', '&', '(', '\n']).take(MAX_WORDS).map(own_words).collect();
    let programs = commands.iter().filter_map(|words| first_on_path(words.first()?));
    let mut suspects = denied_paths(&commands, output, folder).into_iter().chain(programs);
    let note = match suspects.find_map(if_closed) {
        Some(closed) if is_private(&closed) => {
            format!("{} is toolmend's own, and no grant opens it", closed.display())
        }
        Some(closed) => format!(
            "The sandbox closes {} to this tool. A person can open it in settings.local.json: \
             \"packs\": {{\"shell\": {{\"read\": [\"...\", \"FOLDER\"]}}}}",
            closed.display()
        ),
        None if commands.iter().any(|words| compares_whole_tree(words)) && is_below_top() => {
            "Files outside the workspace are closed, so git may wrongly show them as changed. \
             Add `-- .` to leave them out"
                .to_owned()
        }
        None => return None,
    };
    Some(format!("[{note}]\n"))
}

/// A simple command from its program on.
fn own_words(command: &str) -> Vec<&str> {
    let is_lead_in = |word: &&str| {
        WRAPPERS.contains(word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    command.split_whitespace().skip_while(is_lead_in).collect()
}

fn denied_paths(commands: &[Vec<&str>], output: &str, folder: &Path) -> Vec<PathBuf> {
    let mut folders = vec![folder.to_owned()];
    for words in commands {
        if let ["cd", to] = words[..] {
            folders.push(folders[folders.len() - 1].join(to.trim_matches(['\'', '"'])));
        }
    }
    let lines = output.match_indices("ermission denied").flat_map(|(at, _)| {
        let end = output[at..].find('\n').map_or(output.len(), |end| at + end);
        output[..end].rsplit('\n').take(LINES_ABOVE + 1)
    });
    let words = lines.flat_map(|line| line.split(['\'', '"', '`', '‘', '’', ':'])).map(str::trim);
    let words = words.filter(|word| !word.is_empty()).take(MAX_WORDS);
    words.flat_map(|word| folders.iter().take(5).map(move |folder| folder.join(word))).collect()
}

/// The program that the user's own shell would start.
fn first_on_path(name: &str) -> Option<PathBuf> {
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

fn is_private(path: &Path) -> bool {
    let data = context::data_dir();
    let toolbox = data.ancestors().find(|it| it.ends_with(PRIVATE[0])).and_then(Path::parent);
    toolbox.is_some_and(|toolbox| PRIVATE.iter().any(|name| path.starts_with(toolbox.join(name))))
}

fn compares_whole_tree(words: &[&str]) -> bool {
    words.first() == Some(&"git")
        && words.iter().any(|word| ["status", "diff"].contains(word))
        && !words.iter().any(|word| [".", "--"].contains(word))
}

fn is_below_top() -> bool {
    let workspace = context::workspace();
    workspace.ancestors().position(|folder| folder.join(".git").exists()).is_some_and(|at| at > 0)
}
