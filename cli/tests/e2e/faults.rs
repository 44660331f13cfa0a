//! Whose failure a failure is, and a toolbox that is damaged or taken away.

use std::fs;

use crate::support::*;

fn break_machine(scratch: &Scratch) -> std::path::PathBuf {
    scratch.beside("broken-machine")
}

#[test]
fn a_misspelt_feature_is_the_patchs_fault() {
    let scratch = built(&["rust-probe"]);
    let id = report_triple(&scratch);
    let misspelt = scratch.diff(|scratch| {
        let manifest = "serde_json = { workspace = true, features = [\"misspelt\"] }";
        scratch.replace("tools/probe/Cargo.toml", "serde_json.workspace = true", manifest);
    });
    scratch.fix(&id, &misspelt).fails(1, "Outcome: refused");
    scratch.fix(&id, &misspelt).fails(1, "Outcome: repeated");
}

#[test]
fn a_missing_linker_bans_nothing() {
    let scratch = built(&["rust-probe"]);
    let (id, honest) =
        (report_triple(&scratch), scratch.diff(|s| s.replace(RUST_PROBE, "n * 2", "n * 3")));
    let config = scratch.beside(".cargo").join("config.toml");
    fs::write(&config, "[target.'cfg(all())']\nlinker = \"no-such-linker\"\n").unwrap();
    let failed = scratch.fix(&id, &honest);
    assert_has(&failed.stdout, "toolmend doctor");
    failed.fails(1, "Outcome: error");
    fs::remove_file(config).unwrap();
    scratch.fix(&id, &honest).ok();
}

#[test]
fn a_machine_that_cannot_build_is_found_out_before_any_money_is_spent() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("openai")}));
    break_machine(&scratch);
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "Mend the machine");
    assert_eq!((model.requests().len(), scratch.outcomes(&id)), (0, json!([])));
}

#[test]
fn a_submission_that_the_machine_failed_is_judged_later_for_free_and_uses_no_attempt() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"max_attempts": 1}}));
    let (id, mut fix) = (report_triple(&scratch), scratch.toolmend(&["fix", "FB-001"]));
    fix.env("FAILPOINT", "Submitted").env("FAILPOINT_SHELL", "mkdir ../broken-machine");
    Ran::of(&mut fix, "").fails(1, "Outcome: error");
    fs::remove_dir(break_machine(&scratch)).unwrap();
    scratch.run(&["fix", &id]).ok();
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_save_that_the_machine_failed_is_built_again_unasked() {
    let scratch = built(&["probe"]);
    let (server, broken) = (scratch.serve(), break_machine(&scratch));
    scratch.replace(PROBE, "\"one\"", "\"two\"");
    server.wait_for_log("was not replaced");
    fs::remove_dir(broken).unwrap();
    eventually("the save is live", || server.call("version", json!({})).ok() == "two");
}

#[test]
fn a_patch_that_hangs_is_given_time_by_the_baseline_and_not_by_the_call_timeout() {
    let scratch = built(&["probe"]);
    scratch.call("version", json!({})).ok();
    let patch = scratch.diff(|scratch| {
        mend_triple(scratch);
        scratch.replace(PROBE, "\"one\"", "sleep 600000");
    });
    scratch.configure(json!({"call_timeout_seconds": 100}));
    let refused = scratch.fix(&report_triple(&scratch), &patch);
    assert!(!refused.stdout.contains("in 100 s"), "{refused:?}");
    refused.fails(1, "gave no answer in");
}

#[test]
fn tests_that_could_not_matter_or_have_been_run_are_not_run_again() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("library/notes.txt", "");
    scratch.write("tools/other/pack.script", "pure spare\n    1\ntest passes\n    0\n");
    scratch.commit("Add a pack");
    scratch.configure(json!({"deploy": "review"}));
    scratch.run(&["build"]).ok();
    let patch = scratch.diff(|scratch| {
        mend_triple(scratch);
        scratch.write("library/notes.txt", "This affects both packs.");
    });
    let runs = |arguments: &[&str]| {
        let log = Ran::of(scratch.toolmend(arguments).env("TOOLMEND_LOG", "debug"), &patch).stderr;
        ["probe", "other"]
            .map(|pack| log.matches(&format!("running the tests of tools/{pack}")).count())
    };
    let id = report_triple(&scratch);
    assert_eq!(runs(&["fix", &id, "--patch", "-"]), [2, 1]);
    // The held commit has given the fixed pack a case.
    assert_eq!((runs(&["approve", &id]), scratch.status_of(&id)), ([1, 0], json!("resolved")));
}

