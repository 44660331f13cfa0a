"""A server that answers a call with its arguments, or with the bytes of the argument `reply`.

With the argument `modern` it speaks only the protocol of 2026-07-28.
"""

import json
import sys

MODERN = sys.argv[1:] == ["modern"]
INFO = {"name": "mirror", "version": "1"}
HELLO = {"capabilities": {"tools": {}}}
GREETINGS = {
    ("initialize", False): {"protocolVersion": "2025-11-25", "serverInfo": INFO},
    ("server/discover", True): {"supportedVersions": ["2026-07-28"]},
}
AGE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if MODERN else {}


def reply(method, params):
    if greeting := GREETINGS.get((method, MODERN)):
        return '"result":' + json.dumps(HELLO | greeting | AGE)
    if method == "tools/list":
        tool = {"name": "mirror", "inputSchema": {"type": "object"}}
        return '"result":' + json.dumps({"tools": [tool]} | AGE)
    if method != "tools/call":
        return '"error":{"code":-32601,"message":"no such method"}'
    mirrored = {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}
    return params["arguments"].get("reply", '"result":' + json.dumps(mirrored))


for request in map(json.loads, sys.stdin):
    if "id" in request:
        said = reply(request["method"], request.get("params"))
        print(
            f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},{said}}}', flush=True
        )
