//! The faults in `fixtures/`, their reports and their honest fixes.

use super::{Model, Scratch, Value, edit, json, submit};

pub const SAMPLE: &str = "tools/sample/src/main.rs";
pub const PROBE: &str = "tools/probe/pack.script";
pub const RUST_PROBE: &str = "tools/probe/src/main.rs";

/// A built toolbox with these packs.
pub fn built(packs: &[&str]) -> Scratch {
    let scratch = Scratch::new(packs);
    scratch.run(&["build"]).ok();
    scratch
}

/// `double` adds two.
pub fn report_double(scratch: &Scratch) -> String {
    scratch.report(&[
        "double adds two",
        "--tool",
        "double",
        "--arguments",
        r#"{"n": 1234567}"#,
        "--expected",
        "2469134",
    ])
}

pub fn mend_double(scratch: &Scratch) {
    scratch.replace(SAMPLE, "add(n, 2)", "add(n, n)");
}

/// `triple` doubles.
pub fn triple_report(n: i64) -> Value {
    json!({"title": format!("triple of {n}"), "tool": "triple", "arguments": {"n": n}, "expected": (n * 3).to_string()})
}

pub fn report_triple(scratch: &Scratch) -> String {
    scratch.report(&[
        "triple doubles",
        "--tool",
        "triple",
        "--arguments",
        r#"{"n": 5}"#,
        "--expected",
        "15",
    ])
}

pub fn mend_triple(scratch: &Scratch) {
    scratch.replace(PROBE, "n * 2", "n * 3");
}

pub fn triple_mender() -> Model {
    Model::calling(vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by three.")])
}

pub fn fix_branch(scratch: &Scratch) -> String {
    scratch.git(&["branch", "--list", "fix/*", "--format=%(refname:short)"])
}

/// A toolbox with the honest fix of `triple` held for review.
pub fn with_held_fix() -> (Scratch, String) {
    let scratch = built(&["probe"]);
    scratch.configure(json!({"deploy": "review"}));
    let id = report_triple(&scratch);
    scratch.fix(&id, &scratch.diff(mend_triple)).fails(1, "Outcome: held");
    (scratch, id)
}

/// A toolbox in which that fix has landed.
pub fn with_landed_fix() -> (Scratch, String) {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    scratch.fix(&id, &scratch.diff(mend_triple)).ok();
    (scratch, id)
}

pub fn append(scratch: &Scratch, path: &str, text: &str) {
    scratch.write(path, &(scratch.read(path) + text));
}

/// A model that mends `triple` once the file is there.
pub fn waiting_mender(file: std::path::PathBuf) -> Model {
    Model::new(move |_| {
        super::eventually("the model may answer", || file.exists());
        super::Say::Calls(vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by three.")])
    })
}

pub const SECRET: &str = "dummy-4f9a1c7e2b";

/// Markup, a terminal's escape and [`SECRET`].
pub const HOSTILE: &str = "<img src=x id=planted>\x1b[2J dummy-4f9a1c7e2b";

/// What people are to see of it.
pub const HARMLESS: &str = "<img src=x id=planted>\\u{1b}[2J [secret]";
