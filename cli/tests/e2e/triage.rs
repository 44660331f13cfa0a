//! Reports that no patch can help get their remedy, and cost nothing.

use crate::support::*;

/// A built toolbox whose model must not be asked.
fn with_idle_model() -> (Scratch, Model) {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("anthropic")}));
    (scratch, model)
}

#[test]
fn a_hosts_spelling_with_the_answer_that_the_tool_gives_is_closed() {
    let (scratch, model) = with_idle_model();
    let agent = scratch.serve();
    let id = agent
        .report(json!({"tool": "mcp__toolmend__share", "arguments": {"n": 6}, "expected": "10"}));
    assert_has(agent.settle(&id)["message"].to_string(), "not reproduced");
    assert_eq!(scratch.show(&id)["evidence"]["tool"], "share");
    assert!(model.requests().is_empty());
}

#[test]
fn a_misspelt_tool_is_closed_at_once_and_its_correction_is_repaired() {
    let (scratch, model) = with_idle_model();
    let agent = scratch.serve();
    let report =
        json!({"action": "create", "tool": "tripel", "arguments": {"n": 5}, "expected": "15"});
    let filed = agent.call("feedback", report).json();
    assert_eq!(filed["status"], "rejected");
    assert_has(filed["message"].to_string(), "Did you mean `triple`?");
    assert!(model.requests().is_empty());

    agent.call("feedback", json!({"action": "update", "id": filed["id"], "tool": "triple"})).ok();
    assert_eq!(agent.settle("FB-001")["status"], "resolved");
    assert_eq!(scratch.show("FB-001")["evidence"]["expected"], "15");
}

#[test]
fn missing_arguments_and_a_denial_by_the_sandbox_get_their_remedy() {
    let (ledger, model) = (Ledger::new(json!({})), triple_mender());
    let settings =
        json!({"model": model.settings("anthropic"), "packs": {"demo": {"read": ["{workspace}"]}}});
    ledger.scratch.configure(settings);
    let (agent, far) = (ledger.serve(), ledger.scratch.beside("far").join("a.csv"));
    std::fs::write(&far, "a,1\n").unwrap();
    for (tool, arguments, is_made, remedy) in [
        ("total", json!({}), false, "missing arguments that `total` requires: `path`"),
        ("total", json!({"path": far}), true, "add it to `packs.demo.read`"),
        ("largest", json!({"path": far}), false, "add it to `packs.demo.read`"),
        ("number", json!({"path": "numbers.log"}), true, "`packs.demo.write`"),
    ] {
        if is_made {
            agent.call(tool, arguments.clone()).error();
        }
        let id = agent.report(json!({"tool": tool, "arguments": arguments, "expected": "1"}));
        ledger.scratch.run(&["fix", &id]);
        assert_eq!(ledger.scratch.status_of(&id), "rejected", "{tool} {arguments}");
        assert_has(agent.settle(&id)["message"].to_string(), remedy);
    }
    assert!(model.requests().is_empty());

    // A person knows better.
    ledger.scratch.run(&["retry", "FB-002"]).ok();
    ledger.scratch.run(&["fix", "FB-002"]);
    assert!(!model.requests().is_empty());
}

#[test]
fn an_uncommitted_pack_waits_for_its_commit() {
    let (scratch, model) = with_idle_model();
    scratch.git(&["rm", "-rq", "--cached", "tools"]);
    scratch.git(&["commit", "-qm", "Forget the pack"]);
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "the probe pack is not committed");
    assert!(model.requests().is_empty());
    scratch.commit("Add the pack");
    scratch.run(&["fix", &id]).ok();
}

#[test]
fn not_a_bug_closes_the_item_with_the_explanation_but_never_a_crash() {
    let scratch = built(&["probe"]);
    let verdict = ("not_a_bug", json!({"explanation": "It rounds down, as it says."}));
    let model = Model::calling(vec![verdict, ("give_up", json!({"reason": "Stuck."}))]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let agent = scratch.serve();
    let id = agent.report(json!({"tool": "share", "arguments": {"n": 7}, "expected": "9"}));
    let waited = agent.settle(&id);
    assert_eq!((&waited["status"], &waited["retry"]), (&json!("rejected"), &json!(false)));
    assert_has(waited["message"].to_string(), "not a bug, says the fixer: It rounds down");
    assert_eq!(scratch.outcomes(&id), json!(["not_a_bug"]));

    agent.call("share", json!({"n": 0})).error();
    assert_eq!(agent.settle("FB-002")["status"], "stalled");
    assert_has(model.requests().pop().unwrap().to_string(), "a bug whatever its input");
}
