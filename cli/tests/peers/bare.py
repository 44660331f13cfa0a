"""An MCP server with no SDK, so it starts at once. Its one tool tells what it was given.

$TOOL names the tool. With the argument `http`, it prints its port and speaks HTTP.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


def answer(request: dict[str, Any], given: object) -> str:
    tool = {"name": os.environ.get("TOOL", "given"), "inputSchema": {"type": "object"}}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bare", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(given)}]},
    }
    reply: dict[str, object] = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Remote(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Authorization"]
        body = answer(request, key).encode() if key and "id" in request else b""
        self.send_response(200 if body else 202 if key else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    if sys.argv[1:] == ["http"]:
        server = HTTPServer(("127.0.0.1", 0), Remote)
        print(server.server_port, flush=True)
        server.serve_forever()
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            given = [*sys.argv[1:], os.environ.get("NOTES_KEY")]
            print(answer(request, given), flush=True)


if __name__ == "__main__":
    main()
