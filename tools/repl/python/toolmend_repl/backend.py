"""A matplotlib backend whose `show` adds the figures to the cell's answer."""

import importlib

from .figures import show_open_figures

FigureCanvas = importlib.import_module(
    "matplotlib.backends.backend_agg"
).FigureCanvasAgg


def show(*_arguments: object, **_options: object) -> None:
    show_open_figures()
