"""Starts a pack from its release, which it cannot write.

Its modules are told that they lie in a copy, so what they write beside themselves goes there.
"""

import importlib
import importlib.util
import json
import os
import sys
from functools import reduce
from importlib import machinery
from types import ModuleType
from typing import Any

BOOT = os.path.dirname(os.path.abspath(__file__))
APP = os.path.join(os.path.dirname(BOOT), "app")
copy = ""


def moved(path: str, source: str, target: str) -> str:
    is_inside = (path + os.sep).startswith(source + os.sep)
    return target + path[len(source) :] if is_inside else path


class OwnLoader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = moved(self.path, APP, copy)
        if hasattr(module, "__path__"):
            module.__path__ = [moved(path, APP, copy) for path in module.__path__]
        super().exec_module(module)

    def get_resource_reader(self, name: str | None = None) -> Any:
        beside_copy = machinery.SourceFileLoader(self.name, moved(self.path, APP, copy))
        return beside_copy.get_resource_reader(name)


class RenamedPackages:
    """Finds the packages whose folders have other names."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> machinery.ModuleSpec | None:
        if name not in self.folders:
            return None
        folder = os.path.normpath(os.path.join(APP, self.folders[name]))
        path = os.path.join(folder, "__init__.py")
        loader = OwnLoader(name, path) if os.path.exists(path) else None
        spec = machinery.ModuleSpec(name, loader, origin=path if loader else None)
        spec.submodule_search_locations = [folder]
        return spec


def find_own_modules(folder: str) -> machinery.FileFinder:
    """A folder of the copy that the pack puts on `sys.path` stands for that of the release."""
    folder = moved(os.path.abspath(folder), copy, APP)
    if moved(folder, APP, copy) == folder or not os.path.isdir(folder):
        raise ImportError(folder)
    native = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    return machinery.FileFinder(folder, native, (OwnLoader, machinery.SOURCE_SUFFIXES))


def run_as_main(path: str, spec: machinery.ModuleSpec | None) -> None:
    main = ModuleType("__main__")
    main.__file__ = moved(path, APP, copy)
    main.__spec__, main.__package__ = spec, spec.parent if spec else None
    sys.modules["_toolmend_start"], sys.modules["__main__"] = (
        sys.modules["__main__"],
        main,
    )
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, main.__dict__)  # noqa: S102


def run(entry: dict[str, str]) -> None:
    if "file" in entry:
        path = os.path.join(APP, entry["file"])
        sys.path.insert(0, os.path.dirname(path))
        return run_as_main(path, None)
    name, _, function = entry["import"].split("[")[0].replace(" ", "").partition(":")
    if function:
        start: Any = reduce(getattr, function.split("."), importlib.import_module(name))
        sys.exit(start())
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    if not spec or not spec.origin:
        sys.exit(f"{name} is not a module that can be run")
    run_as_main(spec.origin, spec)


if __name__ == "__main__":
    with open(os.path.join(BOOT, "start.json"), encoding="utf-8") as file:
        plan = json.load(file)
    copy, sys.argv = sys.argv[1], [plan["name"], *sys.argv[2:]]
    # Where an installed package would be: after the standard library.
    own = [os.path.normpath(os.path.join(APP, root)) for root in plan["roots"]] + [BOOT]
    last = next(
        (at for at, path in enumerate(sys.path) if path.startswith(sys.prefix)),
        len(sys.path),
    )
    sys.path[last:last] = own
    os.environ["PYTHONPATH"] = os.pathsep.join(own)
    sys.path_hooks.insert(0, find_own_modules)
    sys.meta_path.insert(0, RenamedPackages(plan["renamed"]))
    importlib.import_module("_toolmend_wire").install(APP, plan["folder"])
    run(plan["entry"])
