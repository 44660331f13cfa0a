"""Marks a pack's defects, and keeps its prints off the wire."""


def install(own_root: str, pack_folder: str) -> None:
    """Runs before any of the pack's code, which lies under `own_root`."""
