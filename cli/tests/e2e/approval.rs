//! A person approves what they were shown, and nothing runs or is granted before that.

use std::os::unix::net::UnixListener;

use crate::support::*;

fn asking(scratch: &Scratch, change: (&'static str, Value), mut wish: Value) -> Model {
    wish["approach"] = "It needs more.".into();
    let model = Model::calling(vec![edit(PROBE, "n * 2", "n * 3"), change, ("submit", wish)]);
    scratch.configure(json!({"model": model.settings("openai")}));
    model
}

#[test]
fn a_hold_that_first_appears_at_approval_holds_the_fix_again() {
    let scratch = built(&["probe"]);
    let removal = edit(PROBE, "writes take\n    n - 1\n", "");
    let _model = asking(&scratch, removal, json!({"dependencies": ["itoa@1"]}));
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "dependency itoa 1");
    scratch.run(&["approve", &id]).fails(1, "more than was approved: it removes the tool `take`");
    assert_eq!(scratch.call("take", json!({"n": 2})).ok(), "1");
    scratch.run(&["approve", &id]).ok();
}

#[test]
fn a_hold_that_the_journal_brings_meanwhile_holds_the_fix_again() {
    let scratch = built(&["probe"]);
    scratch.configure(json!({"deploy": "review"}));
    let patch = scratch.diff(|scratch| {
        mend_triple(scratch);
        scratch.replace(PROBE, "\"one\"", "\"two\"");
    });
    let id = report_triple(&scratch);
    scratch.fix(&id, &patch).fails(1, "Outcome: held");
    scratch.call("version", json!({})).ok();
    scratch.run(&["approve", &id]).fails(1, "it changes answers of `version`");
}

#[test]
fn a_feature_of_a_known_crate_that_brings_in_others_is_held_unbuilt() {
    let scratch = built(&["rust-probe"]);
    let cookies = "[dependencies]\nreqwest = { workspace = true, features = [\"cookies\"] }";
    let model = Model::calling(vec![
        edit(RUST_PROBE, "n * 2", "n * 3"),
        edit("tools/probe/Cargo.toml", "[dependencies]", cookies),
        ("run_tests", json!({})),
        submit("Keep cookies."),
    ]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "cookie_store");
    assert_has(model.requests()[3].to_string(), "not built until a person approves");
    let item = scratch.show(&id);
    assert_eq!(
        (&item["status"], &item["attempts"][0]["test_result"]),
        (&json!("needs_review"), &json!("not run"))
    );
}

#[test]
fn a_grant_comes_with_its_landing_and_goes_with_its_rollback() {
    let scratch = built(&["probe"]);
    scratch.write(".env", "EXTRA=yes");
    let read = ("read_file", json!({"path": PROBE}));
    let _model = asking(&scratch, read, json!({"grants": {"probe": {"env": ["EXTRA"]}}}));
    let extra = || scratch.call("attempt", json!({"action": "env", "target": "EXTRA"}));
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "Outcome: held");

    let commit =
        "git -c user.name=T -c user.email=t@localhost commit -q --allow-empty -m Meanwhile";
    let mut approve = scratch.toolmend(&["approve", &id]);
    approve.env("FAILPOINT", "IntentRecorded").env("FAILPOINT_SHELL", commit);
    Ran::of(&mut approve, "").fails(1, "the branch moved");
    extra().fails(1, "not found");

    scratch.run(&["approve", &id]).ok();
    assert_eq!(extra().ok(), "yes");
    scratch.run(&["rollback", &id]).ok();
    extra().fails(1, "not found");
}

