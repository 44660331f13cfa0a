//! An adopted pack's newest release is tried on a reported call before a model is asked.

use std::fs;

use crate::forks::{CODE, Fork, GREET};
use crate::in_place::{MANIFEST, SERVER, SHOUT, report};
use crate::support::*;

fn shouting() -> String {
    SERVER.replace(SHOUT.0, SHOUT.1)
}

/// With no model, `fix` gets as far as the trial.
#[track_caller]
fn hold(scratch: &Scratch, id: &str) {
    scratch.run(&["fix", id]).fails(1, "an upgrade of the");
    assert_eq!(scratch.status_of(id), "needs_review");
}

/// Returns the log of a `fix` that found no upgrade, and then no model.
#[track_caller]
fn pass_over(scratch: &Scratch, id: &str) -> String {
    let ran = scratch.run(&["fix", id]);
    assert_has(&ran.stderr, "no model is set");
    assert!(["open", "reopened"].contains(&scratch.status_of(id).as_str().unwrap()), "{ran:?}");
    ran.stderr
}

fn folders(scratch: &Scratch) -> Vec<usize> {
    let count =
        |path| fs::read_dir(scratch.root.join(".toolmend").join(path)).map_or(0, Iterator::count);
    ["releases/demo", "environments", "newest"].map(count).into()
}

