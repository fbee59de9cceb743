"""Loads the libraries that must not be left to their own habits. Import this before any of them."""

import importlib
import os

# Each is read during the import, and no cell inherits it.
_SETTINGS = {
    # pandas loads pyarrow, whose allocator would start a thread. The template can have none.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    # Its default allocator would cost each session more memory.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Reading all of a desktop's fonts takes seconds. See fonts.py.
    "MPL_IGNORE_SYSTEM_FONTS": "1",
}


def _load() -> None:
    os.environ.update(_SETTINGS)
    for module in "pandas", "matplotlib.font_manager":
        importlib.import_module(module)
    for name in _SETTINGS:
        del os.environ[name]


_load()
