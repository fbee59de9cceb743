"""Lets cells import what the session has just written, and a fresh kernel what cells imported.

Python caches a listing of each folder that it imports from, and that a folder is missing. The
system's folders are read-only, so their listings stay, shared with the template. All others go
before each cell: importlib.invalidate_caches would drop both kinds and reread our archive.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

SESSION_PACKAGES = "/opt/warmcell/packages/site"
REPLACED_FILE = ".replaced"  # See site_replaced in server/packages/site.h.
TEMPLATE_PACKAGES = sysconfig.get_path("purelib")

_system_folders: set[str] = set()
_system_roots: list[str] = []
_preloaded: set[str] = set()
_locations: dict[str, str] = {}


class _Locator:
    """Finds modules where an earlier kernel did, which may have had another working folder."""

    @staticmethod
    def find_spec(name: str, _path: object, _target: object = None, /) -> ModuleSpec | None:
        if name in _locations and os.path.exists(_locations[name]):
            return importlib.util.spec_from_file_location(name, _locations[name])
        return None


def install() -> None:
    """Call this once the template has imported all that it will."""
    roots = tuple(root for root in sys.path if root not in ("", SESSION_PACKAGES))
    importlib.util.find_spec("-")  # Lists each root, since the warm-up's cells dropped them all.
    _system_folders.update(path for path in sys.path_importer_cache if path.startswith(roots))
    _system_roots.extend(roots)
    _preloaded.update(sys.modules)
    forget_session_folders()
    sys.path.insert(0, "")


def forget_session_folders() -> None:
    finders = sys.path_importer_cache
    if len(finders) != len(_system_folders):
        for path in finders.keys() - _system_folders:
            finders.pop(path, None)


def _file_of(name: str) -> str | None:
    """Runs no code of a module that loads lazily."""
    module = sys.modules.get(name)
    if not issubclass(type(module), ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) else None


def loaded_files() -> set[str]:
    return {file for name in list(sys.modules) if (file := _file_of(name))}


def is_installed(name: str) -> bool:
    """Whether this module has been imported from the system's folders or the session's packages."""
    return (_file_of(name) or "").startswith((*_system_roots, SESSION_PACKAGES))


def replaces_preloaded() -> bool:
    """Whether the session has its own version of a package that the template has loaded."""
    return os.access(f"{SESSION_PACKAGES}/{REPLACED_FILE}", os.F_OK)


def add_session_packages() -> None:
    """After the standard library, and before the template's."""
    if SESSION_PACKAGES not in sys.path:
        place = (
            sys.path.index(TEMPLATE_PACKAGES) if TEMPLATE_PACKAGES in sys.path else len(sys.path)
        )
        sys.path.insert(place, SESSION_PACKAGES)


def is_absent(name: str) -> bool:
    """Whether this is in a package that could be imported, and has not been."""
    package = name.partition(".")[0]
    return package not in sys.modules and importlib.util.find_spec(package) is not None


def set_path(path: list[str]) -> None:
    """The system's folders may have moved since, with the version of Python."""
    has_packages = SESSION_PACKAGES in sys.path
    sys.path[:] = path + [root for root in _system_roots if root not in path]
    if has_packages:
        add_session_packages()


def locations() -> dict[str, str]:
    """The files of the session's own modules and packages."""
    names = (name for name in sys.modules.keys() - _preloaded if "." not in name)
    return {name: file for name in names if not is_installed(name) and (file := _file_of(name))}


def use_locations(saved: Mapping[str, str]) -> None:
    _locations.update(saved)
    sys.meta_path.insert(0, _Locator)


def forget_locations() -> None:
    _locations.clear()
    if _Locator in sys.meta_path:
        sys.meta_path.remove(_Locator)


def submodules(namespace: Mapping[str, object]) -> dict[str, None]:
    """After `import a.b`, the variable is `a`, and importing that does not bring `b` back."""
    values: list[Any] = list(namespace.values())
    packages = tuple(
        f"{value.__name__}." for value in values if issubclass(type(value), ModuleType)
    )
    names = (name for name in list(sys.modules) if name not in _preloaded)
    return dict.fromkeys(name for name in names if name.startswith(packages) and "._" not in name)


def load(names: Iterable[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
