"""Measures HEAD, in a clone under target/bench/, beside the last release and its peers."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator

from . import building, changing, gateways, queueing, report, seeing, serving, team
from .report import Result
from .servers import FOLDER, PROJECT, RELEASED, Bench, binary_of

PAGE = PROJECT / "docs/performance.md"

MEASURES: dict[str, Callable[[Bench], Iterator[Result]]] = {
    "round-trips": serving.round_trips,
    "throughput": serving.throughput,
    "start": serving.start,
    "memory": serving.memory,
    "gateways": gateways.added_time,
    "saves": changing.saves,
    "repairs": changing.repairs,
    "feedback": queueing.feedback,
    "page": seeing.page,
    "counting": seeing.counting,
    "team": team.queue,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "--cold", action="store_true", help="first time the build of a new clone"
    )
    parser.add_argument(
        "--only", nargs="+", choices=MEASURES, help="leave the docs as they are"
    )
    options = parser.parse_args()

    clone = FOLDER / "clone"
    bench = Bench(binary_of(clone), clone, FOLDER / "released", FOLDER / "workspace")
    shutil.rmtree(bench.workspace, ignore_errors=True)
    serving.fill_workspace(bench.workspace)
    if options.cold:
        shutil.rmtree(bench.toolbox, ignore_errors=True)
    print("Building, which takes long the first time", file=sys.stderr)
    released = building.build(bench.released, RELEASED)
    cold = report.cold_table(building.build(bench.toolbox, "HEAD"), released)
    building.build_floor(bench.toolbox)
    if options.cold:
        print(cold, flush=True)

    results: list[Result] = []
    for name in options.only or MEASURES:
        print(f"Measuring {name}", file=sys.stderr)
        results += MEASURES[name](bench)
    sections = report.tables(results)
    print("\n".join(sections.values()))
    if not options.only:
        for name, text in (sections | ({"cold": cold} if options.cold else {})).items():
            report.replace_section(PAGE, name, text)
        PAGE.with_suffix(".svg").write_text(report.chart(results))


main()
