"""Marks a pack's defects: the programming errors that are raised in its own files.

Every SDK answers an exception by building a `CallToolResult` or an `ErrorData` inside its `except`
block. So those two constructors can read the exception, and add the mark. They also pass on any
other exception that the SDK keeps from its caller.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

TYPE_CHECKING = False  # Importing `typing` would slow a start.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType, TracebackType
    from typing import Any

FAILURE_KEY = "toolmend/failure"
WITHHELD_KEY = "toolmend/withheld"
DEFECT_STATUS = 70
DEFECT_CODE = -32070
SHOWN_FRAMES = 8
MAX_CHAIN = 16

# Where `mcp` 1 and 2 keep the protocol's types. `fastmcp` uses them too.
TYPE_MODULES = ("mcp.types", "mcp_types")

# Not their subclasses, which a library raises on purpose.
MISTAKES = (
    AttributeError,
    ImportError,
    IndexError,
    KeyError,
    ModuleNotFoundError,
    NameError,
    OverflowError,
    RecursionError,
    TypeError,
    UnboundLocalError,
    ZeroDivisionError,
)

# `mcp` 1 has no other sign for an answer that it refuses.
REFUSALS = {
    "Output validation error:": "output schema",
    "Unexpected return type": "malformed result",
}


class Defect:
    def __init__(self, text: str, cause: str, exception: str | None = None) -> None:
        self.text = text
        self.mark = {"version": 1, "kind": "defect", "cause": cause}
        if exception:
            self.mark["exception"] = exception


def steps_of(error: BaseException) -> list[TracebackType]:
    """From the frame that caught it to the one that raised it."""
    steps, step = [], error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    return steps


def is_raise_statement(step: TracebackType) -> bool:
    from opcode import opname

    return opname[step.tb_frame.f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"


class Pack:
    def __init__(self, own_root: str, folder: str) -> None:
        self.root, self.folder = own_root, folder

    def path_of(self, file: str | None) -> str | None:
        """The path in the toolbox of one of its own files."""
        if (
            not file
            or not os.path.isabs(file)
            or os.path.basename(file).startswith("_toolmend")
        ):
            return None
        inside = os.path.relpath(os.path.realpath(file), os.path.realpath(self.root))
        if {"..", "site-packages"} & set(inside.split(os.sep)):
            return None
        return os.path.normpath(os.path.join(self.folder, inside))

    def place_of(self, step: TracebackType) -> str | None:
        path = self.path_of(step.tb_frame.f_code.co_filename)
        return path and f"{path}:{step.tb_lineno}"

    def has_caught(self, error: BaseException) -> bool:
        return bool(error.__traceback__ and self.place_of(error.__traceback__))

    def defect_in(self, error: BaseException, depth: int = 0) -> Defect | None:
        """Looks through groups, and through the errors in which an SDK wraps a tool's."""
        steps = steps_of(error)
        if not steps or depth > MAX_CHAIN:
            return None
        if type(error).__name__ in ("ExceptionGroup", "BaseExceptionGroup"):
            members = (
                self.defect_in(one, depth + 1)
                for one in getattr(error, "exceptions", ())
            )
            return next(filter(None, members), None)
        if isinstance(error, SyntaxError) and (path := self.path_of(error.filename)):
            is_import = not is_raise_statement(steps[-1]) and path.endswith(".py")
            return self.describe(error, f"{path}:{error.lineno}") if is_import else None
        if place := self.place_of(steps[-1]):
            # A compiled module that does not load lacks something on this machine.
            is_native = isinstance(error, ImportError) and (error.path or "").endswith(
                ".so"
            )
            is_mistake = type(error) in MISTAKES and not is_native
            is_unintended = is_mistake and not is_raise_statement(steps[-1])
            return self.describe(error, place) if is_unintended else None
        if refusal := self.refusal_in(error, steps):
            return refusal
        wrapped = error.__cause__ or error.__context__
        if wrapped is None or self.has_caught(wrapped):
            return None
        return self.defect_in(wrapped, depth + 1)

    def refusal_in(
        self, error: BaseException, steps: list[TracebackType]
    ) -> Defect | None:
        """Whether the SDK could not make a result of what the tool returned."""
        if any(map(self.place_of, steps)):
            return None
        if any(step.tb_frame.f_code.co_name == "convert_result" for step in steps):
            return Defect(
                f"The answer breaks the tool's output schema: {error}", "output schema"
            )
        if getattr(error, "title", None) == "CallToolResult":
            return Defect(
                f"The answer is not a tool result: {error}", "malformed result"
            )
        return None

    def describe(self, error: BaseException, cause: str) -> Defect:
        own = [
            (self.place_of(step), step.tb_frame.f_code.co_name)
            for step in steps_of(error)
        ]
        frames = [
            f"  at {place} in {function}" for place, function in reversed(own) if place
        ]
        if isinstance(error, SyntaxError):
            frames.insert(0, f"  at {cause}")
        name = type(error).__name__
        return Defect(
            "\n".join([f"{name}: {error}", *frames[:SHOWN_FRAMES]]), cause, name
        )

    def defect_being_handled(self, text: str) -> Defect | None:
        """For the constructors. `text` is what the SDK means to say."""
        error, builder = sys.exc_info()[1], sys._getframe(3)
        if self.path_of(builder.f_code.co_filename) or (
            error and self.has_caught(error)
        ):
            return None
        if error and (defect := self.defect_in(error)):
            return defect
        if error and any(map(self.place_of, steps_of(error))):
            return None
        causes = (cause for start, cause in REFUSALS.items() if text.startswith(start))
        return next((Defect(text, cause) for cause in causes), None)

    def withheld_from(self, text: str) -> str | None:
        """The tool's exception, if `text` is the SDK's way not to tell it."""
        error = sys.exc_info()[1]
        for _ in range(MAX_CHAIN):
            if error is None or self.has_caught(error):
                break
            if own := list(filter(None, map(self.place_of, steps_of(error)))):
                is_told = str(error) and str(error) in text
                return None if is_told else self.describe(error, own[-1]).text
            error = error.__cause__ or error.__context__
        return None

    def mark_results(self, types: ModuleType) -> None:
        def mark_result(fields: dict[str, Any]) -> None:
            if not (fields.get("isError") or fields.get("is_error")):
                return
            text, added = fields["content"][0].text, dict[str, object]()
            if defect := self.defect_being_handled(text):
                fields["content"] = [types.TextContent(type="text", text=defect.text)]
                added[FAILURE_KEY] = defect.mark
            elif withheld := self.withheld_from(text):
                added[WITHHELD_KEY] = withheld
            if added:
                meta = fields.pop("meta", None) or fields.get("_meta") or {}
                fields["_meta"] = {**meta, **added}

        def mark_error(fields: dict[str, Any]) -> None:
            if defect := self.defect_being_handled(""):
                data = {FAILURE_KEY: defect.mark}
                fields.update(code=DEFECT_CODE, message=defect.text, data=data)

        before_init(types.CallToolResult, mark_result)
        before_init(types.ErrorData, mark_error)


