use library::testing::{Harness, run_cases};
use library::{Failure, Kind, Pack, Result, Value, context, json, tool};

/// Repeats a text,
/// again and again.
#[tool(pure)]
fn repeat(
    text: String,
    /// How many copies.
    #[default(2)]
    times: usize,
    separator: Option<String>,
) -> Result<String> {
    Ok(vec![text; times].join(&separator.unwrap_or_default()))
}

/// Fails as asked.
#[tool(writes)]
async fn fail(how: String) -> Result<String> {
    context::record_exchange(json!({"url": "https://example.org/"}));
    Err(match how.as_str() {
        "input" => Failure::bad_input("no"),
        "upstream" => Failure::upstream("down"),
        _ => Failure::defect("odd"),
    })
}

/// Divides.
#[tool(pure)]
fn divide(a: i32, b: i32) -> Result<Value> {
    Ok(json!({"quotient": a / b}))
}

/// Shows its surroundings.
#[tool(reads)]
fn surroundings() -> Result<Value> {
    Ok(json!({"options": context::options::<Value>()?, "http": context::replayed_exchanges()}))
}

fn pack() -> Pack {
    library::pack![repeat, fail, divide, surroundings]
}

#[test]
fn the_listing_comes_from_the_signature_and_its_comments() {
    let tools = Harness::new(pack()).tools();
    assert_eq!(tools[0]["description"], "Repeats a text, again and again.");
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["text"]));
    let times = &tools[0]["inputSchema"]["properties"]["times"];
    assert_eq!((&times["description"], &times["default"]), (&json!("How many copies."), &json!(2)));
    assert_eq!(tools[0]["annotations"]["idempotentHint"], true);
    assert_eq!(tools[1]["annotations"]["readOnlyHint"], false);
    assert_eq!(tools[3]["inputSchema"]["properties"], json!({}));
}

#[test]
fn defaults_apply_and_wrong_arguments_are_named() {
    let harness = Harness::new(pack());
    assert_eq!(harness.call("repeat", json!({"text": "ab"})).answer(), "abab");
    let wrong = harness.call("repeat", json!({"text": "a", "times": -1})).error(Kind::BadInput);
    assert!(wrong.contains("`times`"), "{wrong}");
    let missing = harness.call("repeat", json!({})).error(Kind::BadInput);
    assert!(missing.contains("`text`"), "{missing}");
}

#[test]
fn each_failure_keeps_its_kind_and_only_a_defect_carries_exchanges() {
    let harness = Harness::new(pack());
    for (how, kind, exchanges) in
        [("input", Kind::BadInput, 0), ("upstream", Kind::Upstream, 0), ("bug", Kind::Defect, 1)]
    {
        let reply = harness.call("fail", json!({"how": how}));
        assert_eq!((reply.failure, reply.exchanges.len()), (Some(kind), exchanges));
    }
}

#[test]
fn a_panic_is_a_defect_that_costs_one_call() {
    let harness = Harness::new(pack());
    let panic = harness.call("divide", json!({"a": 1, "b": 0})).error(Kind::Defect);
    assert!(panic.contains("sdk.rs") && panic.contains("divide by zero"), "{panic}");
    assert_eq!(harness.call("divide", json!({"a": 6, "b": 3})).json(), json!({"quotient": 2}));
}

#[test]
fn options_and_recorded_exchanges_reach_a_tool() {
    let harness = Harness::new(pack().with_options(json!({"unit": "m"})));
    let seen = harness.replay("surroundings", json!({}), &[json!({"status": 200})]).json();
    assert_eq!(seen, json!({"options": {"unit": "m"}, "http": [{"status": 200}]}));
}

#[test]
fn cases_pass_and_fail_by_the_documented_rules() {
    let passing = [
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "expected": "aa"}"#,
        r#"{"tool": "divide", "arguments": {"a": 8, "b": 2}, "expected": {"quotient": 4.0}}"#,
        r#"{"tool": "fail", "arguments": {"how": "input"}, "error": true, "contains": ["no"]}"#,
        r#"{"tool": "fail", "arguments": {"how": "input"}}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "not_contains": ["b"], "types": ["text"]}"#,
        r#"{"tool": "repeat", "files": {"a": ""}, "setup": ["ls"], "expected": "left to the gate"}"#,
    ];
    let failing = [
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "expected": "a"}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "error": true}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "expceted": "aa"}"#,
        r#"{"tool": "fail", "arguments": {"how": "input"}, "contains": ["no"]}"#,
        r#"{"tool": "fail", "arguments": {"how": "upstream"}, "error": true}"#,
        r#"{"tool": "divide", "arguments": {"a": 1, "b": 0}}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "not_contains": ["a"]}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "types": ["image"]}"#,
        r#"{"tool": "repeat", "arguments": {"text": "a"}, "structured": {}}"#,
    ];
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("cases/world")).unwrap();
    std::fs::write(folder.path().join("cases/good.jsonl"), passing.join("\r\n")).unwrap();
    std::fs::write(folder.path().join("cases/world/bad.jsonl"), failing.join("\n")).unwrap();
    // No other test in this file uses the current folder.
    std::env::set_current_dir(folder.path()).unwrap();

    let report = std::panic::catch_unwind(|| run_cases(pack())).unwrap_err();
    let report = report.downcast_ref::<String>().unwrap();
    assert_eq!(report.matches("bad.jsonl:").count(), failing.len(), "{report}");
    assert!(!report.contains("good.jsonl"), "{report}");
}
