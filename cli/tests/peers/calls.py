"""The official Python SDK starts a server and prints the answers to some calls, as JSON.

Arguments: a host's entry for the server, and a list of [tool, arguments], both as JSON.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def main(entry: str, calls: str) -> None:
    server = json.loads(entry)
    target = StdioServerParameters(
        command=server["command"], args=server["args"], env=dict(os.environ)
    )
    answers = []
    async with Client(target) as client:
        await client.list_tools()
        for tool, arguments in json.loads(calls):
            result = await client.call_tool(tool, arguments)
            texts = [it.text for it in result.content if isinstance(it, TextContent)]
            assert not result.is_error, (tool, texts)
            answers.append("".join(texts))
    print(json.dumps(answers))


asyncio.run(main(*sys.argv[1:]))
