//! Reports that meet other reports, fixes, people and git, in awkward orders.

use std::sync::Arc;

use crate::support::*;

fn create(scratch: &Scratch, mut report: Value) -> Value {
    report["action"] = "create".into();
    scratch.call("feedback", report).json()
}

fn reopen(scratch: &Scratch, id: &str) -> Ran {
    scratch.call("feedback", json!({"action": "update", "id": id, "status": "reopened"}))
}

/// A thousand times it overflows, and no call near a report is so large.
const FAR: i64 = i64::MAX / 100;

#[test]
fn a_right_answer_that_joins_a_running_attempt_binds_the_fix() {
    let scratch = built(&["probe"]);
    let server = Arc::new(scratch.serve());
    let reporter = Arc::downgrade(&server);
    let model = Model::new(move |turn| {
        let knows_the_answer = turn.body.to_string().contains("it should give");
        if !knows_the_answer {
            let report = json!({"tool": "share", "arguments": {"n": 0}, "expected": "60"});
            assert_eq!(reporter.upgrade().unwrap().report(report), "FB-001");
        }
        let sum = if knows_the_answer { "n max 1 * 60" } else { "n * 60" };
        Say::Calls(vec![edit(PROBE, "60 / n", sum), submit("Do not divide.")])
    });
    scratch.configure(json!({"model": model.settings("openai")}));
    server.call("share", json!({"n": 0})).error();
    assert_eq!(server.settle("FB-001")["status"], "resolved");
    assert_eq!(server.call("share", json!({"n": 0})).ok(), "60");
}

#[test]
fn a_right_answer_that_comes_during_the_landing_reopens_the_item() {
    let scratch = built(&["probe"]);
    scratch.call("share", json!({"n": 0}));
    let report = r#""$TOOLMEND" report --tool share --arguments '{"n": 0}' --expected 60"#;
    let mut fix = scratch.toolmend(&["fix", "FB-001", "--patch", "-"]);
    fix.env("FAILPOINT", "BranchMoved")
        .env("FAILPOINT_SHELL", report)
        .env("TOOLMEND", &scratch.binary);
    Ran::of(&mut fix, &scratch.diff(|s| s.replace(PROBE, "60 / n", "n * 60")))
        .fails(1, "is reopened");
    assert_eq!(scratch.show("FB-001")["evidence"]["expected"], "60");
}

#[test]
fn a_report_that_comes_just_after_its_fix_finds_it_resolved_even_with_no_model() {
    let (scratch, id) = with_landed_fix();
    let server = scratch.serve();
    assert_eq!(server.report(triple_report(5)), id);
    eventually("it is settled again", || scratch.status_of(&id) != "reopened");
    assert_eq!(server.settle(&id)["retry"], true);
    assert_eq!(scratch.outcomes(&id), json!(["resolved"]));
}

#[test]
fn a_second_report_of_one_cause_is_resolved_by_the_first_ones_fix_and_shares_its_fate() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    let [first, second] =
        [5, 7].map(|n| create(&scratch, triple_report(n))["id"].as_str().unwrap().to_owned());
    scratch.configure(json!({"model": model.settings("openai")}));
    let server = scratch.serve();
    assert_eq!(server.settle(&second)["retry"], true);
    assert_has(scratch.show(&second)["reason"].to_string(), &first);
    assert_eq!(model.requests().len(), 2);

    scratch.run(&["rollback", &second]).fails(1, &format!("toolmend rollback {first}"));
    scratch.run(&["rollback", &first]).ok();
    assert_eq!(server.settle(&second)["retry"], false);
}

#[test]
fn an_item_is_resolved_only_while_its_fix_is_served() {
    let (scratch, id) = with_landed_fix();
    let server = scratch.serve();
    let serves = |answer: &str| {
        eventually("it swaps", || server.call("triple", json!({"n": 1})).ok() == answer)
    };
    scratch.git(&["checkout", "-q", "-b", "other", "HEAD~1"]);
    serves("2");
    let told = server.settle(&id);
    assert_eq!((&told["status"], &told["retry"]), (&json!("stalled"), &json!(false)));
    assert!(!scratch.run(&["show", &id]).ok().contains("The fix is live"));

    // Neither side's release is the fix's own, or the one before it.
    for (branch, answer, status) in [("other", "2", "stalled"), ("main", "3", "resolved")] {
        scratch.git(&["checkout", "-q", branch]);
        scratch.plant(PROBE, "\"one\"", "\"two\"");
        serves(answer);
        assert_eq!(scratch.status_of(&id), status, "{branch}");
    }
}

