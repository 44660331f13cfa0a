//! Cases with files, a setup, earlier calls and a command afterwards.

use std::path::Path;

use toolmend_core::case::Case;

use crate::support::*;

const SERVER: &str = "tools/demo/server.py";

/// It needs no packages. `move` overwrites, `add` forgets, `attach` sends text, `show` cuts.
const CODE: &str = r#"import base64
import json
import os
import sys
from pathlib import Path
from typing import Any

ROOT = Path(sys.argv[1])
TERMS: list[int] = []


def text(words: str, failed: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": words}], "isError": failed}


def move(source: str, target: str) -> dict[str, Any]:
    os.replace(source, target)
    return text(f"Moved to {target}")


def add(n: int) -> dict[str, Any]:
    TERMS.append(n)
    return {**text("Added."), "structuredContent": {"total": TERMS[-1]}}


def attach(path: str) -> dict[str, Any]:
    blob = base64.b64encode(Path(path).read_bytes()).decode()
    return text(blob)


def show(path: str) -> dict[str, Any]:
    return text(f"{path} at 0x{os.urandom(8).hex()}: {Path(path).read_text()[:-1]}")


def length(word: str) -> dict[str, Any]:
    return {**text(word), "structuredContent": {"length": len(word)}}


TOOLS: dict[str, Any] = {tool.__name__: tool for tool in [move, add, attach, show, length]}
PURE = {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False}


def respond(method: str, params: Any) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "demo", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        hints = {"add": PURE, "length": PURE}
        schema = {"type": "object"}
        listed = [{"name": n, "inputSchema": schema, "annotations": hints.get(n)} for n in TOOLS]
        return {"tools": listed}
    try:
        return dict(TOOLS[params["name"]](**params["arguments"]))
    except OSError as error:
        return text(str(error), True)


if (ROOT / "locked").exists():
    sys.exit(f"{ROOT} is locked")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = respond(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

const GUARDED_MOVE: &str =
    "    if os.path.exists(target):\n        raise FileExistsError(target)\n    os.replace(";

/// The pack may write the agent's workspace, so only a case with a world can bind a fix.
fn demo() -> Scratch {
    let scratch = Scratch::with_python_packages(CODE, &[]);
    let pack = json!({"args": ["{workspace}"], "write": ["{workspace}"]});
    scratch.write("settings.json", &json!({"packs": {"demo": pack}}).to_string());
    scratch.run(&["build"]).ok();
    scratch.commit("Grant the workspace");
    scratch
}

fn report(scratch: &Scratch, case: &Value) -> String {
    scratch.report(&["It is wrong", "--case", &case.to_string()])
}

fn change(scratch: &Scratch, old: &str, new: &str) -> String {
    scratch.diff(|scratch| scratch.replace(SERVER, old, new))
}

fn overwriting_move() -> Value {
    json!({
        "tool": "move",
        "arguments": {"source": "{workspace}/a.txt", "target": "{workspace}/sub/b.txt"},
        "files": {"a.txt": "AAA", "sub/b.txt": {"base64": "QkJC"}},
        "error": true,
        "contains": ["{workspace}/sub/b.txt"],
        "after": {"shell": "cat a.txt sub/b.txt; false", "expected": "AAABBB"},
    })
}

/// The cases that the last commit added, by their folder.
fn committed(scratch: &Scratch, folder: &str) -> Vec<Case> {
    let added = scratch.git(&["show", "--format=", "--name-only", "--diff-filter=A"]);
    let inside = added.lines().filter(|path| Path::new(path).parent() == Some(Path::new(folder)));
    let text: String = inside.map(|path| scratch.read(path)).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn what_a_call_leaves_behind_binds_its_fix_and_every_later_one() {
    let scratch = demo();
    let (start, id) = (scratch.head(), scratch.serve_without_watching().report(overwriting_move()));
    assert_has(scratch.run(&["show", &id]).ok(), r#"file "a.txt": "AAA""#);

    let only_says_so = change(&scratch, r#"text(f"Moved to {target}")"#, "text(target, True)");
    scratch.fix(&id, &only_says_so).fails(1, r#"`after` prints "AAA""#);
    scratch.fix(&id, &change(&scratch, "    os.replace(", GUARDED_MOVE)).ok();
    assert_eq!(scratch.wait(&id)["retry"], true);
    let case: Case = serde_json::from_value(overwriting_move()).unwrap();
    assert_eq!(committed(&scratch, "tools/demo/cases/world"), [case]);
    let review = scratch.run(&["review", &format!("{start}..HEAD"), "--format", "json"]).json();
    assert_has(review["commits"][0]["receipt"]["evidence"].to_string(), "the reported call move");

    let attach = json!({
        "tool": "attach", "arguments": {"path": "{workspace}/a.bin"}, "setup": ["printf hello > a.bin"],
        "types": ["resource"], "contains": ["aGVsbG8="],
    });
    let (later, resource) = (
        report(&scratch, &attach),
        r#"return {"content": [{"type": "resource", "resource": {"uri": path, "blob": blob}}]}"#,
    );
    let forgetful = scratch.diff(|scratch| {
        scratch.replace(SERVER, "return text(blob)", resource);
        scratch.replace(SERVER, "os.path.exists(target)", "os.path.isdir(target)");
    });
    scratch.fix(&later, &forgetful).fails(1, "it breaks the case at tools/demo/cases/world/");
    scratch.fix(&later, &change(&scratch, "return text(blob)", resource)).ok();
}

#[test]
fn a_session_starts_afresh_each_time_and_other_structured_content_must_stay() {
    let scratch = demo();
    let first = |n: i64| json!({"tool": "add", "arguments": {"n": n}, "structured": {"total": n}});
    scratch.write("tools/demo/cases/world/add.jsonl", &format!("{}\n{}\n", first(1), first(2)));
    scratch.commit("Add cases");
    scratch.call("length", json!({"word": "four"})).ok();
    let session = json!({
        "tool": "add", "arguments": {"n": 4}, "structured": {"total": 7},
        "calls": [{"tool": "add", "arguments": {"n": 3}}],
    });
    let id = report(&scratch, &session);

    let mend = |scratch: &Scratch| scratch.replace(SERVER, "TERMS[-1]", "sum(TERMS)");
    let careless = scratch.diff(|scratch| {
        mend(scratch);
        scratch.replace(SERVER, "len(word)", "len(word) + 1");
    });
    scratch.fix(&id, &careless);
    assert_has(scratch.show(&id)["reason"].to_string(), "changes answers of `length`");
    scratch.fix(&id, &scratch.diff(mend)).ok();
    assert_has(scratch.git(&["log", "-1"]), "2 cases passed");
}

#[test]
fn a_model_sees_and_tries_the_whole_case_though_its_answer_varies() {
    let scratch = demo();
    let other = json!({"files": {"a.txt": "other"}}).to_string();
    let model = Model::calling(vec![
        ("call_tool", json!({"case": other})),
        edit(SERVER, ".read_text()[:-1]", ".read_text()"),
        ("call_tool", json!({})),
        submit("Keep the last character."),
    ]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let (server, path) = (scratch.serve(), scratch.root.join("a.txt"));
    let case = json!({
        "tool": "show", "arguments": {"path": path}, "files": {"a.txt": "whole"}, "contains": ["whole"],
    });
    let id = server.report(case.clone());
    assert_eq!(server.settle(&id)["status"], "resolved");
    let seen = model.requests().last().unwrap().to_string().replace('\\', "");
    for part in [
        r#"file "a.txt": "whole""#,
        r#"now it answers "{workspace}/a.txt at 0x"#,
        "tools/demo/server.py (names the tool)",
        r#": othe""#,
        "The reported call now passes.",
    ] {
        assert_has(&seen, part);
    }

    assert_eq!(server.report(case), id);
    assert_eq!(server.settle(&id)["status"], "resolved");
    assert_eq!(scratch.outcomes(&id), json!(["resolved"]));
}

#[test]
fn a_setup_reaches_only_its_workspace_and_its_failure_costs_no_attempt() {
    let scratch = demo();
    let (outside, model) = (scratch.beside("granted"), Model::calling(Vec::new()));
    std::fs::write(outside.join("private"), "private").unwrap();
    scratch.write(".env", "DEMO_KEY=open-sesame-1234\n");
    let pack = json!({"write": [outside], "network": true, "env": ["DEMO_KEY"]});
    scratch.configure(json!({"model": model.settings("openai"), "packs": {"demo": pack}}));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let (outside, root) = (outside.display(), scratch.root.display());
    let setup = [
        format!("! cat '{outside}/private' && ! touch '{outside}/new' && ! touch ../new"),
        // Spelt so that it is not taken for a path in the reporter's workspace.
        format!("! cat '{root}/../box/.env' && test -z \"$DEMO_KEY\"")
            .replace("/box/..", "/b'ox'/.."),
        format!("! python -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"),
        "python -c 'import sys; assert \".toolmend\" in sys.prefix'".to_owned(),
        "test $(umask) = 0022 && git init -q && git commit -q --allow-empty -m first".to_owned(),
        format!("mkdir -p a/b && ln -s '{outside}' a/link && chmod 0 a/b && chmod 500 a"),
        "echo \"no luck in $(echo $PWD | tr / :)\" >&2; exit 3".to_owned(),
    ];
    let mut case = overwriting_move();
    case["setup"] = json!(setup);
    let server = scratch.serve();
    let id = server.report(case);
    let told = server.settle(&id)["message"].as_str().unwrap().to_owned();
    assert_has(&told, "line 7 of its `setup`");
    assert_has(&told, "exited with status 3: no luck in");
    assert_eq!((scratch.outcomes(&id), model.requests().len()), (json!([]), 0));

    let workspace = told.rsplit("no luck in ").next().unwrap().split(". ").next().unwrap();
    let workspace = workspace.replace(':', "/");
    assert!(workspace.ends_with("/workspace") && !Path::new(&workspace).exists(), "{workspace}");
    assert_eq!(std::fs::read_dir(scratch.beside("granted")).unwrap().count(), 1);
}

#[test]
fn a_server_that_cannot_start_in_a_workspace_fails_the_case_and_an_authors_bad_setup_bans_nothing()
{
    let scratch = demo();
    let case = json!({"tool": "length", "arguments": {"word": "a"}, "files": {"locked": ""}});
    let id = report(&scratch, &case);
    let unrelated = change(&scratch, "TERMS[-1]", "sum(TERMS)");
    scratch.fix(&id, &unrelated).fails(1, "{workspace} is locked");

    let with_own_case = |line: &str| {
        scratch.diff(|scratch| {
            scratch.replace(
                SERVER,
                r#"sys.exit(f"{ROOT} is locked")"#,
                r#"(ROOT / "locked").unlink()"#,
            );
            let own = json!({"tool": "length", "arguments": {"word": "b"}, "setup": [line]});
            scratch.write("tools/demo/cases/own.jsonl", &format!("{own}\n"));
        })
    };
    scratch.fix(&id, &with_own_case("false")).fails(1, "own.jsonl:1 is not a case: line 1 of");
    scratch.fix(&id, &with_own_case("touch locked")).ok();
}

#[test]
fn feedback_refuses_what_cannot_run_and_tells_worlds_and_packs_apart() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/twin/pack.script", &scratch.read(PROBE));
    scratch.commit("Add a twin");
    scratch.run(&["build"]).ok();
    let server = scratch.serve_without_watching();
    let feedback = |mut fields: Value| {
        fields["action"] = if fields["id"].is_null() { "create" } else { "update" }.into();
        fields["tool"] = "version".into();
        server.call("feedback", fields)
    };
    for (fields, problem) in [
        (json!({"files": {"/a": ""}}), "is absolute"),
        (json!({"files": {"../a": ""}}), "leaves the workspace"),
        (json!({"files": {"a": {"base64": "!"}}}), "not in base64"),
        (json!({"after": {"shell": "ls"}}), "missing field `expected`"),
        (json!({"calls": [{"tool": "tripel"}]}), "Did you mean `triple`?"),
        (json!({"pack": "twim"}), "Did you mean `twin`?"),
    ] {
        assert_has(feedback(fields).error(), problem);
    }
    scratch
        .run(&["report", "x", "--case", r#"{"tool": "version", "flies": {}}"#])
        .fails(1, "flies");

    let id = |fields: Value| feedback(fields).json()["id"].as_str().unwrap().to_owned();
    let fillers = json!({
        "files": {}, "setup": [], "calls": [], "structured": {}, "not_contains": [""], "pack": "",
        "after": {"shell": "", "expected": ""},
    });
    let world = json!({"files": {"a": "1"}, "setup": "true", "structured": {"n": "1", "m": null}});
    let filed = [json!({}), fillers, world.clone(), world, json!({"pack": "twin"})].map(id);
    assert_eq!(filed, ["FB-001", "FB-001", "FB-002", "FB-002", "FB-003"]);
    assert_eq!(scratch.show("FB-001")["evidence"], json!({"tool": "version", "arguments": {}}));
    assert_eq!(scratch.show("FB-003")["pack"], "twin");

    id(json!({"id": "FB-002", "setup": ["ls"]}));
    let whole = json!({
        "tool": "version", "arguments": {}, "files": {"a": "1"}, "setup": ["ls"],
        "structured": {"n": "1", "m": null},
    });
    assert_eq!(scratch.show("FB-002")["evidence"], whole);

    scratch.configure(json!({"sandbox": "off"}));
    assert_has(feedback(json!({"setup": ["ls"]})).error(), "run only in the sandbox");
    feedback(json!({"files": {"b": ""}})).ok();
}

/// Reads cases as the first `library` did: only beside it, and only with the fields that it knew.
const FIRST_READER: &str = r#"
#[test]
fn every_case_is_known() {
    for file in std::fs::read_dir("cases").unwrap().flatten().filter(|file| file.path().is_file()) {
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(!text.contains("not_contains") && !text.contains("files"), "{text}");
    }
}
"#;

#[test]
fn a_rust_fix_keeps_its_cases_where_the_first_library_does_not_read() {
    let scratch = Scratch::new(&["sample"]);
    scratch.write(SAMPLE, &(scratch.read(SAMPLE) + FIRST_READER));
    scratch.commit("Read cases strictly");
    let case = |n: i64| {
        json!({
            "tool": "double", "arguments": {"n": n}, "expected": (2 * n).to_string(),
            "files": {"a": ""}, "not_contains": ["-"],
        })
    };
    scratch.run(&["build"]).ok();
    let id = report(&scratch, &case(21));
    let patch = scratch.diff(|scratch| {
        mend_double(scratch);
        scratch.write("tools/sample/cases/own.jsonl", &format!("{}\n", case(50)));
    });
    scratch.fix(&id, &patch).ok();
    assert_eq!(committed(&scratch, "tools/sample/cases/world").len(), 2);
    assert_eq!(committed(&scratch, "tools/sample/cases"), []);
}
