//! Other people's MCP software: the official SDKs as clients, and a FastMCP server mounted.
//! `scripts/test` installs them under `target/peers/`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use crate::hosts::check_tool;
use crate::support::*;

fn sees_a_repair(program: PathBuf, script: impl Fn(&Scratch) -> PathBuf) {
    for over_http in [false, true] {
        let (scratch, model) = (built(&["probe"]), triple_mender());
        scratch.configure(json!({"model": model.settings("anthropic")}));
        let server = over_http.then(|| scratch.serve_http());
        let mut client = scratch.command(program.to_str().unwrap());
        client.arg(script(&scratch));
        match &server {
            Some(server) => client.arg(format!("http://localhost:{}/mcp", server.port())),
            None => client.arg(&scratch.binary).args(["serve", "--stdio"]),
        };
        assert_eq!(Ran::of(&mut client, "").ok(), "10 resolved 15");
    }
}

#[test]
fn the_python_sdk_sees_a_repair_over_both_transports() {
    sees_a_repair(installed("python/bin/python"), |_| peer("client.py"));
}

#[test]
fn the_typescript_sdk_sees_a_repair_over_both_transports() {
    // Node looks for packages beside the script.
    sees_a_repair("node".into(), |scratch| {
        let folder = scratch.beside("node");
        std::os::unix::fs::symlink(installed("node_modules"), folder.join("node_modules")).unwrap();
        std::fs::copy(peer("client.mjs"), folder.join("client.mjs")).unwrap();
        folder.join("client.mjs")
    });
}

#[test]
fn a_mounted_server_serves_everything_is_restarted_and_cannot_be_repaired() {
    let scratch = built(&["probe"]);
    scratch.write(".env", "WHO=world");
    let other = json!({"command": installed("python/bin/python"), "args": [peer("mounted.py")], "env": {"GREETING": "hello ${WHO}"}});
    scratch.configure(
        json!({"mcpServers": {"other": other, "broken": {"command": "no-such-program"}}}),
    );
    let server = scratch.serve();
    eventually("it is mounted", || server.lists("process_id"));
    server.tools().iter().for_each(check_tool);
    server.wait_for_log("the mounted server broken is unavailable");
    assert_eq!(server.call("version", json!({})).ok(), "one");
    assert_eq!(server.call("other_version", json!({})).ok(), "hello world");
    for (uri, text) in [("notes://today", "Nothing planned."), ("notes://day/3", "Day 3.")] {
        assert_eq!(
            server.request("resources/read", json!({"uri": uri}))["result"]["contents"][0]["text"],
            text
        );
    }
    let prompt =
        server.request("prompts/get", json!({"name": "summarise", "arguments": {"topic": "MCP"}}));
    assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "Summarise MCP.");

    let first = server.call("process_id", json!({})).ok();
    kill(first.parse().unwrap());
    eventually("a new process answers", || {
        Some(server.call("process_id", json!({})))
            .is_some_and(|now| !now.is_error && now.text != first)
    });

    let failure = server.call("other_version", json!({"loud": "true"})).error();
    let call_id = failure.rsplit('"').nth(1).unwrap();
    let id = server.report(json!({"title": "Too loud", "call_id": call_id}));
    assert_has(server.settle(&id)["message"].to_string(), "the fixer cannot edit it");
}

#[test]
fn a_server_is_mounted_over_http() {
    let scratch = Scratch::new(&[]);
    let mut other = scratch.command(installed("python/bin/python").to_str().unwrap());
    other.arg(peer("mounted.py")).arg("0").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut other = other.spawn().unwrap();
    let mut log = BufReader::new(other.stderr.take().unwrap()).lines().map(Result::unwrap);
    let listening = log.find(|line| line.contains("Uvicorn running on")).unwrap();
    let address = listening.split(' ').find(|word| word.starts_with("http")).unwrap();
    scratch.configure(json!({"mcpServers": {"other": {"url": format!("{address}/mcp")}}}));
    let called = scratch.call("process_id", json!({}));
    other.kill().unwrap();
    other.wait().unwrap();
    assert_eq!(called.ok(), other.id().to_string());
}
