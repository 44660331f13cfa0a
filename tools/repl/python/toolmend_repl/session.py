"""The keeper's rules: one job at a time, each with a deadline, and no output lost."""

from __future__ import annotations

import asyncio
import signal
import time

from .process import KernelProcess
from .protocol import FailureKind, Reply, Request
from .transcript import Transcript

HOW_TO_GO_ON = "Use `run` with no `code` to go on waiting, or `interrupt` to stop it."


class Job:
    """One request's time in the kernel, which may outlast the call that made it."""

    def __init__(self, kernel: KernelProcess, request: Request) -> None:
        self.started = time.monotonic()
        self.stop_reason: str | None = None
        self._kernel = kernel
        self._stop_asked = asyncio.Event()
        self.task = asyncio.create_task(self._run(request))

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        self._stop_asked.set()

    async def wait_until(self, deadline: float) -> None:
        await asyncio.wait([self.task], timeout=deadline - time.monotonic())

    async def _run(self, request: Request) -> Reply | None:
        """The kernel's reply, or None if it died."""
        timeout = request["timeout"]
        reason = f"Timed out after {timeout:g} s"
        timer = asyncio.get_running_loop().call_later(timeout, self.stop, reason)
        stopper = asyncio.create_task(self._stop_when_asked(request["grace_seconds"]))
        try:
            return await self._kernel.ask(request)
        finally:
            timer.cancel()
            stopper.cancel()

    async def _stop_when_asked(self, grace_seconds: int) -> None:
        await self._stop_asked.wait()
        # Twice, since a child process or an `except` may swallow the first.
        for _ in range(2):
            self._kernel.signal(signal.SIGINT)
            await asyncio.sleep(grace_seconds / 2)
        self._kernel.signal(signal.SIGKILL)


class Session:
    def __init__(self, workspace: str, venv: str) -> None:
        self.last_active = time.monotonic()
        self._workspace = workspace
        self._venv = venv
        self._transcript = Transcript()
        self._images: list[str] = []
        self._failure: FailureKind | None = None
        self._kernel: KernelProcess | None = None
        # It stays here until a reply has told of its end.
        self._job: Job | None = None
        self._turn = asyncio.Lock()
        self._is_closed = False
        self._is_end_noted = True

    @classmethod
    def succeed(cls, old: Session) -> Session:
        """`old` is of another release, so the attributes read here must keep their names."""
        new = cls(old._workspace, old._venv)
        new._kernel, new._job = old._kernel, old._job
        new._images, new._failure = old._images, old._failure
        new._transcript.say(old._transcript.take())
        if new._kernel:
            new._kernel.transcript = new._transcript
        return new

    def can_be_succeeded(self) -> bool:
        return self._is_end_noted and not self._is_closed

    def is_busy(self) -> bool:
        return self._job is not None and not self._job.task.done()

    def admit_loss(self) -> None:
        self._transcript.say(
            "[This is a new session. The last one of this name ended with its server"
            " or was idle too long, and its variables are gone.]"
        )

    async def close(self) -> None:
        self._is_closed = True
        if self._kernel:
            await self._kernel.kill()

    async def answer(self, request: Request) -> Reply:
        deadline = time.monotonic() + request["wait_seconds"]
        if request["venv"] not in (None, self._venv):
            advice = "`close` it first, or use another `name`"
            return refusal(f"This session runs in {self._venv}. To change, {advice}.")
        if request["action"] == "interrupt":
            if not self._job or not self.is_busy():
                return Reply("Nothing is running.")
            self._job.stop("Interrupted")
            if self._turn.locked():
                return Reply("Interrupted. The call that is waiting gets the output.")
        # Parallel calls queue here. Those ahead have earlier deadlines.
        async with self._turn:
            try:
                return await self._take_turn(request, deadline)
            finally:
                self.last_active = time.monotonic()

    async def _take_turn(self, request: Request, deadline: float) -> Reply:
        if self._is_closed:
            return refusal("The session was closed. Call again to start a new one.")
        if request["input"] or request["action"] in ("vars", "clear"):
            if self._job and self._job.stop_reason:
                await self._job.wait_until(deadline)
            if self.is_busy():
                return refusal(f"The session is busy with earlier work. {HOW_TO_GO_ON}")
            self._start(request)
        job = self._job
        if job is None:
            self._note_death()
            text = self._transcript.take()
            advice = "Give `code` to run or a `package` to install."
            return Reply(text) if text else refusal(f"Nothing is running. {advice}")
        try:
            await job.wait_until(deadline)
        except asyncio.CancelledError:
            job.stop("Cancelled")
            raise
        return self._report(job)

    def _start(self, request: Request) -> None:
        if self._job:
            self._transcript.say("[The earlier work ended here.]")
        self._note_death()
        self._kernel = self._kernel or KernelProcess(self._workspace, self._transcript)
        job = self._job = Job(self._kernel, request)
        self._failure, self._is_end_noted = None, False
        job.task.add_done_callback(lambda _: self._note_end(job))

    def _note_end(self, job: Job) -> None:
        self.last_active, self._is_end_noted = time.monotonic(), True
        reply = job.task.result()
        if reply is None:
            self._note_death(job.stop_reason)
            return
        self._transcript.say(reply.text)
        self._images += reply.images
        self._failure = reply.failure
        if job.stop_reason:
            self._transcript.say(f"[{job.stop_reason}. Variables are kept.]")

    def _note_death(self, stop_reason: str | None = None) -> None:
        if self._kernel is None or self._kernel.ending is None:
            return
        cause = f"Python {self._kernel.ending}"
        if self._is_closed:
            cause = "The session was closed"
        elif stop_reason:
            cause = f"{stop_reason}. The work would not stop, and {cause}"
        self._transcript.say(f"[{cause}. Variables are gone; new code starts afresh.]")
        self._kernel = None

    def _report(self, job: Job) -> Reply:
        if job.task.done():
            self._job = None
        else:
            seconds = time.monotonic() - job.started
            self._transcript.say(
                f"[Still running after {seconds:.0f} s. {HOW_TO_GO_ON}]"
            )
        images, self._images = self._images, []
        return Reply(self._transcript.take() or "[No output]", images, self._failure)


def refusal(text: str) -> Reply:
    return Reply(text, failure="bad_input")