def before_init(model: Any, edit: Callable[[dict[str, Any]], None]) -> None:
    original = model.__init__
    if original.__module__ == __name__:
        return

    def init(self: object, /, *values: object, **fields: object) -> None:
        # An SDK that works in another way goes unmarked.
        with suppress(Exception):
            edit(fields)
        original(self, *values, **fields)

    # Tells pydantic that a subclass may still be validated without calling it.
    init.__dict__.update(getattr(original, "__dict__", {}))
    model.__init__ = init


class AfterImport:
    """An import hook that hands the SDK's types to `use`, once the pack has imported them."""

    def __init__(self, use: Callable[[ModuleType], None]) -> None:
        self.use = use

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in TYPE_MODULES:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        use = self.use

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                if all(
                    hasattr(module, model) for model in ("CallToolResult", "ErrorData")
                ):
                    use(module)

        spec = PathFinder.find_spec(name, path, target)
        if not (spec and type(spec.loader) is SourceFileLoader):
            return None
        spec.loader = Loader(name, spec.loader.path)
        return spec


def install(own_root: str, pack_folder: str) -> None:
    """Runs before any of the pack's code, which lies under `own_root`."""
    pack, print_error = Pack(os.path.abspath(own_root), pack_folder), sys.excepthook

    def end(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        print_error(kind, error, trace)
        if defect := pack.defect_in(error):
            print(defect.text, file=sys.stderr, flush=True)
            # A thread that waits for input would keep the process alive.
            os._exit(DEFECT_STATUS)

    sys.excepthook = end
    sys.meta_path.insert(0, AfterImport(pack.mark_results))
