"""Keeps the text of cells where tracebacks, warnings and `inspect` look for it."""

import inspect
import linecache
import re
from typing import Any

_cells: list[str] = []  # File names, oldest first.
_getfile = inspect.getfile


def install() -> None:
    inspect.getfile = _getfile_or_cell


def new_name(count: int) -> str:
    """A file name for cell `count`. Magics such as %%capture run cells within a cell."""
    name = f"<cell {count}>"
    if name in linecache.cache:
        name = f"<cell {count}.{len(_cells)}>"
    _cells.append(name)
    return name


def remember(name: str, source: str) -> None:
    # str.splitlines would also split at form feeds and U+2028, which the compiler does not.
    *ended, last = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line + "\n" for line in ([*ended, last] if last else ended)]
    linecache.cache[name] = (len(source), None, lines, name)


def texts() -> dict[str, str]:
    return {name: "".join(linecache.getlines(name)) for name in _cells}


def adopt(saved: dict[str, str]) -> None:
    """Takes on the cells that an earlier kernel ran."""
    for name, source in saved.items():
        _cells.append(name)
        remember(name, source)


def forget_all() -> None:
    while _cells:
        linecache.cache.pop(_cells.pop(), None)


def _getfile_or_cell(object: Any) -> str:
    """A class records only its module, and the module that cells run in has no file."""
    if isinstance(object, type) and object.__module__ == "__main__":
        definition = re.compile(rf"\s*class\s+{re.escape(object.__name__)}\b")
        for name in reversed(_cells):
            if any(map(definition.match, linecache.getlines(name))):
                return name
    return _getfile(object)
