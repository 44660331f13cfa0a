//! The files beside a server's code, which it reads and may write.

use std::fs;

use crate::interpreted::{SERVER_PY, act, python, report_doubling};
use crate::support::*;

const NOTES: &str = "tools/demo/notes.txt";

#[test]
fn a_fix_to_a_file_that_the_server_has_rewritten_waits_until_that_is_moved() {
    let scratch = python();
    scratch.write(NOTES, "wrong");
    scratch.commit("Ship a table");
    assert_eq!(scratch.call("act", act("note", "!")).ok(), "wrong!");
    let arguments = act("note", "").to_string();
    let id = scratch.report(&["--tool", "act", "--arguments", &arguments, "--contains", "right"]);
    let hold = "Move .toolmend/data/demo/app/notes.txt away";
    scratch.fix(&id, &scratch.diff(|it| it.write(NOTES, "right"))).fails(1, hold);
    scratch.run(&["approve", &id]).fails(1, hold);

    fs::remove_file(scratch.root.join(".toolmend/data/demo/app/notes.txt")).unwrap();
    scratch.run(&["approve", &id]).ok();
    assert_eq!(scratch.call("act", act("note", "")).ok(), "right");
}

#[test]
fn a_save_that_does_not_start_takes_no_file_from_the_live_release() {
    let scratch = python();
    scratch.write(NOTES, "kept");
    scratch.run(&["build"]).ok();
    let server = scratch.serve_without_watching();
    let notes = || server.call("act", act("note", "")).ok();
    assert_eq!(notes(), "kept");

    fs::remove_file(scratch.root.join(NOTES)).unwrap();
    scratch.write(SERVER_PY, "import time\ntime.sleep(1)\nundefined_name\n");
    std::thread::scope(|threads| {
        let build = threads.spawn(|| scratch.run(&["build"]).fails(1, "NameError"));
        while !build.is_finished() {
            assert_eq!(notes(), "kept");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
    assert_eq!(notes(), "kept");
}

#[test]
fn a_package_in_a_folder_of_another_name_is_served_tested_and_writes_its_resources() {
    let scratch = python();
    let code = scratch.read(SERVER_PY).replace(
        r#"return "one""#,
        r#"return (resources.files("demo") / "state.txt").write_text("abc")"#,
    );
    fs::remove_file(scratch.root.join(SERVER_PY)).unwrap();
    scratch.write("tools/demo/lib/__init__.py", "");
    scratch.write("tools/demo/lib/setup.py", &format!("from importlib import resources\n{code}"));
    let test =
        "from demo.setup import answer\n\n\ndef test_zero():\n    assert not answer('triple', 0)\n";
    scratch.write("tools/demo/tests/test_zero.py", test);
    append(&scratch, "tools/demo/pyproject.toml", "[tool.setuptools]\npackage-dir.demo = 'lib'\n");
    scratch.commit("Lay it out as a package");
    scratch.configure(json!({"packs": {"demo": {"entry": "demo.setup"}}}));

    assert_eq!(scratch.call("act", act("version", "")).ok(), "3");
    assert_eq!(scratch.read(".toolmend/data/demo/app/lib/state.txt"), "abc");
    let id = report_doubling(&scratch);
    scratch.fix(&id, &scratch.diff(|it| it.replace("tools/demo/lib/setup.py", "* 2", "* 3"))).ok();
    assert_has(scratch.git(&["log", "-1"]), "1 passed");
}

#[test]
fn earlier_calls_fill_a_new_store_in_place_of_the_users() {
    let scratch = python();
    let (folder, store) = (scratch.beside("store"), scratch.beside("store").join("notes.txt"));
    fs::write(&store, "mine").unwrap();
    scratch.replace(SERVER_PY, "def answer", "NOTES = sys.argv[1]\n\n\ndef answer");
    scratch.replace(SERVER_PY, "notes.write(target)", "notes.write(target.upper())");
    scratch.commit("Plant a fault");
    scratch.configure(json!({"packs": {"demo": {"write": [folder], "args": [store]}}}));
    scratch.run(&["build"]).ok();
    let earlier = json!({"tool": "act", "arguments": act("note", "a")});
    let case = json!({"tool": "act", "arguments": act("note", "  b"), "calls": [earlier], "expected": "a  b"});
    let id = scratch.report(&["--case", &case.to_string()]);
    scratch.fix(&id, &scratch.diff(|it| it.replace(SERVER_PY, ".upper()", ""))).ok();
    assert_eq!(fs::read_to_string(store).unwrap(), "mine");
    assert_has(scratch.git(&["log", "-1"]), r#""target":"  b""#);
}
