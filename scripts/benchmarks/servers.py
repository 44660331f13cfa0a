"""Starts and stops the servers that are compared."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .client import CallFailed, Http, Stdio

T = TypeVar("T")
Process = subprocess.Popen[bytes]

PEER = Path(__file__).with_name("peer.py")
SERVERS = ["toolmend", "mcp", "fastmcp", "floor"]

# No model key reaches a server, so nothing can be spent.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.endswith("_KEY") and not name.startswith("TOOLMEND_")
} | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_JSON_RESPONSE": "true",
}


@dataclass
class Bench:
    """A clone of the project, which is a toolbox, and a folder for the tools to read."""

    toolbox: Path
    workspace: Path
    toolmend: Path
    floor: Path

    def command(self, server: str, port: int | None = None) -> list[str]:
        """On stdio, unless there is a port."""
        where = [str(port)] if port else []
        if server == "toolmend":
            transport = ["--port", *where] if port else ["--stdio"]
            return [
                str(self.toolmend),
                "serve",
                "--root",
                str(self.toolbox),
                *transport,
            ]
        if server == "floor":
            return [str(self.floor), *where]
        return [sys.executable, str(PEER), server, *where]

    @contextmanager
    def stdio(self, server: str) -> Iterator[tuple[Stdio, Process]]:
        with running(self.command(server), self.workspace) as process:
            assert process.stdin and process.stdout
            yield Stdio(process.stdin.fileno(), process.stdout.fileno()), process

    @contextmanager
    def http(self, server: str) -> Iterator[Http]:
        port = free_port()
        with running(self.command(server, port), self.workspace):
            yield eventually(lambda: Http(port))


@contextmanager
def running(command: list[str], folder: Path) -> Iterator[Process]:
    pipe = subprocess.PIPE
    with open(folder.parent / "servers.log", "ab") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=ENVIRONMENT,
            stdin=pipe,
            stdout=pipe,
            stderr=log,
            start_new_session=True,
        )
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def run(command: list[str], folder: Path, **variables: str) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def eventually(
    attempt: Callable[[], T | None], pause: float = 0.02, patience: float = 90
) -> T:
    """The first result that is neither a failure nor false."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(OSError, CallFailed):
            if result := attempt():
                return result
        time.sleep(pause)
    raise TimeoutError("a server did not get ready. See target/bench/servers.log")


def megabytes(pid: int, measure: str) -> float:
    """The `Pss` or `Rss` of a process and all below it."""
    own = Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{measure}:")[1]
    below = [child for child, parent in parents().items() if parent == pid]
    own_megabytes = int(own.split()[0]) / 1024
    return own_megabytes + sum(megabytes(child, measure) for child in below)


def parents() -> dict[int, int]:
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = stat.read_text().rpartition(") ")[2].split()[:2]
            if state != "Z":
                found[int(stat.parent.name)] = int(parent)
    return found
