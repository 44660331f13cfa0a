"""Checks the scripted replies on standard input against the types of the providers' own SDKs."""

import json
import sys

from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

TYPES = {
    "messages": (Message, RawMessageStreamEvent),
    "responses": (Response, ResponseStreamEvent),
    "completions": (ChatCompletion, ChatCompletionChunk),
}
ADAPTERS = {api: [TypeAdapter(it) for it in types] for api, types in TYPES.items()}

checked = 0
for sent in json.load(sys.stdin):
    whole, event = ADAPTERS[sent["api"]]
    whole.validate_python(sent["reply"])
    for data in sent["events"] or []:
        if data not in ("[DONE]", {"type": "ping"}):
            event.validate_python(data)
    checked += 1
print(checked)
