"""Moves a running process to the code of another release, after a swap or a rollback.

`RESIDENT` in `sources.rs` names the files that this cannot replace.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Generic, TypeVar

from .protocol import Request

PACKAGE = __name__.partition(".")[0]

T = TypeVar("T")


class Renewable(Generic[T]):
    """An object that its class's `succeed`, in each later release, makes anew."""

    def __init__(self, first: T) -> None:
        self.current = first
        self._sources = os.path.dirname(os.path.dirname(__file__))

    def follow(self, request: Request) -> str:
        """Takes the request's release. On failure nothing changes, and the result says so."""
        sources, old = request["sources"], type(self.current)
        if sources == self._sources or not request["is_renewable"]:
            return ""
        try:
            with importing_afresh(PACKAGE, sources):
                new = getattr(importlib.import_module(old.__module__), old.__name__)
                self.current = new.succeed(self.current)
        except BaseException as error:  # noqa: BLE001
            return failure_note(error)
        self._sources = sources
        return ""


@contextlib.contextmanager
def importing_afresh(package: str, sources: str) -> Iterator[dict[str, ModuleType]]:
    """Imports `package` from `sources`. Yields its old modules, which an error puts back."""
    old, path = _forget(package), sys.path[:]
    # Without the workspace, where a `queue.py` would replace the standard one.
    sys.path[:] = [sources, *filter(None, path)]
    try:
        yield old
    except BaseException:
        _forget(package)
        sys.modules.update(old)
        raise
    finally:
        sys.path[:] = path


def failure_note(error: BaseException) -> str:
    return (
        f"[This session could not load the tool's current code: {error!r}. It keeps its"
        " variables and the earlier code. To change that, save what you need and `close` it.]"
    )


def with_note(text: str, note: str) -> str:
    return "\n".join(filter(None, [text, note]))


def _forget(package: str) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == package]
    return {name: sys.modules.pop(name) for name in names}
