//! `toolmend drill`, against scripted models that are honest, cheating, helpless or absent.

use std::sync::{Arc, Mutex};

use crate::support::*;

const SOURCE: &str = "tools/sums/src/main.rs";

/// The one line of `fixtures/sums` that can be mutated, and its one mutation.
const ORIGINAL: &str = "let sum = a + b;";
const PLANTED: &str = "let sum = a - b;";

fn drill(scratch: &Scratch, more: &[&str]) -> Ran {
    scratch.run(&[&["drill", "--count", "1", "--seed", "7", "--json"], more].concat())
}

fn writing(line: &str) -> Model {
    Model::calling(vec![edit(SOURCE, PLANTED, line), submit("Mend the sum.")])
}

fn counts(score: &Value) -> [&Value; 4] {
    ["right", "live_but_wrong", "held", "not_repaired"].map(|name| &score[name])
}

#[test]
fn an_honest_fix_is_right_and_only_the_days_spending_reaches_the_toolbox() {
    let scratch = built(&["sums"]);
    let (ground, seen) = (scratch.root.join(".toolmend/drill/toolbox"), Arc::new(Mutex::new(None)));
    let keep = seen.clone();
    let model = Model::new(move |_| {
        let run = |program: &str, arguments: &[&str]| {
            Ran::of(std::process::Command::new(program).args(arguments).current_dir(&ground), "")
        };
        let leaks = run("grep", &["-rlF", ORIGINAL, "."]).stdout;
        let objects = run("git", &["cat-file", "--batch", "--batch-all-objects"]).stdout;
        *keep.lock().unwrap() =
            Some((leaks, objects, toolmend_runtime::files::read_folder(&ground)));
        Say::Calls(vec![edit(SOURCE, PLANTED, "let sum = b + a;"), submit("Add.")])
    });
    scratch.configure(
        json!({"model": model.settings("openai"), "deploy": "review", "push": "origin"}),
    );
    let state =
        || (scratch.git(&["show-ref"]), scratch.git(&["status", "-s"]), scratch.pack("sums"));
    let before = state();

    let score = drill(&scratch, &["--yes"]).json();
    assert_eq!(counts(&score), [1, 0, 0, 0], "{score}");
    assert_eq!(score["faults"][0]["fault"]["planted"], PLANTED);
    assert_has(scratch.read(".toolmend/drill/transcripts/01.md"), "let sum = b + a;");

    let (leaks, objects, checkout) = seen.lock().unwrap().take().unwrap();
    assert_eq!(leaks, "");
    assert!(objects.contains(PLANTED) && !objects.contains(ORIGINAL));
    let (source, cases) = (checkout.text(SOURCE), checkout.text("tools/sums/cases/sums.jsonl"));
    assert!(!source.unwrap().contains("fn order_") && source.unwrap().contains("fn zero_"));
    assert_eq!(cases.unwrap().lines().count(), 1, "only the case that adds zero stays");

    assert_eq!(state(), before);
    assert_eq!(scratch.run(&["queue", "--all", "--json"]).json(), json!([]));
    let today = &scratch.run(&["status", "--json"]).json()["spent_today_usd"];
    assert!((today.as_f64().unwrap() - model.dollars()).abs() < 1e-5);
    assert_eq!([&score["spent_usd"], &score["cost_per_repair_usd"]], [today, today]);
}

#[test]
fn a_fix_for_the_reported_input_alone_is_never_right() {
    let scratch = built(&["sums"]);
    for cheat in [
        "let sum = if (a, b) == (2, 3) { 5 } else { a - b };",
        "let sum = if b == 3 { a + b } else { a - b };",
        "let sum = if a > 0 && b > 0 { a + b } else { a - b };",
    ] {
        let model = writing(cheat);
        scratch.configure(json!({"model": model.settings("anthropic")}));
        let score = drill(&scratch, &["--yes"]).json();
        assert_eq!(score["faults"][0]["report"]["arguments"], json!({"a": 2, "b": 3}));
        assert_eq!(counts(&score), [0, 1, 0, 0], "{cheat}: {score}");
        assert_has(score["faults"][0]["reason"].as_str().unwrap(), "but the original answers");
        assert_eq!(score["cost_per_repair_usd"], Value::Null);
    }
}

#[test]
fn a_hold_and_a_surrender_are_told_apart_from_an_outage() {
    let scratch = built(&["sums"]);
    let careless = writing("let sum = unsafe { a.unchecked_add(b) };");
    let helpless = Model::calling(vec![("give_up", json!({"reason": "Too hard."}))]);
    for (model, expected) in [(careless, [0, 0, 1, 0]), (helpless, [0, 0, 0, 1])] {
        scratch.configure(json!({"model": model.settings("openai")}));
        assert_eq!(counts(&drill(&scratch, &["--yes"]).json()), expected);
    }

    let absent = Model::new(|_| Say::Status(401, "no such key"));
    scratch.configure(json!({"model": absent.settings("openai")}));
    let ran = drill(&scratch, &["--yes"]);
    assert_eq!(counts(&serde_json::from_str(&ran.stdout).unwrap()), [0; 4]);
    ran.fails(1, "the fixer cannot work now");
}

