//! Runs `cases/*.jsonl` and `cases/world/*.jsonl`. The gate has its own reader of this format,
//! since it must not rely on code that a fix can edit.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::harness::{Harness, Reply};
use crate::{Kind, Pack};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    expected: Option<Value>,
    #[serde(default)]
    contains: Vec<String>,
    #[serde(default)]
    error: bool,
    #[serde(default)]
    http: Vec<Value>,
    #[serde(default)]
    not_contains: Vec<String>,
    structured: Option<Value>,
    #[serde(default)]
    types: Vec<String>,
    #[serde(rename = "pack")]
    _pack: Option<String>,
    #[serde(default)]
    files: Map<String, Value>,
    #[serde(default)]
    setup: Vec<String>,
    #[serde(default)]
    calls: Vec<Value>,
    after: Option<Value>,
}

/// Runs every case of the pack under test, with `cases/workspace/` as the workspace,
/// and panics with a list of those that fail. A case that needs a process or a workspace of its
/// own, or names `{workspace}`, is only read: the gate runs it.
pub fn run_cases(pack: Pack) {
    let folder = std::path::absolute("cases").expect("tests run in their crate's folder");
    let failures = failures(pack, &folder);
    assert!(failures.is_empty(), "failing cases:\n{}", failures.join("\n"));
}

fn failures(pack: Pack, folder: &Path) -> Vec<String> {
    let harness = Harness::new(pack.with_workspace(&folder.join("workspace")));
    let folders = [folder.to_owned(), folder.join("world")];
    let entries = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();

    let mut failures = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file);
        let text = text.unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            if let Err(problem) = run(&harness, line) {
                let name = file.strip_prefix(folder).unwrap_or(&file).display();
                failures.push(format!("{name}:{number}: {line}\n  {problem}"));
            }
        }
    }
    failures
}

fn run(harness: &Harness, line: &str) -> Result<(), String> {
    let case: Case = serde_json::from_str(line).map_err(|error| format!("not a case: {error}"))?;
    let brings_world = !(case.files.is_empty() && case.setup.is_empty() && case.calls.is_empty());
    if brings_world || case.after.is_some() || line.contains("{workspace}") {
        return Ok(());
    }
    let reply = harness.replay(&case.tool, case.arguments.clone().into(), &case.http);
    match reply.failure {
        _ if case.accepts(&reply) => Ok(()),
        Some(kind) => Err(format!("failed ({kind:?}): {}", reply.text)),
        None => Err(format!("answered: {}", reply.text)),
    }
}

impl Case {
    fn accepts(&self, reply: &Reply) -> bool {
        let states_answer = self.expected.is_some()
            || self.structured.is_some()
            || !(self.contains.is_empty() && self.not_contains.is_empty() && self.types.is_empty());
        let images = reply.images.iter().filter(|_| !self.types.is_empty());
        let has =
            |part: &String| images.clone().chain([&reply.text]).any(|text| text.contains(part));
        let is_structured_as = |wanted| reply.structured.as_ref().is_some_and(|s| same(wanted, s));
        let right_kind = match reply.failure {
            None => !self.error,
            Some(Kind::BadInput) => self.error || !states_answer,
            Some(Kind::Upstream | Kind::Defect) => false,
        };
        right_kind
            && self.contains.iter().all(has)
            && !self.not_contains.iter().any(has)
            && self.structured.as_ref().is_none_or(is_structured_as)
            && (self.types.is_empty() || self.types == reply.types)
            && self.expected.as_ref().is_none_or(|expected| matches(expected, &reply.text))
    }
}

fn matches(expected: &Value, text: &str) -> bool {
    if let Value::String(expected) = expected {
        return expected.trim() == text.trim();
    }
    let Ok(answer) = serde_json::from_str::<Value>(text) else { return false };
    match expected {
        Value::Object(fields) => has_fields(&answer, fields),
        _ => same(expected, &answer),
    }
}

fn has_fields(answer: &Value, fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(name, value)| answer.get(name).is_some_and(|found| same(value, found)))
}

/// JSON equality under which 4 and 4.0 are one number.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => a.len() == b.len() && has_fields(right, a),
        _ => left == right,
    }
}
