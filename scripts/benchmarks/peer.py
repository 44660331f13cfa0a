"""toolmend's measured tools on a Python server. Usage: peer.py mcp|fastmcp [PORT]

Each is an `async def`, which is the fastest form there: a plain function gets a thread.
"""

import os
import re
import sqlite3
import stat
import sys
import time
import unicodedata
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from fastmcp import FastMCP


async def echo(text: str) -> str:
    return text


async def megabyte() -> str:
    return "ten bytes " * 100_000


async def url_encode(text: str) -> str:
    return quote(text, safe="")


async def slugify(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", plain.lower())
    return "-".join(words)


def inside(path: str) -> Path:
    real = Path(path).resolve(strict=True)
    if not real.is_relative_to(Path.cwd()):
        raise ValueError("outside the workspace")
    return real


async def list_directory(rel_path: str = ".") -> str:
    table = "name\ttype\tsize\tmtime\n"
    for entry in sorted(os.scandir(inside(rel_path)), key=lambda entry: entry.name):
        found = entry.stat(follow_symlinks=False)
        is_file = stat.S_ISREG(found.st_mode)
        kind = f"file\t{found.st_size}" if is_file else "directory\t"
        changed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(found.st_mtime))
        table += f"{entry.name}\t{kind}\t{changed}\n"
    return table


@cache
def connection_to(db: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{db.as_uri()}?mode=ro", uri=True)


async def query(sql: str, db: str, params: list[int]) -> str:
    with closing(connection_to(inside(db)).execute(sql, params)) as cursor:
        rows = [[column[0] for column in cursor.description], *cursor.fetchmany(100)]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


TOOLS = (echo, megabyte, url_encode, slugify, list_directory, query)


def with_fastmcp() -> "FastMCP[None]":
    from fastmcp import FastMCP

    server: FastMCP[None] = FastMCP("peer")
    for tool in TOOLS:
        server.tool(tool, output_schema=None)
    return server


def serve_mcp(port: int | None) -> None:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("peer", log_level="WARNING")
    for tool in TOOLS:
        server.add_tool(tool, structured_output=False)
    if port:
        server.run("streamable-http", port=port, json_response=True)
    else:
        server.run()


def serve_fastmcp(port: int | None) -> None:
    server = with_fastmcp()
    if port:
        server.run("http", False, port=port, json_response=True, log_level="WARNING")
    else:
        server.run(show_banner=False, log_level="WARNING")


if __name__ == "__main__":
    serve = serve_mcp if sys.argv[1] == "mcp" else serve_fastmcp
    serve(int(sys.argv[2]) if len(sys.argv) > 2 else None)
