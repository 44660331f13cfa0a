"""Runs source text as a notebook does."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import inspect
import linecache
import os
import textwrap
import traceback
from collections.abc import Coroutine, Iterator
from types import CodeType, TracebackType
from typing import Any

CELL_PREFIX = "<cell "
MACHINERY = os.path.dirname(__file__), os.path.dirname(asyncio.__file__)


class Cells:
    def __init__(
        self,
        variables: dict[str, Any],
        loop: asyncio.AbstractEventLoop,
        numbers: Iterator[int],
    ) -> None:
        self.loop = loop
        self._variables = variables
        self._numbers = numbers

    def run(self, source: str) -> object:
        """The value of the last expression, unless a semicolon follows it."""
        if source.lstrip("\n")[:1].isspace():
            source = textwrap.dedent(source)
        name = f"{CELL_PREFIX}{next(self._numbers)}>"
        # For tracebacks and `inspect.getsource`.
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)
        # `asyncio.run` in an earlier cell has unset it.
        asyncio.set_event_loop(self.loop)
        value = None
        for code in compile_cell(source, name):
            value = eval(code, self._variables)
            if code.co_flags & inspect.CO_COROUTINE:
                value = self._await(value)
        return value

    def _await(self, coroutine: Coroutine[Any, Any, object]) -> object:
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            # An interrupt stops the loop, and would leave the task to go on later.
            if task.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    self.loop.run_until_complete(task)


def compile_cell(source: str, name: str) -> list[CodeType]:
    """The statements, then the last expression if its value is wanted."""
    module = ast.parse(source, name)
    parts: list[tuple[ast.Module | ast.Expression, str]] = [(module, "exec")]
    last = module.body[-1] if module.body else None
    if isinstance(last, ast.Expr) and not source.rstrip().endswith(";"):
        module.body.pop()
        parts.append((ast.Expression(last.value), "eval"))
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return [compile(tree, name, mode, flags, dont_inherit=True) for tree, mode in parts]


def describe_error(error: BaseException) -> str:
    """A traceback that starts in the cell."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(
        (*MACHINERY, ast.__file__)
    ):
        frames = frames.tb_next
    if isinstance(error, KeyboardInterrupt) and not is_in_cell(frames):
        frames = None
    text = "".join(traceback.format_exception(type(error), error, frames))
    if isinstance(error, ModuleNotFoundError):
        text += "[Use the action `install` to add a package.]"
    elif isinstance(error, SyntaxError) and (error.text or "").lstrip()[:1] in (
        "!",
        "%",
    ):
        text += "[This is plain Python. Use `subprocess`, or the action `install`.]"
    return text.rstrip()


def is_in_cell(frames: TracebackType | None) -> bool:
    return frames is not None and frames.tb_frame.f_code.co_filename.startswith(
        CELL_PREFIX
    )
