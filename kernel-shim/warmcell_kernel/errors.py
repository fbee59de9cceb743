"""Describes an exception in plain text, showing only the frames that concern the user."""

import enum
import errno
import linecache
import os
import sys
from traceback import StackSummary, TracebackException

import IPython

from . import pip_advice
from .encoding import to_utf8

Failure = tuple[bytes, bytes, bytes, int]  # Name, message, traceback, cause.


class Cause(enum.IntEnum):
    """Which limit an exception points to. The embedding program knows these numbers."""

    ORDINARY = 0
    MEMORY = 1
    DISK = 2


_DISK_ERRORS = (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)
_IPYTHON_FOLDER = os.path.dirname(IPython.__file__) + "/"
_OWN_FOLDER = f"{__package__}/"  # Compiled into the archive, under a prefix that may be anything.


def describe(error: BaseException) -> Failure:
    """Runs the exception's own code, such as `__str__`, so it may hang or raise."""
    summary = _summarize(error)
    name, message, traceback = type(error).__name__, str(summary), "".join(summary.format())
    if package := _missing_package(error):
        traceback += (
            f"{package!r} is not installed. {pip_advice.how_to_ask([package])}. The package "
            "that holds it may have another name.\n"
        )
    return to_utf8(name), to_utf8(message), to_utf8(traceback), _cause(error)


def describe_briefly(error: BaseException) -> Failure:
    """The last resort, which needs next to no memory or stack."""
    name = to_utf8(type(error).__name__)
    return name, b"", name + b"\n", _cause(error)


def format_traceback(error: BaseException) -> str:
    return "".join(_summarize(error).format())


def _cause(error: BaseException) -> Cause:
    if isinstance(error, MemoryError):
        return Cause.MEMORY
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return Cause.DISK
    return Cause.ORDINARY


def _missing_package(error: BaseException) -> str | None:
    """A library that lacks an optional package raises an ImportError of its own from the first."""
    if isinstance(error, ImportError):
        for link in error, error.__cause__, error.__context__:
            if isinstance(link, ModuleNotFoundError) and link.name:
                is_package = "." not in link.name and link.name not in sys.stdlib_module_names
                return link.name if is_package else None
    return None


def _summarize(error: BaseException) -> TracebackException:
    if isinstance(error, SyntaxError) and not error.text and error.filename and error.lineno:
        # The compiler, unlike the parser, looks for the line on disk only.
        error.text = linecache.getline(error.filename, error.lineno) or None

    summary = TracebackException.from_exception(error, lookup_lines=False, compact=True)
    pending = [summary]
    while pending:
        link = pending.pop()
        link.stack = StackSummary.from_list([f for f in link.stack if not _is_hidden(f.filename)])
        pending += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))
    return summary


def _is_hidden(filename: str) -> bool:
    return filename.startswith(_IPYTHON_FOLDER) or _OWN_FOLDER in filename