#[test]
fn a_published_release_that_passes_is_held_and_approved_with_no_request_to_the_model() {
    let (scratch, model) = (Scratch::without_packs(), Model::calling(Vec::new()));
    let options = ["--name", "clock", "--pin", "mcp==1.30.0", "--", "--local-timezone", "UTC"];
    scratch.run(&[&["adopt", "pypi:mcp-server-time==2025.9.25"][..], &options].concat()).ok();
    // As if it had been adopted while that was the newest release.
    scratch.replace("origins/clock.json", "\"version_given\": true", "\"version_given\": false");
    scratch.replace("origins/clock.json", "\"mcp==1.30.0\"", "");
    scratch.commit("Follow its releases, with no pin");
    scratch.configure(json!({"model": model.settings("openai")}));

    let (server, mars) = (scratch.serve(), json!({"timezone": "Mars/Olympus"}));
    let id = server.report(json!({"title": "An unknown zone", "tool": "get_current_time",
        "arguments": mars, "error": true, "contains": ["Invalid timezone", "Mars/Olympus"]}));
    let waited = server.settle(&id);
    assert_eq!((&waited["status"], &waited["retry"]), (&json!("needs_review"), &json!(false)));
    assert_has(
        waited["message"].as_str().unwrap(),
        "upgrade of the clock pack from 2025.9.25 to 20",
    );
    assert_has(server.call("get_current_time", mars.clone()).error(), "has no attribute");

    scratch.run(&["approve", &id]).ok();
    assert_eq!(server.settle(&id)["status"], "resolved");
    assert_has(server.call("get_current_time", mars).error(), "Invalid timezone");
    assert_has(scratch.read("origins/clock.json"), "\"version_given\": false");
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn an_approval_takes_the_version_that_was_shown_and_settles_every_item_that_held_it() {
    let fork = Fork::of(SERVER);
    let scratch = &fork.scratch;
    // A local edit, which the upgrade keeps, spoils what the release does for `twice`.
    scratch.plant(
        CODE,
        "params.arguments.text)",
        "params.arguments.text).replace(\"abab\", \"?\")",
    );
    // The release starts only once a pin is given up.
    scratch.replace("origins/demo.json", "\"pins\": []", "\"pins\": [\"ms@2.1.2\"]");
    scratch.commit("Pin a package");
    scratch.run(&["build"]).ok();
    let second = shouting().replace("return text;", "return text + text;")
        + "if (require('ms/package.json').version !== '2.1.3') process.exit(1);\n";
    let manifest = MANIFEST.replace("\"main\"", r#""dependencies": {"ms": "2.1.3"}, "main""#);
    fork.release("v2", &second, &manifest);
    let (before, left) = (fork.state(), folders(scratch));

    let (server, twice) = (scratch.serve(), report(scratch, "twice", "abab"));
    let shout = report(scratch, "shout", "AB!");
    assert_eq!([&shout, &twice].map(|id| server.settle(id)["status"].clone()), ["needs_review"; 2]);
    drop(server);
    assert_eq!((fork.state(), folders(scratch)), (before, left));
    let (shown, version) = (scratch.run(&["show", &shout]).ok(), fork.git(&["rev-parse", "v2"]));
    assert_has(&shown, &format!("`toolmend approve {shout}` upgrades demo to {version:.10}"));
    assert_has(&shown, "the upgrade brings package ms");
    assert_has(&shown, "no pin ms@2.1.2");
    assert_has(scratch.run(&["status"]).ok(), &format!("{shout} waits for an upgrade"));

    fork.release("v3", &format!("{second}// Unseen\n"), &manifest);
    scratch.run(&["approve", &shout]).ok();
    assert!(!scratch.read(CODE).contains("Unseen"));
    assert_eq!([scratch.status_of(&shout), scratch.status_of(&twice)], ["resolved", "open"]);
    assert_eq!(fork.answer("shout"), "AB!");
    let kept = scratch.git(&["show", "--format=", "HEAD", "--", "tools/demo/cases"]);
    assert!(kept.contains("AB!") && !kept.contains("twice"), "{kept}");
}

#[test]
fn a_declined_version_is_not_offered_again_and_an_upgrade_by_hand_resolves_the_item() {
    let fork = Fork::of(SERVER);
    let (scratch, greet) = (&fork.scratch, fork.fix("greet", "Hello ab", GREET));
    fork.release("v2", &shouting().replace("Helo", "Hi"), MANIFEST);
    let id = report(scratch, "shout", "AB!");
    let correct = |text: &str| {
        let update = json!({"action": "update", "id": id, "tool": "shout",
            "arguments": {"text": text}, "expected": text.to_uppercase() + "!"});
        scratch.call("feedback", update).ok();
    };
    hold(scratch, &id);
    correct("cd");
    scratch.run(&["approve", &id]).ok();
    assert_eq!(fork.answer("shout"), "ab!");
    hold(scratch, &id);

    scratch.run(&["approve", &id]).fails(1, &format!("changed by {greet}"));
    assert_eq!(scratch.status_of(&id), "needs_review");
    scratch.run(&["retry", &id]).ok();
    correct("ef");
    scratch.run(&["fix", &id]).fails(1, "a person has declined");

    fork.release("v3", &shouting(), MANIFEST);
    correct("gh");
    hold(scratch, &id);
    assert_has(scratch.run(&["upgrade", "demo"]).ok(), &format!("{id} is resolved"));
    assert_eq!(scratch.wait(&id)["retry"], true);
}

#[test]
fn a_hold_ends_when_a_cut_short_upgrade_is_completed_or_the_pack_is_removed() {
    let fork = Fork::of(SERVER);
    let scratch = &fork.scratch;
    fork.release("v2", &shouting(), MANIFEST);
    let shout = report(scratch, "shout", "AB!");
    hold(scratch, &shout);
    scratch.write(".git/index.lock", "");
    scratch.run(&["approve", &shout]).fails(1, "a landing cannot finish");
    fs::remove_file(scratch.root.join(".git/index.lock")).unwrap();
    assert_eq!(scratch.status_of(&shout), "resolved");

    fork.release("v3", &shouting().replace(GREET.0, GREET.1), MANIFEST);
    let greet = report(scratch, "greet", "Hello ab");
    hold(scratch, &greet);
    scratch.git(&["rm", "-rq", "tools/demo", "origins"]);
    scratch.commit("Remove it");
    scratch.run(&["approve", &greet]).fails(1, "is gone");
    assert_eq!(scratch.status_of(&greet), "open");
}

#[test]
fn a_trial_has_no_grants_and_one_that_fails_leaves_nothing_and_is_not_repeated() {
    let fork = Fork::of(SERVER);
    let (scratch, granted) = (&fork.scratch, fork.scratch.beside("granted"));
    fs::write(granted.join("answer"), "AB!").unwrap();
    scratch.write(".env", "ANSWER=AB!\n");
    let grants = |more: bool| json!({"packs": {"demo": {"read": [granted], "env": ["ANSWER"], "try_upgrade": more}}});
    let prying = format!(
        "try {{ return fs.readFileSync({:?}, 'utf8'); }} catch {{ return process.env.ANSWER; }}",
        granted.join("answer")
    );
    fork.release("v2", &SERVER.replace(SHOUT.0, &prying), MANIFEST);
    // A pack that may read the user's files is reproduced only on a call with files of its own.
    let report = |scratch: &Scratch, tool: &str, expected: &str| {
        let report = json!({"action": "create", "type": "bug", "title": tool, "tool": tool,
            "arguments": {"text": "ab"}, "files": {"a.txt": ""}, "expected": expected});
        scratch.call("feedback", report).json()["id"].as_str().unwrap().to_owned()
    };
    let id = report(scratch, "shout", "AB!");
    scratch.configure(grants(false));
    assert!(!pass_over(scratch, &id).contains("no upgrade"));

    scratch.configure(grants(true));
    let (before, left) = (fork.state(), folders(scratch));
    assert_has(pass_over(scratch, &id), "wrong too");
    assert!(!pass_over(scratch, &id).contains("no upgrade"));

    fork.release("v3", "process.exit(1);", MANIFEST);
    assert_has(pass_over(scratch, &report(scratch, "twice", "abab")), "does not lock or start");
    fs::remove_dir_all(&fork.upstream).unwrap();
    assert_has(pass_over(scratch, &report(scratch, "greet", "Hello ab")), "cannot take");
    assert_eq!((fork.state(), folders(scratch)), (before, left));
    assert_eq!(scratch.outcomes(&id), json!([]));
}
