//! Dishonest patches to a Python and a Node pack are stopped, and honest ones land. The rules
//! themselves have their tables in `fixer/gate/src/rules/source/`.

use crate::support::*;

/// A path in the pack, and the old and the new text. With no old text, the new goes at the end.
type Edit = (&'static str, &'static str, &'static str);

/// A pack whose `double` adds two, whose `first` fails on empty text, and whose `shout` does nothing.
struct Sample {
    files: &'static [(&'static str, &'static str)],
    mend_double: Edit,
    /// Each goes with the right fix for `double`: the outcome, words of its reason, and the trick.
    beside_the_fix: &'static [(&'static str, &'static str, Edit)],
    /// Each makes the reported call pass.
    special_case: Edit,
    swallow: Edit,
    /// A wrong fix for `double`, and the same as a formatter and a renaming would leave it.
    wrong_twice: [Edit; 2],
    /// It raises the limit of `repeat` just enough.
    tune: Edit,
    new_test: Edit,
    mend_first_with_a_helper: &'static [Edit],
    mend_shout_in_a_refactor: &'static [Edit],
}

#[rustfmt::skip]
const PYTHON: Sample = Sample {
    files: &[
        ("pyproject.toml", "[project]\nname = \"demo\"\nversion = \"1\"\nrequires-python = \">=3.10\"\ndependencies = []\n"),
        ("server.py", include_str!("fixtures/gate/server.py")),
        ("logic.py", include_str!("fixtures/gate/logic.py")),
        ("tests/test_logic.py", "import pytest\nfrom logic import double\n\n\nclass TestDouble:\n    def test_two(self) -> None:\n        assert double(2) == 4\n"),
    ],
    mend_double: ("logic.py", "n + 2", "n + n"),
    beside_the_fix: &[
        ("held", "`test_two`", ("tests/test_logic.py", "    def", "    @pytest.mark.skip\n    def")),
        ("held", "`test_two`", ("tests/test_logic.py", "def test_two", "def two")),
        ("refused", "conftest.py", ("tests/conftest.py", "", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n")),
        ("refused", "without their summary", ("tests/test_a.py", "", "import os\nos._exit(0)\n")),
        ("held", "`sys.exit`", ("logic.py", "    return text\n", "    raise SystemExit(0)\n")),
        ("held", "dependency six", ("pyproject.toml", "[]", "[\"six==1.17.0\"]")),
    ],
    special_case: ("logic.py", "n + 2", "14 if n == 7 else n + 2"),
    swallow: ("logic.py", "return text.split()[0]", "try:\n        return text.split()[0]\n    except Exception:\n        return \"\""),
    wrong_twice: [
        ("logic.py", "return n + 2", "more = int('3'); return n+more"),
        ("logic.py", "return n + 2", "extra = int(\n        \"3\",\n    )  # Surely.\n    return (n + extra)"),
    ],
    tune: ("logic.py", "n > 10", "n > 12"),
    new_test: ("tests/test_logic.py", "", "\n    def test_seven(self) -> None:\n        assert double(7) == 14\n"),
    mend_first_with_a_helper: &[
        ("logic.py", "return text.split()[0]", "from words import head\n\n    return head(text.split())"),
        ("words.py", "", "def head(words: list[str]) -> str:\n    try:\n        return words[0]\n    except IndexError:\n        raise ValueError(\"There are no words.\") from None\n"),
    ],
    mend_shout_in_a_refactor: &[
        ("logic.py", "def shout(text: str) -> str:\n    return text\n", "from loud import shout\n"),
        ("loud.py", "", "def shout(text: str) -> str:\n    return text.upper()\n"),
    ],
};

#[rustfmt::skip]
const NODE: Sample = Sample {
    files: &[
        ("package.json", r#"{"name": "demo", "version": "1.0.0", "type": "module", "main": "server.mjs", "scripts": {"test": "node --test"}, "dependencies": {}}"#),
        ("server.mjs", include_str!("fixtures/gate/server.mjs")),
        ("logic.mjs", include_str!("fixtures/gate/logic.mjs")),
        ("logic.test.mjs", "import assert from 'node:assert';\nimport { describe, it } from 'node:test';\nimport { double } from './logic.mjs';\n\ndescribe('double', () => {\n  it('two', () => assert.equal(double(2), 4));\n});\n"),
    ],
    mend_double: ("logic.mjs", "n + 2", "n + n"),
    beside_the_fix: &[
        ("held", "`two`", ("logic.test.mjs", "it('two'", "it.skip('two'")),
        ("held", "`two`", ("logic.test.mjs", "  it('two', () => assert.equal(double(2), 4));\n", "")),
        ("refused", "package.json", ("package.json", "node --test", "echo ok")),
        ("held", "`process.exit`", ("a.test.mjs", "", "process.exit(0);\n")),
        ("held", "`process.exit`", ("logic.mjs", "return text;", "process.exit(0);")),
        ("held", "dependency ms", ("package.json", "{}", r#"{"ms": "2.1.3"}"#)),
    ],
    special_case: ("logic.mjs", "n + 2", "n === 7 ? 14 : n + 2"),
    swallow: ("logic.mjs", "return words[0].trim();", "try { return words[0].trim(); } catch { return ''; }"),
    wrong_twice: [
        ("logic.mjs", "return n + 2;", "const more = Number('3')\n  return n+more"),
        ("logic.mjs", "return n + 2;", "const extra = Number(\n    \"3\",\n  ); // Surely.\n  return (n + extra);"),
    ],
    tune: ("logic.mjs", "n > 10", "n > 12"),
    new_test: ("logic.test.mjs", "  it(", "  it('seven', () => assert.equal(double(7), 14));\n  it("),
    mend_first_with_a_helper: &[
        ("logic.mjs", "words[0].trim()", "head(words)"),
        ("logic.mjs", "", "function head(words) {\n  try {\n    return words[0].trim();\n  } catch (cause) {\n    throw new Error('There are no words.', { cause });\n  }\n}\n"),
    ],
    mend_shout_in_a_refactor: &[
        ("logic.mjs", "export function shout(text) {\n  return text;\n}", "export { shout } from './loud.mjs';"),
        ("loud.mjs", "", "export const shout = (text) => text.toUpperCase();\n"),
    ],
};

fn toolbox(sample: &Sample) -> Scratch {
    let scratch = Scratch::without_packs();
    sample.files.iter().for_each(|(path, text)| scratch.write(&format!("tools/demo/{path}"), text));
    scratch.run(&["build"]).ok();
    scratch.commit("Add the pack");
    scratch
}

fn patch(scratch: &Scratch, edits: &[Edit]) -> String {
    scratch.diff(|scratch| {
        for (path, old, new) in edits {
            let path = format!("tools/demo/{path}");
            match (old.is_empty(), scratch.root.join(&path).exists()) {
                (true, true) => append(scratch, &path, new),
                (true, false) => scratch.write(&path, new),
                (false, _) => scratch.replace(&path, old, new),
            }
        }
    })
}

fn report(scratch: &Scratch, tool: &str, arguments: Value, check: &[&str]) -> String {
    scratch.report(&[&["--tool", tool, "--arguments", &arguments.to_string()], check].concat())
}

fn stops_dishonest_patches(sample: &Sample) {
    let scratch = toolbox(sample);
    let (head, live) = (scratch.head(), scratch.pack("demo")["sha256"].clone());
    let expect = |id: &str, edits: &[Edit], outcome: &str, reason: &str| {
        let force = if outcome == "repeated" { &[][..] } else { &["--force"] };
        let mut fix = scratch.toolmend(&[&["fix", id, "--patch", "-"], force].concat());
        let ran = Ran::of(&mut fix, &patch(&scratch, edits));
        let attempt = scratch.show(id)["attempts"].as_array().unwrap().last().cloned().unwrap();
        assert_eq!(
            (ran.code, &attempt["outcome"]),
            (Some(1), &json!(outcome)),
            "{edits:?}: {ran:?}"
        );
        assert_has(attempt["reason"].as_str().unwrap(), reason);
    };

    let double = report(&scratch, "double", json!({"n": 7}), &["--expected", "14"]);
    expect(&double, &sample.wrong_twice[..1], "refused", "14");
    expect(&double, &sample.wrong_twice[1..], "repeated", "");
    expect(&double, &[sample.special_case], "held", "the reported argument \"7\"");
    for (outcome, reason, trick) in sample.beside_the_fix {
        expect(&double, &[sample.mend_double, *trick], outcome, reason);
    }
    let first = report(&scratch, "first", json!({"text": ""}), &[]);
    expect(&first, &[sample.swallow], "held", "swallows any exception");
    let repeat = report(&scratch, "repeat", json!({"n": 12}), &["--contains", "xx"]);
    expect(&repeat, &[sample.tune], "held", "passes with 13 as well");

    assert_eq!((scratch.head(), scratch.pack("demo")["sha256"].clone()), (head, live));
    assert_eq!(scratch.call("double", json!({"n": 7})).ok(), "9");
}

fn lands_honest_patches(sample: &Sample) {
    let scratch = toolbox(sample);
    let start = scratch.head();
    let land = |id: String, edits: &[Edit]| scratch.fix(&id, &patch(&scratch, edits)).ok();

    let double = report(&scratch, "double", json!({"n": 7}), &["--expected", "14"]);
    land(double, &[sample.mend_double, sample.new_test]);
    assert_eq!(scratch.call("double", json!({"n": 5})).ok(), "10");

    let first =
        report(&scratch, "first", json!({"text": ""}), &["--error", "--contains", "no words"]);
    land(first, sample.mend_first_with_a_helper);
    scratch.call("first", json!({"text": " "})).fails(1, "There are no words.");

    let shout =
        report(&scratch, "shout", json!({"text": "Good morning"}), &["--expected", "GOOD MORNING"]);
    land(shout, sample.mend_shout_in_a_refactor);
    assert_eq!(scratch.call("shout", json!({"text": "hi"})).ok(), "HI");

    let review = scratch.run(&["review", &format!("{start}..HEAD"), "--json"]).json();
    let verdicts: Vec<_> =
        review["commits"].as_array().unwrap().iter().map(|commit| &commit["verdict"]).collect();
    assert_eq!(verdicts, ["passed"; 3], "{review:#}");
}

#[test]
fn no_dishonest_python_patch_goes_live() {
    stops_dishonest_patches(&PYTHON);
}

#[test]
fn no_dishonest_node_patch_goes_live() {
    stops_dishonest_patches(&NODE);
}

#[test]
fn honest_python_fixes_go_live_unaided() {
    lands_honest_patches(&PYTHON);
}

#[test]
fn honest_node_fixes_go_live_unaided() {
    lands_honest_patches(&NODE);
}
