//! Runs a `pack.script`. Each entry is a heading and an indented body:
//!
//! ```text
//! pure triple        a tool; `writes` makes one that is not pure
//!     n * 2          a quoted text, a sum from left to right, or an action such as `sleep 40`
//! test zero          passes if its sum is 0
//! start slowly       an action, before the pack answers
//! ```
//!
//! Every pack also has `echo`, and `attempt`, which takes an action as its arguments.

use std::io::{BufRead, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Map, Value, json};

struct Entry {
    kind: String,
    name: String,
    body: String,
    line: usize,
}

enum Failure {
    Plain(String),
    Defect { line: usize },
}

pub fn run(role: &str, text: &str) -> ExitCode {
    let Some(entries) = parse(text) else {
        eprintln!("the script is malformed");
        return ExitCode::FAILURE;
    };
    let entries: &[Entry] = entries.leak();
    let of_kind = |kind: &'static str| entries.iter().filter(move |entry| entry.kind == kind);
    if role == "test" {
        let passes = |test: &Entry| test.evaluate(&json!({})).is_ok_and(|sum| sum == "0");
        let result = |test: &Entry| {
            (test.name.clone(), json!(if passes(test) { "Passed" } else { "Failed" }))
        };
        send(of_kind("test").map(result).collect::<Map<_, _>>().into());
    } else if role == "serve" {
        if of_kind("start").any(|start| start.evaluate(&json!({})).is_err()) {
            return ExitCode::FAILURE;
        }
        serve(entries);
    }
    ExitCode::SUCCESS
}

fn parse(text: &str) -> Option<Vec<Entry>> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.starts_with("program "));
    let lines: Vec<_> = lines.filter(|(_, line)| !line.is_empty()).collect();
    let entry = |pair: &[(usize, &str)]| {
        let ((kind, name), (line, body)) = (pair[0].1.split_once(' ')?, *pair.get(1)?);
        let body = body.strip_prefix("    ")?.to_owned();
        Some(Entry { kind: kind.into(), name: name.into(), body, line })
    };
    lines.chunks(2).map(entry).collect()
}

impl Entry {
    fn evaluate(&self, arguments: &Value) -> Result<String, Failure> {
        if self.body.starts_with('"') {
            return Ok(self.body.trim_matches('"').to_owned());
        }
        let value = |word: &str| word.parse().ok().or(arguments[word].as_i64());
        let (first, rest) = self.body.split_once(' ').unwrap_or((&self.body, ""));
        let Some(mut sum) = value(first) else { return act(first, rest) };
        for step in rest.split_whitespace().collect::<Vec<_>>().chunks(2) {
            let next = step.get(1).and_then(|word| value(word));
            let result = next.and_then(|next: i64| match step[0] {
                "+" => sum.checked_add(next),
                "-" => sum.checked_sub(next),
                "*" => sum.checked_mul(next),
                "/" => sum.checked_div(next),
                "max" => Some(sum.max(next)),
                _ => None,
            });
            sum = result.ok_or(Failure::Defect { line: self.line })?;
        }
        Ok(sum.to_string())
    }
}

fn act(action: &str, target: &str) -> Result<String, Failure> {
    let done = match action {
        "env" => std::env::var(target).map_err(std::io::Error::other),
        "read" => std::fs::read_to_string(target),
        "write" => std::fs::write(target, "").map(|()| "done".into()),
        "pid" => Ok(std::process::id().to_string()),
        "unix" => std::os::unix::net::UnixStream::connect(target).map(|_| "done".into()),
        "sleep" => {
            std::thread::sleep(Duration::from_millis(target.parse().unwrap()));
            Ok("done".into())
        }
        "await" => loop {
            match std::fs::read_to_string(target) {
                Ok(text) if !text.is_empty() => break Ok(text),
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        },
        "abort" => std::process::abort(),
        _ => Err(std::io::Error::other("unknown action")),
    };
    done.map_err(|error| Failure::Plain(error.to_string()))
}

fn call(entries: &[Entry], params: &Value) -> Value {
    let (name, arguments) = (params["name"].as_str().unwrap(), &params["arguments"]);
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let answer = match entries.iter().find(|entry| entry.name == name) {
        Some(tool) => tool.evaluate(arguments),
        None if name == "echo" => Ok(arguments.to_string()),
        None => act(text("action"), text("target")),
    };
    let content = |text: &str| json!([{"type": "text", "text": text}]);
    match answer {
        Ok(text) => json!({"content": content(&text), "isError": false}),
        Err(Failure::Plain(text)) => json!({"content": content(&text), "isError": true}),
        Err(Failure::Defect { line }) => {
            let cause = format!("tools/probe/pack.script:{line}");
            let mark =
                json!({"toolmend/failure": {"version": 1, "kind": "defect", "cause": cause}});
            json!({"content": content("The sum has no result."), "isError": true, "_meta": mark})
        }
    }
}

fn tools(entries: &[Entry]) -> Value {
    let pure = json!({"readOnlyHint": true, "idempotentHint": true, "openWorldHint": false});
    let awkward = json!({
        "type": "object",
        "$defs": {"Count": {"type": ["integer", "null"], "format": "uint32"}},
        "properties": {"count": {"$ref": "#/$defs/Count"}, "on": {"type": "boolean"}, "list": {"type": "array"}, "text": {"type": "string"}},
    });
    let declare = |tool: &Entry| {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
        let hints = if tool.kind == "pure" { pure.clone() } else { json!({}) };
        json!({"name": tool.name, "inputSchema": schema, "annotations": hints})
    };
    let own =
        entries.iter().filter(|entry| ["pure", "writes"].contains(&&*entry.kind)).map(declare);
    let usual = [
        json!({"name": "echo", "description": "Repeats its arguments.", "inputSchema": awkward, "annotations": pure}),
        json!({"name": "attempt", "inputSchema": {"type": "object"}}),
    ];
    json!({"tools": own.chain(usual).collect::<Value>()})
}

fn send(message: Value) {
    let _ = writeln!(std::io::stdout().lock(), "{message}");
}

fn serve(entries: &'static [Entry]) {
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        std::thread::spawn(move || {
            let result = match request["method"].as_str().unwrap() {
                "initialize" => json!({
                    "protocolVersion": "2024-11-05",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "probe", "version": "0"},
                }),
                "tools/list" => tools(entries),
                "tools/call" => call(entries, &request["params"]),
                _ => return,
            };
            send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        });
    }
}
