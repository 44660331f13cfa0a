"""The official Python SDK sees `triple` repaired. Arguments: a URL, or a stdio command."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(target, *arguments):
    if not target.startswith("http"):
        target = StdioServerParameters(
            command=target, args=list(arguments), env=dict(os.environ)
        )
    async with Client(target) as client:

        async def call(name, **given):
            return (await client.call_tool(name, given)).content[0].text

        assert "triple" in [tool.name for tool in (await client.list_tools()).tools]
        before = await call("triple", n=5)
        evidence = {"tool": "triple", "arguments": {"n": 5}, "expected": "15"}
        item = json.loads(
            await call("feedback", action="create", title="Doubles", **evidence)
        )
        while item["status"] in ("open", "in_progress"):
            item = json.loads(await call("feedback", action="wait", id=item["id"]))
        print(before, item["status"], await call("triple", n=5))


asyncio.run(main(*sys.argv[1:]))
