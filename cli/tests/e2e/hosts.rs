//! What hosts need from a server, checked on the wire.

use crate::support::*;

/// The rules that keep a host from dropping a tool, or all of them.
pub fn check_schema(name: &str, schema: &Value) {
    for banned in
        ["$ref", "$defs", "definitions", "oneOf", "anyOf", "allOf", "format", "const", "$schema"]
    {
        assert!(schema.get(banned).is_none(), "{name} has {banned}");
    }
    assert!(!schema["type"].is_array(), "{name} has a list of types");
    assert!(
        schema["type"] != "array" || schema["items"].is_object(),
        "{name} is an array without items"
    );
    let nested =
        schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    nested.chain(schema.get("items")).for_each(|inner| check_schema(name, inner));
}

pub fn check_tool(tool: &Value) {
    let name = tool["name"].as_str().unwrap();
    assert!(
        name.len() <= 48 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
        "{name}"
    );
    assert!(
        tool["inputSchema"]["type"] == "object" && tool["inputSchema"]["properties"].is_object(),
        "{name}"
    );
    check_schema(name, &tool["inputSchema"]);
}

fn stateless(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    });
    params
}

#[test]
fn every_protocol_version_gets_plain_schemas_and_its_own_shapes() {
    let scratch = built(&["probe", "sample"]);
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let server = Server::spawn(scratch.toolmend(&["serve", "--stdio", "--no-watch"]));
        assert_has(
            server.request("server/discover", stateless(json!({}))).to_string(),
            "2026-07-28",
        );
        let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
        assert_eq!(server.request("initialize", hello)["result"]["protocolVersion"], version);
        server.tools().iter().for_each(check_tool);
        assert_eq!(
            server.call("next", json!({"n": 1})).result,
            json!({"content": [{"type": "text", "text": "2"}], "isError": false})
        );
    }

    let server = Server::spawn(scratch.toolmend(&["serve", "--stdio"]));
    let listed = &server.request("tools/list", stateless(json!({})))["result"];
    assert!(
        listed["ttlMs"].is_number()
            && listed["cacheScope"].is_string()
            && listed["resultType"] == "complete",
        "{listed}"
    );
    let listen = stateless(json!({"notifications": {"toolsListChanged": true}}));
    server.send(&json!({"jsonrpc": "2.0", "id": "listen", "method": "subscriptions/listen", "params": listen}).to_string());
    server
        .receive(|message| message["method"] == "notifications/subscriptions/acknowledged")
        .unwrap();
    scratch.configure(json!({"packs": {"probe": {"enabled": false}}}));
    server.receive(|message| message["method"] == "notifications/tools/list_changed").unwrap();
}

#[test]
fn an_http_session_goes_on_across_a_restart() {
    let scratch = built(&["probe"]);
    let first = scratch.serve_http();
    assert_eq!(first.call("version", json!({})).ok(), "one");
    first.kill();
    let second = scratch.serve_http().resume(first.session());
    assert_eq!(second.call("version", json!({})).ok(), "one");
}

#[test]
fn arguments_are_coerced_and_long_answers_can_be_read_to_the_end() {
    let scratch = built(&["probe"]);
    scratch.configure(json!({"output_limit_bytes": 2000}));
    let server = scratch.serve();
    let loose =
        json!({"count": "5", "on": "true", "list": "[1]", "text": "7", "wait_for_previous": true});
    assert_eq!(
        server.call("echo", loose).json(),
        json!({"count": 5, "on": true, "list": [1], "text": "7"})
    );
    assert_eq!(
        server.call("echo", json!({"count": "", "on": null, "text": ""})).json(),
        json!({"text": ""})
    );

    let long = json!({"text": (0..1500).map(|n| format!("é{n}")).collect::<String>()});
    let cut = server.call("echo", long.clone()).ok();
    assert!(cut.len() <= 2000 && cut.ends_with("é1499\"}"), "{cut}");
    let id = cut.split("id \"").nth(1).unwrap().split('"').next().unwrap();
    let mut whole = cut.split("\n[").next().unwrap().to_owned();
    while !whole.ends_with('}') {
        let page = server.call("read_output", json!({"id": id, "offset": whole.len()})).ok();
        whole += page.split("\n[").next().unwrap();
    }
    assert_eq!(whole, long.to_string());
}

#[test]
fn unlisted_tools_are_found_and_called_but_those_that_write_stay_listed() {
    let scratch = built(&["probe"]);
    scratch.configure(json!({"packs": {"probe": {"listed": false}}}));
    let server = scratch.serve();
    let names: Vec<_> = server.tools().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, ["feedback", "find_tools", "call_tool", "read_output", "take", "attempt"]);
    assert_has(server.tools()[1]["description"].to_string(), "probe: version, triple, share, echo");
    assert_eq!(
        server.call("find_tools", json!({"query": "repeats arguments"})).json()[0]["name"],
        "echo"
    );
    assert_eq!(
        server.call("call_tool", json!({"name": "triple", "arguments": "{\"n\": \"4\"}"})).ok(),
        "8"
    );
    assert_eq!(server.call("triple", json!({"n": 4})).ok(), "8");
    assert_has(server.call("call_tool", json!({"name": "attempt"})).error(), "call it directly");
    assert!(Server::stdio(scratch.toolmend(&["serve", "--stdio", "--all-tools"])).lists("triple"));
}

#[test]
fn progress_cancellation_resources_and_prompts_pass_through_to_a_pack() {
    let scratch = Scratch::new(&["sample"]);
    scratch.replace(SAMPLE, "stamp]", r#"stamp, linger]
        .with_resource("sample://units", "units", "The known units.", || Ok("m, km".into()))
        .with_prompt("convert", "Asks for a length.", &["length"], |given| Ok(format!("Convert {}.", given["length"])))"#);
    let linger = r#"
        /// Waits until it is cancelled, and leaves a mark as it goes.
        #[tool(reads)]
        async fn linger() -> Result<String> {
            struct Mark(std::path::PathBuf);
            impl Drop for Mark { fn drop(&mut self) { std::fs::write(&self.0, "").unwrap() } }
            let _mark = Mark(library::context::data_dir().join("dropped"));
            library::context::progress(1.0, "waiting").await;
            std::future::pending().await
        }"#;
    scratch.write(SAMPLE, &(scratch.read(SAMPLE) + linger));
    scratch.configure(json!({"call_timeout_seconds": 600}));
    scratch.run(&["build"]).ok();

    let server = scratch.serve();
    let params = json!({"name": "linger", "_meta": {"progressToken": "mine"}});
    server.send(
        &json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": params})
            .to_string(),
    );
    let progress = server.receive(|message| message["method"] == "notifications/progress").unwrap();
    assert_eq!(
        (&progress["params"]["progressToken"], &progress["params"]["message"]),
        (&json!("mine"), &json!("waiting"))
    );
    server.notify("notifications/cancelled", json!({"requestId": "slow"}));
    eventually("the tool is stopped", || {
        scratch.root.join(".toolmend/data/sample/dropped").exists()
    });

    assert_eq!(
        server.request("resources/list", json!({}))["result"]["resources"][0]["uri"],
        "sample://units"
    );
    assert_eq!(
        server.request("resources/read", json!({"uri": "sample://units"}))["result"]["contents"][0]
            ["text"],
        "m, km"
    );
    let prompt =
        server.request("prompts/get", json!({"name": "convert", "arguments": {"length": "3 km"}}));
    assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "Convert 3 km.");
    assert_has(
        server.request("prompts/get", json!({"name": "convert"})).to_string(),
        "needs the argument `length`",
    );
}
