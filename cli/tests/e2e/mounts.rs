//! A mounted server is as good as a direct connection.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use crate::support::*;

fn odd(habits: &[&str]) -> Value {
    let script = peer("odd.py");
    json!({"command": installed("python/bin/python"), "args": ([&[script.to_str().unwrap()], habits].concat())})
}

fn with_mounts(servers: Value) -> Scratch {
    let scratch = Scratch::new(&[]);
    scratch.configure(json!({"mcpServers": servers}));
    scratch
}

fn states(scratch: &Scratch) -> Value {
    let status = scratch.run(&["status", "--json"]).json();
    let state =
        |mount: &Value| (mount["name"].as_str().unwrap().to_owned(), mount["state"].clone());
    status["mounts"].as_array().unwrap().iter().map(state).collect()
}

#[test]
fn each_server_appears_when_it_is_ready_and_a_known_one_at_once() {
    let mut slow = odd(&["gated"]);
    slow["includeTools"] = json!(["facts"]);
    let scratch = with_mounts(json!({
        "healthy": odd(&[]), "slow": slow, "mute": {"command": "sleep", "args": [600]},
        "dead": {"command": "sh", "args": ["-c", "echo no such database >&2; exit 3"]},
        "off": {"command": "false", "disabled": true}, "odd": {"comand": "x"},
    }));
    let server = scratch.serve_without_watching();
    eventually("the healthy one is listed", || server.lists("facts"));
    let expected = json!({"healthy": "ready", "slow": "starting", "mute": "starting",
        "dead": "failed", "off": "disabled", "odd": "failed"});
    eventually("status knows each", || states(&scratch) == expected);
    let status = scratch.run(&["status"]).ok();
    ["no such database", "Did you mean `command`?"].iter().for_each(|it| assert_has(&status, it));

    scratch.write("gate", "");
    eventually("the slow one is listed", || server.lists("slow_facts"));
    assert!(!server.lists("slow_sleep"));
    std::fs::remove_file(scratch.root.join("gate")).unwrap();
    assert!(scratch.serve_without_watching().lists("slow_facts"));
}

#[test]
fn a_copied_entry_works_and_nulls_instructions_and_changes_pass_through() {
    let mut entry = odd(&[]);
    let copied = json!({"type": "stdio", "cwd": "${workspaceFolder}/sub", "autoApprove": [],
        "env": {"PORT": "${UNSET_PORT:-8}"}, "disabled": false});
    entry.as_object_mut().unwrap().extend(copied.as_object().unwrap().clone());
    let scratch = with_mounts(json!({"odd": entry}));
    scratch.write("sub/extra-tools", "");
    assert_has(scratch.run(&["restart", "odd"]).ok(), "with 8 tools");
    assert_has(scratch.run(&["status"]).ok(), "no effect here: autoApprove");
    scratch.run(&["restart", "od"]).fails(1, "Did you mean `odd`?");

    let server = Server::spawn(scratch.toolmend(&["serve", "--stdio", "--no-watch"]));
    assert_has(server.request("initialize", hello()).to_string(), "Count before you sleep.");
    server.notify("notifications/initialized", json!({}));
    let facts = server.call("facts", json!({"owner": null, "note": null})).json();
    assert_eq!((&facts["arguments"], &facts["port"]), (&json!({"owner": null}), &json!("8")));
    assert!(facts["cwd"].as_str().unwrap().ends_with("/sub"), "{facts}");

    server.call("grow", json!({})).ok();
    server.receive(|message| message["method"] == "notifications/prompts/list_changed").unwrap();
    assert_eq!(server.request("prompts/list", json!({}))["result"]["prompts"][0]["name"], "late");

    scratch.write("sub/extra-tools", "added");
    assert_has(scratch.run(&["restart", "odd"]).ok(), "with 9 tools");
    eventually("the new tool is listed", || server.lists("added"));
    eventually("the old process has ended", || !is_running(facts["pid"].as_u64().unwrap() as u32));
    scratch.write("sub/extra-tools", "later");
    kill(server.call("facts", json!({})).json()["pid"].as_u64().unwrap() as u32);
    eventually("it is listed again", || {
        !server.call("facts", json!({})).is_error && server.lists("later")
    });
}

#[test]
fn a_slow_call_is_cancelled_and_its_server_kept_and_progress_buys_time() {
    let mut entry = odd(&[]);
    entry["timeout"] = 2.into();
    let scratch = with_mounts(json!({"odd": entry}));
    let server = scratch.serve_without_watching();
    let pid = server.call("work", json!({})).json()["pid"].clone();
    assert_has(server.call("sleep", json!({})).error(), "`call_timeout_seconds`");
    eventually("it is told", || server.call("facts", json!({})).json()["cancelled"] == 1);
    assert_eq!(server.call("facts", json!({})).json()["pid"], pid);
}

