"""Applies the environment variables of a session or a cell to a process that is already running."""

import os
import tempfile
import time
from collections.abc import Mapping

from . import threadpools

_Change = tuple[str | None, str | None]  # What the session was given, and what a cell made of it.

_given: dict[str, str] = {}  # The environment as it would be if no cell had run.
_services: set[str] = set()  # Those of its names that stand for services.


def install() -> None:
    _given.clear()
    _given.update(os.environ)


def configure(env: dict[str, str], cpus: int) -> None:
    """Adds the session's variables, and sizes thread pools for `cpus` where they do not."""
    # Those of its services are all given each time, so one that is missing has been withdrawn.
    for name in _services.difference(env):
        _given.pop(name, None)
        os.environ.pop(name, None)
    _services.clear()
    _services.update(name for name in env if name.startswith("WARMCELL_SERVICE_"))
    update(env)
    _given.update(env)
    _given.update(threadpools.resize(cpus, env))


def changes() -> dict[str, _Change]:
    now = os.environ.copy()
    pairs = {name: (_given.get(name), now.get(name)) for name in _given.keys() | now.keys()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def apply_changes(saved: Mapping[str, _Change]) -> None:
    """Where this session was given another value than the one that was saved, that wins."""
    update({name: value for name, (given, value) in saved.items() if _given.get(name) == given})


def update(env: Mapping[str, str | None]) -> dict[str, str | None]:
    """Sets variables, or removes those that are None. Returns the update that undoes this one."""
    previous = {}
    for name, value in env.items():
        previous[name] = os.environ.get(name)
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

        # These are otherwise read only once.
        if name == "TZ":
            time.tzset()
        elif name in ("TMPDIR", "TEMP", "TMP"):
            tempfile.tempdir = None
    return previous
