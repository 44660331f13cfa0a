//! A replay has to meet the files that its reporter's call met.

use std::fs;

use crate::support::*;

const COUNT_ALL: [&str; 2] = ["(path)) - 1", "(path))"];
const CHANGED: &str = "no longer as it found them";

fn writing() -> Ledger {
    Ledger::new(json!({"write": ["{workspace}"]}))
}

/// Makes the call, which turns 1 into 3, and returns its report.
fn bump(ledger: &Ledger, agent: &Server) -> Value {
    fs::write(ledger.workspace.join("VERSION"), "1").unwrap();
    assert_eq!(agent.call("bump", json!({"path": "VERSION"})).ok(), "bumped");
    let after = json!({"shell": "cat VERSION", "expected": "2"});
    json!({"tool": "bump", "arguments": {"path": "VERSION"}, "after": after})
}

#[test]
fn a_call_that_edits_its_file_is_replayed_on_what_it_found() {
    let ledger = writing();
    let packs = json!({"demo": {"write": ["{workspace}"]}});
    ledger.scratch.configure(json!({"journal": false, "packs": packs}));
    let agent = ledger.serve();
    let id = agent.report(bump(&ledger, &agent));
    fs::write(ledger.workspace.join("VERSION"), "mended by hand").unwrap();
    let before = ledger.files()[0].clone();

    // It would be right on what the call left.
    ledger.fix(&id, ["+ 2", "- 1"], None).fails(1, "still wrong");
    ledger.fix(&id, ["+ 2", "+ 1"], None).ok();
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
    assert_eq!(ledger.files()[0], before);
}

#[test]
fn without_the_originals_a_call_that_edits_its_file_proves_nothing() {
    let ledger = writing();
    let agent = ledger.serve();
    let report = bump(&ledger, &agent);
    agent.call("feedback", json!({"action": "list"})).ok();
    let id = ledger.serve().report(report);

    let own_case = json!({"tool": "bump", "arguments": {"path": "a"}, "files": {"a": "3"},
        "after": {"shell": "cat a", "expected": "2"}});
    let patch = ledger.scratch.diff(|it| {
        it.replace(LEDGER, "+ 2", "- 1");
        it.write("tools/demo/cases/world/own.jsonl", &own_case.to_string());
    });
    ledger.scratch.fix(&id, &patch).fails(1, CHANGED);
}

#[test]
fn a_call_whose_own_write_changed_its_answer_is_neither_proved_nor_closed() {
    let ledger = writing();
    let (agent, call) = (ledger.serve(), json!({"path": "numbers.log"}));
    assert_eq!(agent.call("number", call.clone()).ok(), "0");
    agent.call("feedback", json!({"action": "list"})).ok();
    // A replay finds one more line, so the faulty release answers 1 there.
    let id = ledger.serve().report(json!({"tool": "number", "arguments": call, "expected": "1"}));
    ledger.fix(&id, COUNT_ALL, Some(["number", "a\n", "1"])).fails(1, CHANGED);
}

#[test]
fn a_file_that_the_call_made_is_left_out_of_the_replay() {
    let ledger = writing();
    let (agent, call) = (ledger.serve(), json!({"path": "numbers.log"}));
    assert_eq!(agent.call("number", call.clone()).ok(), "0");
    let id = agent.report(json!({"tool": "number", "arguments": call, "expected": "1"}));
    ledger.fix(&id, COUNT_ALL, None).ok();
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
}

#[test]
fn a_file_that_is_edited_between_a_call_and_its_report_proves_nothing() {
    let ledger = Ledger::new(json!({"read": ["{workspace}"]}));
    let (agent, call) = (ledger.serve(), json!({"path": "a.csv"}));
    fs::write(ledger.workspace.join("a.csv"), "a,1\nb,2\n").unwrap();
    assert_eq!(agent.call("total", call.clone()).ok(), "3");
    fs::write(ledger.workspace.join("a.csv"), "a,1\nb,2\nc,2\n").unwrap();
    let id = agent.report(json!({"tool": "total", "arguments": call, "expected": "4"}));
    let one_less = ["in rows(path))", "in rows(path)) - 1"];
    ledger.fix(&id, one_less, Some(["total", "a,2\n", "1"])).fails(1, CHANGED);
}
