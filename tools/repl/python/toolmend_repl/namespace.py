"""The variables that cells share."""

from __future__ import annotations

import builtins
import gc
import reprlib
from types import ModuleType


class Namespace:
    def __init__(self, module: ModuleType) -> None:
        self.variables = vars(module)
        self.variables.setdefault("__builtins__", builtins)
        self._when_empty = {**vars(ModuleType("__main__")), "__builtins__": builtins}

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


def preview(value: object) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 80
    try:
        return " ".join(brief.repr(value).split())
    except Exception as error:  # noqa: BLE001
        return f"<cannot be shown: {type(error).__name__}>"
