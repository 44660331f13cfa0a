//! Each mistake gets an error that names its cause, and the server goes on.

use crate::support::*;

#[test]
fn malformed_messages_are_answered_even_before_the_handshake() {
    let scratch = built(&["probe"]);
    let server = Server::spawn(scratch.toolmend(&["serve", "--stdio"]));
    server.send(r#"{"jsonrpc": "2.0", "id": 9, "result": {}}"#);
    for (line, code) in
        [("{not json", -32700), ("[]", -32600), (r#"{"id": "x", "method": 5}"#, -32600)]
    {
        server.send(line);
        assert_eq!(server.receive(|_| true).unwrap()["error"]["code"], code, "{line}");
    }
    let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}});
    server.request("initialize", hello);
    assert_eq!(server.request("no/such/method", json!({}))["error"]["code"], -32601);
    assert_has(server.call("tripel", json!({})).error(), "Did you mean `triple`?");
    assert_eq!(server.call("version", json!({})).ok(), "one");
}

#[test]
fn the_feedback_tool_names_what_is_wrong_and_keeps_what_it_acknowledged() {
    let scratch = built(&["probe"]);
    let server = scratch.serve();
    let feedback = |arguments| server.call("feedback", arguments);
    for (arguments, problem) in [
        (json!({"action": "get", "id": "FB-404"}), "no item FB-404"),
        (json!({"action": "wait", "id": "soon"}), "Ids look like FB-007"),
        (json!({"action": "get"}), "needs an `id`"),
        (json!({"action": "delete"}), "create, list, get, update or wait"),
        (json!({"action": "create"}), "needs a `title`"),
        (
            json!({"action": "create", "title": "t", "type": "rant"}),
            "bug, feature_request, improvement",
        ),
        (json!({"action": "create", "title": "t", "expected": "6"}), "needs its call"),
        (json!({"action": "create", "title": "t", "call_id": "call-0"}), "no call"),
        (json!({"action": "create", "titel": "t"}), "Did you mean `title`?"),
        (json!({"action": "list", "status": "done"}), "needs_review"),
    ] {
        assert_has(feedback(arguments).error(), problem);
    }

    assert_has(feedback(json!({"action": "create", "title": "It is off"})).ok(), "no evidence");
    feedback(json!({"action": "update", "id": "fb-1", "tool": "triple", "arguments": "{\"n\": \"2\"}", "expected": "7"})).ok();
    feedback(json!({"action": "update", "id": 1, "expected": "6", "description": "Six, I mean."}))
        .ok();
    server.report(json!({"title": "Second", "type": "improvement"}));
    assert_eq!(feedback(json!({"action": "list", "limit": "1"})).json()[0]["id"], "FB-002");
    server.kill();
    let item = scratch.show("FB-001");
    assert_eq!(item["evidence"], json!({"tool": "triple", "arguments": {"n": 2}, "expected": "6"}));
    assert_eq!(item["description"], "Six, I mean.");
}

#[test]
fn commands_exit_with_one_when_they_fail_and_two_when_misused() {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    scratch.run(&["show", "FB-404"]).fails(1, "no item FB-404");
    scratch.run(&["show", "soon"]).fails(2, "Ids look like");
    scratch.run(&["call", "triple", "{n"]).fails(2, "JSON object");
    scratch.run(&["call", "tripel"]).fails(1, "Did you mean `triple`?");
    scratch.run(&["rollback", &id]).fails(1, "nothing to roll back");
    scratch.run(&["fix", &id]).fails(1, "no model is set");
    scratch.run(&["status", "--root", "tools"]).fails(1, "is not a toolbox");
    scratch.fix(&id, "Trust me.").fails(1, "not a unified diff");
    scratch
        .fix(&id, &scratch.diff(mend_triple).replace("-    n * 2", "-    n * 9"))
        .fails(1, "does not apply");
    scratch.write("settings.json", "{\n  \"deplyo\": \"review\"\n}");
    scratch
        .run(&["queue"])
        .fails(1, "settings.json, line 2: `deplyo`: there is no such key. Did you mean `deploy`?");
    scratch.write("settings.json", "{}");
    assert_eq!(
        (scratch.show(&id)["status"].clone(), scratch.outcomes(&id)),
        (json!("open"), json!([]))
    );
}
