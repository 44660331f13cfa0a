//! A server's own repository as a toolbox, and packs that are not under `tools/`.

use std::fs;

use crate::support::*;

/// A server with no dependencies. `shout` forgets to shout, and `touch` appends to a file.
pub const SERVER: &str = r#"const fs = require("fs");

/** @type {Record<string, (text: string) => string>} */
const tools = {
  shout(text) {
    return text + "!";
  },

  greet(text) {
    return "Helo " + text;
  },

  twice(text) {
    return text;
  },

  args() {
    return process.argv.slice(2).join(" ");
  },

  touch(text) {
    fs.appendFileSync(text, " ");
    return "done";
  },
};

/** @param {{method: string, params: any}} request */
function answer({ method, params }) {
  if (method === "initialize") {
    const serverInfo = { name: "demo", version: "1" };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo };
  }
  if (method === "tools/list") {
    const inputSchema = { type: "object", properties: { text: { type: "string" } } };
    return { tools: Object.keys(tools).map((name) => ({ name, description: name, inputSchema })) };
  }
  if (method !== "tools/call") return {};
  try {
    return { content: [{ type: "text", text: tools[params.name](params.arguments.text) }] };
  } catch (error) {
    return { content: [{ type: "text", text: String(error) }], isError: true };
  }
}

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  if (request.id === undefined) return;
  console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, result: answer(request) }));
});
"#;

pub const MANIFEST: &str = r#"{"name": "demo", "version": "1.0.0", "main": "src/index.js"}"#;

/// The faulty line of `shout`, and the right one.
pub const SHOUT: (&str, &str) = ("return text + \"!\";", "return text.toUpperCase() + \"!\";");

/// Files a report that `tool` should answer `expected` to "ab".
pub fn report(scratch: &Scratch, tool: &str, expected: &str) -> String {
    let report = json!({
        "action": "create", "type": "bug", "title": format!("{tool} is wrong"),
        "description": "It is.", "tool": tool, "arguments": {"text": "ab"}, "expected": expected,
    });
    scratch.call("feedback", report).json()["id"].as_str().unwrap().to_owned()
}

