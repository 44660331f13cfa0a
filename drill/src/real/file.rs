//! Reads a file of real bugs, one JSON object a line. It is other people's data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use toolmend_core::case::Case;
use toolmend_core::text::one_line;
use toolmend_languages::registry::{Source, Wanted};

const SHIPPED: &[u8] = include_bytes!("../../real-bugs.jsonl");

const MAX_ID_BYTES: usize = 64;

/// What people are told of a bug. The fixer is told only its `source`.
#[derive(Debug, Clone, Serialize)]
pub struct About {
    pub id: String,
    pub source: String,
    pub fault: Option<String>,
    pub url: Option<String>,
    pub fixed_in: Option<String>,
}

/// A line that has been checked.
#[derive(Debug, Clone)]
pub struct Bug {
    pub about: About,
    pub(super) server: Server,
    pub(super) report: Case,
    pub(super) hidden: Vec<Case>,
}

/// A faulty release, and how it starts.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Server {
    pub wanted: Wanted,
    pub entry: Option<String>,
    pub args: Vec<String>,
    pub set_env: BTreeMap<String, String>,
}

/// It has no field for a grant.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a bug, as a JSON object on one line")]
struct Line {
    id: String,
    source: String,
    fault: Option<String>,
    url: Option<String>,
    fixed_in: Option<String>,
    #[serde(default)]
    pins: Vec<String>,
    entry: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    set_env: BTreeMap<String, String>,
    report: Case,
    hidden: Vec<Case>,
}

pub fn shipped_bugs() -> Vec<Bug> {
    parse(SHIPPED, Path::new("")).expect("the shipped bugs are well formed")
}

pub fn read_bugs(path: &Path) -> Result<Vec<Bug>> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    // A pipe has no real path.
    let real = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    parse(&bytes, real.parent().unwrap_or(&real)).with_context(|| format!("cannot use {name}"))
}

/// `folder` is the real path of the one that holds the file.
fn parse(bytes: &[u8], folder: &Path) -> Result<Vec<Bug>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let lines = (1..).zip(bytes.split(|&byte| byte == b'\n'));
    let (mut bugs, mut numbers) = (Vec::new(), BTreeMap::<String, usize>::new());
    for (number, line) in lines.filter(|(_, line)| !line.trim_ascii().is_empty()) {
        let bug = parse_line(line, folder)
            .map_err(|error| anyhow!("line {number}: {}", one_line(&format!("{error:#}"), 500)))?;
        let id = &bug.about.id;
        if let Some(first) = numbers.insert(id.clone(), number) {
            bail!("line {number}: line {first} has the id {id} too. Give each bug its own");
        }
        bugs.push(bug);
    }
    ensure!(!bugs.is_empty(), "it holds no bug. Write one JSON object a line");
    Ok(bugs)
}

fn parse_line(line: &[u8], folder: &Path) -> Result<Bug> {
    let line = str::from_utf8(line).ok().context("it is not UTF-8. Save the file as that")?;
    let Line { id, source, fault, url, fixed_in, pins, entry, args, set_env, report, hidden } =
        serde_json::from_str(line).map_err(|error| {
            // To the parser, every line is the first.
            let (column, said) = (error.column(), error.to_string());
            let cause = said.trim_end_matches(&format!(" at line 1 column {column}"));
            anyhow!("{cause}, at column {column}")
        })?;
    ensure!(
        id.len() <= MAX_ID_BYTES && is_word(&id, "-_."),
        "{id:?} cannot be an `id`. Use up to {MAX_ID_BYTES} letters, digits, -, _ and ."
    );
    if let Some(name) = set_env.keys().find(|name| !is_word(name, "_")) {
        bail!("{name:?} in `set_env` is no variable's name. Use letters, digits and _");
    }
    ensure!(!hidden.is_empty(), "`hidden` is empty, so no fix could be judged. Add a case");
    let hidden = (1..)
        .zip(hidden)
        .map(|(number, case)| checked(case).with_context(|| format!("case {number} of `hidden`")));
    let wanted = Wanted { pins, ..one_release(&source, folder).context("`source`")? };
    Ok(Bug {
        about: About { id, source, fault, url, fixed_in },
        server: Server { wanted, entry, args, set_env },
        report: checked(report).context("`report`")?,
        hidden: hidden.collect::<Result<_>>()?,
    })
}

