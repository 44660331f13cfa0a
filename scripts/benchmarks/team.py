"""A team's queue on PostgreSQL. `store/examples/queue.rs` does the work."""

import json
from collections.abc import Iterator

from .building import CARGO_BUILD
from .report import TeamFigure
from .servers import Bench, run

MEASURES = {
    "reports_per_second": "New reports a second, from all machines",
    "report_p50": "One of those reports, p50, ms",
    "claim_alone_p50": "A claim while the others are idle, p50, ms",
    "claim_p50": "A claim while all claim and close items, p50, ms",
    "claim_p99": "The same, p99, ms",
}


def queue(bench: Bench) -> Iterator[TeamFigure]:
    run([*CARGO_BUILD, "-p", "toolmend-store", "--example", "queue"], bench.toolbox)
    printed = run([str(bench.toolbox / "target/release/examples/queue")], bench.toolbox)
    figures = json.loads(printed)
    for key, name in MEASURES.items():
        yield TeamFigure(name, figures["10000"][key], figures["1000000"][key])
