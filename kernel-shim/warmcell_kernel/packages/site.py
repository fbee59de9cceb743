"""Lets a kernel import the session's own packages, whose folder the server may swap at any time."""

import os
import site
import sys
from pathlib import Path

from .. import imports
from . import distributions

_seen: tuple[int, int] | None = None
_versions: dict[str, str] = {}
_modules: dict[str, set[str]] = {}  # The files that each package had when it was last seen.
_path_files: set[str] = set()


def refresh() -> None:
    """Before each cell. A session that has installed nothing pays one system call."""
    global _seen
    if not os.access(imports.SESSION_PACKAGES, os.F_OK):
        return
    imports.add_session_packages()
    status = os.stat(imports.SESSION_PACKAGES)
    if _seen != (status.st_ino, status.st_ctime_ns):
        _seen = status.st_ino, status.st_ctime_ns
        _warn_of_replacements()
        _read_path_files()


def _warn_of_replacements() -> None:
    own = distributions.find(Path(imports.SESSION_PACKAGES))
    template = distributions.find(Path(imports.TEMPLATE_PACKAGES))
    loaded = imports.loaded_files()
    for name, now in (template | own).items():
        if (name not in own and name not in _versions) or _versions.get(name) == now.version:
            continue
        before = _modules.get(name) or (template[name].paths() if name in template else set())
        if not loaded.isdisjoint(before):
            sys.stderr.write(
                f"warmcell: {name} {now.version} has been installed, but this kernel has imported "
                "another version. Restart the kernel to use it.\n"
            )
        _versions[name] = now.version
        _modules[name] = now.paths()


def _read_path_files() -> None:
    for name in sorted(os.listdir(imports.SESSION_PACKAGES)):
        if name.endswith(".pth") and name not in _path_files:
            _path_files.add(name)
            site.addpackage(imports.SESSION_PACKAGES, name, None)
