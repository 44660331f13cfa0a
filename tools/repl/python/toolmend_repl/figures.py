"""The pictures that a cell shows. No library is imported for that unless the cell did so."""

from __future__ import annotations

import base64
import io
import sys
from typing import Any

# Some hosts refuse an image over 2,000 pixels a side.
MAX_PIXELS = 1600
MAX_IMAGES = 8

_shown: list[bytes] = []


def show_open_figures() -> None:
    """Draws and closes pyplot's figures."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    try:
        for number in pyplot.get_fignums():
            _show_figure(pyplot.figure(number))
    finally:
        pyplot.close("all")


def show_if_picture(value: Any) -> None:
    """Shows a cell's value if it is a matplotlib figure or a Pillow image."""
    if _is_instance(value, "matplotlib.figure", "Figure"):
        _show_figure(value)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(value)
    elif _is_instance(value, "PIL.Image", "Image"):
        image, png = value.convert("RGBA"), io.BytesIO()
        image.thumbnail((MAX_PIXELS, MAX_PIXELS))
        image.save(png, format="png")
        _shown.append(png.getvalue())


def take() -> tuple[list[str], int]:
    """The first images shown, as PNG in base64, and how many more there were."""
    images = [base64.b64encode(png).decode() for png in _shown[:MAX_IMAGES]]
    left_out = len(_shown) - len(images)
    _shown.clear()
    return images, left_out


def _show_figure(figure: Any) -> None:
    png = io.BytesIO()
    dpi = min(figure.dpi, MAX_PIXELS / max(figure.get_size_inches()))
    figure.savefig(png, format="png", dpi=dpi, bbox_inches="tight")
    _shown.append(png.getvalue())


def _is_instance(value: object, module: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))
