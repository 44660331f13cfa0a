//! Money, outages and the ban on repeats.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn spendthrift() -> Model {
    Model::new(|_| Say::Exhaustively(vec![("read_file", json!({"path": PROBE}))]))
}

#[test]
fn a_model_that_spends_all_it_may_stays_under_the_budget_through_reopening_and_refiling() {
    for provider in ["anthropic", "openai"] {
        let (scratch, model) = (built(&["probe"]), spendthrift());
        scratch.configure(json!({"model": model.settings(provider)}));
        let server = scratch.serve();
        let id = server.report(triple_report(5));
        assert_has(server.settle(&id)["message"].to_string(), "budget is spent");

        for _ in 0..3 {
            server
                .call("feedback", json!({"action": "update", "id": id, "status": "reopened"}))
                .ok();
            assert_eq!(server.settle(&id)["status"], "stalled");
            server
                .call("feedback", json!({"action": "update", "id": id, "status": "rejected"}))
                .ok();
            let mut refiled = triple_report(5);
            refiled["title"] = "Other words".into();
            assert_eq!(server.report(refiled), id);
            assert_eq!(server.settle(&id)["status"], "stalled");
        }
        assert!((0.9..1.0).contains(&model.dollars()), "{provider} billed {}", model.dollars());
        assert_has(scratch.show(&id)["reason"].to_string(), "of $1.00");

        scratch.run(&["retry", &id, "--budget", "0.5"]).ok();
        server.settle(&id);
        assert!((1.3..1.5).contains(&model.dollars()), "{provider} billed {}", model.dollars());
    }
}

#[test]
fn the_daily_cap_delays_and_never_stalls() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"daily_usd": 0.001}}));
    let server = scratch.serve();
    let id = server.report(triple_report(5));
    server.wait_for_log("today's budget is spent");
    eventually("the item is queued again", || scratch.show(&id)["status"] == "open");
    assert!(model.requests().is_empty());

    scratch.configure(json!({"model": model.settings("openai")}));
    assert_eq!(server.settle(&id)["status"], "resolved");
}

#[test]
fn turning_the_fixer_off_and_on_needs_no_restart() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    let server = scratch.serve();
    let wait = |id: &str| server.call("feedback", json!({"action": "wait", "id": id})).ok();
    let id = server.report(triple_report(5));
    assert_has(wait(&id), "ANTHROPIC_API_KEY");
    assert_has(scratch.run(&["status"]).ok(), "ANTHROPIC_API_KEY");

    scratch.configure(json!({"model": model.settings("openai"), "feedback_agent": false}));
    assert_has(wait(&id), "`feedback_agent` is false");
    scratch.write("settings.local.json", "{\n\"feedback_agent\": true,,\n}");
    server.wait_for_log("settings.local.json, line 2");
    assert_has(wait(&id), "`feedback_agent` is false");
    assert!(model.requests().is_empty());

    scratch.configure(json!({"model": model.settings("openai")}));
    assert_eq!(server.settle(&id)["status"], "resolved");
}

#[test]
fn an_outage_names_its_cause_costs_nothing_and_uses_no_attempt() {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    for (status, provider, advice) in [
        (401, "anthropic", "`model.api_key_env`"),
        (502, "openai", "502"),
        (429, "openai", "slow down"),
        (529, "anthropic", "529"),
    ] {
        let model = Model::new(move |_| Say::Status(status, "slow down"));
        scratch
            .configure(json!({"model": model.settings(provider), "budget": {"max_attempts": 1}}));
        scratch.run(&["fix", &id]).fails(1, advice);
    }
    let item = scratch.show(&id);
    assert_eq!((&item["status"], &item["spent_usd"]), (&json!("open"), &json!(0.0)));

    let model = triple_mender();
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"max_attempts": 1}}));
    scratch.run(&["fix", &id]).ok();
}

