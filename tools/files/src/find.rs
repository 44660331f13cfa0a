use std::path::Path;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobSet};
use ignore::{Walk, WalkBuilder};
use library::{Failure, Result, context, tool};

use crate::paths::{self, escape};

const MAX_LIMIT: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 500;
const SEARCH_TIME: Duration = Duration::from_secs(3);

/// Finds the workspace's files by name with a glob, and lists their paths, sorted. Skips what
/// .gitignore excludes. A last line in brackets says if the search was cut short.
#[tool(reads)]
pub fn find_files(
    /// Without a slash it matches names at any depth: *.rs, *config*, *.{md,txt}. With one it
    /// matches the path from the workspace: src/**/*.rs. Letter case matters.
    pattern: String,
    /// How many levels to search; 1 is the workspace's own files.
    #[default(5)]
    max_depth: usize,
    /// The most paths to list.
    #[default(50)]
    limit: usize,
) -> Result<String> {
    if max_depth == 0 || !(1..=MAX_LIMIT).contains(&limit) {
        let problem = format!("Use a max_depth of 1 or more and a limit from 1 to {MAX_LIMIT}.");
        return Err(Failure::bad_input(problem));
    }
    let root = paths::root()?;
    let glob = compile(&pattern, &root)?;
    let deadline = Instant::now() + SEARCH_TIME;
    let (mut lines, mut stop) = (Vec::new(), None);
    let (mut too_deep, mut unreadable) = (0, 0);
    for entry in walk(&root, max_depth) {
        if Instant::now() > deadline || context::is_cancelled() {
            stop = Some(format!("[Stopped early, after {SEARCH_TIME:?}. Lower max_depth.]"));
            break;
        }
        let Ok(entry) = entry else {
            unreadable += 1;
            continue;
        };
        let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            too_deep += usize::from(entry.depth() == max_depth);
        } else if glob.is_match(path) {
            if lines.len() == limit {
                stop =
                    Some(format!("[Stopped early: more files match than the limit of {limit}.]"));
                break;
            }
            lines.push(escape(path.as_os_str()));
        }
    }
    if too_deep > 0 {
        lines.push(format!("[{too_deep} folder(s) not searched: past max_depth={max_depth}.]"));
    }
    if unreadable > 0 {
        lines.push(format!("[{unreadable} folder(s) not searched: they cannot be read.]"));
    }
    lines.extend(stop);
    Ok(lines.join("\n"))
}

/// In sorted order, so that a search cut short still gives the first matches. Follows no link
/// to a folder, and reads no ignore rules from above the workspace.
fn walk(root: &Path, max_depth: usize) -> Walk {
    WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false)
        .max_depth(Some(max_depth))
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()))
        .build()
}

fn compile(pattern: &str, root: &Path) -> Result<GlobSet> {
    if pattern.is_empty() || pattern.ends_with('/') || pattern.len() > MAX_PATTERN_BYTES {
        return Err(Failure::bad_input(format!(
            "Give a glob for files, of up to {MAX_PATTERN_BYTES} bytes, such as *.rs or src/**."
        )));
    }
    let path = Path::new(pattern);
    let relative = path.strip_prefix(root).or_else(|_| path.strip_prefix(context::workspace()));
    let relative = relative.ok().and_then(Path::to_str).unwrap_or(pattern);
    if relative.starts_with(['/', '~']) && relative.contains('/') {
        return Err(paths::outside(pattern, root));
    }
    if relative.split('/').any(|part| part == "..") {
        return Err(Failure::bad_input(
            "A pattern starts at the workspace. Write it without `..`.",
        ));
    }
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let glob = format!("{anywhere}{}", relative.trim_start_matches("./"));
    // A set of one, since a lone matcher panics where a set reports an error.
    let glob = GlobBuilder::new(&glob).literal_separator(true).build();
    glob.and_then(|glob| GlobSet::builder().add(glob).build()).map_err(|error| {
        Failure::bad_input(format!("`{pattern}` is not a glob such as *.rs: {}.", error.kind()))
    })
}
