"""Builds a commit in a clone of its own, and times the first build."""

import json
import time
from pathlib import Path

from .client import Http
from .servers import PROJECT, binary_of, eventually, free_port, run, running

HOURS = 3 * 3600
CARGO_BUILD = ["cargo", "build", "--release", "--locked", "-p", "toolmend"]

# Minutes, by what had happened then.
Marks = dict[str, float]


def build(clone: Path, commit: str) -> Marks:
    """Returns the times of the clone's first build, which may have been in an earlier run."""
    commit = run(["git", "rev-parse", commit], PROJECT).strip()
    run(["git", "init", str(clone)], PROJECT)
    run(["git", "fetch", str(PROJECT), commit], clone)
    run(["git", "reset", "--hard", commit], clone)
    kept = clone / "target/first-build.json"
    if not kept.exists():
        run(["git", "clean", "-xdff"], clone)
        kept.write_text(json.dumps(first_build(clone)))
    run(CARGO_BUILD, clone)
    run([binary_of(clone), "build"], clone)
    marks: Marks = json.loads(kept.read_text())
    return marks


def build_floor(clone: Path) -> None:
    run([*CARGO_BUILD, "-p", "toolmend-server", "--example", "floor"], clone)


def first_build(clone: Path) -> Marks:
    """From `cargo run --release -- serve` until every pack is served."""
    run(["cargo", "fetch", "--locked"], clone)
    port, started, marks = free_port(), time.monotonic(), {}

    def mark(name: str) -> None:
        marks[name] = (time.monotonic() - started) / 60

    def live_packs() -> list[bool]:
        status = json.loads(run([binary_of(clone), "status", "--json"], clone))
        problems = [pack["problem"] for pack in status["packs"] if pack["problem"]]
        assert not problems, problems
        return [bool(pack["release"]) for pack in status["packs"]]

    serve = ["cargo", "run", "--release", "--", "serve", "--port", str(port)]
    with running(serve, clone):
        eventually(lambda: Http(port).call("feedback", {"action": "list"}), 1, HOURS)
        mark("The server answers")
        eventually(lambda: any(live_packs()), 2, HOURS)
        mark("The first pack is served")
        eventually(lambda: all(live_packs()), 2, HOURS)
        mark("All packs are served")
    return marks
