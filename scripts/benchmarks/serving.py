"""What serving costs: round trips, throughput, start-up and memory."""

import os
import sqlite3
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .client import Call, Http, Session, Stdio, text_of
from .report import Bound, Row
from .servers import SERVERS, WHOLE_ANSWERS, Bench, megabytes

CALLS = 2000
LONG_CALLS = 100
CALLS_IN_TURN = 20
TURNS = 5
CALLERS = 16
ORDERS = "SELECT id, item, price FROM orders WHERE customer = ? ORDER BY id"


def small(number: int) -> Call:
    return "url_encode", {"text": f"call {number} & more"}


def long(_: int) -> Call:
    return "url_encode", {"text": "letters" * 142_857}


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


def timed(session: Session, calls: list[Call]) -> tuple[list[float], list[str]]:
    """Each call's microseconds, and its answer."""
    times, replies = [], []
    for request in [session.encode(call) for call in calls]:
        started = time.perf_counter_ns()
        reply = session.exchange(request)
        times.append((time.perf_counter_ns() - started) / 1000)
        replies.append(reply)
    return times, [text_of(reply) for reply in replies]


def percentiles(
    sessions: Mapping[str, Session], make: Callable[[int], Call], count: int = CALLS
) -> tuple[dict[str, float], dict[str, float]]:
    """Servers take turns, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = defaultdict(list)
    for session in sessions.values():
        timed(session, [make(number) for number in range(count // 5)])
    for first in range(0, count, CALLS_IN_TURN):
        calls = [make(number) for number in range(first, first + CALLS_IN_TURN)]
        answers = set()
        for server, session in sessions.items():
            taken, answered = timed(session, calls)
            times[server] += taken
            answers.add(tuple(answered))
        assert len(answers) == 1, f"the servers disagree on {calls[0][0]}"
    cuts = {name: statistics.quantiles(each, n=100) for name, each in times.items()}
    return {s: cut[49] for s, cut in cuts.items()}, {
        s: cut[98] for s, cut in cuts.items()
    }


@contextmanager
def all_servers(bench: Bench) -> Iterator[dict[str, Stdio]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(bench.stdio(name))[0] for name in SERVERS}


@contextmanager
def one_core() -> Iterator[None]:
    """For this process, and those that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def round_trips(bench: Bench) -> Iterator[Row]:
    with all_servers(bench) as sessions:
        p50, p99 = percentiles(sessions, small)
        yield Row("Small call, p50", "µs", p50, charted=True)
        yield Row("Small call, p99", "µs", p99)
        del sessions["floor"]
        for make in [listing, query]:
            yield Row(f"`{make(0)[0]}`, p50", "µs", percentiles(sessions, make)[0])
    with one_core(), all_servers(bench) as sessions:
        yield Row("Small call on one core, p50", "µs", percentiles(sessions, small)[0])
    with bench.settings(WHOLE_ANSWERS), all_servers(bench) as sessions:
        p50, _ = percentiles(sessions, long, LONG_CALLS)
        yield Row("1 MB in and out, p50", "ms", {s: t / 1000 for s, t in p50.items()})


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
    yield Row(f"{CALLERS} callers on stdio", "calls/s", on_stdio, charted=True)
    yield Row(f"{CALLERS} callers on HTTP", "calls/s", on_http, charted=True)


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
    yield Row("Start to the tool list", "ms", medians, charted=True)


def memory(bench: Bench) -> Iterator[Row | Bound]:
    shared, private = {}, {}
    for server in SERVERS:
        with bench.stdio(server) as (session, process):
            rate(session, CALLS)
            shared[server] = megabytes(process.pid, "Pss")
            private[server] = megabytes(process.pid, "Pss_Anon")
    yield Row("Memory, PSS", "MB", shared, charted=True)
    yield Row("Memory that no file backs", "MB", private)

    with bench.stdio("toolmend") as (session, process):
        sizes = []
        for _ in range(10):
            rate(session, 100_000)
            sizes.append(megabytes(process.pid, "Pss"))
    yield Bound("PSS after a million calls", "MB", sizes[-1], "after 100,000", sizes[0])