/// An author's repository with the server in `folder`, and with files that look like a toolbox's.
fn repository(folder: &str) -> Scratch {
    let mut scratch = Scratch::new(&["probe"]);
    scratch.binary = env!("CARGO_BIN_EXE_toolmend").into();
    fs::remove_dir_all(&scratch.root).unwrap();
    scratch.write(&format!("{folder}/package.json"), MANIFEST);
    scratch.write(&format!("{folder}/src/index.js"), SERVER);
    scratch.write("settings.json", r#"{"theme": "dark"}"#);
    scratch.write("tools/release/package.json", r#"{"name": "release"}"#);
    scratch.write("tools/release/index.js", "// Publishes.\n");
    scratch.write(".github/workflows/ci.yml", "on: push\n");
    scratch.write("Makefile", "all:\n");
    scratch.write(".gitignore", "*.log");
    scratch.git(&["init", "-q", "-b", "main"]);
    scratch.commit("Start");
    scratch
}

fn in_place() -> Scratch {
    let scratch = repository(".");
    assert_has(scratch.run(&["init", "--in-place", "--", "--loud", "x y"]).ok(), "It starts");
    scratch.commit("Add toolmend");
    scratch
}

fn shouting(scratch: &Scratch, path: &str) -> String {
    scratch.diff(|scratch| scratch.replace(path, SHOUT.0, SHOUT.1))
}

#[test]
fn a_servers_own_repository_is_served_repaired_reviewed_and_rolled_back() {
    let scratch = in_place();
    let settings: Value = serde_json::from_str(&scratch.read("toolmend.json")).unwrap();
    let pack = json!({"path": ".", "args": ["--loud", "x y"]});
    assert_eq!(settings, json!({"deploy": "review", "packs": {"box": pack}}));
    assert_eq!(scratch.read(".gitignore"), "*.log\n.toolmend/\n.env\nsettings.local.json\n");
    scratch.run(&["init", "--in-place"]).fails(1, "has toolmend.json already");
    assert_has(scratch.run(&["upgrade"]).ok(), "own repository");
    scratch.run(&["upgrade", "box"]).fails(1, "was not adopted");

    let (server, start) = (scratch.serve(), scratch.head());
    let shout = || server.call("shout", json!({"text": "ab"})).ok();
    assert_eq!(server.call("args", json!({})).ok(), "--loud x y");
    scratch.replace("src/index.js", "\"!\"", "\"?\"");
    eventually("the save is live", || shout() == "ab?");
    scratch.git(&["checkout", "src/index.js"]);
    eventually("it is undone", || shout() == "ab!");

    let id = report(&scratch, "shout", "AB!");
    scratch.fix(&id, &shouting(&scratch, "src/index.js")).fails(1, "`deploy` is \"review\"");
    assert_has(scratch.run(&["show", &id, "--diff"]).ok(), "+++ b/src/index.js");
    scratch.write("notes.log", "mine");
    scratch.run(&["approve", &id]).ok();
    assert_eq!((shout().as_str(), scratch.status_of(&id)), ("AB!", json!("resolved")));
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    let changed = scratch.git(&["diff", "--name-only", &start, "HEAD"]);
    assert!(
        changed.starts_with("cases/") && changed.ends_with(".jsonl\nsrc/index.js"),
        "{changed}"
    );
    assert_has(scratch.run(&["export", &id]).ok(), "+++ b/src/index.js");
    assert_has(scratch.run(&["review", &format!("{start}..HEAD")]).ok(), "1 held, 0 refused");

    scratch.run(&["rollback", &id]).ok();
    assert_eq!((shout().as_str(), scratch.git(&["diff", &start, "HEAD"]).as_str()), ("ab!", ""));
}

#[test]
fn a_fix_there_may_touch_only_sources_and_tests() {
    let scratch = in_place();
    let (id, start) = (report(&scratch, "shout", "AB!"), scratch.head());
    let honest = shouting(&scratch, "src/index.js");
    for path in [
        "toolmend.json",
        "settings.json",
        ".env",
        ".gitignore",
        ".github/workflows/ci.yml",
        ".husky/pre-commit",
        "Makefile",
        "tools/release/index.js",
        "tools/new/index.js",
        "library/a.js",
    ] {
        let more = scratch.diff(|scratch| {
            scratch.write(path, "{}\n");
            scratch.git(&["add", "-f", path]);
        });
        scratch.fix(&id, &format!("{honest}{more}")).fails(1, &format!("    {path} "));
    }
    assert!(scratch.outcomes(&id).as_array().unwrap().iter().all(|outcome| outcome == "refused"));

    // Nor can a commit that claims to be a fix loosen its own review.
    scratch.replace("src/index.js", SHOUT.0, SHOUT.1);
    scratch.replace("toolmend.json", "review", "auto");
    scratch.commit("Fix FB-001: x\n\nFeedback: FB-001 0123456789");
    scratch.run(&["review", &format!("{start}..HEAD")]).fails(1, "holds toolmend's settings");
}

#[test]
fn its_settings_and_secrets_are_out_of_the_packs_reach() {
    let scratch = in_place();
    scratch.write(".env", "API_KEY=dummy-4f9a1c7e2b\n");
    scratch.configure(json!({"packs": {"box": {"write": ["{workspace}"]}}}));
    let touch = |path: &str| scratch.call("touch", json!({"text": scratch.root.join(path)}));
    assert_eq!(touch("Makefile").ok(), "done");
    for path in ["toolmend.json", ".env", "settings.local.json"] {
        touch(path).fails(1, "Error: E");
    }
    let releases = toolmend_runtime::files::read_all(&scratch.root.join(".toolmend/releases"));
    let has = |ending: &str| releases.files.keys().any(|path| path.ends_with(ending));
    assert!(has("src/index.js"));
    assert!(![".env", "settings.local.json", "toolmend.json", "ci.yml"].into_iter().any(has));
}

#[test]
fn a_server_in_a_subfolder_is_repaired_by_its_real_paths() {
    let scratch = repository("servers/mine");
    let test = "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2));\n";
    scratch.write("servers/mine/test/a.test.js", test);
    scratch.commit("Add a test");
    scratch.run(&["init", "--in-place"]).fails(1, "a toolbox already");
    scratch.run(&["init", "--in-place", "servers/mine"]).ok();
    scratch.replace("toolmend.json", "review", "auto");
    scratch.commit("Add toolmend");
    assert_eq!(scratch.run(&["status", "--json"]).json()["packs"].as_array().unwrap().len(), 1);

    let id = report(&scratch, "shout", "AB!");
    let patch = scratch.diff(|scratch| {
        scratch.replace("servers/mine/src/index.js", SHOUT.0, SHOUT.1);
        scratch.replace("servers/mine/test/a.test.js", "1 + 1, 2", "2, 2");
    });
    scratch.fix(&id, &patch).fails(1, " servers/mine/test/a.test.js");
    scratch.run(&["approve", &id]).ok();
    assert_eq!(scratch.call("shout", json!({"text": "ab"})).ok(), "AB!");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");

    std::os::unix::fs::symlink(scratch.beside("away"), scratch.root.join("link")).unwrap();
    for (path, message) in
        [("../away", "inside this repository"), ("servers", "overlaps"), ("link", "symlink")]
    {
        scratch.configure(json!({"packs": {"other": {"path": path}}}));
        scratch.run(&["status"]).fails(1, message);
    }
}
