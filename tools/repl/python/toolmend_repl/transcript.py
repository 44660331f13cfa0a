"""What a session has said since the last reply, in bounded memory."""

from __future__ import annotations

import re

# Of each end. toolmend cuts a long answer, and keeps the rest for `read_output`.
KEPT_BYTES = 1024 * 1024
CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Transcript:
    def __init__(self) -> None:
        self._head = bytearray()
        self._left_out = 0
        self._tail = bytearray()

    def write(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - KEPT_BYTES)
        del self._tail[:excess]
        self._left_out += excess

    def say(self, text: str) -> None:
        """Adds text on lines of its own."""
        if not text:
            return
        if self._head and not (self._tail or self._head).endswith(b"\n"):
            self.write(b"\n")
        self.write(text.encode(errors="backslashreplace") + b"\n")

    def take(self) -> str:
        """The text so far, which is then forgotten."""
        data, left_out = self._head, self._left_out
        data += b"\n[...]\n" if left_out else b""
        data += self._tail
        self._head, self._left_out, self._tail = bytearray(), 0, bytearray()
        text = data.decode(errors="replace")
        data.clear()
        text = as_on_a_terminal(text).rstrip("\n")
        # The count comes last, where a reader of only the ends sees it.
        count = f"\n[{left_out} bytes of the middle were not kept]"
        return text + count if left_out else text


def as_on_a_terminal(text: str) -> str:
    """Drops colours, and all but the last state of a line that a progress bar redrew."""
    if "\x1b" not in text and "\r" not in text:
        return text
    lines = CONTROL_SEQUENCE.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
