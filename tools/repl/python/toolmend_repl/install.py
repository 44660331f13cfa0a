"""Installs packages into the kernel's environment: with uv if it runs here, else pip."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import shlex
import site
import subprocess
import sys
import sysconfig

from .protocol import Reply

SPACED_COMPARISON = re.compile(r"\s*([<>=!~]=|[<>])\s*")


def install(packages: str) -> Reply:
    try:
        arguments = split(packages)
    except ValueError as error:
        return Reply(f"Cannot read `package`: {error}.", failure="bad_input")
    installer = find_installer()
    if installer is None:
        remedy = "Install uv, or Python's ensurepip (python3-venv on Debian)."
        return Reply(f"Cannot add pip. {remedy}", failure="upstream")
    status = subprocess.call([*installer, *arguments])
    if status != 0:
        advice = "Check the name and version, and that the package index is reachable."
        return Reply(f"The installer failed. {advice}", failure="bad_input")
    # An editable install is a `.pth` file, which Python reads only as it starts.
    site.addsitedir(sysconfig.get_path("purelib"))
    importlib.invalidate_caches()
    return Reply("[Installed. A module already imported stays as it is until `close`.]")


def split(packages: str) -> list[str]:
    if os.path.exists(packages):
        return [packages]
    return shlex.split(SPACED_COMPARISON.sub(r"\1", packages))


def find_installer() -> list[str] | None:
    if uv_runs():
        return ["uv", "pip", "install", "--python", sys.executable]
    # Isolated, so that no module of the workspace replaces one of pip's.
    python = [sys.executable, "-I", "-m"]
    importlib.invalidate_caches()
    if importlib.util.find_spec("pip") is None:
        add_pip = [*python, "ensurepip", "--default-pip"]
        if subprocess.call(add_pip, stdout=subprocess.DEVNULL) != 0:
            return None
    return [*python, "pip", "install", "--disable-pip-version-check", "--no-input"]


def uv_runs() -> bool:
    try:
        return subprocess.call(["uv", "--version"], stdout=subprocess.DEVNULL) == 0
    except OSError:
        return False
