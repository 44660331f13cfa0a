"""The process that runs cells. What it prints goes straight to the keeper."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import socket
import sys
from dataclasses import asdict
from types import ModuleType

from .renewal import Renewable, with_note
from .runner import Runner, ignore_interrupts


def serve(channel: socket.socket, cells_module: ModuleType) -> None:
    own_pid = os.getpid()
    requests = channel.makefile("rb")
    runner = Renewable(Runner.first(cells_module))
    while True:
        runner.current.run_tasks_until_called(channel)
        line = requests.readline()
        if not line:
            return
        request = json.loads(line)
        note = runner.follow(request)
        reply = runner.current.reply_to(request)
        reply.text = with_note(reply.text, note)
        # A cell that forks comes back twice.
        if os.getpid() != own_pid:
            os._exit(0)
        channel.sendall(json.dumps(asdict(reply)).encode() + b"\n")


def main() -> None:
    ignore_interrupts()
    faulthandler.enable()
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    os.chdir(sys.argv[2])
    # As in an interactive Python.
    sys.argv = [""]
    sys.path[0] = ""
    # Pickle and multiprocessing look for a cell's classes in `__main__`.
    cells_module = sys.modules["__main__"] = ModuleType("__main__")
    serve(channel, cells_module)
    # The keeper has gone, so nothing else would end the cells' threads and children.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