#[test]
fn a_merged_fix_that_does_not_build_is_not_resolved_until_it_does() {
    let (scratch, id) = with_held_fix();
    scratch.git(&["merge", "--squash", &fix_branch(&scratch)]);
    append(&scratch, PROBE, "nonsense\n");
    scratch.git(&["commit", "-q", "--all", "--no-edit"]);
    let server = scratch.serve();
    eventually("the merge is noticed", || scratch.status_of(&id) != "needs_review");
    assert_eq!(server.settle(&id)["retry"], false);

    scratch.plant(PROBE, "nonsense\n", "");
    assert_eq!(server.settle(&id)["retry"], true);
    assert_eq!(server.call("triple", json!({"n": 2})).ok(), "6");
}

#[test]
fn a_merge_that_cannot_be_built_yet_is_logged_once_and_blocks_no_other_item() {
    let (scratch, id) = with_held_fix();
    scratch.git(&["merge", "-q", &fix_branch(&scratch)]);
    // An index with a conflict, which no build starts from.
    let entry =
        format!("100644 {} 2\tnotes.txt\n", scratch.git(&["rev-parse", "HEAD:settings.json"]));
    Ran::of(scratch.command("git").args(["update-index", "--index-info"]), &entry).ok();
    let model = Model::calling(vec![("give_up", json!({"reason": "No."}))]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let other = scratch.report(&["Something else"]);
    let server = scratch.serve();
    assert_eq!(server.settle(&other)["status"], "stalled");
    assert_eq!(
        (scratch.outcomes(&id), scratch.status_of(&id)),
        (json!(["held", "resolved"]), json!("stalled"))
    );
}

#[test]
fn a_persons_rollback_outlasts_a_rebase_and_an_agent() {
    let (scratch, id) = with_landed_fix();
    scratch.run(&["rollback", &id]).ok();
    scratch.git(&["checkout", "-q", "-b", "remote", "HEAD~2"]);
    scratch.commit("A teammate's work");
    scratch.git(&["rebase", "-q", "remote", "main"]);
    let model = Model::calling(vec![("give_up", json!({"reason": "No."}))]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let (other, server) = (scratch.report(&["Something else"]), scratch.serve());
    server.settle(&other);
    assert_eq!(scratch.status_of(&id), "stalled");

    reopen(&scratch, &id).fails(1, "toolmend retry");
    scratch.call("feedback", json!({"action": "update", "id": id, "status": "rejected"})).ok();
    assert_eq!(create(&scratch, triple_report(5))["status"], "rejected");
}

#[test]
fn an_agent_cannot_put_another_servers_tool_before_the_fixer() {
    let scratch = built(&["probe"]);
    let filed = create(&scratch, json!({"tool": "find_tools", "expected": "nothing"}));
    assert_eq!(filed["status"], "stalled");
    reopen(&scratch, "FB-001").fails(1, "cannot edit it");
    scratch
        .call("feedback", json!({"action": "update", "id": "FB-001", "status": "rejected"}))
        .ok();
    assert_eq!(create(&scratch, json!({"title": "find_tools is wrong"}))["status"], "stalled");
}

#[test]
fn a_tool_whose_name_another_pack_has_too_is_repaired_in_its_own_pack() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/first/pack.script", "pure triple\n    n * 3\n");
    scratch.commit("Add a pack");
    scratch.run(&["build"]).ok();
    let model = triple_mender();
    scratch.configure(json!({"model": model.settings("openai")}));
    let id = scratch.report(&[
        "--tool",
        "probe_triple",
        "--arguments",
        r#"{"n": 5}"#,
        "--expected",
        "15",
    ]);
    scratch.run(&["fix", &id]).ok();
    assert_eq!(scratch.call("probe_triple", json!({"n": 2})).ok(), "6");
    assert_eq!(create(&scratch, triple_report(5))["duplicate"], false);
}

#[test]
fn a_crash_names_its_item_and_stays_that_item_when_its_line_moves() {
    let scratch = built(&["probe"]);
    let crashed = scratch.call("share", json!({"n": 0}));
    assert_has(&crashed.stderr, "filed as FB-001");
    crashed.fails(1, r#"action "wait" and id "FB-001""#);
    scratch.run(&["reject", "FB-001"]).ok();

    scratch.plant(PROBE, "pure version", "\n\npure version");
    scratch
        .call("share", json!({"n": 0, "other": "call"}))
        .fails(1, "filed as FB-001. It is closed");
    assert_eq!(scratch.run(&["queue", "--json"]).json(), json!([]));
}

#[test]
fn wait_says_so_when_nothing_will_start_the_repair() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("openai")}));
    let server = scratch.serve_without_watching();
    let id = server.report(triple_report(5));
    assert_has(scratch.wait(&id)["message"].to_string(), "no watcher is running");

    Ran::of(scratch.toolmend(&["fix", &id]).env("FAILPOINT", "Submitted"), "");
    assert_has(
        server.call("feedback", json!({"action": "wait", "id": id})).ok(),
        "no watcher is running",
    );
}

