//! `toolmend drill --bugs`, on a small server in a folder beside the file of bugs.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::support::*;

const SOURCE: &str = "tools/server/server.py";
const FAULTY: &str = "return text.lower()";

/// Each starts a text that only people may read: an id, a folder, a fault, a case and so on.
const UNTOLD: &str = "untold";
const KEY: &str = "sk-the-models-own-key";

/// Its one tool should answer in capitals. It does not start if it can see the model's key.
const SERVER: &str = r#"import json
import os
import sys

assert not any(value.startswith("sk-the") for value in os.environ.values())


def shout(text):
    return text.lower()


def result(method, params):
    if method == "initialize":
        about = {"name": "shout", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": shout(params["arguments"]["text"])}]}
    return {"tools": [{"name": "shout", "inputSchema": {"type": "object"}}]}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer = result(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
"#;

fn shout(text: &str, expected: &str) -> Value {
    json!({"tool": "shout", "arguments": {"text": text}, "expected": expected})
}

fn bug(name: &str, report: Value) -> Value {
    json!({
        "id": format!("untold-{name}"), "source": "untold-folder",
        "fault": "untold \u{1b}[2J fault", "url": "https://example.org/untold", "fixed_in": "untold",
        "set_env": {"WANTED": "${DRILL_API_KEY}"},
        "report": report, "hidden": [shout("untold ß", "UNTOLD SS")],
    })
}

/// Returns the path of the file.
fn with_bugs(scratch: &Scratch, model: &Model, bugs: &[Value]) -> String {
    let mut model = model.settings("openai");
    model["api_key_env"] = "DRILL_API_KEY".into();
    let namesake = json!({"server": {"env": ["DRILL_API_KEY"]}});
    scratch.configure(json!({"model": model, "packs": namesake, "deploy": "review"}));
    scratch.write(".env", &format!("DRILL_API_KEY={KEY}\n"));

    let server = scratch.beside("set/untold-folder");
    let project = "[project]\nname = \"shout\"\nversion = \"1.0\"\ndependencies = []\n";
    fs::write(server.join("pyproject.toml"), project).unwrap();
    fs::write(server.join("server.py"), SERVER).unwrap();
    let file = server.with_file_name("bugs.jsonl");
    fs::write(&file, bugs.iter().map(|bug| format!("{bug}\n")).collect::<String>()).unwrap();
    file.to_str().unwrap().to_owned()
}

fn giving_up() -> Say {
    Say::Calls(vec![("give_up", json!({"reason": "Too \u{1b}[2J hard."}))])
}

#[test]
fn each_bug_is_judged_on_cases_that_the_fixer_never_saw() {
    let scratch = Scratch::without_packs();
    let (toolbox, leaks) =
        (scratch.root.join(".toolmend/drill/toolbox"), Arc::new(Mutex::new(vec![])));
    let found = leaks.clone();
    let model = Model::new(move |turn| {
        let mut grep = Command::new("grep");
        grep.args(["-rilF", "-e", UNTOLD, "-e", KEY, "-e", "text.upper()", "."]);
        found.lock().unwrap().push(Ran::of(grep.current_dir(&toolbox), "").stdout);
        let fix = match turn.number {
            0 => "return text.upper()",
            1 => "return text.encode().upper().decode()",
            _ => return giving_up(),
        };
        Say::Calls(vec![edit(SOURCE, FAULTY, fix), submit("Use capitals.")])
    });
    let faulty = || shout("hi", "HI");
    let bugs = [
        bug("right", faulty()),
        bug("sound", shout("HI", "hi")),
        bug("wrong", faulty()),
        bug("hard", faulty()),
    ];
    let file = with_bugs(&scratch, &model, &bugs);
    let state = || (scratch.git(&["show-ref"]), scratch.git(&["status", "-s"]));
    let before = state();

    let score = scratch.run(&["drill", "--bugs", &file, "--yes", "--json"]).json();
    let trials = score["faults"].as_array().unwrap();
    let verdicts: Vec<_> = trials.iter().map(|it| [&it["bug"]["id"], &it["verdict"]]).collect();
    let expected = [
        ["untold-right", "right"],
        ["untold-wrong", "live_but_wrong"],
        ["untold-hard", "not_repaired"],
    ];
    assert_eq!(verdicts, expected, "{score:#}");
    assert_has(trials[1]["reason"].as_str().unwrap(), "but should give \"UNTOLD SS\"");
    assert_has(scratch.read(".toolmend/drill/transcripts/03.md"), "text.encode()");
    assert_eq!(score["not_set_up"][0]["bug"]["id"], "untold-sound");
    assert_has(score["not_set_up"][0]["reason"].as_str().unwrap(), "passes the report");

    let requests = json!(model.requests()).to_string();
    assert_has(&requests, "shout is wrong");
    assert!(!requests.to_lowercase().contains(UNTOLD) && !requests.contains(KEY));
    assert_eq!(*leaks.lock().unwrap(), ["", "", ""]);

    let mut costs: Vec<_> = trials.iter().map(|it| it["cost_usd"].as_f64().unwrap()).collect();
    costs.sort_by(f64::total_cmp);
    assert_eq!(score["median_cost_usd"], costs[1]);
    let today = &scratch.run(&["status", "--json"]).json()["spent_today_usd"];
    assert!((today.as_f64().unwrap() - model.dollars()).abs() < 1e-5);
    assert_eq!((state(), &score["spent_usd"]), (before, today));
}

#[test]
fn an_interrupted_drill_prints_its_results_and_leaves_only_transcripts() {
    let scratch = Scratch::without_packs();
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = Mutex::new(held);
    let model = Model::new(move |turn| {
        if turn.number > 0 {
            let _ = held.lock().unwrap().recv();
        }
        giving_up()
    });
    let bugs = ["a", "b", "c"].map(|name| bug(name, shout("hi", "HI")));
    let file = with_bugs(&scratch, &model, &bugs);
    let mut drill =
        scratch.toolmend(&["drill", "--bugs", &file, "-y", "--only", "untold-b,untold-c"]);
    let drill = drill.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the second bug reaches the model", || model.requests().len() == 2);
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(drill.id() as i32, libc::SIGINT) };
    let output = drill.wait_with_output().unwrap();
    drop(release);

    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    for part in ["untold-b is not repaired", "1 of 1", "Median cost", "01.md", "was interrupted"] {
        assert_has(&said, part);
    }
    assert!(!said.contains('\u{1b}') && !said.contains("untold-a"), "{said}");
    let left = fs::read_dir(scratch.root.join(".toolmend/drill")).unwrap();
    assert_eq!(left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["transcripts"]);
}

#[test]
fn nothing_is_spent_on_a_mistake_or_without_consent() {
    let (scratch, model) = (Scratch::without_packs(), Model::new(|_| giving_up()));
    let drill = |more: &[&str]| scratch.run(&[&["drill"], more].concat());
    let mut unpinned = bug("b", shout("hi", "HI"));
    unpinned["source"] = "pypi:mcp-server-time".into();
    let file = with_bugs(&scratch, &model, &[bug("a", shout("hi", "HI")), unpinned]);
    drill(&["--bugs", &file, "-y"]).fails(1, "line 2: `source`: \"pypi:mcp-server-time\" has no");

    for other in [["--bugs", &file], ["--seed", "1"], ["--packs", "text"]] {
        drill(&["--real", other[0], other[1]]).fails(2, "cannot be used with");
    }
    drill(&["--real", "--only", "fs-relative", "--count", "1"]).fails(2, "cannot be used with");
    drill(&["--only", "fs-relative"]).fails(2, "--real");
    drill(&["--real", "--only", "fs-relativ"]).fails(2, "Did you mean `fs-relative`?");
    drill(&["--real", "--count", "3"]).fails(1, "may spend up to $3.00");

    let file = with_bugs(&scratch, &model, &[bug("a", shout("hi", "HI"))]);
    drill(&["--bugs", &file, "-y", "--budget", "0.001"]).fails(1, "budget or today's is spent");
    scratch.configure(json!({"model": {"base_url": model.url, "name": "tiny", "tools": false}}));
    drill(&["--bugs", &file]).fails(1, "direct mode cannot edit");
    scratch.configure(json!({"model": model.settings("openai"), "sandbox": "off"}));
    drill(&["--bugs", &file, "-y"]).fails(1, "`sandbox` is \"off\"");
    assert_eq!(model.requests().len(), 0);
}
