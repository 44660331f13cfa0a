"""How every helper reaches its service: settings, one request, and errors."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

MAX_REPLY_BYTES = 512 << 20
EXCERPT_BYTES = 500


class HelperError(RuntimeError):
    """A helper lacks a setting or a program, or its service failed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def setting(name: str, *other_names: str) -> str:
    """The first of these environment variables that is set."""
    for each in (name, *other_names):
        if value := os.environ.get(each, "").strip():
            return value
    raise HelperError(
        f"{name} is not set. Put it in the toolbox's .env, see that the repl pack's"
        " `env` in the settings names it, then `close` this session."
    )


def send(
    method: str,
    url: str,
    *,
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    data: bytes | None = None,
    json_body: object = None,
    timeout: float = 60,
) -> bytes:
    """The body of a successful reply. Anything else is a `HelperError`."""
    host = urlsplit(url).netloc
    request = Request(_redirected(url), data, dict(headers or {}), method=method)
    request.add_header("User-Agent", "toolmend")
    if json_body is not None:
        request.data = json.dumps(json_body).encode()
        request.add_header("Content-Type", "application/json")
    if token:
        # An ordinary header would follow a redirect to any host.
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    body = bytearray()
    try:
        with urlopen(request, timeout=timeout) as reply:
            while len(body) <= MAX_REPLY_BYTES and (chunk := reply.read(1 << 16)):
                body += chunk
            missing = reply.length
    except HTTPError as error:
        with error:
            raise _refusal(host, error) from None
    except (OSError, HTTPException) as error:
        raise HelperError(f"Cannot reach {host}: {error}. Try again later.") from None
    if len(body) > MAX_REPLY_BYTES:
        raise HelperError(f"{host} sent more than {MAX_REPLY_BYTES >> 20} MB.")
    if missing:
        raise HelperError(f"The reply from {host} was cut short. Try again.")
    return bytes(body)


@contextlib.contextmanager
def reading(body: bytes) -> Iterator[Any]:
    """Parses a JSON reply. Failing to find a field in it becomes a `HelperError`."""
    try:
        yield json.loads(body)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise HelperError(
            f"The service's reply has an unexpected shape ({error!r}), which is worth"
            f" reporting with the `feedback` tool: {_excerpt(body)}"
        ) from None


def _redirected(url: str) -> str:
    """Applies the pack's `options.endpoints`, as the Rust HTTP helper does."""
    options = json.loads(os.environ.get("TOOLMEND_OPTIONS") or "{}")
    endpoints: dict[str, str] = options.get("endpoints", {})
    parts = urlsplit(url)
    endpoint = endpoints.get(parts.netloc) or endpoints.get("*")
    if not endpoint:
        return url
    return endpoint.rstrip("/") + parts._replace(scheme="", netloc="").geturl()


def _refusal(host: str, error: HTTPError) -> HelperError:
    message = f"{host} answered {error.code}: {_reason(error.read(1 << 16))}"
    if wait := error.headers.get("Retry-After"):
        message += f" (retry after {wait}{' s' if wait.isdigit() else ''})"
    return HelperError(message, error.code)


def _reason(body: bytes) -> str:
    try:
        reply = json.loads(body)
        errors = reply.get("errors") or [reply["error"]]
        return "; ".join(
            e.get("detail") or e.get("title") or e["message"] for e in errors
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        return _excerpt(body)


def _excerpt(body: bytes) -> str:
    return " ".join(body[:EXCERPT_BYTES].decode(errors="replace").split())