#[test]
fn probation_covers_a_tool_that_writes_and_outlasts_a_later_fix() {
    let scratch = built(&["probe"]);
    let first =
        scratch.report(&["--tool", "take", "--arguments", r#"{"n": 5}"#, "--expected", "5"]);
    scratch.fix(&first, &scratch.diff(|s| s.replace(PROBE, "n - 1", "n * 1000 / 1000"))).ok();
    let second = scratch.report(&["--tool", "version", "--expected", "two"]);
    scratch.fix(&second, &scratch.diff(|s| s.replace(PROBE, "\"one\"", "\"two\""))).ok();

    let server = scratch.serve();
    server.call("take", json!({"n": FAR})).error();
    eventually("the first is rolled back", || scratch.status_of(&first) == "reopened");
    eventually("the pack is rebuilt", || {
        scratch.call("take", json!({"n": 0})).stdout.trim() == "-1"
    });
    assert_eq!(
        (server.call("version", json!({})).ok(), scratch.status_of(&second)),
        ("two".into(), json!("resolved"))
    );
}

#[test]
fn a_fix_that_fails_probation_and_cannot_be_rolled_back_waits_for_a_person() {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    scratch.fix(&id, &scratch.diff(|s| s.replace(PROBE, "n * 2", "n * 3000 / 1000"))).ok();
    scratch.plant(PROBE, "n * 3000 / 1000", "3000 * n / 1000");
    let server = scratch.serve();
    server.call("triple", json!({"n": FAR})).error();
    eventually("it is no longer called resolved", || scratch.status_of(&id) == "stalled");
    assert_has(scratch.show(&id)["reason"].to_string(), "by hand");
}

#[test]
fn a_disabled_pack_postpones_its_fix_and_bans_nothing() {
    let scratch = built(&["probe"]);
    let (id, patch) = (report_triple(&scratch), scratch.diff(mend_triple));
    scratch.configure(json!({"packs": {"probe": {"enabled": false}}}));
    scratch.fix(&id, &patch).fails(1, "packs.probe.enabled");
    scratch.configure(json!({}));
    scratch.fix(&id, &patch).ok();
}

#[test]
fn a_patch_that_a_person_rolled_back_does_not_return_under_another_item() {
    let scratch = built(&["probe"]);
    let (id, patch) = (report_triple(&scratch), scratch.diff(mend_triple));
    scratch.fix(&id, &patch).ok();
    scratch.run(&["rollback", &id]).ok();
    let other = create(&scratch, triple_report(7));
    scratch.fix(other["id"].as_str().unwrap(), &patch).fails(1, "rolled back by a person");
}

#[test]
fn an_answer_must_name_its_call_where_an_item_has_several() {
    let scratch = built(&["probe"]);
    let server = scratch.serve_without_watching();
    for (unit, expected) in [("m", "60"), ("km", "61")] {
        let crash = server.call("share", json!({"n": 0, "unit": unit})).error();
        let call = crash.split("call_id \"").nth(1).and_then(|rest| rest.split('"').next());
        assert_eq!(server.report(json!({"call_id": call, "expected": expected})), "FB-001");
    }
    let update = json!({"action": "update", "id": "FB-001", "expected": "16"});
    scratch.call("feedback", update).fails(1, "several calls");
}

#[test]
fn a_held_fix_that_is_tried_on_its_branch_can_still_be_approved() {
    let (scratch, id) = with_held_fix();
    let server = scratch.serve();
    scratch.git(&["switch", "-q", &fix_branch(&scratch)]);
    eventually("it is served", || server.call("triple", json!({"n": 5})).ok() == "15");
    scratch.git(&["switch", "-q", "main"]);
    eventually("it is gone", || server.call("triple", json!({"n": 5})).ok() == "10");
    scratch.run(&["approve", &id]).ok();
}

#[test]
fn a_rollback_that_a_crash_and_a_commit_overtake_still_retires_the_fix() {
    let (scratch, id) = with_landed_fix();
    Ran::of(scratch.toolmend(&["rollback", &id]).env("FAILPOINT", "IntentRecorded"), "");
    scratch.commit("Go on");
    assert_has(scratch.show(&id)["reason"].to_string(), "revert the fix by hand");
    assert_eq!(scratch.call("triple", json!({"n": 5})).ok(), "10");
}
