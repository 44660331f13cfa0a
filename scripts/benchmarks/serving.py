"""What serving costs: round trips, throughput, start-up and memory."""

import sqlite3
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from .client import Call, Http, Stdio, text_of
from .report import Bound, Row
from .servers import SERVERS, Bench, megabytes

CALLS = 2000
WARM_UP = 300
TURNS = 5
CALLERS = 16
ORDERS = "SELECT id, item, price FROM orders WHERE customer = ? ORDER BY id"


def small(number: int) -> Call:
    return "url_encode", {"text": f"call {number} & more"}


def inline(number: int) -> Call:
    return "url_encode_inline", small(number)[1]


def listing(_: int) -> Call:
    return "list_directory", {"rel_path": "folder"}


def query(number: int) -> Call:
    return "query", {"sql": ORDERS, "db": "shop.db", "params": [number % 500]}


def fill_workspace(folder: Path) -> None:
    """A folder of 30 files, and 10,000 orders from 500 customers."""
    (folder / "folder").mkdir(parents=True)
    for number in range(30):
        (folder / f"folder/file-{number:02}.txt").write_text("x" * number)
    with closing(sqlite3.connect(folder / "shop.db")) as shop, shop:
        shop.execute(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, item, price)"
        )
        shop.execute("CREATE INDEX by_customer ON orders (customer)")
        orders = [(n, n % 500, f"item {n}", n / 4) for n in range(10_000)]
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", orders)


def timed(session: Stdio, calls: list[Call]) -> tuple[list[float], list[str]]:
    """Each call's microseconds, and its answer."""
    times, replies = [], []
    for request in [session.encode(call) for call in calls]:
        started = time.perf_counter_ns()
        reply = session.exchange(request)
        times.append((time.perf_counter_ns() - started) / 1000)
        replies.append(reply)
    return times, [text_of(reply) for reply in replies]


def percentiles(
    sessions: dict[str, Stdio], make: Callable[[int], Call]
) -> tuple[dict[str, float], dict[str, float]]:
    """Servers take turns, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = defaultdict(list)
    for session in sessions.values():
        timed(session, [make(number) for number in range(WARM_UP)])
    for turn in range(TURNS):
        calls = [make(number) for number in range(turn, CALLS, TURNS)]
        answers = set()
        for server, session in sessions.items():
            taken, answered = timed(session, calls)
            times[server] += taken
            answers.add(tuple(answered))
        assert len(answers) == 1, f"the servers disagree on {calls[0]}"
    cuts = {name: statistics.quantiles(each, n=100) for name, each in times.items()}
    return {s: cut[49] for s, cut in cuts.items()}, {
        s: cut[98] for s, cut in cuts.items()
    }


def round_trips(bench: Bench) -> Iterator[Row | Bound]:
    with ExitStack() as stack:
        sessions = {name: stack.enter_context(bench.stdio(name))[0] for name in SERVERS}
        p50, p99 = percentiles(sessions, small)
        yield Row("Small call, p50", "µs", p50, 10, charted=True)
        yield Row("Small call, p99", "µs", p99)
        yield Bound(
            "Small call, p99", "µs", p99["toolmend"], "for `mcp` at p50", p50["mcp"], 1
        )

        python = {name: sessions[name] for name in ["mcp", "fastmcp"]}
        unthreaded = {"toolmend": p50["toolmend"]} | percentiles(python, inline)[0]
        yield Row("Small call, p50, with `async def` in Python", "µs", unthreaded)

        del sessions["floor"]
        for make in [listing, query]:
            p50, p99 = percentiles(sessions, make)
            yield Row(f"`{make(0)[0]}`, p50", "µs", p50, 5, charted=make is query)
            yield Row(f"`{make(0)[0]}`, p99", "µs", p99, 5)


def rate(session: Stdio | Http, count: int) -> float:
    took, replies = session.flood([small(number) for number in range(count)], CALLERS)
    assert len({text_of(reply) for reply in replies}) == count
    return count / took


def steady_rate(session: Stdio | Http) -> float:
    """The median of several turns of about a second."""
    count = int(rate(session, 1000))
    return statistics.median(rate(session, count) for _ in range(TURNS))


def throughput(bench: Bench) -> Iterator[Row]:
    on_stdio, on_http = {}, {}
    for server in SERVERS:
        with bench.stdio(server) as (session, _):
            on_stdio[server] = steady_rate(session)
        with bench.http(server) as connection:
            on_http[server] = steady_rate(connection)
    yield Row(f"{CALLERS} callers on stdio", "calls/s", on_stdio, 15, charted=True)
    yield Row(f"{CALLERS} callers on HTTP", "calls/s", on_http, 8, charted=True)


def start(bench: Bench) -> Iterator[Row]:
    def once(server: str) -> float:
        started = time.perf_counter()
        with bench.stdio(server) as (session, _):
            listed = session.exchange(session.request("tools/list", {}))
            took = time.perf_counter() - started
        assert b'"inputSchema"' in listed
        return took * 1000

    medians = {
        name: statistics.median(once(name) for _ in range(7)) for name in SERVERS
    }
    yield Row("Start to the tool list", "ms", medians, 30, charted=True)


def memory(bench: Bench) -> Iterator[Row | Bound]:
    shared, resident = {}, {}
    for server in SERVERS:
        with bench.stdio(server) as (session, process):
            rate(session, CALLS)
            shared[server] = megabytes(process.pid, "Pss")
            resident[server] = megabytes(process.pid, "Rss")
    yield Row("Memory, PSS", "MB", shared, 3, charted=True)
    yield Row("Memory, sum of RSS", "MB", resident)

    with bench.stdio("toolmend") as (session, process):
        sizes = []
        for _ in range(10):
            rate(session, 100_000)
            sizes.append(megabytes(process.pid, "Pss"))
    yield Bound(
        "PSS after a million calls", "MB", sizes[-1], "after 100,000", sizes[0], 1.1
    )
