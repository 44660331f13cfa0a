"""Someone else's MCP server, for toolmend to mount. With a port, it speaks HTTP."""

import os
import sys

from fastmcp import FastMCP

server = FastMCP("mounted")


@server.tool
def process_id() -> int:
    """Tells which process answers."""
    return os.getpid()


@server.tool
def version(loud: bool | None = None) -> str:
    """Has the name of a pack's tool."""
    if loud:
        raise ValueError("too loud")
    return os.environ.get("GREETING", "no greeting")


@server.resource("notes://today")
def today() -> str:
    return "Nothing planned."


@server.resource("notes://day/{number}")
def day(number: str) -> str:
    return f"Day {number}."


@server.prompt
def summarise(topic: str) -> str:
    return f"Summarise {topic}."


if len(sys.argv) > 1:
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
else:
    server.run(show_banner=False)