#[test]
fn an_ordinary_value_in_dotenv_is_neither_masked_nor_taken_for_a_leak() {
    let scratch = built(&["probe"]);
    scratch.write(".env", "RUSTUP_TOOLCHAIN_NAME=stable\n");
    let id = scratch.report(&["--tool", "version", "--expected", "unstable"]);
    assert_eq!(scratch.show(&id)["evidence"]["expected"], "unstable");
    scratch.fix(&id, &scratch.diff(|s| s.replace(PROBE, "\"one\"", "\"unstable\""))).ok();
}

#[test]
fn a_repository_that_cannot_be_read_is_named_before_any_money_is_spent() {
    for (arrange, cause) in [
        (&["update-index", "--split-index"][..], "core.splitIndex"),
        (&["sparse-checkout", "set", "--sparse-index", "tools"], "index.sparse"),
    ] {
        let (scratch, model) = (built(&["probe"]), triple_mender());
        scratch.write("docs/notes.md", "");
        scratch.commit("Add notes");
        scratch.git(&["config", cause, "true"]);
        scratch.git(arrange);
        scratch.configure(json!({"model": model.settings("openai")}));
        scratch.run(&["doctor"]).fails(1, cause);
        let server = scratch.serve();
        let id = server.report(triple_report(5));
        assert_has(server.call("feedback", json!({"action": "wait", "id": id})).ok(), cause);
        assert_eq!((model.requests().len(), scratch.outcomes(&id)), (0, json!([])));
    }
}

#[test]
fn no_report_is_acknowledged_into_a_store_that_is_gone() {
    // Git fails if the server writes a file meanwhile.
    let clean: fn(&Scratch) = |scratch| {
        let mut git = scratch.command("git");
        git.args(["clean", "-qxdf"]);
        eventually("all is deleted", || Ran::of(&mut git, "").code == Some(0));
    };
    let move_away: fn(&Scratch) = |s| fs::rename(&s.root, s.root.with_file_name("moved")).unwrap();
    for take_away in [clean, move_away] {
        let scratch = built(&["probe"]);
        let server = scratch.serve_without_watching();
        server.report(json!({"title": "First"}));
        take_away(&scratch);
        let second = server.call("feedback", json!({"action": "create", "title": "Second"}));
        assert_has(second.error(), "Restart toolmend");
    }
}

#[test]
fn an_emptied_store_is_reported_and_not_begun_again() {
    let scratch = built(&["probe"]);
    scratch.report(&["First"]);
    scratch.write(".toolmend/feedback.db", "");
    scratch.run(&["report", "Second"]).fails(1, "has been emptied");
    scratch.run(&["doctor"]).fails(1, "has been emptied");
}

#[test]
fn a_truncated_release_is_found_and_built_again() {
    let scratch = built(&["rust-probe"]);
    let key = scratch.pack("probe")["release"].as_str().unwrap().to_owned();
    let truncate = || scratch.write(&format!(".toolmend/releases/probe/{key}/probe"), "\x7fELF");
    truncate();
    scratch.run(&["doctor"]).fails(1, "damaged");
    assert_has(scratch.run(&["build"]).ok(), "1 built");
    assert_eq!(scratch.call("version", json!({})).ok(), "one");
}

#[test]
fn a_path_that_cargo_cannot_build_in_is_named() {
    let scratch = Scratch::new(&["sample"]);
    let place = scratch.beside("a:b");
    scratch.run(&["init", place.to_str().unwrap()]).fails(1, "the path has a `:`");
    fs::rename(&scratch.root, &place).unwrap();
    let mut doctor = scratch.toolmend(&["doctor"]);
    Ran::of(doctor.current_dir(&place), "").fails(1, "the path has a `:`");
}