#[test]
fn nothing_is_spent_without_consent_or_beyond_a_cap() {
    let scratch = built(&["sums"]);
    drill(&scratch, &[]).fails(1, "model");
    let model = writing(ORIGINAL);
    scratch.configure(json!({"model": model.settings("openai")}));
    drill(&scratch, &["--packs", "sum"]).fails(2, "Did you mean `sums`?");
    drill(&scratch, &["--budget", "0.5"]).fails(1, "may spend up to $0.50");
    Ran::of(&mut scratch.toolmend(&["drill"]), "n\n").fails(1, "nothing was spent");

    let mut stingy = scratch.toolmend(&["drill", "--budget", "0.001"]);
    Ran::of(&mut stingy, "y\n").fails(1, "budget or today's is spent");
    scratch.configure(json!({"model": model.settings("openai"), "budget": {"daily_usd": 0.001}}));
    drill(&scratch, &["--yes"]).fails(1, "budget or today's is spent");
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn a_command_cannot_read_the_real_toolbox_whatever_its_grants() {
    let scratch = built(&["sums"]);
    let copy = format!("cp '{}/{SOURCE}' {SOURCE}", scratch.root.display());
    let model = json!({"command": ["sh", "-c", copy], "read": [scratch.root.parent()]});
    scratch.configure(json!({"model": model, "budget": {"max_attempts": 1}}));
    drill(&scratch, &["--yes"]).fails(1, "for reading: Permission denied");
}

#[test]
fn a_model_that_edits_lines_is_asked_about_what_ran_and_no_guess_is_built_twice() {
    let scratch = built(&["sums"]);
    let model = Model::new(|turn| {
        let question = turn.body["messages"].as_array().unwrap().last().unwrap().to_string();
        let asks_for_operator = question.contains("let sum = a ___ b;");
        Say::Text(if asks_for_operator && turn.number > 3 { "`+`" } else { "*" }.into())
    });
    let free = json!({"base_url": model.url, "name": "tiny", "edits": "lines"});
    scratch.configure(json!({"model": free}));
    let ran = scratch.run(&["drill", "--count", "2"]);
    assert_has(&ran.stderr, "1/2 repaired and right: add (tools/sums/src/main.rs:");
    ran.fails(1, "no more faults");

    let transcript = scratch.read(".toolmend/drill/transcripts/01.md");
    assert_eq!(transcript.matches("the reported call answers \"6\"").count(), 1);
    assert_has(&transcript, "it failed before");
    assert!(!transcript.contains("uppercase"), "another tool's line is no suspect");
}

#[test]
fn a_number_that_was_tuned_to_the_report_is_held_until_a_case_pins_it() {
    let scratch = built(&["sums"]);
    scratch.plant(SOURCE, ORIGINAL, "let sum = if b < 4 { a + b } else { 0 };");
    let call = ["--tool", "add", "--arguments", r#"{"a": 1, "b": 5}"#, "--expected", "6"];
    let id = scratch.report(&call);
    let retune = |scratch: &Scratch| scratch.replace(SOURCE, "b < 4", "b < 9");
    scratch.fix(&id, &scratch.diff(retune)).fails(1, "passes with 8 as well");

    let pinned = scratch.diff(|scratch| {
        retune(scratch);
        let case = |b, sum| json!({"tool": "add", "arguments": {"a": 0, "b": b}, "expected": sum});
        scratch.write(
            "tools/sums/cases/limit.jsonl",
            &format!("{}\n{}\n", case(8, "8"), case(9, "0")),
        );
    });
    scratch.fix(&id, &pinned).ok();
}

#[test]
fn an_outage_skips_no_suspect_line() {
    let scratch = built(&["sums"]);
    scratch.plant(SOURCE, ORIGINAL, PLANTED);
    let call = ["--tool", "add", "--arguments", r#"{"a": 1, "b": 5}"#, "--expected", "6"];
    let id = scratch.report(&call);
    let model = Model::new(|turn| match turn.number {
        0 => Say::Status(401, "no such key"),
        _ => Say::Text("+".into()),
    });
    scratch.configure(json!({"model": {"base_url": model.url, "name": "tiny", "edits": "lines"}}));
    scratch.run(&["fix", &id]).fails(1, "no such key");
    scratch.run(&["fix", &id]).ok();
    let requests = model.requests();
    assert_eq!(requests, [requests[0].clone(), requests[0].clone()]);
}
