"""The README's first command in a new clone, until every pack is served."""

import json
import time

from .client import Http
from .report import table
from .servers import Bench, eventually, free_port, run, running

HOURS = 3 * 3600


def cold_path(bench: Bench) -> str:
    run(["cargo", "fetch", "--locked"], bench.toolbox)
    port, started, marks = free_port(), time.monotonic(), []

    def mark(name: str) -> None:
        marks.append([name, f"{(time.monotonic() - started) / 60:.1f}"])

    def live_packs() -> list[bool]:
        status = json.loads(
            run([str(bench.toolmend), "status", "--json"], bench.toolbox)
        )
        problems = [pack["problem"] for pack in status["packs"] if pack["problem"]]
        assert not problems, problems
        return [bool(pack["release"]) for pack in status["packs"]]

    serve = ["cargo", "run", "--release", "--", "serve", "--port", str(port)]
    with running(serve, bench.toolbox):
        eventually(lambda: Http(port).call("feedback", {"action": "list"}), 1, HOURS)
        mark("The server answers")
        eventually(lambda: any(live_packs()), 2, HOURS)
        mark("The first pack is served")
        eventually(lambda: all(live_packs()), 2, HOURS)
        mark(f"All {len(live_packs())} packs are served")
    return table(["From a new clone", "Minutes"], marks)
