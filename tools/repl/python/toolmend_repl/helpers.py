"""Gives a session the current release's `library` helpers, under the names that it has for them."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType

from .renewal import failure_note, importing_afresh

HELPERS = "library"


def follow(sources: str) -> str:
    """On failure the old helpers stay, and the result says so."""
    sys.path[:] = [_current(entry, sources) for entry in sys.path]
    if inherited := os.environ.get("PYTHONPATH"):
        entries = (_current(entry, sources) for entry in inherited.split(os.pathsep))
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    file = getattr(sys.modules.get(HELPERS), "__file__", None) or ""
    loaded_from = os.path.dirname(os.path.dirname(file))
    if _current(loaded_from, sources) == loaded_from:
        return ""
    try:
        with importing_afresh(HELPERS, sources) as old:
            pairs = list(_successors(old))
    except Exception as error:  # noqa: BLE001
        return failure_note(error)
    successors = {id(before): after for before, after in pairs}
    for helper in vars(old[HELPERS]).values():
        if isinstance(helper, FunctionType) and id(helper) in successors:
            _redirect(helper, successors[id(helper)])
    _rebind(successors)
    return ""


def _current(folder: str, sources: str) -> str:
    """The sources of all releases lie side by side. Any other folder is the user's."""
    return sources if os.path.dirname(folder) == os.path.dirname(sources) else folder


def _successors(old: dict[str, ModuleType]) -> Iterator[tuple[object, object]]:
    """Each old module, function and class that the new release still has, with its new self."""
    for name, module in old.items():
        try:
            renewed = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            continue
        yield module, renewed
        for key, value in vars(module).items():
            is_own = isinstance(value, (FunctionType, type)) and value.__module__ in old
            if is_own and hasattr(renewed, key):
                yield value, getattr(renewed, key)


def _rebind(successors: dict[int, object]) -> None:
    """By identity, so that a user's own value under a helper's name stays."""
    for module in list(sys.modules.values()):
        # Looking into a lazy module would load it.
        variables = vars(module) if type(module) is ModuleType else {}
        for name, value in list(variables.items()):
            if id(value) in successors:
                variables[name] = successors[id(value)]


def _redirect(helper: FunctionType, successor: object) -> None:
    """For a helper that a list, a closure or a `partial` holds, where no name can be rebound."""

    def forward(*given: object, _to: Callable[..., object], **named: object) -> object:
        return _to(*given, **named)

    if not helper.__closure__:
        helper.__code__, helper.__kwdefaults__ = forward.__code__, {"_to": successor}
        vars(helper)["__wrapped__"] = successor
