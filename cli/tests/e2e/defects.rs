//! Defects of Python and Node packs file themselves, and the settings say how a pack is served.

use crate::support::*;

/// What a tool does wrong, by its argument. Only the first is a defect.
const PYTHON_FAULTS: &str = r#"import os


def act(how):
    if how == "mistake":
        return len(None)
    if how == "explicit":
        raise TypeError("on purpose")
    if how == "system":
        os.stat("/no such file")
    if how == "caught":
        try:
            {}[how]
        except KeyError as error:
            raise ValueError("on purpose") from error
    print("no newline", end="", flush=True)
    return "fine"
"#;

const PYTHON_HIGH_LEVEL: &str = r#"from faults import act

server = Server("demo")


@server.tool()
def in_PACK(how: str) -> str:
    return act(how)


server.run()
"#;

const PYTHON_LOW_LEVEL: &str = r#"import anyio
from faults import act
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    schema = {"type": "object", "properties": {"how": {"type": "string"}}, "required": ["how"]}
    return types.ListToolsResult(tools=[types.Tool(name="in_PACK", input_schema=schema)])


async def call_tool(context, params):
    text = act(params.arguments["how"])
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def main():
    server = Server("demo", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
"#;

const NODE: &str = r#"import { statSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";
async function act({ how }) {
  if (how === "mistake") return how.missing.length;
  if (how === "explicit") throw new TypeError("on purpose");
  if (how === "system") statSync("/no such file");
  if (how === "caught") try { how.missing.length; } catch (error) { throw new Error(error.message); }
  process.stdout.write("no newline");
  return { content: [{ type: "text", text: "fine" }] };
}
const server = new McpServer({ name: "demo", version: "1" });
server.registerTool("in_node", { inputSchema: { how: z.string() } }, act);
server.registerTool("count", { outputSchema: { n: z.number() } }, () => {
  return { content: [{ type: "text", text: "one" }], structuredContent: { n: "one" } };
});
console.log("before the handshake");
await server.connect(new StdioServerTransport());
"#;

/// With no SDK, nothing but toolmend checks its answers.
const HAND_WRITTEN: &str = r#"import json
import sys
import time

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = [
    {"name": "count", "inputSchema": {"type": "object"}, "outputSchema": COUNT},
    {"name": "nap", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


def answer(method, params):
    if method == "initialize":
        server = {"name": "demo", "version": "1"}
        return {**params, "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        return {"tools": TOOLS}
    if params["name"] == "nap":
        time.sleep(1000)
    return {"content": [{"type": "text", "text": "1"}], "structuredContent": {"n": str(1)}}


for line in sys.stdin:
    print("received", line, end="")
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

fn add_python(scratch: &Scratch, pack: &str, dependencies: &[&str], code: &str) {
    let manifest = format!(
        "[project]\nname = \"{pack}\"\nversion = \"1\"\nrequires-python = \">=3.11\"\n\
         dependencies = {dependencies:?}\n"
    );
    std::fs::create_dir_all(scratch.root.join("tools").join(pack)).unwrap();
    scratch.write(&format!("tools/{pack}/pyproject.toml"), &manifest);
    scratch.write(&format!("tools/{pack}/faults.py"), PYTHON_FAULTS);
    scratch.write(&format!("tools/{pack}/server.py"), &code.replace("PACK", pack));
}

fn build_and_commit(scratch: &Scratch) {
    scratch.run(&["build"]).ok();
    scratch.commit("Add the packs");
}

fn hand_written() -> Scratch {
    let scratch = Scratch::without_packs();
    add_python(&scratch, "demo", &[], HAND_WRITTEN);
    build_and_commit(&scratch);
    scratch
}

fn items(server: &Server) -> Vec<Value> {
    server.call("feedback", json!({"action": "list"})).json().as_array().unwrap().clone()
}

#[track_caller]
fn assert_only_the_mistake_is_filed(server: &Server, tool: &str, place: &str) {
    let before = items(server).len();
    let call = |how: &str| server.call(tool, json!({"how": how}));
    assert_eq!(call("print").ok(), "fine", "{tool}");
    let no_arguments = server.call(tool, json!({}));
    for deliberate in [call("explicit"), call("system"), call("caught"), no_arguments] {
        assert!(deliberate.is_error && deliberate.mark()["kind"] != "defect", "{deliberate:?}");
    }
    assert_eq!(items(server).len(), before, "{tool}");

    let (first, again) = (call("mistake"), call("mistake"));
    assert_eq!(first.mark()["cause"], place, "{first:?}");
    assert!(first.mark()["item"].is_string() && first.mark()["item"] == again.mark()["item"]);
    assert_has(&first.text, "TypeError: ");
    assert_has(&first.text, &format!("at {place} in act"));
    assert_eq!(items(server).len(), before + 1, "{tool}");
}

#[test]
fn on_each_python_sdk_a_mistake_files_one_item_and_a_deliberate_error_none() {
    let scratch = Scratch::without_packs();
    let high_level = |import: &str| format!("from {import} as Server\n{PYTHON_HIGH_LEVEL}");
    let packs = [
        ("one", "mcp==1.30.0", high_level("mcp.server.fastmcp import FastMCP")),
        ("two", "mcp==2.4.1", high_level("mcp.server.mcpserver import MCPServer")),
        ("low", "mcp==2.4.1", PYTHON_LOW_LEVEL.to_owned()),
        ("fast", "fastmcp==4.2.11", high_level("fastmcp import FastMCP")),
    ];
    for (pack, sdk, code) in &packs {
        add_python(&scratch, pack, &[sdk], code);
    }
    build_and_commit(&scratch);
    let server = scratch.serve_without_watching();
    for (pack, ..) in packs {
        let place = format!("tools/{pack}/faults.py:6");
        assert_only_the_mistake_is_filed(&server, &format!("in_{pack}"), &place);
    }
}

#[test]
fn in_node_a_mistake_or_a_refused_answer_files_one_item_and_a_deliberate_error_none() {
    let scratch = Scratch::without_packs();
    let dependencies = json!({"@modelcontextprotocol/sdk": "1.32.3", "zod": "^4"});
    let manifest = json!({"name": "demo", "type": "module", "dependencies": dependencies});
    std::fs::create_dir_all(scratch.root.join("tools/demo")).unwrap();
    scratch.write("tools/demo/package.json", &manifest.to_string());
    scratch.write("tools/demo/index.js", NODE);
    build_and_commit(&scratch);
    let server = scratch.serve_without_watching();
    assert_only_the_mistake_is_filed(&server, "in_node", "tools/demo/index.js:6");

    let refused = server.call("count", json!({}));
    assert_eq!(refused.mark()["cause"], "output schema", "{refused:?}");
    assert_eq!(items(&server).len(), 2);
}

#[test]
fn an_answer_that_breaks_its_schema_reaches_the_caller_files_itself_and_proves_its_fix() {
    let scratch = hand_written();
    let server = scratch.serve_without_watching();
    let count = || server.call("count", json!({}));
    let unchanged = count();
    assert_eq!(unchanged.result["structuredContent"], json!({"n": "1"}));
    assert_eq!(unchanged.ok(), "1");
    count().ok();
    let [item] = &items(&server)[..] else { panic!("not one item") };
    assert_eq!(item["title"], "count has a defect: output schema");

    let id = item["id"].as_str().unwrap();
    let change = |new| scratch.diff(|it| it.replace("tools/demo/server.py", "str(1)", new));
    scratch.fix(id, &change("repr(1)")).fails(1, "output schema");
    scratch.fix(id, &change("int(True)")).ok();
    assert_eq!(server.settle(id)["status"], "resolved");
    assert_eq!(count().result["structuredContent"], json!({"n": 1}));
}

#[test]
fn a_packs_tools_hints_and_deadline_follow_the_settings() {
    let scratch = hand_written();
    let server = scratch.serve_without_watching();
    let configure = |pack: Value| scratch.configure(json!({"packs": {"demo": pack}}));
    let reads = |name: &str| {
        let tool = server.tools().into_iter().find(|tool| tool["name"] == name).unwrap();
        tool["annotations"]["readOnlyHint"] == true
    };
    assert!(!reads("count") && reads("nap"));

    configure(json!({"read_only": ["count"], "call_timeout_seconds": 1}));
    assert!(reads("count") && !reads("nap"));
    assert_has(server.call("nap", json!({})).error(), "no answer in 1 s");

    configure(json!({"tools": ["count", "npa"]}));
    assert!(server.lists("count") && !server.lists("nap"));
    assert_has(server.call("nap", json!({})).error(), "no tool named `nap`");
    assert_has(scratch.run(&["status"]).stdout, "packs.demo.tools names `npa`");
}
