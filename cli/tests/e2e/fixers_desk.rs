//! What a model with tools is shown, and what comes back to it.

use crate::support::*;

/// The text of the last message of a request in the Chat Completions format.
fn last_said(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

#[test]
fn the_task_shows_the_tool_and_each_result_says_what_it_means() {
    let scratch = built(&["sample"]);
    let model = Model::calling(vec![
        ("read_file", json!({"path": SAMPLE, "start_line": 7})),
        ("call_tool", json!({})),
        edit(SAMPLE, "add(n, 2)", "add(n, n)"),
        ("call_tool", json!({})),
        ("run_tests", json!({})),
        ("new_pack", json!({"name": "extra"})),
        ("give_up", json!({"reason": "Enough."})),
    ]);
    scratch.configure(json!({"model": model.settings("openai")}));
    scratch.run(&["fix", &report_double(&scratch)]).fails(1, "stalled");

    let requests = model.requests();
    for (number, parts) in [
        (
            0,
            &[
                "now it answers \"1234569\"",
                "\"inputSchema\"",
                "Some of its cases",
                "8\t    Ok(add(n, 2)",
            ][..],
        ),
        (1, &["7\tfn double"]),
        (2, &["still fails"]),
        (4, &["now passes", "double({\"n\":0}): before, it answers \"2\"; now it answers \"0\""]),
        (5, &["has_always_failed failed without your change too"]),
        (6, &["tools/extra/src/main.rs, lines 1 to", "#[tool("]),
    ] {
        parts.iter().for_each(|part| assert_has(last_said(&requests[number]), part));
    }
    assert_eq!(last_said(&requests[0]).matches("library/src").count(), 1);
}

#[test]
fn a_new_crash_nearby_is_refused_and_mended_in_the_same_conversation() {
    let scratch = built(&["probe"]);
    let model = Model::calling(vec![
        edit(PROBE, "n * 2", "n * n * 3 / n"),
        submit("Scale it."),
        edit(PROBE, "n * n * 3 / n", "n * 3"),
        submit("Multiply by three."),
    ]);
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"max_attempts": 1}}));
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).ok();

    assert_eq!(scratch.outcomes(&id), json!(["refused", "resolved"]));
    let requests = model.requests();
    assert_has(last_said(&requests[2]), r#"did not crash before: triple({"n":0})"#);
    assert_has(scratch.run(&["show", &id]).ok(), "answers changed");
}
