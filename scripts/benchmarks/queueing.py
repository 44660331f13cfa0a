"""Whether `feedback` slows down as its store grows."""

import shutil
import sqlite3
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from .client import Call
from .report import Bound
from .servers import Bench, run
from .serving import TURNS, timed

FEW, MANY = 1000, 100_000
CALLS = 200

# Nine in ten are resolved, and the rest wait for a fixer.
FILL = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
INSERT INTO items (uuid, kind, origin, title, description, context, status, created_at, updated_at)
SELECT hex(randomblob(16)), 'bug', 'agent', 'item ' || n, hex(randomblob(150)), '',
       CASE n % 10 WHEN 0 THEN 'open' ELSE 'resolved' END, n, n FROM numbers
"""


def with_items(bench: Bench, count: int) -> Bench:
    """A toolbox with no packs and so many items."""
    root = bench.workspace.with_name(f"items-{count}")
    shutil.rmtree(root, ignore_errors=True)
    (root / "tools").mkdir(parents=True)
    (root / "Cargo.toml").write_text("[workspace]\n")
    run([bench.binary, "report", "the first item"], root)
    with closing(sqlite3.connect(root / ".toolmend/feedback.db")) as store, store:
        store.execute(FILL, [count - 1])
        store.execute(
            "INSERT OR IGNORE INTO item_keys SELECT 'title:' || title, id FROM items"
        )
    return replace(bench, toolbox=root)


def request(action: str, number: int, items: int) -> Call:
    more = {
        "create": {"title": f"new item {number}"},
        "get": {"id": f"FB-{1 + number * 7919 % items}"},
    }
    return "feedback", {"action": action} | more.get(action, {})


def feedback(bench: Bench) -> Iterator[Bound]:
    with ExitStack() as stack:
        sessions = {
            count: stack.enter_context(with_items(bench, count).stdio("toolmend"))[0]
            for count in [FEW, MANY]
        }
        for action in ["create", "list", "get"]:
            times: dict[int, list[float]] = {FEW: [], MANY: []}
            for turn in range(TURNS):
                for count, session in sessions.items():
                    calls = [
                        request(action, n, count) for n in range(turn, CALLS, TURNS)
                    ]
                    times[count] += timed(session, calls)[0]
            few, many = map(statistics.median, times.values())
            name = f"`feedback` {action} with {MANY:,} items"
            yield Bound(name, "µs", many, f"with {FEW:,}", few)
