"""The standard streams, which no cell can break for the next one."""

import functools
import io
import sys
from typing import Literal, TextIO

import _warmcell

from .encoding import REPAIR


class _Output(io.RawIOBase):
    mode = "wb"

    def __init__(self, fd: Literal[1, 2]) -> None:
        self._fd = fd
        self.name = "<stdout>" if fd == 1 else "<stderr>"
        # Not a method, so that printing runs no Python code.
        vars(self)["write"] = functools.partial(_warmcell.write, fd)

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Stays open: log handlers hold on to it, and a discarded wrapper closes what it wraps."""


def _open_output(fd: Literal[1, 2]) -> TextIO:
    stream = io.TextIOWrapper(_Output(fd), "utf-8", REPAIR, newline="\n", write_through=True)
    vars(stream)["mode"] = "w"
    return stream


def _open_input() -> TextIO:
    return open(0, encoding="utf-8", closefd=False)


def _is_usable(name: str) -> bool:
    stream = getattr(sys, name, None)
    try:
        return stream is not None and not getattr(stream, "closed", False)
    except (ValueError, RuntimeError):  # Its buffer was detached, or lost in a rollback.
        return False


def _replace(name: str, stream: TextIO) -> None:
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def install() -> None:
    _replace("stdout", _open_output(1))
    _replace("stderr", _open_output(2))


def recover() -> None:
    """Replaces the streams that no longer work. A redirection that still does is kept."""
    if not _is_usable("stdin"):
        _replace("stdin", _open_input())
    if not _is_usable("stdout"):
        _replace("stdout", _open_output(1))
    if not _is_usable("stderr"):
        _replace("stderr", _open_output(2))


def flush() -> None:
    """Ours hold nothing back, but a cell may have put buffered streams in their place."""
    for name in "stdout", "stderr":
        try:  # noqa: SIM105  # Every cell comes here, and `suppress` is Python code.
            getattr(sys, name).flush()
        except Exception:
            pass


def is_redirected(stream: TextIO) -> bool:
    """Whether text written to `stream` goes elsewhere than a child process's output."""
    return not isinstance(getattr(stream, "buffer", None), _Output)
