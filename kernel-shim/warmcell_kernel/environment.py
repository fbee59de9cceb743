"""Applies the environment variables of a session or a cell to a process that is already running."""

import os
import tempfile
import time
from collections.abc import Mapping

from . import threadpools


def configure(env: dict[str, str], cpus: int) -> None:
    """Adds the session's variables, and sizes thread pools for `cpus` where they do not."""
    update(env)
    threadpools.resize(cpus, env)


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
