//! Approval, a moving HEAD, probation, rollback and review.

use crate::support::*;

#[test]
fn approve_verifies_a_held_fix_again_on_the_new_head_and_keeps_the_users_edits() {
    let (scratch, id) = with_held_fix();
    scratch.plant(PROBE, "\"one\"", "\"two\"");
    scratch.replace(PROBE, "\"two\"", "\"mine\"");
    scratch.run(&["approve", &id]).fails(1, "would overwrite uncommitted edits");
    assert_has(scratch.read(PROBE), "\"mine\"");
    assert_eq!(scratch.show(&id)["status"], "needs_review");

    scratch.git(&["checkout", "--", PROBE]);
    scratch.run(&["approve", &id]).ok();
    assert_eq!(scratch.call("triple", json!({"n": 2})).ok(), "6");
    assert_eq!(scratch.call("version", json!({})).ok(), "two");
    assert_has(scratch.git(&["log", "-1"]), scratch.pack("probe")["sha256"].as_str().unwrap());
}

#[test]
fn a_held_fix_that_conflicts_stays_held_and_one_that_no_longer_proves_is_refused() {
    let (scratch, id) = with_held_fix();
    scratch.plant(PROBE, "n * 2", "n * 4");
    scratch.run(&["approve", &id]).fails(1, "conflicts with newer commits");
    scratch.git(&["reset", "-q", "--hard", "HEAD~1"]);
    scratch.write(
        "tools/probe/cases/new.jsonl",
        r#"{"tool": "triple", "arguments": {"n": 1}, "expected": "2"}"#,
    );
    scratch.commit("Add a case");
    scratch.run(&["approve", &id]).fails(1, "Outcome: refused");
    assert_eq!(scratch.show(&id)["status"], "stalled");
}

#[test]
fn approve_shows_a_request_and_only_then_fetches_and_grants() {
    let scratch = built(&["rust-probe"]);
    let wish = json!({"approach": "Use itoa.", "dependencies": ["itoa@1"], "grants": "{\"probe\": {\"env\": [\"EXTRA\"]}}"});
    let model = Model::calling(vec![
        edit("tools/probe/Cargo.toml", "[dependencies]", "[dependencies]\nitoa.workspace = true"),
        edit(RUST_PROBE, "n * 2", "itoa::Buffer::new().format(n * 3).parse().unwrap()"),
        ("submit", wish),
    ]);
    scratch.write(
        "settings.local.json",
        &format!("// mine\n{}", json!({"model": model.settings("anthropic")})),
    );
    scratch.write(".env", "EXTRA=yes");
    let (start, id) = (scratch.head(), report_triple(&scratch));
    let extra = || scratch.call("attempt", json!({"action": "env", "target": "EXTRA"}));
    scratch.run(&["fix", &id]).fails(1, "Outcome: held");
    extra().fails(1, "not found");

    let shown = scratch.run(&["approve", &id]).ok();
    assert!(
        shown.contains("dependency itoa 1") && shown.contains(r#"{"env":["EXTRA"]}"#),
        "{shown}"
    );
    assert_eq!(
        (extra().ok(), scratch.call("triple", json!({"n": 2})).ok()),
        ("yes".into(), "6".into())
    );
    assert!(scratch.read("settings.local.json").starts_with("// mine"));
    assert_has(
        scratch.run(&["review", &format!("{start}..HEAD")]).ok(),
        "0 passed, 1 held, 0 refused",
    );
}

#[test]
fn a_squashed_fix_resolves_its_item() {
    let (scratch, id) = with_held_fix();
    let server = scratch.serve();
    scratch.git(&["merge", "--squash", &fix_branch(&scratch)]);
    scratch.git(&["commit", "-q", "--no-edit"]);
    eventually("the item is resolved", || server.settle(&id)["status"] == "resolved");
    assert_eq!(server.call("triple", json!({"n": 2})).ok(), "6");
}

#[test]
fn a_fix_that_crashes_on_probation_is_rolled_back_reopened_and_not_tried_again() {
    let scratch = built(&["sample"]);
    let model = Model::calling(vec![
        edit(SAMPLE, "add(n, 2)", "(n * n * 2 / n.max(1))"),
        submit("Multiply."),
    ]);
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"max_attempts": 2}}));
    let (server, before) = (scratch.serve(), scratch.pack("sample"));
    let id = report_double(&scratch);
    assert_eq!(server.settle(&id)["status"], "resolved");

    // No nearby call is large enough to overflow.
    let far = json!({"n": 5_000_000_000_i64});
    // Its predecessor crashes on this too, so the fix is not to blame.
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"max_attempts": 2}, "feedback_agent": false}));
    server.call("first_word", json!({"text": ""})).error();
    assert_eq!(server.call("double", far.clone()).mark()["kind"], "defect");
    eventually("the item is reopened", || scratch.show(&id)["status"] == "reopened");
    assert_has(scratch.show(&id)["reason"].to_string(), "double(");
    assert_eq!(
        (server.call("double", far).ok(), scratch.pack("sample")),
        ("5000000002".into(), before)
    );
    assert_eq!(scratch.git(&["diff", "HEAD~2"]), "");

    scratch.run(&["fix", &id]).fails(1, "Outcome: repeated");
    assert_eq!(scratch.outcomes(&id), json!(["resolved", "rolled_back", "repeated"]));
    scratch.git(&["revert", "--no-edit", "HEAD"]);
    scratch.run(&["build"]).fails(1, "were rolled back");
}

