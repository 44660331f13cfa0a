"""Measures HEAD, in a clone under target/bench/, beside Python's `mcp` and `fastmcp`."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from . import changing, queueing, report, serving
from .cold import cold_path
from .report import Bound, Row
from .servers import Bench, run

PROJECT = Path(__file__).resolve().parents[2]
PAGE = PROJECT / "docs/performance.md"

MEASURES: dict[str, Callable[[Bench], Iterator[Row | Bound]]] = {
    "round-trips": serving.round_trips,
    "throughput": serving.throughput,
    "start": serving.start,
    "memory": serving.memory,
    "saves": changing.saves,
    "repairs": changing.repairs,
    "feedback": queueing.feedback,
}


def check_out(is_cold: bool) -> Bench:
    clone, workspace = (
        PROJECT / "target/bench" / name for name in ["clone", "workspace"]
    )
    for folder in [workspace, clone] if is_cold else [workspace]:
        shutil.rmtree(folder, ignore_errors=True)
    serving.fill_workspace(workspace)
    run(["git", "init", str(clone)], PROJECT)
    run(["git", "fetch", str(PROJECT), "HEAD"], clone)
    run(["git", "reset", "--hard", "FETCH_HEAD"], clone)
    built = clone / "target/release"
    return Bench(clone, workspace, built / "toolmend", built / "examples/floor")


def build(bench: Bench) -> None:
    cargo = ["cargo", "build", "--release", "--locked", "-p", "toolmend"]
    run(cargo, bench.toolbox)
    run([*cargo, "-p", "toolmend-server", "--example", "floor"], bench.toolbox)
    run([str(bench.toolmend), "build"], bench.toolbox)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "--cold", action="store_true", help="first time the build of a new clone"
    )
    parser.add_argument(
        "--only", nargs="+", choices=MEASURES, help="leave the docs as they are"
    )
    options = parser.parse_args()

    bench = check_out(options.cold)
    print("Building, which takes long the first time", file=sys.stderr)
    if options.cold:
        cold = cold_path(bench)
        print(cold, flush=True)
        if not options.only:
            report.replace_section(PAGE, "cold", cold)
    build(bench)

    results: list[Row | Bound] = []
    for name in options.only or MEASURES:
        print(f"Measuring {name}", file=sys.stderr)
        results += MEASURES[name](bench)
    rows = [result for result in results if isinstance(result, Row)]
    tables = report.tables(rows, [each for each in results if isinstance(each, Bound)])
    print(tables)
    if not options.only:
        report.replace_section(PAGE, "tables", tables)
        PAGE.with_suffix(".svg").write_text(report.chart(rows))


main()
