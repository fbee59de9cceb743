"""Loads the libraries that must not be left to their own habits. Import this before any of them."""

import gc
import importlib
import os
from pathlib import Path
from typing import Any, BinaryIO

from . import imports

# Each is read during the import, and no cell inherits it.
_SETTINGS = {
    # pandas loads pyarrow, whose allocator would start a thread. The template can have none.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    # Its default allocator would cost each session more memory.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Reading all of a desktop's fonts takes seconds. See fonts.py.
    "MPL_IGNORE_SYSTEM_FONTS": "1",
}


def _list_fonts() -> None:
    """The list needs only the header of a PostScript font's metrics. The rest would take 90 ms."""
    metrics: Any = importlib.import_module("matplotlib._afm")

    def read_header(self: Any, file: BinaryIO) -> None:
        self._header = metrics._parse_header(file)

    cache = Path(importlib.import_module("matplotlib").get_cachedir())
    cached = set(cache.glob("fontlist-*.json"))
    read_all, metrics.AFM.__init__ = metrics.AFM.__init__, read_header
    importlib.import_module("matplotlib.font_manager")
    metrics.AFM.__init__ = read_all

    # A cold kernel shares /tmp with commands, which would take its short list for the whole.
    for path in set(cache.glob("fontlist-*.json")) - cached:
        path.unlink(missing_ok=True)


def _load() -> None:
    gc.disable()  # Until the end of the warm-up. Imports make many objects and little garbage.
    os.environ.update(_SETTINGS)
    importlib.import_module("pandas")
    _list_fonts()
    for name in _SETTINGS:
        del os.environ[name]


def _load_replacements() -> None:
    """The client sees only the last exception, and libraries wrap theirs in vaguer ones."""
    imports.add_session_packages()
    try:
        _load()
    except ImportError as error:
        raise error.__cause__ or error from None


if imports.replaces_preloaded():
    _load_replacements()
else:
    _load()
