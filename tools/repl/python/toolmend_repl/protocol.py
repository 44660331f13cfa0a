"""The messages between the worker, the keeper and the kernel, all sent as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypedDict

FailureKind = Literal["bad_input", "upstream", "defect"]


class Request(TypedDict):
    """From the worker to the keeper, and on to the kernel. `repl.rs` has its twin."""

    action: Literal["run", "install", "vars", "clear", "interrupt", "close"]
    input: str
    timeout: float
    venv: str | None
    sources: str
    is_renewable: bool
    wait_seconds: int
    grace_seconds: int
    idle_seconds: int


@dataclass
class Reply:
    """From the kernel to the keeper, and with the printed output on to the worker."""

    text: str = ""
    images: list[str] = field(default_factory=list)
    failure: FailureKind | None = None
