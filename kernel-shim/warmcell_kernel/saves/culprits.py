"""Remembers, across the deaths of kernels, which variable each was handling when it died.

The file has a line for each variable that was taken up. So its last line names a culprit, and
those of earlier deaths are kept in the first.
"""

import contextlib
import json
import os
import signal
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

_HUNT_FROM_ATTEMPT = 2


class Journal:
    """Does without the file if that cannot be written."""

    def __init__(self, path: str, known: list[str]) -> None:
        self.culprits = set(known)
        self._fd = -1
        with contextlib.suppress(OSError):
            self._fd = create(path)
            os.write(self._fd, json.dumps(known).encode())

    def take_up(self, label: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._fd, b"\n" + json.dumps(label).encode())

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)


def run(work: Callable[[Journal], _T], path: str, attempt: int) -> _T:
    """Calls `work`, which is to leave the journal's culprits alone."""
    try:
        known = _read(path) if attempt else []
        if attempt >= _HUNT_FROM_ATTEMPT:
            known = _hunt(work, path, known)
        with contextlib.closing(Journal(path, known)) as journal:
            return work(journal)
    finally:
        remove(path)


def _read(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            first, *taken_up = file.read().splitlines()
        return sorted({*json.loads(first), *map(json.loads, taken_up[-1:])})
    except (OSError, ValueError):
        return []


def _hunt(work: Callable[[Journal], object], path: str, known: list[str]) -> list[str]:
    """There may be more culprits than attempts, so the rest are found at the cost of forks."""
    while _dies(work, path, known) and len(found := _read(path)) > len(known):
        known = found
    return known


def _dies(work: Callable[[Journal], object], path: str, known: list[str]) -> bool:
    try:
        pid = os.fork()
    except OSError:
        return False
    if pid == 0:
        try:
            work(Journal(path, known))
        finally:
            remove(path)
            os._exit(0)
    try:
        with contextlib.suppress(ChildProcessError):  # A cell has chosen to ignore SIGCHLD.
            os.waitpid(pid, 0)
    except KeyboardInterrupt:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        raise
    return os.path.exists(path)


def create(path: str) -> int:
    """Opens a new regular file in place of whatever a cell has left there."""
    remove(path)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except IsADirectoryError:
        with contextlib.suppress(OSError):
            _remove_folder(path)
    except OSError:
        pass


def _remove_folder(path: str) -> None:
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove(os.path.join(path, name))
    os.rmdir(path)
