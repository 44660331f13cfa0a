"""Starts and stops the servers that are compared."""

import json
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

from .client import CallFailed, Http, Json, Stdio

T = TypeVar("T")
Process = subprocess.Popen[bytes]

PROJECT = Path(__file__).resolve().parents[2]
FOLDER = PROJECT / "target/bench"
PEER = Path(__file__).with_name("peer.py")
RELEASED = "852c5b7"
SERVERS = ["toolmend", RELEASED, "mcp", "fastmcp", "floor"]

# On the default settings, toolmend would send only the head and tail of 1 MB.
WHOLE_ANSWERS = {"output_limit_bytes": 2_000_000}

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


def binary_of(clone: Path) -> str:
    return str(clone / "target/release/toolmend")


@dataclass
class Bench:
    """Clones of HEAD and of the last release, and a folder for the tools to read."""

    binary: str
    toolbox: Path
    released: Path
    workspace: Path

    def serve(self, server: str) -> list[str]:
        if server == RELEASED:
            return [binary_of(self.released), "serve", "--root", str(self.released)]
        return [self.binary, "serve", "--root", str(self.toolbox)]

    def command(self, server: str, port: int | None = None) -> list[str]:
        """On stdio, unless there is a port."""
        where = [str(port)] if port else []
        if server in ("toolmend", RELEASED):
            return [*self.serve(server), *(["--port", *where] if port else ["--stdio"])]
        if server == "floor":
            return [str(self.toolbox / "target/release/examples/floor"), *where]
        return [sys.executable, str(PEER), server, *where]

    @contextmanager
    def settings(self, settings: Json) -> Iterator[None]:
        files = [each / "settings.local.json" for each in [self.toolbox, self.released]]
        try:
            for file in files:
                file.write_text(json.dumps(settings))
            yield
        finally:
            for file in files:
                file.unlink(missing_ok=True)

    @contextmanager
    def stdio(self, server: str) -> Iterator[tuple[Stdio, Process]]:
        with running(self.command(server), self.workspace) as process:
            yield Stdio.of(process), process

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
    """A line of `smaps_rollup`, summed over a process and all below it."""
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
