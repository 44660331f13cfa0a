"""The one client for every server. It encodes before the clock starts and decodes after it."""

import http.client
import json
import os
import selectors
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]

IDENTITY = {"name": "bench", "version": "0"}
SESSIONS = "2025-11-25"
STATELESS = "2026-07-28"


class CallFailed(Exception):
    pass


def text_of(reply: bytes) -> str:
    result = json.loads(reply).get("result", {})
    if result.get("isError") or "content" not in result:
        raise CallFailed(reply.decode()[:500])
    return str(result["content"][0]["text"])


class Session(ABC):
    """In protocol 2025-11-25."""

    last_id = 0

    def greet(self) -> None:
        hello = {"protocolVersion": SESSIONS, "capabilities": {}}
        self.exchange(self.request("initialize", hello | {"clientInfo": IDENTITY}))
        self.notify(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    @abstractmethod
    def exchange(self, request: bytes) -> bytes: ...

    @abstractmethod
    def notify(self, message: bytes) -> None: ...

    def request(self, method: str, params: Json) -> bytes:
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method}
        return json.dumps(message | {"params": params}).encode() + b"\n"

    def encode(self, call: Call) -> bytes:
        return self.request("tools/call", {"name": call[0], "arguments": call[1]})

    def call(self, tool: str, arguments: Json) -> str:
        return text_of(self.exchange(self.encode((tool, arguments))))


class Stdio(Session):
    def __init__(self, to_server: int, from_server: int) -> None:
        self.to_server, self.from_server = to_server, from_server
        self.unread: list[bytes] = []
        self.greet()

    @classmethod
    def of(cls, server: subprocess.Popen[bytes]) -> "Stdio":
        assert server.stdin and server.stdout
        return cls(server.stdin.fileno(), server.stdout.fileno())

    def replies(self) -> list[bytes]:
        """Those that have arrived whole, after one read."""
        chunk = os.read(self.from_server, 1 << 16)
        if not chunk:
            raise CallFailed("the server ended")
        self.unread.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self.unread).split(b"\n")
        self.unread = [rest]
        return [line for line in lines if b'"method"' not in line[:40]]

    def notify(self, message: bytes) -> None:
        os.write(self.to_server, message)

    def exchange(self, request: bytes) -> bytes:
        os.write(self.to_server, request)
        while not (replies := self.replies()):
            pass
        return replies[0]

    def flood(self, calls: list[Call], callers: int) -> tuple[float, list[bytes]]:
        """Keeps `callers` calls under way. Returns the seconds taken, and the replies."""
        requests = [self.encode(call) for call in calls]
        replies: list[bytes] = []
        sent, started = 0, time.perf_counter()
        while len(replies) < len(requests):
            for request in requests[sent : len(replies) + callers]:
                os.write(self.to_server, request)
                sent += 1
            replies += self.replies()
        return time.perf_counter() - started, replies


class HttpSession(Session):
    """On one kept-alive connection. A reply may come as an event stream."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self.headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": SESSIONS,
        }
        self.greet()

    def notify(self, message: bytes) -> None:
        self.exchange(message)

    def exchange(self, request: bytes) -> bytes:
        self.connection.request("POST", "/mcp", request, self.headers)
        response = self.connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        body = response.read()
        return body[body.find(b"{") : body.rfind(b"}") + 1]


class Http:
    """One kept-alive connection, in the stateless protocol."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = b""

    def encode(self, call: Call) -> bytes:
        meta = {
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": IDENTITY,
        }
        params = {"name": call[0], "arguments": call[1], "_meta": meta}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        body = json.dumps(message)
        head = [
            "POST /mcp HTTP/1.1",
            f"Host: 127.0.0.1:{self.port}",
            "Content-Type: application/json",
            "Accept: application/json, text/event-stream",
            f"MCP-Protocol-Version: {STATELESS}",
            "Mcp-Method: tools/call",
            f"Mcp-Name: {call[0]}",
            f"Content-Length: {len(body)}",
        ]
        return "\r\n".join([*head, "", body]).encode()

    def reply(self) -> bytes | None:
        """The body, if it has arrived whole after one read."""
        chunk = self.socket.recv(1 << 16)
        if not chunk:
            raise CallFailed("the server closed the connection")
        self.unread += chunk
        head, gap, body = self.unread.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
        if gap and not length:
            raise CallFailed(f"the reply is a stream: {head!r}")
        if not gap or len(body) < int(length):
            return None
        self.unread = b""
        return body

    def call(self, tool: str, arguments: Json) -> str:
        self.socket.sendall(self.encode((tool, arguments)))
        while (body := self.reply()) is None:
            pass
        return text_of(body)

    def flood(self, calls: list[Call], callers: int) -> tuple[float, list[bytes]]:
        """Like `Stdio.flood`, with a connection for each caller."""
        requests: Iterator[bytes] = iter([self.encode(call) for call in calls])
        connections = [Http(self.port) for _ in range(callers)]
        ready = selectors.DefaultSelector()
        replies: list[bytes] = []
        started = time.perf_counter()
        for connection in connections:
            connection.socket.setblocking(True)
            ready.register(connection.socket, selectors.EVENT_READ, connection)
            connection.socket.sendall(next(requests))
        while len(replies) < len(calls):
            for key, _ in ready.select():
                if (body := key.data.reply()) is not None:
                    replies.append(body)
                    key.data.socket.sendall(next(requests, b""))
        took = time.perf_counter() - started
        for connection in connections:
            connection.socket.close()
        return took, replies
