"""The keeper's handle on a kernel."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

from .protocol import Reply, Request
from .transcript import Transcript

# No pipe holds more, so one read takes all that has been written.
PIPE_BYTES = 1 << 20

KERNEL_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "MPLBACKEND": "module://toolmend_repl.backend",
}


class KernelProcess:
    def __init__(self, workspace: str, transcript: Transcript) -> None:
        # How the process ended, in words.
        self.ending: str | None = None
        self.transcript = transcript
        self._loop = asyncio.get_running_loop()
        self._channel, far_channel = socket.socketpair()
        self._output, far_output = os.pipe()
        kernel = ["toolmend_repl.kernel", str(far_channel.fileno()), workspace]
        self._process = subprocess.Popen(
            [sys.executable, "-m", *kernel],
            stdin=subprocess.DEVNULL,
            stdout=far_output,
            stderr=far_output,
            pass_fds=[far_channel.fileno()],
            env={**os.environ, **KERNEL_ENVIRONMENT},
            start_new_session=True,
        )
        far_channel.close()
        os.close(far_output)
        self._channel.setblocking(False)
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output)
        self._life = asyncio.create_task(self._watch())

    async def ask(self, request: Request) -> Reply | None:
        """The kernel's reply, or None if it dies first."""
        exchange = asyncio.create_task(self._exchange(request))
        # A forked child may hold the channel open after the kernel's death.
        await asyncio.wait([exchange, self._life], return_when=asyncio.FIRST_COMPLETED)
        if self.ending is None and (reply := exchange.result()):
            self._read_output()
            return reply
        exchange.cancel()
        await asyncio.wait([self._life])
        return None

    def signal(self, number: signal.Signals) -> None:
        """Signals the kernel and its children, as a terminal would."""
        if self.ending is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    async def kill(self) -> None:
        self.signal(signal.SIGKILL)
        await asyncio.wait([self._life])

    async def _exchange(self, request: Request) -> Reply | None:
        line = bytearray()
        with contextlib.suppress(ConnectionError):
            message = json.dumps(request).encode() + b"\n"
            await self._loop.sock_sendall(self._channel, message)
            while chunk := await self._loop.sock_recv(self._channel, 1 << 16):
                line += chunk
                if line.endswith(b"\n"):
                    return Reply(**json.loads(line))
        return None

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._output, PIPE_BYTES)
            self.transcript.write(data)
            if not data:
                self._loop.remove_reader(self._output)

    async def _watch(self) -> None:
        status = await asyncio.to_thread(self._process.wait)
        self.signal(signal.SIGKILL)
        self._read_output()
        self._loop.remove_reader(self._output)
        os.close(self._output)
        if status >= 0:
            self.ending = f"exited with status {status}"
        else:
            self.ending = f"was ended by signal {-status} ({signal.strsignal(-status)})"
