//! What the first release stored and offered keeps working.

use crate::support::*;

pub const ROWS: &str = include_str!("fixtures/first-format/rows.sql");
const TABLES: &str = include_str!("../../../migrations/0001_feedback.sql");
const INTERFACE: &str = include_str!("fixtures/first-format/interface.json");

/// The commits that the rows name. Here they are made again, and get other hashes.
const LANDED: &str = "7d68e3a756a1659e871a903c4731d919976530f8";
const HELD: &str = "a527f7eb7a288ac32f8bd677a166bd0ecad3f1b9";

fn commit_fix(scratch: &Scratch, id: &str, uuid: &str, case: Value) -> String {
    scratch.write(&format!("tools/sample/cases/{id}-{uuid:.8}.jsonl"), &format!("{case}\n"));
    scratch.commit(&format!("Fix {id}\n\nFeedback: {id} {uuid}\nFeedback-Type: bug"));
    scratch.head()
}

fn toolbox_of_format_1() -> Scratch {
    let scratch = built(&["sample"]);
    mend_double(&scratch);
    let case = json!({"tool": "double", "arguments": {"n": 1234567}, "expected": "2469134"});
    let landed = commit_fix(&scratch, "FB-001", "e79e9752-fa5d-4f70-95b8-1ced6ad76137", case);

    scratch.git(&["switch", "-qc", "fix/FB-003-df817298"]);
    scratch.replace(SAMPLE, "\"km\" => 1000.0,", "\"km\" => 1000.0,\n        \"cm\" => 0.01,");
    let case =
        json!({"tool": "metres", "arguments": {"value": 200, "unit": "cm"}, "expected": "2"});
    let held = commit_fix(&scratch, "FB-003", "df817298-6258-4c07-9f7a-b73ff42194f7", case);
    scratch.git(&["switch", "-q", "main"]);
    scratch.run(&["build"]).ok();
    load_store(&scratch, &ROWS.replace(LANDED, &landed).replace(HELD, &held));
    scratch
}

pub fn load_store(scratch: &Scratch, rows: &str) {
    for suffix in ["db", "db-wal", "db-shm"] {
        let _ = std::fs::remove_file(scratch.root.join(format!(".toolmend/feedback.{suffix}")));
    }
    let load = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
    let script = TABLES.to_owned() + rows;
    Ran::of(scratch.command("python3").args(["-c", load, ".toolmend/feedback.db"]), &script).ok();
}

#[test]
fn a_store_of_format_1_keeps_its_items_fields_held_fix_bans_and_spending() {
    let scratch = toolbox_of_format_1();
    let statuses: Vec<_> = (1..=9).map(|id| scratch.status_of(&id.to_string())).collect();
    // The last one was in progress when its process was killed.
    let stored = "resolved stalled needs_review open approved rejected reopened stalled open";
    assert_eq!(statuses, stored.split(' ').collect::<Vec<_>>());
    assert_has(scratch.run(&["show", "9"]).ok(), "$0.26 of $1.00");

    let interface: Value = serde_json::from_str(INTERFACE).unwrap();
    for (command, fields) in interface["fields"].as_object().unwrap() {
        let arguments: Vec<_> = command.split(' ').chain(["--json"]).collect();
        let printed = scratch.run(&arguments).json();
        for field in fields.as_array().unwrap() {
            assert!(printed.pointer(field.as_str().unwrap()).is_some(), "{command} lacks {field}");
        }
    }

    let reopen = json!({"action": "update", "id": "FB-002", "status": "reopened"});
    scratch.call("feedback", reopen).fails(1, "by a person");
    scratch.run(&["retry", "2"]).ok();
    let banned = scratch.diff(|it| it.replace(SAMPLE, "to_ascii_uppercase", "to_uppercase"));
    scratch.fix("2", &banned).fails(1, "the same change failed before: rolled back by a person");

    scratch.configure(json!({"deploy": "review"}));
    scratch.run(&["approve", "3"]).ok();
    assert_eq!(scratch.call("metres", json!({"value": 200, "unit": "cm"})).ok(), "2");
    assert_eq!(scratch.status_of("1"), "resolved");
}

#[test]
fn every_released_command_and_flag_remains() {
    let scratch = Scratch::new(&["probe"]);
    let interface: Value = serde_json::from_str(INTERFACE).unwrap();
    for (command, flags) in interface["flags"].as_object().unwrap() {
        let help = scratch.run(&[command, "--help"]).ok();
        let words: Vec<_> = help.split([' ', ',', '\n']).collect();
        for flag in flags.as_array().unwrap() {
            assert!(words.contains(&flag.as_str().unwrap()), "{command} lacks {flag}");
        }
    }
}
