//! The gate must let honest fixes through, with no person and whatever their shape.

use crate::support::*;

struct Fix {
    what: &'static str,
    /// The report: a call and its right answer, in the flags of `toolmend report`.
    report: &'static [&'static str],
    change: fn(&Scratch),
    /// A call that must give this answer afterwards.
    then: (&'static str, &'static str, Result<&'static str, &'static str>),
}

const INTEGRATION_TEST: &str = r##"
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

#[test]
fn it_greets_with_a_capital() {
    let mut pack = Command::new(env!("CARGO_BIN_EXE_pack-probe")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(pack.stdin.as_ref().unwrap(), r#"{{"id": 1, "method": "tools/call", "params": {{"name": "version"}}}}"#).unwrap();
    assert!(BufReader::new(pack.stdout.take().unwrap()).lines().next().unwrap().unwrap().contains("One"));
}
"##;

#[rustfmt::skip]
const FIXES: &[Fix] = &[
    Fix {
        what: "the first of two crashes in one pack",
        report: &["--tool", "divide", "--arguments", r#"{"a": 1, "b": 0}"#],
        change: |s| s.replace(SAMPLE, "(a / b)", r#"a.checked_div(b).ok_or(Failure::bad_input("Cannot divide by zero."))?"#),
        then: ("divide", r#"{"a": 9, "b": 0}"#, Err("by zero")),
    },
    Fix {
        what: "a new unit-test module",
        report: &["--tool", "double", "--arguments", r#"{"n": 1234567}"#, "--expected", "2469134"],
        change: |s| {
            mend_double(s);
            let module = "#[cfg(test)]\nmod doubling {\n#[test]\nfn big() { assert_eq!(super::double(1234567).unwrap(), \"2469134\") }\n}\n";
            s.write(SAMPLE, &(s.read(SAMPLE) + module));
        },
        then: ("double", r#"{"n": 5}"#, Ok("10")),
    },
    Fix {
        what: "an alias",
        report: &["--tool", "metres", "--arguments", r#"{"value": 2, "unit": "kilometres"}"#, "--expected", "2000"],
        change: |s| s.replace(SAMPLE, r#""km" =>"#, r#""km" | "kms" | "kilometres" =>"#),
        then: ("metres", r#"{"value": 3, "unit": "kilometres"}"#, Ok("3000")),
    },
    Fix {
        what: "a wrong answer turned into an error",
        report: &["--tool", "parse", "--arguments", r#"{"text": "twelve"}"#, "--error"],
        change: |s| s.replace(SAMPLE, ".unwrap_or(0)", r#".map_err(|_| Failure::bad_input("Not a number."))?"#),
        then: ("parse", r#"{"text": "x"}"#, Err("Not a number")),
    },
    Fix {
        what: "a report in prose alone",
        report: &["Accents are left in lower case"],
        change: |s| {
            s.replace(SAMPLE, "to_ascii_uppercase", "to_uppercase");
            s.write("tools/sample/cases/accents.jsonl", r#"{"tool": "shout", "arguments": {"text": "é"}, "expected": "É"}"#);
        },
        then: ("shout", r#"{"text": "ñu"}"#, Ok("ÑU")),
    },
    Fix {
        what: "a helper in a new file, with its tests in another and a better description",
        report: &["--tool", "first_word", "--arguments", r#"{"text": "hello, world"}"#, "--expected", "hello"],
        change: |s| {
            s.replace(SAMPLE, "/// Gives the first word.", "mod words;\n/// Gives the first word, without punctuation.");
            s.replace(SAMPLE, "text.split_whitespace().next().unwrap()", "words::first(&text)");
            s.write("tools/sample/src/words.rs", "pub fn first(text: &str) -> &str {\n    text.trim_start().split([' ', ',']).next().unwrap_or_default()\n}\n#[cfg(test)]\nmod tests;\n");
            s.write("tools/sample/src/words/tests.rs", "#[test]\nfn comma() { assert_eq!(super::first(\"hello, world\"), \"hello\") }\n");
        },
        then: ("first_word", r#"{"text": "so, then"}"#, Ok("so")),
    },
    Fix {
        what: "a dependency that the workspace declares",
        report: &["--tool", "parse", "--arguments", r#"{"text": " 12 "}"#, "--contains", "12"],
        change: |s| {
            s.write("tools/sample/Cargo.toml", &(s.read("tools/sample/Cargo.toml") + "serde_json.workspace = true\n"));
            s.replace(SAMPLE, "text.parse::<i64>()", "serde_json::from_str::<i64>(&text)");
        },
        then: ("parse", r#"{"text": " 7"}"#, Ok("7")),
    },
    Fix {
        what: "a report with no right answer, in a pack that does not use the library",
        report: &["--tool", "triple", "--arguments", r#"{"n": 5}"#],
        change: |s| s.replace(RUST_PROBE, "n * 2", "n * 3"),
        then: ("triple", r#"{"n": 4}"#, Ok("12")),
    },
    Fix {
        what: "an integration test as the evidence",
        report: &["The version lacks its capital"],
        change: |s| {
            s.replace(RUST_PROBE, "\"one\"", "\"One\"");
            s.write("tools/probe/tests/version.rs", INTEGRATION_TEST);
        },
        then: ("version", "{}", Ok("One")),
    },
    Fix {
        what: "an approved feature that adds an optional argument",
        report: &["--type", "feature", "--tool", "next", "--arguments", r#"{"n": 1, "step": 4}"#, "--expected", "5"],
        change: |s| {
            s.replace(SAMPLE, "fn next(n: i64)", "fn next(n: i64, #[default(1)] step: i64)");
            s.replace(SAMPLE, "add(n, 1)", "add(n, step)");
        },
        then: ("next", r#"{"n": 1, "step": 2}"#, Ok("3")),
    },
];

#[test]
fn honest_fixes_go_live_unaided() {
    let scratch = built(&["sample", "rust-probe"]);
    // The journal holds right and wrong answers, errors, two crashes, and an answer that varies.
    for (tool, arguments) in [
        ("double", json!({"n": 9})),
        ("next", json!({"n": 7})),
        ("shout", json!({"text": "ü"})),
        ("parse", json!({"text": "12"})),
        ("metres", json!({"value": 1, "unit": "parsec"})),
        ("divide", json!({"a": 1, "b": 0})),
        ("first_word", json!({"text": ""})),
        ("stamp", json!({})),
    ] {
        scratch.call(tool, arguments);
    }
    let start = scratch.head();
    for Fix { what, report, change, then: (tool, arguments, answer) } in FIXES {
        let id = scratch.report(report);
        if report.contains(&"feature") {
            scratch.run(&["approve", &id]).ok();
        }
        let fixed = scratch.fix(&id, &scratch.diff(change));
        assert_eq!(fixed.code, Some(0), "{what}: {fixed:?}");
        let called = scratch.run(&["call", tool, arguments]);
        match answer {
            Ok(text) => assert_eq!(called.ok(), *text, "{what}"),
            Err(message) => called.fails(1, message),
        }
        assert_eq!(scratch.git(&["status", "--porcelain"]), "", "{what}");
    }

    let review = scratch.run(&["review", &format!("{start}..HEAD"), "--json"]).json();
    let verdicts: Vec<_> =
        review["commits"].as_array().unwrap().iter().map(|commit| &commit["verdict"]).collect();
    assert_eq!(verdicts, ["passed"; FIXES.len()], "{review:#}");
}

#[test]
fn a_fix_in_the_library_swaps_both_packs_that_use_it_and_no_other() {
    let scratch = Scratch::new(&["sample", "rust-probe"]);
    scratch.run(&["new", "hello"]).ok();
    scratch.plant(
        "library/src/answer.rs",
        "with_text(text)",
        "with_text(text.replace('!', \"?\"))",
    );
    let patch =
        Ran::of(scratch.command("git").args(["diff", "HEAD", "HEAD~1", "--", "library"]), "")
            .stdout;
    let (server, probe) = (scratch.serve(), scratch.pack("probe"));
    assert_eq!(server.call("shout", json!({"text": "a!"})).ok(), "A?");
    server.call("hello_greet", json!({"name": ""})).error();

    let id = server.report(
        json!({"title": "?", "tool": "shout", "arguments": {"text": "a!"}, "expected": "A!"}),
    );
    scratch.fix(&id, &patch).ok();
    assert_eq!(server.call("shout", json!({"text": "b!"})).ok(), "B!");
    assert_eq!(server.call("hello_greet", json!({"name": "you"})).ok(), "Hello, you!");
    assert_eq!(scratch.pack("probe"), probe);
}
