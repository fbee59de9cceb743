"""Answers the server's queries about the session's variables, and changes nothing in doing so."""

import contextlib
import functools
import time
from types import ModuleType
from typing import Any

from ..encoding import to_json
from ..shell import Shell
from . import pages, probe, summaries, tables

_MOST_LISTING_S = 5.0  # Each variable that hangs takes a second, and cells may be waiting.
_ROWS_PATIENCE_S = 2.0


class RefusalError(Exception):
    """Holds the name by which the server chooses a status, and a message."""


def inspect(name: str | None, start: int, limit: int) -> dict[str, object]:
    """A page of the list of variables, or of one variable."""
    return _list(start, limit) if name is None else _get(name, start, limit)


def _namespace() -> dict[str, object]:
    """A copy, since the session's threads keep running."""
    namespace = Shell.instance().user_ns.copy()
    return {name: value for name, value in namespace.items() if type(name) is str}


def _is_listed(name: str, value: object) -> bool:
    hidden = Shell.instance().user_ns_hidden
    is_ipythons = name in hidden and hidden[name] is value
    return not (name.startswith("_") or is_ipythons or issubclass(type(value), ModuleType))


def _list(start: int, limit: int) -> dict[str, object]:
    listed = sorted(variable for variable in _namespace().items() if _is_listed(*variable))
    page = []
    room = pages.MOST_BYTES
    deadline = time.monotonic() + _MOST_LISTING_S
    with contextlib.closing(summaries.summarize(listed[start : start + limit])) as found:
        for summary in found:
            room -= len(to_json(summary)) + 1
            if room < 0:
                break
            page.append(summary)
            if time.monotonic() > deadline:
                break
    end = start + len(page)
    return {"variables": page, "next": str(end) if end < len(listed) else None}


def _get(name: str, start: int, limit: int) -> dict[str, object]:
    namespace = _namespace()
    if name not in namespace:
        raise RefusalError("NameError", f"the session has no variable named {name[:200]!r}")
    value = namespace[name]
    (summary,) = summaries.summarize([(name, value)])
    return summary | _read_rows(value, start, limit) if tables.is_table(value) else summary


def _read_rows(table: object, start: int, limit: int) -> dict[str, Any]:
    """If an object in the table hangs or crashes, the second attempt leaves all such out."""
    reason = "that took too much time or memory, or failed"
    try:
        for trusted_only in False, True:
            job = functools.partial(pages.read, table, start, limit, trusted_only)
            page: dict[str, Any] | None = probe.run_one(job, _ROWS_PATIENCE_S)
            if page is not None:
                return page
    except OSError as error:
        reason = str(error)
    raise RefusalError("RuntimeError", f"the rows could not be read: {reason}; use a cell instead")
