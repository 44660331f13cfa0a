"""The process that runs cells. What it prints goes straight to the keeper."""

from __future__ import annotations

import asyncio
import contextlib
import faulthandler
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator
from dataclasses import asdict

from . import figures
from .cells import Cells, describe_error
from .install import install
from .namespace import Namespace
from .protocol import Reply, Request

MAX_REPLY_CHARACTERS = 100_000


class Kernel:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._loop = asyncio.new_event_loop()
        self._namespace = Namespace()
        self._cells = Cells(self._namespace.variables, self._loop)

    def serve(self) -> None:
        own_pid = os.getpid()
        requests = self._channel.makefile("rb")
        while True:
            self._run_tasks_until_called()
            line = requests.readline()
            if not line:
                return
            reply = self._reply_to(json.loads(line))
            # A cell that forks comes back twice.
            if os.getpid() != own_pid:
                os._exit(0)
            self._channel.sendall(json.dumps(asdict(reply)).encode() + b"\n")

    def _run_tasks_until_called(self) -> None:
        called = self._loop.create_future()

        def on_call() -> None:
            self._loop.remove_reader(self._channel)
            called.set_result(None)

        self._loop.add_reader(self._channel, on_call)
        while not called.done():
            # A task may raise either, or stop the loop.
            survivable = KeyboardInterrupt, SystemExit, RuntimeError
            with contextlib.suppress(*survivable), interruptible():
                self._loop.run_until_complete(called)

    def _reply_to(self, request: Request) -> Reply:
        try:
            with interruptible():
                reply = self._perform(request)
        except BaseException as error:  # noqa: BLE001
            reply = Reply(describe_error(error))
        reply.text = shortened(reply.text)
        try:
            with interruptible():
                figures.show_open_figures()
        except BaseException as error:  # noqa: BLE001
            reply.text += f"\n[A figure could not be drawn: {error!r}]"
        reply.images, left_out = figures.take()
        if left_out:
            reply.text += f"\n[{left_out} more images were left out.]"
        self._repair_damage()
        return reply

    def _perform(self, request: Request) -> Reply:
        self._namespace.use_helpers_from(request["sources"])
        if request["action"] == "install":
            return install(request["input"])
        if request["action"] == "vars":
            return Reply(self._namespace.describe())
        if request["action"] == "clear":
            self._namespace.clear()
            return Reply("Cleared all variables.")
        value = self._cells.run(request["input"])
        if value is None:
            return Reply()
        self._namespace.variables["_"] = value
        figures.show_if_picture(value)
        return Reply(repr(value))

    def _repair_damage(self) -> None:
        """`exit()` closes standard input, and scripts like to close their loop."""
        if getattr(sys.stdin, "closed", False):
            sys.stdin = open(os.devnull)  # noqa: SIM115
        if self._loop.is_closed():
            self._loop = self._cells.loop = asyncio.new_event_loop()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Outside this, a late SIGINT cannot break an exchange with the keeper."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        ignore_interrupts()


def ignore_interrupts() -> None:
    # Not SIG_IGN, which a process started by a thread would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)


def shortened(text: str) -> str:
    excess = len(text) - MAX_REPLY_CHARACTERS
    if excess <= 0:
        return text
    half = MAX_REPLY_CHARACTERS // 2
    return f"{text[:half]}\n[{excess} characters left out]\n{text[-half:]}"


def main() -> None:
    ignore_interrupts()
    faulthandler.enable()
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    os.chdir(sys.argv[2])
    # As in an interactive Python.
    sys.argv = [""]
    sys.path[0] = ""
    Kernel(channel).serve()
    # The keeper has gone, so nothing else would end the cells' threads and children.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
