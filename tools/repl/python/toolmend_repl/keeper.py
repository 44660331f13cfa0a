"""The detached process that takes a session's calls until it is closed or forgotten."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import fcntl
import json
import os
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

from .protocol import Reply, Request
from .renewal import Renewable, with_note
from .session import Session

TICK_SECONDS = 0.1


class Keeper:
    def __init__(self, folder: Path, doorbell: int, session: Session) -> None:
        self._folder = folder
        self._doorbell = doorbell
        self._session = Renewable(session)
        self._calls_in_session = 0
        self._calls: set[asyncio.Task[None]] = set()
        # Until the first request names the real limit.
        self._idle_seconds = 60
        self._is_closing = False

    async def serve(self) -> None:
        asyncio.get_running_loop().add_reader(self._doorbell, self._answer_doorbell)
        try:
            await self._until_unwanted()
        finally:
            await self._close()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _until_unwanted(self) -> None:
        while not self._is_closing and self._folder.exists():
            idle_for = time.monotonic() - self._session.current.last_active
            is_in_use = self._calls or self._session.current.is_busy()
            if idle_for > self._idle_seconds and not is_in_use:
                return
            await asyncio.sleep(1)

    async def _close(self) -> None:
        # Only once: by a second time, the FIFO may be a successor's.
        if not self._is_closing:
            self._is_closing = True
            (self._folder / "doorbell").unlink(missing_ok=True)
        await self._session.current.close()

    def _answer_doorbell(self) -> None:
        for name in os.read(self._doorbell, 1 << 16).decode().split():
            call = asyncio.create_task(self._take_call(self._folder / name))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    async def _take_call(self, call: Path) -> None:
        # A caller that leaves takes the call's folder along.
        with (
            contextlib.suppress(FileNotFoundError),
            (call / "request").open("rb") as file,
        ):
            replying = asyncio.create_task(self._reply_to(json.load(file)))
            while not replying.done():
                await asyncio.wait([replying], timeout=TICK_SECONDS)
                if not is_locked(file):
                    replying.cancel()
                    return
            (call / "draft").write_text(json.dumps(asdict(replying.result())))
            (call / "draft").rename(call / "reply")

    async def _reply_to(self, request: Request) -> Reply:
        try:
            self._idle_seconds = request["idle_seconds"]
            if request["action"] == "close":
                await self._close()
                return Reply("Closed the session. Its variables are gone.")
            return await self._ask_session(request)
        except Exception:  # noqa: BLE001
            return Reply(traceback.format_exc(), failure="defect")

    async def _ask_session(self, request: Request) -> Reply:
        # Work that is under way ends on the code that it began with.
        is_quiet = (
            not self._calls_in_session and self._session.current.can_be_succeeded()
        )
        note = self._session.follow(request) if is_quiet else ""
        self._calls_in_session += 1
        try:
            reply = await self._session.current.answer(request)
        finally:
            self._calls_in_session -= 1
        reply.text = with_note(reply.text, note)
        return reply


def is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def open_doorbell(path: Path) -> int:
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    # Open for writing too, or it would read as ended between calls.
    return os.open(path, os.O_RDWR)


def detach(log: Path) -> None:
    """Leaves the worker's process group, which a swap kills."""
    if os.fork():
        os._exit(0)
    os.setsid()
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


async def keep(arguments: argparse.Namespace, doorbell: int) -> None:
    session = Session(arguments.workspace, arguments.venv)
    if arguments.after_loss:
        session.admit_loss()
    await Keeper(arguments.folder, doorbell, session).serve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workspace")
    parser.add_argument("venv")
    parser.add_argument("--after-loss", action="store_true")
    arguments = parser.parse_args()
    doorbell = open_doorbell(arguments.folder / "doorbell")
    detach(arguments.folder / "log")
    asyncio.run(keep(arguments, doorbell))


if __name__ == "__main__":
    main()