#[test]
fn code_that_waits_for_review_gets_neither_sockets_nor_a_way_out_of_the_sandbox() {
    for wide in [
        json!({"sockets": true, "deploy": "review"}),
        json!({"sandbox": "off", "deploy": "review"}),
    ] {
        let scratch = built(&["probe"]);
        let socket = scratch.beside("outside").join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connect = format!("unix {}", socket.display());
        let model = Model::calling(vec![
            edit(PROBE, "\"one\"", &connect),
            ("call_tool", json!({})),
            submit("Ask."),
        ]);
        scratch.configure(json!({"model": model.settings("openai"), "packs": {"probe": wide}}));
        let id = scratch.report(&["--type", "feature", "--tool", "version", "--expected", "done"]);
        scratch.run(&["approve", &id]).ok();

        scratch.run(&["fix", &id]).fails(1, "approving runs it with them");
        assert!(listener.accept().is_err(), "{wide}");
        scratch.run(&["approve", &id]).ok();
        assert!(listener.accept().is_ok(), "{wide}");
    }
}

#[test]
fn an_edit_to_a_disabled_pack_is_held() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/off/pack.script", "pure spare\n    1\n");
    scratch.commit("Add a pack");
    scratch.configure(json!({"packs": {"off": {"enabled": false}}}));
    scratch.run(&["build"]).ok();
    let patch = scratch.diff(|scratch| {
        mend_triple(scratch);
        scratch.write("tools/off/pack.script", "nonsense");
    });
    scratch.fix(&report_triple(&scratch), &patch).fails(1, "disabled off pack");
}

#[test]
fn a_setting_that_changes_during_an_attempt_is_obeyed_before_its_fix_lands() {
    let scratch = built(&["probe"]);
    let (id, mut fix) =
        (report_triple(&scratch), scratch.toolmend(&["fix", "FB-001", "--patch", "-"]));
    let review = r#"echo '{"deploy": "review"}' > settings.local.json"#;
    fix.env("FAILPOINT", "Submitted").env("FAILPOINT_SHELL", review);
    Ran::of(&mut fix, &scratch.diff(mend_triple)).fails(1, "the settings changed");
    assert_eq!(scratch.status_of(&id), "open");
}

#[test]
fn the_proven_release_stays_live_whatever_git_does_to_the_checkout() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/probe/notes.txt", "one\ntwo\n");
    scratch.write("tools/probe/tracked.log", "kept\n");
    scratch.commit("Add data");
    scratch.write(".git/info/exclude", "*.log\n");
    scratch.git(&["config", "core.autocrlf", "true"]);
    std::fs::remove_file(scratch.root.join("tools/probe/notes.txt")).unwrap();
    scratch.git(&["checkout", "--", "tools"]);
    assert_eq!(scratch.read("tools/probe/notes.txt"), "one\r\ntwo\r\n");
    scratch.run(&["build"]).ok();

    let model = triple_mender();
    scratch.configure(json!({"model": model.settings("openai")}));
    scratch.run(&["fix", &report_triple(&scratch)]).ok();
    assert_has(scratch.run(&["build"]).ok(), "0 built");
}

#[test]
fn an_uncommitted_file_that_every_build_reads_holds_a_fix() {
    let scratch = built(&["rust-probe"]);
    let (id, patch) =
        (report_triple(&scratch), scratch.diff(|s| s.replace(RUST_PROBE, "n * 2", "n * 3")));
    scratch.write(".cargo/config.toml", "[term]\nverbose = false\n");
    scratch.fix(&id, &patch).fails(1, "uncommitted edits: .cargo/config.toml");
}

#[test]
fn a_held_fix_that_has_replaced_another_is_not_approved_unasked() {
    let (scratch, id) = with_held_fix();
    let other = scratch.diff(|scratch| scratch.replace(PROBE, "n * 2", "n * 2 + n"));
    scratch.fix(&id, &other).fails(1, "Outcome: held");
    let mut terminal = Terminal::run(scratch.toolmend(&["approve", &id]));
    terminal.answer("Have you read it? [y/N] ", "n");
    assert_eq!(terminal.exit_code(), Some(1));
    assert_eq!(scratch.status_of(&id), "needs_review");
}
