//! Real bugs of published servers, from `adopt` to a right answer on the same connection.
//! `scripts/real-bugs` does the same for a whole file of them.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

struct Adopted {
    server: Server,
    scratch: Scratch,
    workspace: PathBuf,
    patch: String,
}

impl Adopted {
    /// The last argument is the fix: a file, a text in it, and that text's replacement.
    fn new(source: &str, pin: &str, arguments: &[&str], [file, old, new]: [&str; 3]) -> Self {
        let scratch = Scratch::without_packs();
        let workspace = scratch.beside("project");
        let place = ["--workspace", workspace.to_str().unwrap()];
        let adopt = ["adopt", source, "--name", "real", "--pin", pin, "--write", "{workspace}"];
        scratch.run(&[&adopt[..], &place, &["--"], arguments].concat()).ok();
        let patch = scratch.diff(|it| it.replace(&format!("tools/real/{file}"), old, new));
        let server = Server::stdio(scratch.toolmend(&[["serve", "--stdio"], place].concat()));
        Self { server, scratch, workspace, patch }
    }

    #[track_caller]
    fn repair(&self, report: Value) {
        let id = self.server.report(report);
        self.scratch.fix(&id, &self.patch).ok();
        assert_eq!(self.server.settle(&id)["status"], "resolved");
    }
}

#[test]
fn a_python_server_comes_to_name_an_unknown_time_zone() {
    let fix = [
        "src/mcp_server_time/server.py",
        r#"McpError(f"Invalid timezone"#,
        r#"ValueError(f"Invalid timezone"#,
    ];
    let source = "pypi:mcp-server-time==2025.9.25";
    let adopted = Adopted::new(source, "mcp==1.30.0", &["--local-timezone", "UTC"], fix);
    let time_in = |zone: &str| adopted.server.call("get_current_time", json!({"timezone": zone}));
    assert_has(time_in("Mars/Olympus").error(), "has no attribute");

    adopted.repair(json!({
        "tool": "get_current_time",
        "arguments": {"timezone": "Mars/Olympus"},
        "error": true,
        "contains": ["Invalid timezone", "Mars/Olympus"],
    }));
    assert_has(time_in("Mars/Olympus").error(), "Invalid timezone");
    assert_has(time_in("Europe/Atlantis").error(), "Invalid timezone");
    assert_has(time_in("Asia/Kathmandu").ok(), "+05:45");
}

#[test]
fn a_node_server_comes_to_write_dollar_signs_as_they_are() {
    let fix =
        ["dist/lib.js", "(normalizedOld, normalizedNew)", "(normalizedOld, () => normalizedNew)"];
    let source = "npm:@modelcontextprotocol/server-filesystem@2026.1.14";
    let adopted = Adopted::new(source, "@modelcontextprotocol/sdk@1.32.3", &["{workspace}"], fix);
    let edit = |path: &str, text: &str| json!({"path": path, "edits": [{"oldText": "PRICE", "newText": text}]});
    let edited = |text: &str| {
        let file = adopted.workspace.join("a.txt");
        fs::write(&file, "cost: PRICE\n").unwrap();
        adopted.server.call("edit_file", edit(file.to_str().unwrap(), text)).ok();
        fs::read_to_string(file).unwrap()
    };
    assert_eq!(edited("$$5"), "cost: $5\n");

    adopted.repair(json!({
        "tool": "edit_file",
        "arguments": edit("{workspace}/a.txt", "$$5"),
        "files": {"a.txt": "cost: PRICE\n"},
        "after": {"shell": "cat a.txt", "expected": "cost: $$5\n"},
    }));
    assert_eq!(edited("$$5"), "cost: $$5\n");
    assert_eq!(edited("[$&]"), "cost: [$&]\n");
}
