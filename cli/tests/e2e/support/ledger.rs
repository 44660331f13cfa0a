//! A Python pack whose faults show only on its reporter's files, and a workspace that has them.
//!
//! `total` fails on a fraction, `largest` compares amounts as text, `number` counts one too few and
//! writes though it says that it only reads, `bump` adds two to a file's number, and `rate` adds
//! one to a service's status.

use std::fs;
use std::path::PathBuf;

use toolmend_core::tree::Tree;
use toolmend_runtime::files;

use super::{Ran, Scratch, Server, Value, json};

pub const LEDGER: &str = "tools/demo/server.py";

/// No answer holds the second customer.
const SALES: &str = "Zebulon,9\nQuillfeather,4.5\nMarisol,120\n";

pub struct Ledger {
    pub scratch: Scratch,
    pub workspace: PathBuf,
}

impl Ledger {
    pub fn new(pack: Value) -> Self {
        Self::with_code(include_str!("../fixtures/ledger/server.py.in"), &[], pack)
    }

    pub fn with_code(code: &str, packages: &[&str], pack: Value) -> Self {
        let scratch = Scratch::with_python_packages(code, packages);
        let workspace = scratch.beside("project");
        fs::write(workspace.join("sales.csv"), SALES).unwrap();
        scratch.configure(json!({"packs": {"demo": pack}}));
        scratch.run(&["build"]).ok();
        Self { scratch, workspace }
    }

    /// In the reporter's workspace. Repairs start elsewhere.
    pub fn serve(&self) -> Server {
        let workspace = self.workspace.to_str().unwrap();
        Server::stdio(self.scratch.toolmend(&[
            "serve",
            "--stdio",
            "--no-watch",
            "--workspace",
            workspace,
        ]))
    }

    /// The report that `largest` is wrong.
    pub fn report_largest(&self) -> String {
        let report =
            json!({"tool": "largest", "arguments": {"path": "sales.csv"}, "expected": "Marisol"});
        self.serve().report(report)
    }

    /// Submits an edit, with a case of `tool` on one file if `case` has its text and right answer.
    pub fn fix(&self, id: &str, [old, new]: [&str; 2], case: Option<[&str; 3]>) -> Ran {
        let patch = self.scratch.diff(|scratch| {
            scratch.replace(LEDGER, old, new);
            if let Some([tool, text, expected]) = case {
                let case = json!({"tool": tool, "arguments": {"path": "a"}, "files": {"a": text}, "expected": expected});
                scratch.write(&format!("tools/demo/cases/world/{id}.jsonl"), &format!("{case}\n"));
            }
        });
        self.scratch.fix(id, &patch)
    }

    pub fn receipt(&self, id: &str) -> Value {
        self.scratch.show(id)["attempts"].as_array().unwrap().last().unwrap()["receipt"].clone()
    }

    /// The workspace's files, and the pack's own data.
    pub fn files(&self) -> [Tree; 2] {
        [&self.workspace, &self.scratch.root.join(".toolmend/data")].map(|it| files::read_all(it))
    }

    pub fn history(&self) -> String {
        self.scratch.git(&["log", "--all", "--patch"])
    }
}
