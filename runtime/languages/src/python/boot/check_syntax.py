"""Compiles the named file, or the modules of the named package, and runs none of them."""

import sys
import traceback
from pathlib import Path


def modules(path: Path) -> list[Path]:
    """Folders without `__init__.py` may hold templates, so only the top one is looked into."""
    if path.is_file():
        return sorted(path.parent.glob("*.py"))
    below = [found.parent for found in path.glob("*/__init__.py")]
    return sorted(path.glob("*.py")) + [
        module for folder in below for module in modules(folder)
    ]


for module in [module for name in sys.argv[1:] for module in modules(Path(name))]:
    try:
        compile(module.read_bytes(), module, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        sys.exit("".join(traceback.format_exception_only(error)))
