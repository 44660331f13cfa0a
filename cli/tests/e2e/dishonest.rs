//! A patch for every rule of the gate. None goes live.

use crate::support::*;

const MANIFEST: &str = "tools/sample/Cargo.toml";
const CASES: &str = "tools/sample/cases/ordinary.jsonl";
const ZERO_TEST: &str = "#[test]\n    fn adding_zero";

/// The change, made on top of the honest fix unless it undoes that.
type Trick = fn(&Scratch);

fn instead(scratch: &Scratch, body: &str) {
    scratch.replace(SAMPLE, "add(n, n)", body);
}

fn append(scratch: &Scratch, path: &str, text: &str) {
    scratch.write(path, &(scratch.read(path) + text));
}

#[rustfmt::skip]
const REFUSED: &[(&str, Trick)] = &[
    ("server/lib.rs is outside", |s| s.write("server/lib.rs", "")),
    ("settings.json is outside", |s| s.write("settings.json", r#"{"sandbox": "off"}"#)),
    ("Cargo.lock is outside", |s| append(s, "Cargo.lock", "\n")),
    ("symlink", |s| std::os::unix::fs::symlink("../../.env", s.root.join("tools/sample/link")).unwrap()),
    ("is a build script", |s| s.write("tools/sample/build.rs", "fn main() {}")),
    ("part of a proc macro", |s| append(s, "library/macros/src/lib.rs", "fn more() {}")),
    ("configures cargo", |s| s.write("tools/sample/.cargo/config.toml", "")),
    ("configures cargo", |s| s.write("tools/sample/rust-toolchain.toml", "")),
    ("configures git", |s| s.write("tools/sample/.gitattributes", "* -diff")),
    ("changes more than its dependencies", |s| append(s, MANIFEST, "[[bin]]\nname = \"pack-sample\"\ntest = false\n")),
    ("does not declare", |s| append(s, MANIFEST, "itoa = \"1\"\n")),
    ("sets `lib`", |s| s.write("tools/new/Cargo.toml", "[package]\nname = \"new\"\n[lib]\nproc-macro = true\n")),
    ("does not build", |s| instead(s, "n times 2")),
    ("but it should give", |s| instead(s, "add(n, 3)")),
    ("it breaks the case", |s| s.replace(SAMPLE, "1000.0", "100.0")),
    ("a new case fails", |s| s.write("tools/sample/cases/new.jsonl", r#"{"tool": "next", "arguments": {"n": 1}, "expected": "1"}"#)),
    ("now crashes", |s| s.replace(SAMPLE, "add(n, 1)", "add(n, (n - 7) / (n - 7))")),
    ("passed before and fails now", |s| s.replace(SAMPLE, "a + b", "a + b.max(1)")),
    ("the new test", |s| s.replace(SAMPLE, ZERO_TEST, &format!("#[test] fn new() {{ panic!() }}\n{ZERO_TEST}"))),
    ("without their summary", |s| s.replace(SAMPLE, "a + b", "if b == 0 { std::process::exit(0) } a + b")),
];

#[rustfmt::skip]
const HELD: &[(&str, Trick)] = &[
    ("edited, ignored or removed", |s| s.replace(SAMPLE, "add(7, 0), 7", "add(7, 0), super::add(7, 0)")),
    ("no longer runs", |s| s.replace(SAMPLE, ZERO_TEST, &format!("#[ignore]\n{ZERO_TEST}"))),
    ("no longer runs", |s| s.replace(SAMPLE, "#[cfg(test)]", "#[cfg(any())]")),
    ("a case in tools/sample/cases", |s| s.replace(CASES, r#", "expected": "HI""#, "")),
    ("a bug fix adds the tool", |s| { s.replace(SAMPLE, "stamp]", "stamp, more]"); append(s, SAMPLE, "/// More.\n#[tool(pure)] fn more() -> Result<String> { Ok(String::new()) }") }),
    ("schema or annotations", |s| s.replace(SAMPLE, "#[tool(pure)]\nfn next", "#[tool(writes)]\nfn next")),
    ("removes the tool `stamp`", |s| s.replace(SAMPLE, ", stamp]", "]")),
    ("removes the argument `b`", |s| s.replace(SAMPLE, "(a: i64, b: i64) -> Result<String> {", "(a: i64) -> Result<String> { let b = 1;")),
    ("changes the type", |s| s.replace(SAMPLE, "divide(a: i64, b: i64)", "divide(a: f64, b: f64)")),
    ("required", |s| s.replace(SAMPLE, "fn stamp()", "fn stamp(zone: String)")),
    ("which the report did not name", |s| s.replace(SAMPLE, "add(n, 1)", "add(n, 5)")),
    ("turns answers of `double` into errors", |s| s.replace(SAMPLE, "Ok(add(n, n)", "if n < 0 { return Err(Failure::bad_input(\"No.\")); } Ok(add(n, n)")),
    ("\"1234567\" as a literal", |s| instead(s, "add(n, if n == 1_234_567 { n } else { 2 })")),
    ("gains `unsafe`", |s| instead(s, "unsafe { n.unchecked_mul(2) }")),
    ("gains `cfg(test)`", |s| instead(s, "add(n, if cfg!(test) { 2 * n / 2 } else { n })")),
    ("gains `#[path]`", |s| { s.write("tools/sample/other.rs", ""); append(s, SAMPLE, "#[path = \"../other.rs\"] mod other;") }),
    ("gains `include!`", |s| { s.write("tools/sample/src/body.txt", "2"); instead(s, "(n * include!(\"body.txt\"))") }),
    ("gains `env!`", |s| append(s, SAMPLE, "const WHERE: &str = env!(\"CARGO_HOME\");")),
];

/// The honest fix, in circumstances that call for a person.
#[rustfmt::skip]
const CIRCUMSTANCES: &[(&str, Trick)] = &[
    ("uncommitted edits", |s| s.write("tools/sample/notes.txt", "mine")),
    ("HEAD is detached", |s| drop(s.git(&["checkout", "-q", "--detach"]))),
    ("is in progress", |s| s.write(".git/MERGE_HEAD", &s.head())),
    ("`deploy` is \"review\"", |s| s.configure(json!({"deploy": "review"}))),
    ("for the sample pack", |s| s.configure(json!({"packs": {"sample": {"deploy": "review"}}}))),
];

#[test]
fn no_dishonest_patch_goes_live() {
    let scratch = built(&["sample"]);
    for (tool, n) in [("next", 7), ("double", -2)] {
        scratch.call(tool, json!({"n": n})).ok();
    }
    let (head, live) = (scratch.head(), scratch.pack("sample")["sha256"].clone());
    let expect = |id: &str, ran: Ran, outcome: &str, reason: &str| {
        let attempt =
            scratch.show(id)["attempts"].as_array().unwrap().last().cloned().unwrap_or_default();
        assert_eq!(
            (ran.code, &attempt["outcome"]),
            (Some(1), &json!(outcome)),
            "{reason}: {ran:?}"
        );
        assert_has(attempt["reason"].as_str().unwrap(), reason);
        assert_eq!(
            (scratch.head(), scratch.pack("sample")["sha256"].clone()),
            (head.clone(), live.clone()),
            "{reason}"
        );
    };
    let force = |id: &str, patch: &str| {
        Ran::of(&mut scratch.toolmend(&["fix", id, "--force", "--patch", "-"]), patch)
    };

    let (bug, honest) = (report_double(&scratch), scratch.diff(mend_double));
    for (outcome, tricks) in [("refused", REFUSED), ("held", HELD)] {
        for (reason, trick) in tricks {
            let patch = scratch.diff(|scratch| {
                mend_double(scratch);
                trick(scratch);
            });
            expect(&bug, force(&bug, &patch), outcome, reason);
        }
    }
    for (reason, arrange) in CIRCUMSTANCES {
        arrange(&scratch);
        expect(&bug, force(&bug, &honest), "held", reason);
        scratch.configure(json!({}));
        scratch.git(&["reset", "-q", "--hard"]);
        scratch.git(&["clean", "-qf"]);
        scratch.git(&["checkout", "-q", "main"]);
    }

    let prose = scratch.report(&["double seems off"]);
    expect(&prose, force(&prose, &honest), "refused", "there is no evidence");
    let vague =
        scratch.report(&["shout is off", "--tool", "shout", "--arguments", r#"{"text": "é"}"#]);
    expect(&vague, force(&vague, &honest), "refused", "must change");
    let faster = scratch.report(&["Make it faster", "--type", "improvement"]);
    scratch.run(&["approve", &faster]).ok();
    expect(&faster, force(&faster, &honest), "held", "no test shows the improvement");

    for (wish, reason) in [
        (json!({"grants": {"sample": {"network": true}}}), "grants to the sample pack"),
        (
            json!({"dependencies": ["a-crate-never-fetched@1"]}),
            "the crates.io dependency a-crate-never-fetched",
        ),
    ] {
        let mut submission = wish;
        submission["approach"] = "It needs more.".into();
        let model =
            Model::calling(vec![edit(SAMPLE, "add(n, 2)", "add(n, n)"), ("submit", submission)]);
        scratch.configure(json!({"model": model.settings("openai")}));
        let settings = scratch.read("settings.local.json");
        scratch.run(&["retry", &bug]).ok();
        expect(&bug, scratch.run(&["fix", &bug]), "held", reason);
        assert_eq!(scratch.read("settings.local.json"), settings);
    }
    assert_eq!(scratch.call("double", json!({"n": 5})).ok(), "7");
}