#[test]
fn a_call_that_is_cancelled_while_its_server_starts_is_never_sent() {
    let scratch = with_mounts(json!({"odd": odd(&["gated"])}));
    scratch.write("gate", "");
    scratch.call("facts", json!({})).ok();
    std::fs::remove_file(scratch.root.join("gate")).unwrap();
    let server = scratch.serve_without_watching();
    let call =
        json!({"jsonrpc": "2.0", "id": "s", "method": "tools/call", "params": {"name": "sleep"}});
    server.send(&call.to_string());
    server.notify("notifications/cancelled", json!({"requestId": "s"}));
    server.call("find_tools", json!({"query": "facts"})).ok();
    scratch.write("gate", "");
    // Had it been sent, its cancellation would have followed.
    for _ in 0..3 {
        assert_eq!(server.call("facts", json!({})).json()["cancelled"], 0);
    }
}

#[test]
fn a_server_that_speaks_only_the_newest_protocol_is_mounted() {
    let scratch = with_mounts(json!({"odd": odd(&["modern"])}));
    assert_eq!(scratch.call("facts", json!({"note": "a"})).json()["arguments"]["note"], "a");
}

#[test]
fn structured_content_and_resources_count_toward_the_output_limit() {
    let scratch = with_mounts(json!({"odd": odd(&[])}));
    let server = scratch.serve_without_watching();
    for (tool, start) in [("large", r#"{"rows":[1,"#), ("embed", "word word")] {
        let answer = server.call(tool, json!({"count": 90_000})).result.to_string();
        assert!(answer.len() < 41_000, "{}", answer.len());
        let id = &answer[answer.find("out-").unwrap()..][..12];
        assert!(server.call("read_output", json!({"id": id})).ok().starts_with(start));
    }
}

#[test]
fn a_late_server_takes_no_name_that_a_client_knows() {
    let scratch = with_mounts(json!({"a": odd(&["gated"]), "b": odd(&[])}));
    let server = scratch.serve_without_watching();
    eventually("the second is listed", || server.lists("facts"));
    let pid = || server.call("facts", json!({})).json()["pid"].clone();
    let first = pid();
    scratch.write("gate", "");
    eventually("the first is listed", || server.lists("a_facts"));
    assert_eq!(pid(), first);
}

#[test]
fn a_program_that_cannot_start_is_named_and_its_mending_is_seen() {
    let scratch = with_mounts(json!({
        "a": {"command": "no-such-program"}, "b": {"command": "python3 server.py"},
        "c": {"command": "./.gitignore"}, "d": {"command": "./later"},
        "e": {"command": "later", "env": {"PATH": ".:${PATH}"}},
    }));
    let status = scratch.run(&["status", "--json"]).ok();
    for cause in ["is not on PATH", "arguments in `args`", "is not executable", "does not exist"] {
        assert_has(&status, cause);
    }
    let script = format!("#!/bin/sh\nexec python3 '{}'", peer("odd.py").display());
    toolmend_runtime::disk::write_atomically(&scratch.root.join("later"), script.as_bytes(), 0o755)
        .unwrap();
    eventually("status tries it again", || states(&scratch)["d"] != "failed");
    assert_has(scratch.run(&["restart", "e"]).ok(), "is ready");
}

#[test]
fn cancellations_are_read_behind_hundreds_of_slow_calls() {
    let scratch = with_mounts(json!({"odd": odd(&[])}));
    let server = scratch.serve_without_watching();
    let sleep = |id: u32| {
        let call = json!({"jsonrpc": "2.0", "id": format!("s{id}"), "method": "tools/call", "params": {"name": "sleep"}});
        server.send(&call.to_string());
    };
    // By this answer the first has been sent, so its server must be told of its cancellation.
    sleep(0);
    server.call("facts", json!({})).ok();
    (1..300).for_each(sleep);
    server.notify("notifications/cancelled", json!({"requestId": "s0"}));
    eventually("only that one has ended", || {
        server.call("facts", json!({})).json()["cancelled"] == 1
    });
}

fn peak_megabytes(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1000
}

#[test]
fn huge_inputs_and_floods_leave_the_server_small_and_answering() {
    // A debug build on a busy machine reads the flood for over a minute.
    let mut patient = odd(&[]);
    patient["call_timeout_seconds"] = json!(PATIENCE.as_secs());
    let scratch = with_mounts(json!({"odd": patient}));
    let server = scratch.serve_without_watching();
    assert_has(
        server.call("find_tools", json!({"query": "ab ".repeat(400_000)})).error(),
        "2000 bytes",
    );
    let numbers = "1,".repeat(7_500_000);
    server.send(&format!(
        r#"{{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{{"name":"facts","arguments":{{"n":[{numbers}1]}}}}}}"#
    ));
    assert_has(server.receive(|it| it["id"] == "big").unwrap().to_string(), "200000 JSON values");
    assert_has(server.call("large", json!({"count": 4_000_000})).error(), "Ask for less");
    server.call("flood", json!({})).ok();
    server.call("facts", json!({"n": vec![1; 190_000]})).ok();
    assert!(peak_megabytes(server.pid()) < 150, "{} MB", peak_megabytes(server.pid()));
}

#[test]
fn a_client_that_stops_reading_is_not_read_from_either() {
    const REQUESTS: usize = 20_000;
    let scratch = Scratch::new(&[]);
    let mut command = scratch.toolmend(&["serve", "--stdio", "--no-watch"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let writer = std::thread::spawn(move || {
        let start = json!({"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": hello()});
        writeln!(input, "{start}").unwrap();
        for id in 0..REQUESTS {
            writeln!(input, r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list"}}"#).unwrap();
        }
        input
    });
    // Whenever it is looked at, the writer is no more than the pipes and the limit ahead.
    let mut answers = BufReader::new(output).lines();
    assert_eq!(answers.by_ref().take(500).count(), 500);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(!writer.is_finished());
    assert_eq!(answers.by_ref().take(2000).count(), 2000);
    server.kill().unwrap();
    server.wait().unwrap();
}

struct Guarded(Child);

impl Drop for Guarded {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn login_signs_in_and_a_token_is_refreshed_until_it_is_revoked() {
    let scratch = built(&["probe"]);
    let python = installed("python/bin/python");
    let mut command = scratch.command(python.to_str().unwrap());
    let mut guarded =
        Guarded(command.arg(peer("guarded.py")).stdout(Stdio::piped()).spawn().unwrap());
    let origin = BufReader::new(guarded.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    // It redirects to the address without the slash.
    scratch.configure(json!({"mcpServers": {"notes": {"url": format!("{origin}/mcp/")}}}));
    let browser = scratch.beside("bin").join("browser");
    let visit = format!(
        "#!{}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])",
        python.display()
    );
    toolmend_runtime::disk::write_atomically(&browser, visit.as_bytes(), 0o755).unwrap();
    let login = || Ran::of(scratch.toolmend(&["login", "notes"]).env("BROWSER", &browser), "").ok();

    let server = scratch.serve_without_watching();
    server.wait_for_log("toolmend login notes");
    assert_has(login(), "notes is ready, with 1 tool.");
    let granted = |end: &str| server.call("granted", json!({"end": end}));
    assert_eq!(granted("access").ok(), "code");
    assert_eq!(granted("").ok(), "code refresh");
    assert_eq!(scratch.call("granted", json!({"end": "all"})).ok(), "code refresh");
    assert_has(granted("").error(), "toolmend login notes");
    login();
    assert_eq!(granted("").ok(), "code refresh code");

    let peek = format!("cat '{}'/.toolmend/logins/*.json >&2; exit 1", scratch.root.display());
    let fixer = json!({"command": ["sh", "-c", peek], "read": ["/"]});
    let remote = json!({"notes": {"url": format!("{origin}/mcp/")}});
    scratch.configure(json!({"model": fixer, "mcpServers": remote}));
    let peeked = scratch.run(&["fix", &report_triple(&scratch)]);
    assert!(
        peeked.stdout.contains("cat: ") && !peeked.stdout.contains("dummy-"),
        "{}",
        peeked.stdout
    );
    assert_has(scratch.run(&["login", "notes", "--forget"]).ok(), "Deleted");
    eventually("it is signed out", || granted("").is_error);
}

#[test]
fn a_server_that_has_closed_its_input_fails_one_request_and_is_started_again() {
    let scratch = with_mounts(json!({"odd": odd(&[])}));
    let server = scratch.serve_without_watching();
    server.call("grow", json!({})).ok();
    eventually("its prompt is listed", || {
        server.request("prompts/list", json!({}))["result"]["prompts"][0].is_object()
    });
    let deaf = server.call("deafen", json!({})).json()["pid"].clone();
    let refusal = server.request("prompts/get", json!({"name": "late"}));
    assert_has(refusal["error"]["message"].as_str().unwrap(), "closed");
    eventually("another process answers", || {
        let facts = server.call("facts", json!({}));
        !facts.is_error && facts.json()["pid"] != deaf
    });
}
