"""How soon a change is live: a saved file, and a reported fault."""

import json
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from .client import CallFailed, Http
from .report import Bound, Row
from .servers import PEER, Bench, eventually, free_port, run, running

ROUNDS = 5
CALLS_PER_SECOND = 50
WORDS = "tools/text/src/words.rs"
JOIN = re.compile(r'words\.join\(.*\)(?=\)\n)|"[^"]*"\.join\(words\)')


def new_separator() -> str:
    """Never the same twice, because toolmend does not build known sources again."""
    return f"-{time.time_ns()}-"


def join_with(source: Path, separator: str) -> None:
    form = 'words.join("{}")' if source.suffix == ".rs" else '"{}".join(words)'
    source.write_text(JOIN.sub(form.format(separator), source.read_text(), count=1))


@contextmanager
def restored(bench: Bench) -> Iterator[None]:
    start = run(["git", "rev-parse", "HEAD"], bench.toolbox).strip()
    try:
        yield
    finally:
        run(["git", "reset", "--hard", start], bench.toolbox)
        run([bench.binary, "build"], bench.toolbox)


def slug(port: int, text: str = "a b") -> str:
    connection = Http(port)
    with connection.socket:
        return connection.call("slugify", {"text": text})


def save(source: Path, port: int) -> tuple[float, int]:
    """The seconds until a steady caller sees an edit, and its failed calls meanwhile."""
    separator, failures, started = new_separator(), 0, time.perf_counter()
    join_with(source, separator)

    def is_live() -> bool:
        nonlocal failures
        try:
            return separator in slug(port)
        except (OSError, CallFailed):
            failures += 1
            return False

    eventually(is_live, 1 / CALLS_PER_SECOND)
    return time.perf_counter() - started, failures


def warm_rounds(once: Callable[[], tuple[float, int]]) -> tuple[float, float]:
    """The medians, after a first round that fills the caches."""
    rounds = []
    for _ in range(ROUNDS + 1):
        time.sleep(1)
        rounds.append(once())
    seconds, failures = zip(*rounds[1:], strict=True)
    return statistics.median(seconds), sum(failures) / ROUNDS


def saves(bench: Bench) -> Iterator[Row]:
    port, copy = free_port(), bench.workspace.with_name("reloading") / PEER.name
    with restored(bench), running(bench.command("toolmend", port), bench.workspace):
        eventually(lambda: slug(port))
        ours = warm_rounds(lambda: save(bench.toolbox / WORDS, port))

    port = free_port()
    copy.parent.mkdir(exist_ok=True)
    copy.write_text(PEER.read_text())
    command = ["fastmcp", "run", "--reload", f"{copy}:with_fastmcp"]
    options = ["--transport", "http", "--port", str(port), "--log-level", "WARNING"]
    with running(command + options, copy.parent):
        eventually(lambda: slug(port))
        theirs = warm_rounds(lambda: save(copy, port))
    seconds, failures = (
        {"toolmend": a, "fastmcp": b} for a, b in zip(ours, theirs, strict=True)
    )
    yield Row("Save to live", "s", seconds, rival="fastmcp")
    yield Row("Failed during a save", "calls", failures, rival="fastmcp")


class InstantModel(BaseHTTPRequestHandler):
    """Answers any request with the edit that mends `slugify`, and submits it."""

    fault = ""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        # The comment makes these sources new, so they are compiled like any fix.
        mended = f'words.join("-" /* {time.time_ns()} */)'
        edit = {"path": WORDS, "old": f'words.join("{self.fault}")', "new": mended}
        steps = [("edit_file", edit), ("submit", {"approach": "Join with a hyphen."})]
        calls = [
            {"id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in steps
        ]
        choice = {"finish_reason": "tool_calls", "message": {"tool_calls": calls}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def repair(bench: Bench, port: int) -> tuple[float, int]:
    InstantModel.fault = new_separator()
    join_with(bench.toolbox / WORDS, InstantModel.fault)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost"]
    run(["git", *identity, "commit", "-am", "Plant a fault"], bench.toolbox)
    eventually(lambda: InstantModel.fault in slug(port))
    time.sleep(1)

    text, agent = f"report {time.time_ns()}", Http(port)
    right = text.replace(" ", "-")
    report = {"tool": "slugify", "arguments": {"text": text}, "expected": right}
    started = time.perf_counter()
    item = json.loads(agent.call("feedback", {"action": "create"} | report))
    while item["status"] in ("open", "in_progress"):
        item = json.loads(agent.call("feedback", {"action": "wait", "id": item["id"]}))
    assert agent.call("slugify", {"text": text}) == right, item
    return time.perf_counter() - started, 0


def bare_cargo(bench: Bench) -> tuple[float, int]:
    """The same edit, tested and built by hand with toolmend's profile and cache."""
    build = bench.toolbox / ".toolmend/build"
    source, target = build / "src" / WORDS, str(build / "target")
    # The tests must pass, so the edit changes the code and not its answers.
    edit = f'words.join(&"-{time.time_ns()}"[..1])'
    source.write_text(JOIN.sub(edit, source.read_text(), count=1))
    started = time.perf_counter()
    for step in ["test", "build"]:
        cargo = ["cargo", step, "--offline", "--profile", "pack", "-p", "pack-text"]
        run(cargo, build / "src", CARGO_TARGET_DIR=target)
    return time.perf_counter() - started, 0


def repairs(bench: Bench) -> Iterator[Bound]:
    port, model = free_port(), HTTPServer(("127.0.0.1", 0), InstantModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    settings = {
        "base_url": f"http://127.0.0.1:{model.server_port}/v1",
        "name": "instant",
    }
    with restored(bench), bench.settings({"model": settings}):
        with running(bench.command("toolmend", port), bench.workspace):
            eventually(lambda: slug(port))
            seconds, _ = warm_rounds(lambda: repair(bench, port))
        bare, _ = warm_rounds(lambda: bare_cargo(bench))
    model.shutdown()
    yield Bound("Report to live", "s", seconds, "for `cargo test` and `build`", bare)
