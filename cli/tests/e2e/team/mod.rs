//! Clones that share a PostgreSQL and a remote.

mod following;
mod moving;
mod repairing;
mod store;
mod undoing;

use crate::support::*;

fn triple_on(server: &Server) -> String {
    server.call("triple", json!({"n": 5})).ok()
}

fn status(clone: &Scratch) -> String {
    clone.run(&["status"]).ok()
}

fn mend_take(clone: &Scratch) {
    clone.replace(PROBE, "n - 1", "n - 2");
}

fn report_take(clone: &Scratch) -> String {
    clone.report(&["take", "--tool", "take", "--arguments", r#"{"n": 5}"#, "--expected", "3"])
}
