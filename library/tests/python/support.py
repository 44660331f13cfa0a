"""A test case with an empty environment and every service on loopback."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import threading
import unittest
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from unittest import mock


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Service(TCPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.replies: list[tuple[int, dict[str, str], bytes]] = []
        self.received: list[Received] = []

    def will_answer(
        self, body: object, status: int = 200, headers: dict[str, str] | None = None
    ) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.replies.append((status, headers or {}, content))


class Handler(BaseHTTPRequestHandler):
    server: Service

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append(
            Received(self.command, self.path, self.headers, body)
        )
        status, headers, content = self.server.replies.pop(0)
        self.send_response_only(status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


class HelperTest(unittest.TestCase):
    # The mock sees a request to one of these with the host's name before its path.
    hosts: tuple[str, ...] = ()

    def setUp(self) -> None:
        self.service = Service()
        threading.Thread(target=self.service.serve_forever, args=[0.01]).start()
        self.addCleanup(self.service.server_close)
        self.addCleanup(self.service.shutdown)

        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        self.folder = Path(folder.name)
        os.chdir(self.folder)

        endpoints = {host: f"{self.service.url}/{host}" for host in self.hosts}
        options = {"endpoints": {**endpoints, "*": f"{self.service.url}/elsewhere"}}
        variables = {
            "PATH": os.environ["PATH"],
            "TOOLMEND_OPTIONS": json.dumps(options),
        }
        environment = mock.patch.dict(os.environ, variables, clear=True)
        environment.start()
        self.addCleanup(environment.stop)

    def only_request(self) -> Received:
        (request,) = self.service.received
        return request

    def use_apple_key(self, curve: str = "P-256") -> None:
        parameter = f"ec_paramgen_curve:{curve}"
        openssl("genpkey", "-algorithm", "EC", "-pkeyopt", parameter, "-out", "key.p8")
        os.environ.update(
            ASC_KEY_ID="KEY123",
            ASC_ISSUER_ID="issuer-1",
            ASC_PRIVATE_KEY=Path("key.p8").read_text(),
        )


def openssl(*arguments: str) -> str:
    return subprocess.check_output(["openssl", *arguments], text=True)
