//! What a case's call finds and leaves behind: files, shell commands and earlier calls.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Case;
use crate::text::{one_line, shorten};

/// Stands for the workspace's path, which differs from run to run.
pub const WORKSPACE: &str = "{workspace}";

const MAX_FILES: usize = 1000;
const MAX_SETUP_LINES: usize = 200;
const MAX_EARLIER_CALLS: usize = 100;

/// Well below what the kernel takes as one argument.
const MAX_COMMAND_BYTES: usize = 64_000;
const MAX_PATH_BYTES: usize = 900;
const MAX_NAME_BYTES: usize = 255;

const BLOCK_TYPES: [&str; 5] = ["text", "image", "audio", "resource", "resource_link"];

/// What [`Case::in_full`] shows of one file, and of all of them.
const SHOWN_OF_FILE: usize = 3000;
const SHOWN_OF_WORLD: usize = 16_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = r#"a file's content is a text, or {"base64": "..."}"#)]
#[serde(deny_unknown_fields)]
pub enum Content {
    Text(String),
    Bytes { base64: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierCall {
    pub tool: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

/// A command that runs in the workspace after the call, and what it must print.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct After {
    pub shell: String,
    pub expected: String,
}

impl Case {
    /// Whether it says what its call finds, and so depends on nothing of its reporter's.
    pub fn brings_world(&self) -> bool {
        !(self.files.is_empty() && self.setup.is_empty() && self.calls.is_empty())
    }

    /// Whether each run of it gets a new workspace.
    pub fn needs_workspace(&self) -> bool {
        !self.files.is_empty() || self.runs_commands()
    }

    pub fn runs_commands(&self) -> bool {
        !self.setup.is_empty() || self.after.is_some()
    }

    /// Its earlier calls, each as a case with this one's recorded exchanges.
    pub fn earlier_calls(&self) -> impl Iterator<Item = Self> {
        self.calls.iter().cloned().map(|EarlierCall { tool, arguments }| Self {
            tool,
            arguments,
            http: self.http.clone(),
            ..Self::default()
        })
    }

    /// This with each text changed that may name the workspace.
    pub fn with_texts(mut self, change: &dyn Fn(&str) -> String) -> Self {
        let earlier = self.calls.iter_mut().flat_map(|call| call.arguments.values_mut());
        let values = self.arguments.values_mut().chain(earlier);
        for value in values.chain(&mut self.expected).chain(&mut self.structured) {
            map_texts(value, change);
        }
        let files = self.files.values_mut().filter_map(|content| match content {
            Content::Text(text) => Some(text),
            Content::Bytes { .. } => None,
        });
        let after = self.after.iter_mut().flat_map(|after| [&mut after.shell, &mut after.expected]);
        let checks = self.contains.iter_mut().chain(&mut self.not_contains);
        for text in files.chain(&mut self.setup).chain(after).chain(checks) {
            *text = change(text);
        }
        self
    }

    /// Each string in its arguments.
    pub fn argument_texts(&self) -> Vec<String> {
        let found = std::cell::RefCell::new(Vec::new());
        for value in self.arguments.values() {
            map_texts(&mut value.clone(), &|text| {
                found.borrow_mut().push(text.to_owned());
                text.to_owned()
            });
        }
        found.into_inner()
    }

    /// Says why no machine could run it, or no answer could pass it.
    pub fn check(&self) -> Result<()> {
        for (field, count, limit) in [
            ("files", self.files.len(), MAX_FILES),
            ("setup", self.setup.len(), MAX_SETUP_LINES),
            ("calls", self.calls.len(), MAX_EARLIER_CALLS),
        ] {
            ensure!(count <= limit, "`{field}` has over {limit} entries. Find a smaller case");
        }
        for command in self.setup.iter().chain(self.after.iter().map(|after| &after.shell)) {
            ensure!(
                command.len() <= MAX_COMMAND_BYTES && !command.contains('\0'),
                "a shell command is over {MAX_COMMAND_BYTES} bytes, or holds a NUL. \
                 Put its data in `files`"
            );
        }
        if let Some(unknown) = self.types.iter().find(|kind| !BLOCK_TYPES.contains(&kind.as_str()))
        {
            let (unknown, known) = (one_line(unknown, 60), BLOCK_TYPES.join(", "));
            bail!("`types` has {unknown:?}, which is no type of content. Those are: {known}");
        }
        let is_demanded = |part: &&String| self.contains.iter().any(|text| text.contains(*part));
        if let Some(part) = self.not_contains.iter().find(is_demanded) {
            let part = one_line(part, 60);
            bail!("`contains` asks for {part:?}, which `not_contains` forbids. Change one of them");
        }
        check_paths(self.files.keys())
    }

    /// The call and all that comes before it, a line for each.
    pub fn in_full(&self) -> String {
        let quoted = |text: &str| Value::from(shorten(text, SHOWN_OF_FILE));
        let files = self.files.iter().map(|(path, content)| match content {
            Content::Text(text) => format!("file {}: {}\n", quoted(path), quoted(text)),
            Content::Bytes { base64 } => {
                format!("file {}: base64 {}\n", quoted(path), quoted(base64))
            }
        });
        let setup = self.setup.iter().map(|line| format!("setup: {line}\n"));
        let calls = self.earlier_calls().map(|call| format!("earlier call: {call}\n"));
        let world: String = files.chain(setup).chain(calls).collect();
        format!("{}call: {self}", shorten(&world, SHOWN_OF_WORLD))
    }
}

/// Writes `{workspace}` for `path`, where that is not a part of a longer path or name.
pub fn name_workspace(text: &str, path: &str) -> String {
    replace_path(text, path, WORKSPACE)
}

/// The root is a part of every path, and stays.
pub fn replace_path(text: &str, path: &str, with: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-}".contains(c);
    let (mut named, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(path).filter(|_| path.len() > 1) {
        let end = at + path.len();
        if !text[..at].ends_with(is_in_name) && !text[end..].starts_with(is_in_name) {
            named.extend([&text[copied..at], with]);
            copied = end;
        }
    }
    named + &text[copied..]
}

fn check_paths<'a>(paths: impl Iterator<Item = &'a String>) -> Result<()> {
    let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
    for path in paths {
        let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let problem = if path.starts_with('/') || path.starts_with(WORKSPACE) {
            "is absolute. Give it from the workspace, as in \"src/a.txt\""
        } else if names.contains(&"..") {
            "leaves the workspace. Give it without \"..\""
        } else if matches!(path.rsplit('/').next(), Some("" | ".")) || path.contains('\0') {
            "names no file. To make an empty folder, use `mkdir` in `setup`"
        } else if path.len() > MAX_PATH_BYTES || names.iter().any(|n| n.len() > MAX_NAME_BYTES) {
            "is too long. Shorten it"
        } else {
            folders.extend((1..names.len()).map(|depth| names[..depth].to_vec()));
            let is_below_file = (1..names.len()).any(|depth| files.contains(&names[..depth]));
            if !is_below_file && !folders.contains(&names) && files.insert(names) {
                continue;
            }
            "clashes with another of them. Keep one"
        };
        bail!("the path {:?} in `files` {problem}", one_line(path, 100));
    }
    Ok(())
}

/// Changes each string inside a JSON value, names of fields included.
pub fn map_texts(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_texts(item, change)),
        Value::Object(fields) => {
            for (name, mut item) in std::mem::take(fields) {
                map_texts(&mut item, change);
                fields.insert(change(&name), item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn case(mut fields: Value) -> Result<Case> {
        fields["tool"] = "t".into();
        Ok(serde_json::from_value(fields)?)
    }

    #[test]
    fn a_case_that_cannot_run_or_pass_is_refused_with_the_reason() {
        for (fields, problem) in [
            (json!({"files": {"a": "", "./b//c": {"base64": "AA=="}, "b/..d": ""}}), ""),
            (json!({"files": {"/a": ""}}), "is absolute"),
            (json!({"files": {"{workspace}/a": ""}}), "is absolute"),
            (json!({"files": {"a/../../b": ""}}), "leaves the workspace"),
            (json!({"files": {"": ""}}), "names no file"),
            (json!({"files": {"a/": ""}}), "names no file"),
            (json!({"files": {"a".repeat(256): ""}}), "too long"),
            (json!({"files": {"a": "", "a/b": ""}}), "clashes"),
            (json!({"files": {"a": "", "./a/b": ""}}), "clashes"),
            (json!({"files": {"a": "", "./a": ""}}), "clashes"),
            (json!({"files": {"a": {"text": ""}}}), "a file's content is a text"),
            (json!({"setup": vec!["true"; 201]}), "over 200 entries"),
            (json!({"after": {"shell": "a\0", "expected": ""}}), "holds a NUL"),
            (json!({"after": {"shell": "ls"}}), "missing field `expected`"),
            (json!({"types": ["blob"]}), "no type of content"),
            (json!({"contains": ["a b"], "not_contains": ["b"]}), "forbids"),
        ] {
            let found = case(fields.clone()).and_then(|case| case.check()).err();
            let found = found.map(|error| error.to_string()).unwrap_or_default();
            assert!(found.contains(problem), "{fields}: {found}");
            assert_eq!(found.is_empty(), problem.is_empty(), "{fields}: {found}");
        }
    }

    #[test]
    fn only_the_whole_path_of_the_workspace_is_named() {
        let text = "/w/p /w/p/a file:///w/p/b /w/project /x/w/p {workspace}/w/p";
        assert_eq!(
            name_workspace(text, "/w/p"),
            "{workspace} {workspace}/a file://{workspace}/b /w/project /x/w/p {workspace}/w/p"
        );
        assert_eq!(name_workspace("/ /a", "/"), "/ /a");
    }

    #[test]
    fn the_workspace_is_named_in_inputs_and_in_checks() {
        let naming = |path: &str| {
            case(json!({
                "arguments": {"a": [{path: path}]}, "files": {"f": path}, "setup": [path],
                "calls": [{"tool": "u", "arguments": {"b": path}}],
                "expected": path, "contains": [path], "not_contains": [path],
                "structured": {"c": path}, "after": {"shell": path, "expected": path},
            }))
            .unwrap()
        };
        let placed = naming("{workspace}/x").with_texts(&|text| text.replace(WORKSPACE, "/w"));
        assert_eq!(placed, naming("/w/x"));
    }
}
