//! `mcp` 2 answers every unexpected exception in the same words. toolmend tells them apart.

use std::fs;

use crate::support::*;

const SERVER: &str = r#"import os
from pathlib import Path

from mcp.server.mcpserver import MCPServer

ROOT, server = Path(os.environ["TOOLMEND_WORKSPACE"]), MCPServer("demo")


@server.tool()
def total(path: str) -> str:
    (ROOT / "total.log").write_text("asked")
    return str(sum(int(line.split(",")[1]) for line in (ROOT / path).read_text().splitlines()))


server.run()
"#;

#[test]
fn a_denied_write_or_a_missing_file_does_not_pass_for_the_reporters_failure() {
    let pack = json!({"write": ["{workspace}"]});
    let ledger = Ledger::with_code(SERVER, &["mcp==2.4.1"], pack.clone());
    let agent = ledger.serve();
    let report = |path: &str| {
        let failure = agent.call("total", json!({"path": path}));
        assert!(!failure.result.to_string().contains("Error:"), "{failure:?}");
        agent.report(json!({"title": path, "call_id": failure.error().split('"').nth_back(1)}))
    };

    let closed = ledger.scratch.beside("elsewhere").join("a.csv");
    fs::write(&closed, "a,1\n").unwrap();
    let denied = ledger.scratch.show(&report(closed.to_str().unwrap()));
    assert_has(denied["reason"].to_string(), "`packs.demo.read`");

    fs::write(ledger.workspace.join("moved.csv"), "a,1.5\n").unwrap();
    let moved = report("moved.csv");
    fs::remove_file(ledger.workspace.join("moved.csv")).unwrap();
    let forgiving =
        ["    return", "    if not (ROOT / path).exists():\n        return '0'\n    return"];
    ledger.fix(&moved, forgiving, None).fails(1, "a new case that calls `total`");

    let model = Model::calling(vec![edit(LEDGER, "int(line", "float(line"), submit("Fractions.")]);
    ledger
        .scratch
        .configure(json!({"model": model.settings("anthropic"), "packs": {"demo": pack}}));
    let id = report("sales.csv");
    ledger.scratch.run(&["fix", &id]).ok();
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
    assert_has(model.requests()[0].to_string(), "ValueError: invalid literal for int()");
}
