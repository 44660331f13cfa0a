//! Works out which file a diff is about, and names it with git's `a/` and `b/`.

use anyhow::{Result, bail};
use toolmend_core::tree::Tree;

use super::read::{FileDiff, GIT_HEADER};

const NO_FILE: &str = "/dev/null";

/// The lines before the hunks, and the path of the file that those change.
pub fn header(diff: &FileDiff, files: &Tree) -> Result<(String, Option<String>)> {
    let says_more = diff.git_header.iter().skip(1).any(|line| !line.starts_with("index "));
    match diff.names {
        Some(names) if !says_more => plain_header(names, files),
        _ => Ok(git_header(diff)),
    }
}

/// Two names that may differ, as `f.orig` and `f` do, stand for one file.
fn plain_header(names: [&str; 2], files: &Tree) -> Result<(String, Option<String>)> {
    // The time stays, since `diff -N` marks an absent file by it.
    let [(old, old_time), (new, new_time)] = names.map(|name| {
        let (name, time) = name.split_once('\t').unwrap_or((name, ""));
        (unquoted(name), time)
    });
    let path = locate(&old, &new, files)?;
    let side = |name: &str, prefix| match name {
        NO_FILE => NO_FILE.to_owned(),
        _ => format!("{prefix}/{path}"),
    };
    let (old, new) = (side(&old, "a"), side(&new, "b"));
    Ok((format!("--- {old}\t{old_time}\n+++ {new}\t{new_time}\n"), Some(path)))
}

fn locate(old: &str, new: &str, files: &Tree) -> Result<String> {
    let names = [new, old].into_iter().filter(|name| *name != NO_FILE);
    let names: Vec<_> = names.map(|name| name.trim_start_matches("./")).collect();
    let has_prefixes = match names[..] {
        [new, old] => new != old && below_top(new).is_some() && below_top(new) == below_top(old),
        _ => new.starts_with("b/") || old.starts_with("a/"),
    };
    let paths = names.iter().map(|name| below_top(name).filter(|_| has_prefixes).unwrap_or(name));
    let paths: Vec<_> = paths.collect();

    let as_given = paths.iter().chain(&names).copied();
    let absolute = names.iter().filter(|name| name.starts_with('/'));
    let tails = absolute.flat_map(|name| name.match_indices('/').map(|(at, _)| &name[at + 1..]));
    let other_prefix = names.iter().filter_map(|name| below_top(name));
    let found = as_given.chain(tails).find(|path| files.files.contains_key(*path));
    if let Some(path) = found.filter(|_| old != NO_FILE) {
        return Ok(path.to_owned());
    }
    if old != NO_FILE {
        // The diff may have been made in a subfolder.
        for ending in paths.iter().copied().chain(other_prefix).map(|path| format!("/{path}")) {
            let is_it = |path: &&String| path.ends_with(&ending) || **path == ending[1..];
            match Vec::from_iter(files.files.keys().filter(is_it))[..] {
                [] => {}
                [only] => return Ok(only.clone()),
                [one, another, ..] => bail!(
                    "the patch names {}, which could be {one} or {another}. \
                     Make it in the toolbox's top folder",
                    &ending[1..]
                ),
            }
        }
    }
    Ok(paths.first().copied().unwrap_or_default().to_owned())
}

fn below_top(name: &str) -> Option<&str> {
    Some(name.split_once('/')?.1)
}

/// For a rename, a mode, a binary file and the like. Only missing prefixes are mended.
fn git_header(diff: &FileDiff) -> (String, Option<String>) {
    let mut lines: Vec<_> = diff.git_header.iter().map(|line| format!("{line}\n")).collect();
    let bare = unprefixed_names(&diff.git_header);
    if let Some([old, new]) = bare {
        lines[0] = format!("{GIT_HEADER}{} {}\n", prefixed("a/", old), prefixed("b/", new));
    }
    let Some([old, new]) = diff.names else { return (lines.concat(), None) };
    let [a, b] = if bare.is_some() { ["a/", "b/"] } else { ["", ""] };
    let (old, new) = (prefixed(a, old), prefixed(b, new));
    let path = below_top(&unquoted(old.trim_end_matches('\t'))).map(str::to_owned);
    (format!("{}--- {old}\n+++ {new}\n", lines.concat()), path)
}

/// The two names of a header that `--no-prefix` made.
fn unprefixed_names<'a>(header: &[&'a str]) -> Option<[&'a str; 2]> {
    let both = header.first()?.strip_prefix(GIT_HEADER)?;
    let source = |line: &&'a str| {
        line.strip_prefix("rename from ").or_else(|| line.strip_prefix("copy from "))
    };
    match header.iter().find_map(source) {
        Some(old) => Some([old, both.strip_prefix(old)?.strip_prefix(' ')?]),
        None => {
            let (old, rest) = both.split_at_checked(both.len() / 2)?;
            (rest.strip_prefix(' ') == Some(old)).then_some([old, old])
        }
    }
}

fn prefixed(prefix: &str, name: &str) -> String {
    match name.strip_prefix('"') {
        _ if name == NO_FILE => name.to_owned(),
        Some(quoted) => format!("\"{prefix}{quoted}"),
        None => format!("{prefix}{name}"),
    }
}

/// Git and diff put an unusual name in quotes, with bytes beyond ASCII in octal.
fn unquoted(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.to_owned();
    };
    let (mut bytes, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let (byte, after) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), after)
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = after;
    }
}
