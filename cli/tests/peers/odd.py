"""A server with no SDK, for the habits of others. Its arguments choose how it starts."""

import json
import os
import sys
import threading
import time
from pathlib import Path

HABITS = sys.argv[1:]
MODERN = "modern" in HABITS
cancelled, prompts = [], []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(name, arguments, meta):
    if name == "sleep":
        return None
    if name == "work":
        for step in range(6):
            time.sleep(0.5)
            progress = {"progressToken": meta["progressToken"], "progress": step}
            send(method="notifications/progress", params=progress)
    elif name == "grow":
        prompts.append({"name": "late"})
        send(method="notifications/prompts/list_changed")
    elif name == "flood":
        for _ in range(200_000):
            log = {"level": "info", "data": "a line of a log"}
            send(method="notifications/message", params=log)
        send(method="notifications/message", params={**log, "data": [1] * 3_000_000})
    elif name == "deafen":
        os.close(0)
        threading.Thread(target=time.sleep, args=[600]).start()
    elif name == "large":
        rows = {"rows": [1] * arguments["count"]}
        return {**text("short"), "structuredContent": rows}
    elif name == "embed":
        resource = {"uri": "odd://big", "text": "word " * 50_000}
        return {"content": [{"type": "resource", "resource": resource}]}
    facts = {"pid": os.getpid(), "cwd": os.getcwd(), "cancelled": len(cancelled)}
    return text({**facts, "arguments": arguments, "port": os.environ.get("PORT")})


def answer(method, params):
    offers = {"tools": {}, "resources": {}, "prompts": {}}
    hello = {"capabilities": offers, "instructions": "Count before you sleep."}
    if method == "initialize" and not MODERN:
        info = {"name": "odd", "version": "1"}
        return {**hello, "protocolVersion": "2025-06-18", "serverInfo": info}
    if method == "server/discover" and MODERN:
        return {**hello, "supportedVersions": ["2026-07-28"]}
    if method == "tools/list":
        extra = Path("extra-tools")
        names = ["facts", "sleep", "work", "grow", "flood", "large", "embed", "deafen"]
        names += extra.read_text().split() if extra.exists() else []
        fields = {"owner": {"type": ["string", "null"]}, "note": {"type": "string"}}
        schema = {"type": "object", "properties": fields}
        return {"tools": [{"name": name, "inputSchema": schema} for name in names]}
    if method == "prompts/list":
        return {"prompts": prompts}
    if method == "tools/call":
        return call(params["name"], params.get("arguments"), params.get("_meta"))
    raise LookupError(method)


while "gated" in HABITS and not Path("gate").exists():
    time.sleep(0.05)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "notifications/cancelled":
        cancelled.append(request)
    elif "id" in request:
        try:
            if result := answer(request["method"], request.get("params")):
                age = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
                send(id=request["id"], result={**result, **age} if MODERN else result)
        except LookupError:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
