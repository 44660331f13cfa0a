"""The time that a gateway adds to a call of a Python server behind it."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack

from .client import Call, HttpSession, Session, Stdio
from .report import Gateway
from .servers import (
    FOLDER,
    RELEASED,
    WHOLE_ANSWERS,
    Bench,
    eventually,
    free_port,
    running,
)
from .serving import LONG_CALLS, percentiles


def echo(number: int) -> Call:
    return "echo", {"text": f"call {number}"}


def megabyte(_: int) -> Call:
    return "megabyte", {}


def open_sessions(bench: Bench, stack: ExitStack) -> dict[str, Session]:
    """Each gateway starts a server of its own, on stdio."""
    server = bench.command("mcp")
    mount = {"mcpServers": {"peer": {"command": server[0], "args": server[1:]}}}
    stack.enter_context(bench.settings(mount | WHOLE_ANSWERS))
    (config := FOLDER / "proxied.json").write_text(json.dumps(mount))

    def on_stdio(command: list[str]) -> Session:
        return Stdio.of(stack.enter_context(running(command, bench.workspace)))

    def on_http(command: list[str], *last: str) -> Session:
        port = free_port()
        command = [*command, "--port", str(port), *last]
        stack.enter_context(running(command, bench.workspace))
        return eventually(lambda: HttpSession(port))

    fastmcp = ["fastmcp", "run", str(config), "--no-banner", "--log-level", "WARNING"]
    mcp_proxy = [str(FOLDER / "mcp-proxy/bin/mcp-proxy"), "--log-level", "WARNING"]
    supergateway = [
        str(FOLDER / "supergateway/node_modules/.bin/supergateway"),
        *["--stdio", shlex.join(server), "--outputTransport", "streamableHttp"],
        *["--stateful", "--logLevel", "none"],
    ]
    return {
        "direct": on_stdio(server),
        "toolmend": on_stdio(bench.command("toolmend")),
        RELEASED: on_stdio(bench.command(RELEASED)),
        "fastmcp": on_stdio(fastmcp),
        "toolmend on HTTP": on_http(bench.serve("toolmend")),
        "mcp-proxy on HTTP": on_http(mcp_proxy, "--", *server),
        "supergateway on HTTP": on_http(supergateway),
    }


def added_time(bench: Bench) -> Iterator[Gateway]:
    with ExitStack() as stack:
        sessions = open_sessions(bench, stack)
        small, _ = percentiles(sessions, echo)
        long, _ = percentiles(sessions, megabyte, LONG_CALLS)
    for name in [name for name in sessions if name != "direct"]:
        yield Gateway(name, small[name] - small["direct"], long[name] - long["direct"])