fn is_word(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

/// The drill names the pack itself.
fn checked(case: Case) -> Result<Case> {
    case.check()?;
    ensure!(case.states_answer(), "it has no check. Give it `expected`, `contains` or the like");
    Ok(Case { pack: None, ..case })
}

/// Anything that can move might bring the release with the fix.
fn one_release(source: &str, folder: &Path) -> Result<Wanted> {
    let mut wanted = Wanted::parse(source)?;
    let version = wanted.version.as_deref().unwrap_or_default();
    let (is_exact, form) = match &mut wanted.source {
        Source::Pypi { .. } => {
            let is_exact = version.starts_with(char::is_alphanumeric) && is_word(version, ".!+-_");
            (is_exact, "pypi:NAME==VERSION")
        }
        Source::Npm { .. } => {
            let numbers = version.split(['-', '+']).next().unwrap_or_default().split('.');
            let are_numbers = numbers.map(|part| part.parse::<u64>().is_ok());
            (are_numbers.eq([true; 3]) && is_word(version, ".+-"), "npm:NAME@1.2.3")
        }
        Source::Git { url, .. } => {
            // Other schemes reach the user's own disk, or use their SSH keys.
            ensure!(url.starts_with("https://"), "a bug's git URL must start with https://");
            let is_hash = version.len() >= 7 && version.chars().all(|c| c.is_ascii_hexdigit());
            (is_hash, "URL@COMMIT, with the commit's hash")
        }
        Source::Folder { path } => {
            *path = below(folder, path)?;
            return Ok(wanted);
        }
    };
    ensure!(is_exact, "{source:?} has no exact version, and a bug is in one release. Write {form}");
    Ok(wanted)
}

/// The model reads the server's files, so they must be neither the user's nor the file of bugs.
fn below(folder: &Path, path: &Path) -> Result<PathBuf> {
    let real = folder.join(path).canonicalize().ok().filter(|real| real.is_dir());
    real.filter(|real| real.starts_with(folder) && real != folder).with_context(|| {
        format!(
            "{path:?} is no folder below the one that holds this file. Put the server there, or \
             write pypi:NAME==VERSION or npm:NAME@VERSION"
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn line(changes: Value) -> String {
        let case = json!({"tool": "t", "pack": "telling", "expected": "4"});
        let mut bug = json!({"id": "a", "source": "pypi:a==1", "report": case, "hidden": [case]});
        bug.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        bug.to_string()
    }

    #[test]
    fn each_shipped_bug_has_its_credit_and_its_fix() {
        let bugs = shipped_bugs();
        assert_eq!(bugs.len(), 20);
        for About { id, fault, url, fixed_in, .. } in bugs.into_iter().map(|bug| bug.about) {
            assert!(fault.is_some() && url.is_some() && fixed_in.is_some(), "{id}");
        }
    }

    #[test]
    fn a_mark_blank_lines_and_carriage_returns_are_fine() {
        let text = format!("\u{feff}{}\r\n \r\n{}", line(json!({})), line(json!({"id": "b"})));
        let bugs = parse(text.as_bytes(), Path::new("/")).unwrap();
        assert_eq!(bugs.iter().map(|bug| &bug.about.id).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(bugs[0].report.pack, None);
    }

    #[test]
    fn a_malformed_line_is_named_with_its_cause() {
        let escaping = json!({"tool": "t", "files": {"../a": ""}});
        for (bad, cause) in [
            (br#"{"id": "a""#.to_vec(), "EOF while parsing an object, at column 10"),
            (b"\xff".to_vec(), "not UTF-8"),
            (br#"{"id": "a"}"#.to_vec(), "missing field `source`"),
            (line(json!({"network": true})).into(), "unknown field `network`"),
            (line(json!({"\u{1b}[2J": 1})).into(), "unknown field `\\u{1b}[2J`"),
            (line(json!({"id": "first"})).into(), "line 1 has the id first too"),
            (line(json!({"id": "a,b"})).into(), "cannot be an `id`"),
            (line(json!({"set_env": {"A=B": ""}})).into(), "no variable's name"),
            (line(json!({"hidden": []})).into(), "`hidden` is empty"),
            (line(json!({"hidden": [escaping]})).into(), "case 1 of `hidden`: the path"),
            (line(json!({"source": "npm:a"})).into(), "no exact version"),
        ] {
            let bytes = [line(json!({"id": "first"})).as_bytes(), b"\n\n", &bad].concat();
            let said = parse(&bytes, Path::new("/")).unwrap_err().to_string();
            assert!(said.starts_with("line 3: ") && said.contains(cause), "{said}");
        }
        assert!(parse(b"\n", Path::new("/")).is_err());
    }

    #[test]
    fn a_source_is_one_release_and_none_of_the_users_files() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let (folder, private) = (top.join("set"), top.join("private"));
        std::fs::create_dir_all(folder.join("server")).unwrap();
        std::fs::create_dir(&private).unwrap();
        std::os::unix::fs::symlink(&private, folder.join("link")).unwrap();

        let taken = "pypi:a==1.2rc1 npm:@s/a@1.2.3-beta.1 github:a/b#9c9813d server ./server/";
        for source in taken.split(' ') {
            assert!(one_release(source, &folder).is_ok(), "{source}");
        }
        let refused = "pypi:a pypi:a>=1 pypi:a==1.* npm:a@latest npm:a@next npm:a@1.2 npm:a@1.2.x \
            npm:a@^1.2.3 github:a/b#main file:///a@9c9813d git@host:a/b@9c9813d . ../private link gone";
        for source in refused.split(' ').chain(private.to_str()) {
            assert!(one_release(source, &folder).is_err(), "{source}");
        }
    }
}
