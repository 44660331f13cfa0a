"""What the counts add to a call, and whether the page slows down as the queue grows."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from http.client import HTTPConnection

from .client import Stdio
from .queueing import FEW, MANY, with_items
from .report import Bound
from .servers import FOLDER, Bench, run, running
from .serving import small, timed

CALLS = 5000
VIEWS = 200


def instructions_of_a_call(bench: Bench) -> float:
    """In the gateway's own process. It runs on one core, where it does not poll for answers."""
    counts = FOLDER / "callgrind.out"
    callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}"]
    serve = [*bench.serve("toolmend"), "--stdio", "--no-watch"]
    with running(["taskset", "-c", "0", *callgrind, *serve], bench.workspace) as server:
        session = Stdio.of(server)
        timed(session, [small(number) for number in range(1000)])
        time.sleep(2)
        run(["callgrind_control", "--zero", str(server.pid)], FOLDER)
        timed(session, [small(number) for number in range(CALLS)])
        time.sleep(2)
        run(["callgrind_control", "--dump", str(server.pid)], FOLDER)
    dump = counts.with_name(f"{counts.name}.1").read_text()
    return int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) / CALLS


def counting(bench: Bench) -> Iterator[Bound]:
    counted = instructions_of_a_call(bench)
    with bench.settings({"stats": False}):
        uncounted = instructions_of_a_call(bench)
    yield Bound("A small call", "instructions", counted, "with `stats` off", uncounted)


def open_page(bench: Bench, stack: ExitStack) -> Callable[[str], float]:
    """Returns what fetches a screen, and gives the microseconds that it took."""
    ui = stack.enter_context(running([bench.binary, "ui"], bench.toolbox))
    assert ui.stdout
    host, token = re.findall(r"//(.*)/#token=(\w+)", ui.stdout.readline().decode())[0]
    connection = HTTPConnection(host, timeout=60)

    def ask(method: str, path: str, secret: str) -> str:
        connection.request(method, path, headers={"Authorization": f"Bearer {secret}"})
        response = connection.getresponse()
        assert response.status == 200, path
        return response.read().decode()

    key = ask("POST", "/key", token)

    def view(screen: str) -> float:
        started = time.perf_counter_ns()
        ask("GET", f"/screen/{screen}", key)
        return (time.perf_counter_ns() - started) / 1000

    return view


def page(bench: Bench) -> Iterator[Bound]:
    screens = {"queue": "queue", "item": "items/FB-500", "search": "queue?q=absent"}
    with ExitStack() as stack:
        views = [open_page(with_items(bench, count), stack) for count in [FEW, MANY]]
        for name, screen in screens.items():
            turns = [[view(screen) for view in views] for _ in range(VIEWS)]
            few, many = map(statistics.median, zip(*turns, strict=True))
            measure = f"The page's {name} with {MANY:,} items"
            yield Bound(measure, "µs", many, f"with {FEW:,}", few)
