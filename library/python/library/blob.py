"""Files in a Vercel Blob store."""

from __future__ import annotations

import mimetypes
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode, urlsplit

from ._service import HelperError, reading, send, setting

API = "https://vercel.com/api/blob"
MAX_PATHNAME = 950
PAGE_SIZE = 1000

Access = Literal["private", "public"]


def blob_list(prefix: str = "", limit: int | None = None) -> list[dict[str, Any]]:
    """Lists the blobs whose pathname starts with `prefix`.

    Each has `pathname`, `url`, `size` and `uploadedAt`. Needs BLOB_READ_WRITE_TOKEN.
    """
    blobs: list[dict[str, Any]] = []
    query = {"prefix": prefix, "limit": min(limit or PAGE_SIZE, PAGE_SIZE)}
    while limit is None or len(blobs) < limit:
        with reading(_call("GET", f"?{urlencode(query)}")) as page:
            blobs += page["blobs"]
            if not page["hasMore"]:
                break
            query["cursor"] = page["cursor"]
    return blobs[:limit]


def blob_put(
    pathname: str,
    content: bytes | str | Path,
    access: Access = "private",
    overwrite: bool = False,
    content_type: str | None = None,
) -> dict[str, Any]:
    """Stores bytes, text or the file at a `Path`, and returns the blob's `url` and more.

    `access` must be that of the store; anyone with its URL can read a public blob.
    Needs BLOB_READ_WRITE_TOKEN.
    """
    if not 0 < len(pathname) <= MAX_PATHNAME:
        raise ValueError(f"Give a pathname of 1 to {MAX_PATHNAME} characters.")
    content_type = content_type or mimetypes.guess_type(pathname)[0]
    headers = {
        "Content-Type": "application/octet-stream",
        "x-content-type": content_type or "application/octet-stream",
        "x-vercel-blob-access": _checked(access),
        "x-allow-overwrite": "1" if overwrite else "0",
    }
    if isinstance(content, Path):
        content = content.read_bytes()
    elif isinstance(content, str):
        content = content.encode()
    target = f"/?{urlencode({'pathname': pathname})}"
    with reading(_call("PUT", target, headers, data=content)) as blob:
        return {**blob, "url": blob["url"]}


def blob_get(blob: str, access: Access = "private") -> bytes:
    """Gives the content of a blob, by its pathname or URL.

    With a pathname, `access` must be that of the store. Needs BLOB_READ_WRITE_TOKEN.
    """
    token, store = _credentials()
    if "://" not in blob:
        blob = f"https://{_host(store, _checked(access))}/{quote(blob.lstrip('/'))}"
    url = urlsplit(blob)
    own_hosts = _host(store, "private"), _host(store, "public")
    if url.scheme != "https" or url.netloc.lower() not in own_hosts:
        raise ValueError(f"{blob} is not in this token's store. Give a pathname.")
    return send("GET", blob, token=token)


def blob_delete(*blobs: str) -> None:
    """Deletes blobs for good, by pathname or URL. Needs BLOB_READ_WRITE_TOKEN."""
    if not blobs:
        raise ValueError("Name the blobs to delete.")
    _call("POST", "/delete", json_body={"urls": blobs})


def _call(
    method: str, target: str, headers: dict[str, str] | None = None, **body: Any
) -> bytes:
    token, store = _credentials()
    headers = {
        "x-api-version": "13",
        "x-vercel-blob-store-id": store,
        **(headers or {}),
    }
    return send(method, API + target, token=token, headers=headers, **body)


def _credentials() -> tuple[str, str]:
    """The token, and the id of the store that it opens."""
    token = setting("BLOB_READ_WRITE_TOKEN")
    parts = token.split("_")
    if len(parts) < 5 or not parts[3].isalnum():
        shape = "vercel_blob_rw_STORE_SECRET"
        raise HelperError(f"BLOB_READ_WRITE_TOKEN should look like {shape}.")
    return token, parts[3]


def _host(store: str, access: str) -> str:
    return f"{store.lower()}.{access}.blob.vercel-storage.com"


def _checked(access: str) -> str:
    if access not in ("private", "public"):
        raise ValueError("Give `access` as 'private' or 'public'.")
    return access
