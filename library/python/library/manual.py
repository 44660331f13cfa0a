"""The helpers' manual, made from their signatures and docstrings."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable


def man(helper: str | Callable[..., object] | None = None) -> None:
    """Lists the helpers, or describes one in full."""
    package = importlib.import_module(__name__.partition(".")[0])
    helpers = dict(inspect.getmembers(package, inspect.isfunction))
    if helper is None:
        for function in helpers.values():
            summary = (inspect.getdoc(function) or "").partition("\n")[0]
            print(f"{_usage(function)}\n    {summary}")
        return
    name = helper if isinstance(helper, str) else helper.__name__
    if name not in helpers:
        raise ValueError(f"There is no helper {name!r}. Use: {', '.join(helpers)}.")
    print(f"{_usage(helpers[name])}\n\n{inspect.getdoc(helpers[name])}")


def _usage(function: Callable[..., object]) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return f"{function.__name__}{inspect.Signature(bare)}"
