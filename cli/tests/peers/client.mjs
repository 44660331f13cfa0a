// The official TypeScript SDK sees `triple` repaired. Arguments: a URL, or a stdio command.
import assert from "node:assert";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [target, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "0" });
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args, env: process.env }),
);
const call = async (name, given) => (await client.callTool({ name, arguments: given })).content[0].text;

assert((await client.listTools()).tools.some((tool) => tool.name === "triple"));
const before = await call("triple", { n: 5 });
const evidence = { tool: "triple", arguments: { n: 5 }, expected: "15" };
let item = JSON.parse(await call("feedback", { action: "create", title: "Doubles", ...evidence }));
while (["open", "in_progress"].includes(item.status)) {
  item = JSON.parse(await call("feedback", { action: "wait", id: item.id }));
}
console.log(before, item.status, await call("triple", { n: 5 }));
await client.close();
