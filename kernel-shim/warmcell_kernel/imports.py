"""Lets cells import what the session has just written.

Python caches a listing of each folder that it imports from, and that a folder is missing. The
system's folders are read-only, so their listings stay, shared with the template. All others go
before each cell: importlib.invalidate_caches would drop both kinds and reread our archive.
"""

import sys

_system_folders: set[str] = set()


def install() -> None:
    """Call this once the template has imported all that it will."""
    roots = tuple(filter(None, sys.path))
    _system_folders.update(path for path in sys.path_importer_cache if path.startswith(roots))
    forget_session_folders()
    sys.path.insert(0, "")


def forget_session_folders() -> None:
    finders = sys.path_importer_cache
    if len(finders) != len(_system_folders):
        for path in finders.keys() - _system_folders:
            finders.pop(path, None)