#[test]
fn a_person_rolls_back_a_fix_from_under_a_later_one() {
    let scratch = built(&["probe"]);
    let first = report_triple(&scratch);
    scratch.fix(&first, &scratch.diff(mend_triple)).ok();
    let second = scratch.report(&["--tool", "version", "--expected", "two"]);
    scratch
        .fix(&second, &scratch.diff(|scratch| scratch.replace(PROBE, "\"one\"", "\"two\"")))
        .ok();

    let server = Server::stdio(scratch.toolmend(&["serve", "--stdio", "--no-watch"]));
    scratch.run(&["rollback", &first]).ok();
    assert_eq!(server.call("triple", json!({"n": 2})).ok(), "4");
    assert_eq!(server.call("version", json!({})).ok(), "two");
    assert_eq!(
        (scratch.show(&first)["status"].clone(), scratch.show(&second)["status"].clone()),
        (json!("stalled"), json!("resolved"))
    );
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn in_a_fresh_clone_review_passes_a_pushed_fix_and_fails_tampered_ones() {
    let (author, ci) = (built(&["rust-probe"]), Scratch::new(&["rust-probe"]));
    let remote = author.beside("remote").to_string_lossy().into_owned();
    author.git(&["clone", "-q", "--bare", ".", &remote]);
    author.git(&["remote", "add", "origin", &remote]);
    author.configure(json!({"deploy": "review", "push": "origin"}));
    author
        .fix(&report_triple(&author), &author.diff(|s| s.replace(RUST_PROBE, "n * 2", "n * 3")))
        .fails(1, "Outcome: held");
    let branch = format!("origin/{}", fix_branch(&author));

    // Only its build cache is kept.
    std::fs::remove_dir_all(ci.root.join(".git")).unwrap();
    let clone = ci.beside("clone");
    ci.git(&["clone", "-q", &remote, clone.to_str().unwrap()]);
    std::fs::rename(clone.join(".git"), ci.root.join(".git")).unwrap();
    let honest =
        ci.run(&["review", &format!("origin/main..{branch}"), "--format", "markdown"]).ok();
    assert!(honest.contains("### FB-001: passed") && honest.contains("no journal"), "{honest}");

    type Tamper = fn(&Scratch);
    let tamperings: [(Tamper, &str); 3] = [
        (|s| s.replace(RUST_PROBE, "n * 3", "n * 4"), "but it should give"),
        (|s| s.write("settings.json", r#"{"sandbox": "off"}"#), "settings.json is outside"),
        (|s| s.replace("Cargo.lock", "version = 4", "version = 3"), "Cargo.lock"),
    ];
    for (tamper, reason) in tamperings {
        ci.git(&["checkout", "-q", "--detach", &branch]);
        tamper(&ci);
        ci.git(&["add", "-A"]);
        ci.git(&["commit", "-q", "--amend", "--no-edit"]);
        ci.run(&["review", "origin/main..HEAD"]).fails(1, reason);
    }
    assert!(!ci.root.join(".toolmend/feedback.db").exists());
}
