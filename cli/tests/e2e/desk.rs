//! A person at the queue: `queue --interactive`, `import` and `tools --markdown`.

use crate::support::*;

const CHOICE: &str = "[q]uit? ";

fn triage(scratch: &Scratch, keys: &str) -> String {
    Ran::of(&mut scratch.toolmend(&["queue", "--interactive"]), keys).ok()
}

fn import(scratch: &Scratch, file: &str) -> Ran {
    Ran::of(&mut scratch.toolmend(&["import", "-"]), file)
}

fn statuses(scratch: &Scratch) -> Value {
    let mut items = scratch.run(&["queue", "--all", "--json"]).json().as_array().unwrap().clone();
    items.sort_by_key(|item| item["id"].to_string());
    items.iter().map(|item| item["status"].clone()).collect()
}

#[test]
fn the_walk_approves_rejects_skips_and_leaves_the_rest() {
    let scratch = Scratch::new(&[]);
    assert_eq!(triage(&scratch, ""), "Nothing needs a person.");
    for title in ["One \x1b[2J", "Two", "Three", "Four"] {
        scratch.report(&[title, "--type", "feature"]);
    }
    scratch.report(&["A bug needs nobody"]);

    let shown = triage(&scratch, "\nyes\na\nr\nOut of scope\ns\n");
    for part in ["1 of 4", r"One \u{1b}[2J", "letters in brackets", "2 items still need"] {
        assert_has(&shown, part);
    }
    assert!(!shown.contains('\x1b'), "{shown}");
    assert_eq!(statuses(&scratch), json!(["approved", "rejected", "open", "open", "open"]));
    assert_eq!(scratch.show("FB-002")["reason"], "Out of scope");
    scratch.run(&["queue", "--interactive", "--json"]).fails(2, "cannot be used with");
}

#[test]
fn a_feature_that_is_reworded_on_screen_is_shown_again_and_not_approved() {
    let scratch = Scratch::new(&[]);
    let id = scratch.report(&["Add a greeting", "--type", "feature"]);
    let mut terminal = Terminal::run(scratch.toolmend(&["queue", "-i"]));
    terminal.read_until(CHOICE);
    let update = json!({"action": "update", "id": id, "description": "And much more"});
    scratch.call("feedback", update).ok();

    terminal.press("a\r");
    let again = terminal.read_until("And much more");
    assert_has(again, "changed while you read it");
    assert_eq!(scratch.show(&id)["status"], "open");
    terminal.answer(CHOICE, "a");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(scratch.show(&id)["status"], "approved");
}

#[test]
fn only_the_held_fix_that_was_shown_can_be_approved() {
    let scratch = built(&["probe"]);
    scratch.configure(json!({"deploy": "review"}));
    let id = report_triple(&scratch);
    let hold = |code: &str| {
        let patch = scratch.diff(|tree| tree.replace(PROBE, "n * 2", code));
        scratch.fix(&id, &patch).fails(1, "needs_review");
    };
    hold("n * 3");
    let mut terminal = Terminal::run(scratch.toolmend(&["queue", "-i"]));
    let shown = terminal.read_until(CHOICE);
    for part in ["\x1b[32m+    n * 3", "sha256:", "was held because"] {
        assert_has(&shown, part);
    }

    scratch.run(&["retry", &id]).ok();
    hold("n + n + n");
    terminal.press("a\r");
    assert_has(terminal.read_until("+    n + n + n"), "changed meanwhile");
    assert_eq!(scratch.call("triple", json!({"n": 5})).ok(), "10");
    terminal.answer(CHOICE, "a");
    terminal.read_until("The fix is live");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(scratch.call("triple", json!({"n": 5})).ok(), "15");
}

#[test]
fn a_stalled_item_can_be_tried_again_with_more_money() {
    let scratch = Scratch::new(&[]);
    let model = Model::calling(vec![("give_up", json!({"reason": "It is too hard."}))]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let id = scratch.report(&["Something is off"]);
    scratch.run(&["fix", &id]).fails(1, "stalled");

    assert_has(triage(&scratch, "a\nt\nplenty\n$2\n"), "It is too hard.");
    assert_eq!(scratch.show(&id)["status"], "reopened");
    assert_has(scratch.run(&["show", &id]).ok(), "of $3.00 spent");
}

#[test]
fn an_import_keeps_history_masks_secrets_and_adds_nothing_the_second_time() {
    let scratch = Scratch::new(&[]);
    scratch.write(".env", "SERVICE_TOKEN=open-sesame\n");
    let attempt = json!({
        "started_at": "2026-03-01T10:05:00", "outcome": "timeout", "approach": "Retry twice",
        "test_result": null, "log": "feedback_done/FB-007.jsonl",
    });
    let file = json!({"next_id": 11, "feedbacks": {
        "FB-007": {
            "id": "FB-007", "title": "Search fails", "description": "with open-sesame",
            "type": "bug", "status": "in_progress", "context": {"tool": "search"},
            "created_at": "2026-03-01T10:00:00.123456+00:00", "attempts": [attempt],
        },
        "FB-008": {"title": "Add maps", "type": "feature_request", "status": "approved"},
        "FB-009": {"title": "Typo", "status": "resolved", "resolution_notes": "Mended"},
        "FB-010": {"title": null, "status": "parked", "created_at": "last week", "attempts": null},
    }});
    let said = import(&scratch, &format!("\u{feff}{file}")).ok();
    for part in ["4 imported", r#"status "parked" is unknown"#, r#"created_at "last week""#] {
        assert_has(&said, part);
    }
    assert_eq!(import(&scratch, &file.to_string()).ok(), "0 imported, 4 here already.");
    assert_eq!(statuses(&scratch), json!(["open", "open", "resolved", "open"]));

    let first = scratch.show("FB-001");
    assert_eq!(first["description"], "with [secret]");
    assert_eq!(first["context"], r#"{"tool":"search"}"#);
    assert_eq!(first["created_at"], "2026-03-01T10:00:00Z");
    assert_eq!(first["attempts"][0]["approach"], "Retry twice");
    assert_has(first["attempts"][0]["reason"].to_string(), "FB-007.jsonl");
    let status = scratch.run(&["status", "--json"]).json();
    assert_eq!((&status["queued"], &status["needs_person"]), (&json!(0), &json!(3)));
}

#[test]
fn a_file_with_one_broken_item_imports_nothing() {
    let scratch = Scratch::new(&[]);
    for (file, message) in [
        (r#"{"feedbacks": {"A": {"title": "Fine"}, "B": 7}}"#, r#"mend or remove "B""#),
        (r#"{"feedbacks": {"A": {"attempts": "two"}}}"#, "`attempts`"),
        ("{\"feedbacks\": {\n\"A\": {\"title\": ", "line 2"),
        ("[]", "expected a feedback.json"),
    ] {
        import(&scratch, file).fails(1, message);
    }
    scratch.run(&["import", "missing.json"]).fails(1, "cannot read missing.json");
    assert_eq!(statuses(&scratch), json!([]));
}

#[test]
fn the_tool_reference_gives_each_tool_its_arguments_and_effect() {
    let page = Scratch::new(&["probe"]).run(&["tools", "--markdown"]).ok();
    for part in [
        "| probe | `version`, `triple`, `share`, `take`, `echo`, `attempt` |",
        "### `echo`\n\nRepeats its arguments.\n\nEffect: only reads, and the same call",
        "### `attempt`\n\nEffect: may change or delete things",
        "| `name` | string | required |",
        "| `limit` | integer | `20` |",
    ] {
        assert_has(&page, part);
    }
}