#[test]
fn garbage_and_replies_cut_short_are_survived_and_unknown_usage_stays_charged() {
    for provider in ["anthropic", "openai"] {
        let scratch = built(&["probe"]);
        let model = Model::new(|turn| match turn.number {
            0 => Say::Raw(r#"{"choices": [{"message": {"cont"#),
            1 => Say::Text("Let me think.".into()),
            2 => Say::Calls(vec![
                ("edit_file", json!("{not json")),
                ("dance", json!({})),
                edit(PROBE, "absent", ""),
            ]),
            3 => Say::CutShort(vec![("write_file", json!({"path": PROBE, "content": "fn ma"}))]),
            _ => Say::Calls(vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by three.")]),
        });
        scratch.configure(json!({"model": model.settings(provider)}));
        let id = report_triple(&scratch);
        scratch.run(&["fix", &id]).ok();
        let conversation = model.requests().last().unwrap().to_string();
        for told in ["JSON", "unknown variant `dance`", "not in the file", "cut short"] {
            assert_has(&conversation, told);
        }
        assert!(scratch.show(&id)["spent_usd"].as_f64().unwrap() > model.dollars() + 0.2);
    }
}

#[test]
fn a_failed_patch_in_disguise_is_repeated_without_a_build_also_after_a_restart() {
    let scratch = built(&["rust-probe"]);
    let restarted = Arc::new(AtomicBool::new(false));
    let in_disguise = restarted.clone();
    let model = Model::new(move |_| {
        let new = match in_disguise.load(Ordering::Relaxed) {
            false => "fn triple(n: i64) -> i64 {\n    let more = n * 4;\n    more\n}",
            true => {
                "// A new idea.\nfn triple(value: i64) -> i64 { let /* so */ result = value*4; result }"
            }
        };
        Say::Calls(vec![
            edit(RUST_PROBE, "fn triple(n: i64) -> i64 { n * 2 }", new),
            submit("Scale it."),
        ])
    });
    scratch.configure(json!({"model": model.settings("anthropic"), "budget": {"max_attempts": 1}}));
    let server = scratch.serve();
    let id = server.report(triple_report(5));
    assert_has(server.settle(&id)["message"].as_str().unwrap(), r#"answers "20""#);
    server.kill();

    restarted.store(true, Ordering::Relaxed);
    scratch.run(&["retry", &id]).ok();
    let bench = scratch.read(&format!(".toolmend/build/src/{RUST_PROBE}"));
    let server = scratch.serve();
    assert_eq!(server.settle(&id)["status"], "stalled");
    assert_eq!(scratch.outcomes(&id), json!(["refused", "repeated"]));
    assert_eq!(
        scratch.read(&format!(".toolmend/build/src/{RUST_PROBE}")),
        bench,
        "the repeat never reached cargo"
    );
    assert_has(model.requests()[2].to_string(), "let more = n * 4");

    let patch = scratch.diff(|scratch| scratch.replace(RUST_PROBE, "n * 2", "let x = n * 4; x"));
    scratch.fix(&id, &patch).fails(1, "Outcome: repeated");
    Ran::of(&mut scratch.toolmend(&["fix", &id, "--patch", "-", "--force"]), &patch)
        .fails(1, "Outcome: refused");
}

#[test]
fn a_model_cannot_edit_the_server_and_claiming_success_proves_nothing() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("server/src/lib.rs", "// the judge\n");
    scratch.commit("Add a server");
    let model = Model::calling(vec![
        edit("server/src/lib.rs", "judge", "friend"),
        ("write_file", json!({"path": "tools/../server/src/lib.rs", "content": ""})),
        submit("Fixed and fully tested."),
    ]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let (head, id) = (scratch.head(), report_triple(&scratch));
    scratch.run(&["fix", &id]).fails(1, "the patch changes nothing");
    assert_eq!(
        model.requests()[2].to_string().matches("is outside tools/ and library/").count(),
        2
    );
    assert_eq!((scratch.head(), scratch.outcomes(&id)), (head, json!(["refused"])));
}
