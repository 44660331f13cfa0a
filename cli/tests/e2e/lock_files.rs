//! A Python pack's lock file, through fixes and rollbacks.

use crate::interpreted::{SERVER_PY, act, python, report_doubling};
use crate::support::*;

const MANIFEST: &str = "tools/demo/pyproject.toml";
const LOCK: &str = "tools/demo/uv.lock";

fn uv_lock(scratch: &Scratch, options: &[&str]) {
    let mut uv = scratch.command("uv");
    Ran::of(uv.args(["lock", "--directory", "tools/demo"]).args(options), "").ok();
}

#[test]
fn an_authors_own_lock_file_stays_valid_and_does_not_hinder_a_rollback() {
    let scratch = python();
    let list = "[\n    'idna',\n    # Text\n    # Certificates\n]";
    scratch.replace(MANIFEST, "[]", list);
    uv_lock(&scratch, &[]);
    scratch.commit("Keep a lock file");
    let id = report_doubling(&scratch);
    let patch = scratch.diff(|scratch| {
        scratch.replace(MANIFEST, "    'idna',", "    'six',\n    'idna',");
        scratch.replace(SERVER_PY, "* 2", "* 3");
    });
    scratch.fix(&id, &patch).fails(1, "PyPI dependency six");
    scratch.run(&["approve", &id]).ok();
    uv_lock(&scratch, &["--locked"]);

    scratch.replace(MANIFEST, "# Certificates", "'sniffio',");
    uv_lock(&scratch, &[]);
    scratch.commit("Add another dependency");
    scratch.run(&["build"]).ok();
    scratch.run(&["rollback", &id]).ok();
    assert_eq!(scratch.call("act", act("triple", "2")).ok(), "4");
    let lock = scratch.read(LOCK);
    assert!(lock.contains("\"sniffio\"") && !lock.contains("\"six\""), "{lock}");
    uv_lock(&scratch, &["--locked"]);
}
