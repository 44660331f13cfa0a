#!/usr/bin/env python3
"""Plants one-line faults in a copy of the text pack and lets a real model repair them.

Each fault is reported over MCP, and a fix that goes live is judged on calls that the model
never saw. Usage: scripts/try_model.py TOOLMEND BASE_URL MODEL WORK_FOLDER [FAULT...]
"""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TEXTS = [
    "",
    "Hello World",
    "  two  gaps\there\n",
    "Crème brûlée",
    "a~b_c.d-e/f?",
    "x\ny\n",
    "??>>~",
]


@dataclass
class Fault:
    file: str
    right: str
    wrong: str
    tool: str
    arguments: Json


# fmt: off
FAULTS = [
    Fault("words", 'join("-")', 'join("_")', "slugify", {"text": "Good morning"}),
    Fault("words", "to_lowercase", "to_uppercase", "slugify", {"text": "Good morning"}),
    Fault("words", "lines().count()", "lines().count() + 1", "count_words", {"text": "a b\nc"}),
    Fault("words", "split_whitespace()", "split(' ')", "count_words", {"text": "one  two\nsix ten   x"}),
    Fault("encoding", "if url_safe", "if !url_safe", "base64_encode", {"text": "a?>~?"}),
    Fault("hash", "encode(digest)", "encode_upper(digest)", "hash_text", {"text": "a", "algorithm": "md5"}),
    Fault("words", "!word.is_empty()", "word.len() > 1", "slugify", {"text": "Plan B now"}),
    Fault("diff", '"before", "after"', '"after", "before"', "diff_text", {"before": "a\n", "after": "b\n"}),
]
# fmt: on


class Server:
    """`toolmend serve --stdio`, with one MCP session."""

    def __init__(self, binary: str, root: Path) -> None:
        subprocess.run(
            [binary, "build", "text"], cwd=root, check=True, capture_output=True
        )
        pipe = subprocess.PIPE
        command = [binary, "serve", "--stdio"]
        self.process = subprocess.Popen(
            command, cwd=root, stdin=pipe, stdout=pipe, text=True
        )
        client = {"name": "try_model", "version": "0"}
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": client,
        }
        self.request("initialize", hello)

    def request(self, method: str, params: Json) -> Any:
        assert self.process.stdin and self.process.stdout
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        replies = map(json.loads, self.process.stdout)
        return next(reply["result"] for reply in replies if "id" in reply)

    def call(self, tool: str, arguments: Json) -> str:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        return "error" if result.get("isError") else str(result["content"][0]["text"])

    def unseen_answers(self, fault: Fault) -> list[str]:
        first = next(iter(fault.arguments))
        variants: list[Json] = (
            [{}, {"url_safe": True}] if fault.tool == "base64_encode" else [{}]
        )
        calls = [
            fault.arguments | more | {first: text}
            for text in TEXTS
            for more in variants
        ]
        return [self.call(fault.tool, arguments) for arguments in calls]

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


def lay_out(root: Path, model: Json, fault: Fault | None) -> None:
    """A fresh history, store and releases, so that nothing shows the original line."""
    project = Path(__file__).resolve().parent.parent
    for name in [".git", "tools", ".toolmend/releases", ".toolmend/transcripts"]:
        shutil.rmtree(root / name, ignore_errors=True)
    for store in root.glob(".toolmend/feedback.db*"):
        store.unlink()
    for name in ["library", "tools/text"]:
        shutil.copytree(project / name, root / name, dirs_exist_ok=True)
    for name in ["Cargo.lock", ".gitignore"]:
        shutil.copy(project / name, root)
    lines = (project / "Cargo.toml").read_text().splitlines()
    members = 'members = ["library", "tools/*"]'
    kept = [members if line.startswith("members") else line for line in lines]
    kept = [line for line in kept if not line.startswith("default-members")]
    (root / "Cargo.toml").write_text("\n".join(kept))
    (root / "settings.json").write_text(json.dumps({"model": model}))
    if fault:
        source = root / f"tools/text/src/{fault.file}.rs"
        assert fault.right in source.read_text()
        source.write_text(source.read_text().replace(fault.right, fault.wrong, 1))
    git = ["git", "-c", "user.name=try_model", "-c", "user.email=try_model@localhost"]
    for arguments in [["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]]:
        subprocess.run(git + arguments, cwd=root, check=True)


def repair(server: Server, fault: Fault, expected: str, unseen: list[str]) -> str:
    assert server.call(fault.tool, fault.arguments) != expected
    answer = json.loads(expected) if fault.tool == "count_words" else expected
    report = {"action": "create", "title": f"{fault.tool} gives a wrong answer"}
    evidence = {"tool": fault.tool, "arguments": fault.arguments, "expected": answer}
    item = json.loads(server.call("feedback", report | evidence))
    while item["status"] in ("open", "in_progress"):
        item = json.loads(server.call("feedback", {"action": "wait", "id": item["id"]}))
    if item["status"] != "resolved":
        return str(item["status"])
    return "right" if server.unseen_answers(fault) == unseen else "LIVE BUT WRONG"


def main(binary: str, base_url: str, name: str, folder: str, *numbers: str) -> None:
    root, model = Path(folder) / "toolbox", {"base_url": base_url, "name": name}
    binary = str(Path(binary).resolve())
    lay_out(root, model, None)
    server = Server(binary, root)
    truths = [
        (server.call(f.tool, f.arguments), server.unseen_answers(f)) for f in FAULTS
    ]
    server.close()

    for number in [int(number) for number in numbers] or range(len(FAULTS)):
        fault = FAULTS[number]
        lay_out(root, model, fault)
        server = Server(binary, root)
        started = time.monotonic()
        verdict = repair(server, fault, *truths[number])
        took = time.monotonic() - started
        server.close()
        kept = Path(folder) / f"transcripts-{number}"
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(root / ".toolmend/transcripts", kept)
        print(f"{number}\t{fault.wrong}\t{verdict}\t{took:.0f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
