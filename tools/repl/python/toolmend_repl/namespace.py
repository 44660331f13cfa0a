"""The variables that cells share."""

from __future__ import annotations

import builtins
import gc
import importlib
import os
import reprlib
import sys
from types import FunctionType, ModuleType

HELPERS = "library"


class Namespace:
    def __init__(self) -> None:
        # Pickle and multiprocessing look for a cell's classes in `__main__`.
        self._kernel_module = sys.modules["__main__"]
        module = sys.modules["__main__"] = ModuleType("__main__")
        self.variables = vars(module)
        self.variables["__builtins__"] = builtins
        self._when_empty = dict(self.variables)
        self._sources = os.environ["PYTHONPATH"]

    def clear(self) -> None:
        self.variables.clear()
        self.variables.update(self._when_empty)
        gc.collect()

    def describe(self) -> str:
        """One line a variable: its name, type and the start of its value."""
        lines = [
            f"{name}: {type(value).__name__} = {preview(value)}"
            for name, value in sorted(self.variables.items())
            if not name.startswith("_")
        ]
        return "\n".join(lines) or "No variables."

    def use_helpers_from(self, sources: str) -> None:
        """After a swap, gives the session the new release's helpers under the old names."""
        old, self._sources = self._sources, sources
        if old == sources:
            return
        sys.path[:] = [sources if entry == old else entry for entry in sys.path]
        os.environ["PYTHONPATH"] = sources
        stale = {
            name
            for name, module in sys.modules.items()
            if name.partition(".")[0] == HELPERS
            and (module.__file__ or "").startswith(old)
        }
        for name in stale:
            del sys.modules[name]
        for name, value in list(self.variables.items()):
            if isinstance(value, ModuleType) and value.__name__ in stale:
                self.variables[name] = importlib.import_module(value.__name__)
            elif isinstance(value, (FunctionType, type)) and value.__module__ in stale:
                module = importlib.import_module(value.__module__)
                self.variables[name] = getattr(module, value.__name__, value)


def preview(value: object) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 80
    try:
        return " ".join(brief.repr(value).split())
    except Exception as error:  # noqa: BLE001
        return f"<cannot be shown: {type(error).__name__}>"
