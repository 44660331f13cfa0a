"""What the kernel does with a request."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import sys
from collections.abc import Iterator
from types import ModuleType

from . import figures, helpers
from .cells import Cells, describe_error
from .install import install
from .namespace import Namespace
from .protocol import Reply, Request
from .renewal import with_note

MAX_REPLY_CHARACTERS = 3_000_000


class Runner:
    def __init__(
        self,
        module: ModuleType,
        loop: asyncio.AbstractEventLoop,
        cell_numbers: Iterator[int],
    ) -> None:
        self._module = module
        self._loop = loop
        self._cell_numbers = cell_numbers
        self._namespace = Namespace(module)
        self._cells = Cells(self._namespace.variables, loop, cell_numbers)

    @classmethod
    def first(cls, module: ModuleType) -> Runner:
        return cls(module, asyncio.new_event_loop(), itertools.count(1))

    @classmethod
    def succeed(cls, old: Runner) -> Runner:
        """`old` is of another release, so the attributes read here must keep their names."""
        return cls(old._module, old._loop, old._cell_numbers)

    def run_tasks_until_called(self, channel: socket.socket) -> None:
        called = self._loop.create_future()

        def on_call() -> None:
            self._loop.remove_reader(channel)
            called.set_result(None)

        self._loop.add_reader(channel, on_call)
        while not called.done():
            # A task may raise either, or stop the loop.
            survivable = KeyboardInterrupt, SystemExit, RuntimeError
            with contextlib.suppress(*survivable), interruptible():
                self._loop.run_until_complete(called)

    def reply_to(self, request: Request) -> Reply:
        note = helpers.follow(request["sources"])
        try:
            with interruptible():
                reply = self._perform(request)
        except BaseException as error:  # noqa: BLE001
            reply = Reply(describe_error(error))
        reply.text = with_note(shortened(reply.text), note)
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
