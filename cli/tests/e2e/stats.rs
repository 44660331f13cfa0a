//! `stats`, and the counts in `status`.

use crate::support::*;

fn counts(scratch: &Scratch, tool: &str) -> Value {
    let stats = scratch.run(&["stats", "--since", "1h", "--json"]).json();
    let found = stats["tools"].as_array().unwrap().iter().find(|it| it["name"] == tool);
    found.map_or(Value::Null, |it| {
        json!([it["calls"], it["errors"], it["defects"], it["bad_input"]])
    })
}

#[test]
fn counts_are_exact_for_sixteen_callers_on_two_servers_across_a_swap_and_a_restart() {
    let scratch = built(&["probe"]);
    for version in ["one", "two"] {
        let servers = [scratch.serve(), scratch.serve_http()];
        let call_from_all = || {
            std::thread::scope(|threads| {
                for server in servers.iter().cycle().take(16) {
                    threads.spawn(move || {
                        (0..25).for_each(|n| drop(server.call("triple", json!({"n": n})).ok()))
                    });
                }
            });
        };
        call_from_all();
        scratch.replace(
            PROBE,
            &format!("{version:?}"),
            if version == "one" { "\"two\"" } else { "\"three\"" },
        );
        call_from_all();
        eventually("both have swapped", || {
            servers.iter().all(|it| it.call("version", json!({})).ok() != version)
        });
        call_from_all();
        servers.iter().for_each(Server::stop);
    }
    assert_eq!(counts(&scratch, "triple"), json!([2 * 3 * 16 * 25, 0, 0, 0]));
}

#[test]
fn each_failure_counts_as_its_kind_for_packs_and_mounts_alike() {
    let scratch = built(&["probe"]);
    let other = json!({"command": installed("python/bin/python"), "args": [peer("mounted.py")]});
    scratch.configure(json!({"mcpServers": {"other": other}}));
    let server = scratch.serve_without_watching();
    eventually("it is mounted", || server.lists("other_version"));
    server.call("call_tool", json!({"name": "share", "arguments": {"n": 2}})).ok();
    server.call("share", json!({"n": 0})).error();
    server.call("feedback", json!({"action": "dance"})).error();
    server.call("other_version", json!({"loud": true})).error();
    (0..3).for_each(|_| drop(server.call("other_version", json!({"loud": [1]})).error()));
    server.call("attempt", json!({"action": "sleep", "target": "200"})).ok();
    eventually("a running server has stored them", || !counts(&scratch, "attempt").is_null());

    assert_eq!(counts(&scratch, "share"), json!([2, 1, 1, 0]));
    assert_eq!(counts(&scratch, "feedback"), json!([1, 1, 0, 1]));
    assert_eq!(counts(&scratch, "other_version"), json!([4, 4, 0, 3]));
    assert_eq!(counts(&scratch, "call_tool"), Value::Null);
    let stats = scratch.run(&["stats", "--json"]).json();
    assert_eq!(stats["tools"][2]["name"], "attempt");
    assert!(stats["tools"][2]["p50_ms"].as_f64().unwrap() > 180.0);
    assert_has(scratch.run(&["stats"]).ok(), "other_version: bad input in 3 of 4 calls");
    let status = scratch.run(&["status", "--json"]).json();
    assert_eq!([&status["packs"][0]["calls"], &status["mounts"][0]["errors"]], [3, 4]);

    scratch.configure(json!({"stats": false}));
    server.call("share", json!({"n": 2})).ok();
    server.stop();
    assert_eq!(counts(&scratch, "share")[0], 2);
}

#[test]
fn repairs_and_spending_are_shown_by_day() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    assert_has(scratch.run(&["stats"]).ok(), "No tool was called");
    scratch.run(&["stats", "--since", "soon"]).fails(2, "such as 30m or 7d");
    scratch.configure(json!({"model": model.settings("openai")}));
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).ok();
    let stats = scratch.run(&["stats", "--json"]).json();
    assert_eq!(
        (&stats["repairs"], &stats["spent_usd"]),
        (&json!(1), &scratch.show(&id)["spent_usd"])
    );
    let day = stats["days"].as_array().unwrap().last().unwrap();
    assert!(day["median_seconds_to_repair"].is_i64() && day["repairs"] == 1, "{day}");
}
