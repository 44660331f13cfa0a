"""A matplotlib backend whose `show` adds the figures to the cell's answer."""

import importlib

FigureCanvas = importlib.import_module(
    "matplotlib.backends.backend_agg"
).FigureCanvasAgg


def show(*_arguments: object, **_options: object) -> None:
    # Looked up each time: matplotlib holds on to this module across a swap.
    importlib.import_module("toolmend_repl.figures").show_open_figures()
