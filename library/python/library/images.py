"""Images from OpenRouter."""

from __future__ import annotations

import base64
import mimetypes
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from ._service import reading, send, setting

API = "https://openrouter.ai/api/v1/images"
DEFAULT_MODEL = "google/gemini-3.1-flash-image"
SUFFIXES = {
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/webp": ".webp",
    "image/svg+xml": ".svg",
}


def generate_image(
    prompt: str,
    path: str | Path | None = None,
    model: str | None = None,
    aspect_ratio: str | None = None,
) -> Path:
    """Draws an image from a description, saves it and returns its path.

    Needs OPENROUTER_API_KEY, and costs money. Without `path` it goes to a new file in
    generated_images/. `model` defaults to OPENROUTER_IMAGE_MODEL, if that is set.
    """
    extras = {"aspect_ratio": aspect_ratio} if aspect_ratio else {}
    return _draw(prompt, path, model, extras)


def edit_image(
    image: str | Path,
    prompt: str,
    path: str | Path | None = None,
    model: str | None = None,
) -> Path:
    """Changes an image (a file or URL) as described, and returns the new one's path.

    The original stays as it is. See `generate_image` for the key, `path` and `model`.
    """
    reference = {"type": "image_url", "image_url": {"url": _as_url(image)}}
    return _draw(prompt, path, model, {"input_references": [reference]})


def generate_icon(
    concept: str,
    style: str = "modern",
    path: str | Path | None = None,
    model: str | None = None,
) -> Path:
    """Draws a square app icon, saves it and returns its path.

    See `generate_image` for the key, `path` and `model`.
    """
    if not concept.strip():
        raise ValueError("Give a concept for the icon, such as 'a paper plane'.")
    prompt = (
        f"{concept}, as an app icon in a {style} style. One bold, centred motif that"
        " reads at small sizes, on an opaque background that fills the square."
        " No text, border or rounded corners."
    )
    return _draw(prompt, path, model, {"aspect_ratio": "1:1"})


def _draw(
    prompt: str,
    path: str | Path | None,
    model: str | None,
    extras: Mapping[str, object],
) -> Path:
    if not prompt.strip():
        raise ValueError("Give a prompt that describes the image.")
    token = setting("OPENROUTER_API_KEY", "OPENROUTER_KEY")
    folder = Path(path).parent if path else Path("generated_images")
    # Before the request, so that nobody pays for an image that has nowhere to go.
    folder.mkdir(parents=True, exist_ok=True)
    model = model or os.environ.get("OPENROUTER_IMAGE_MODEL") or DEFAULT_MODEL
    order = {"model": model, "prompt": prompt, **extras}
    if path and (wanted := _media_type(path)) in SUFFIXES:
        order["output_format"] = wanted.removeprefix("image/").removesuffix("+xml")
    with reading(send("POST", API, token=token, json_body=order, timeout=300)) as reply:
        image = reply["data"][0]
        content = base64.b64decode(image["b64_json"], validate=True)
        suffix = SUFFIXES.get(image.get("media_type"), ".png")
    target = Path(path) if path else folder / f"{_new_name(prompt)}{suffix}"
    target.write_bytes(content)
    return target


def _new_name(prompt: str) -> str:
    words = re.findall(r"[a-z0-9]{1,20}", prompt.lower())[:5]
    return "-".join([*words, secrets.token_hex(3)])


def _media_type(path: str | Path) -> str:
    # Older versions of `mimetypes` do not know WebP.
    known = {suffix: kind for kind, suffix in SUFFIXES.items()}
    return known.get(Path(path).suffix.lower()) or mimetypes.guess_type(path)[0] or ""


def _as_url(image: str | Path) -> str:
    if str(image).startswith(("https://", "http://", "data:")):
        return str(image)
    media_type = _media_type(image)
    if not media_type.startswith("image/"):
        raise ValueError(f"{image} is not named as an image. Give a PNG, JPEG or WebP.")
    content = base64.b64encode(Path(image).read_bytes()).decode()
    return f"data:{media_type};base64,{content}"
