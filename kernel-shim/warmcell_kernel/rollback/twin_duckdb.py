"""Gives a twin's DuckDB databases their threads back, and closes those that are in files."""

import contextlib
import ctypes
import os
import sys
from typing import Any

from . import twin_threads

_TRACKED_BY_COLLECTOR = 1 << 14  # Py_TPFLAGS_HAVE_GC
_FEWEST_THREADS = {"threads": 1, "async_threads": 0}
_POOLS = "FROM duckdb_settings() SELECT name, value::INT WHERE name IN ('threads', 'async_threads')"
_FILES = "FROM duckdb_databases() SELECT path WHERE path IS NOT NULL"
_SPILLS = "FROM duckdb_temporary_files() SELECT path"


def recover(connections: list[Any], dead_fds: frozenset[int]) -> tuple[list[Any], bool]:
    """Returns the connections that are lost, and whether DuckDB can be used again."""
    if (duckdb := sys.modules.get("duckdb")) is None:
        return [], True
    can_find_all = duckdb.DuckDBPyConnection.__flags__ & _TRACKED_BY_COLLECTOR
    if not can_find_all or twin_threads.outlook is twin_threads.Outlook.UNSAFE:
        return [], False
    if connections:
        _make_lost_threads_joinable()

    # Through cursors, since a statement on the connection itself would end its pending result.
    cursors = []
    for connection in connections:
        with contextlib.suppress(duckdb.ConnectionException):  # It is closed.
            cursors.append((connection, connection.cursor()))

    lost, files, stopped, sound = [], set(), [], True
    for connection, cursor in cursors:
        try:
            stopped.append((connection, cursor, _stop_threads(cursor)))
            paths = cursor.execute(_FILES).fetchall()
            files.update(paths)
            if paths or cursor.execute(_SPILLS).fetchall():
                lost.append(connection)
                cursor.execute("PRAGMA disable_checkpoint_on_shutdown")
        except duckdb.Error:
            lost.append(connection)
            sound = False

    for connection, cursor, pools in stopped:
        if connection not in lost:
            _set(cursor, pools)
    if sound:
        for connection in lost:
            connection.close()
    for _connection, cursor in cursors:
        cursor.close()

    # If anything still holds a database, DuckDB would hand it to the next who asks for its file.
    closed = sum(not os.path.lexists(f"/proc/self/fd/{fd}") for fd in dead_fds)
    return lost, sound and closed >= len(files)


def _stop_threads(cursor: Any) -> dict[str, int]:
    """Returns the settings that it changed. A database's other connections find none to change."""
    sizes = cursor.execute(_POOLS).fetchall()
    pools = {name: size for name, size in sizes if size > _FEWEST_THREADS[name]}
    _set(cursor, {name: _FEWEST_THREADS[name] for name in pools})
    return pools


def _set(cursor: Any, settings: dict[str, int]) -> None:
    for name, value in settings.items():
        cursor.execute(f"SET {name} = {value}")


def _make_lost_threads_joinable() -> None:
    """DuckDB joins its threads when it resizes or closes, and would hang or crash.

    A thread's handle is a place in its stack, and glibc has put those stacks up for reuse. So each
    goes to a thread that ends at once. The first that needs a new stack shows that none is left.
    """
    libc = ctypes.CDLL(None)
    handle = ctypes.c_ulong()
    size = _mapped_pages()
    while libc.pthread_create(ctypes.byref(handle), None, libc.getpid, None) == 0:
        if _mapped_pages() > size:
            libc.pthread_join(handle, None)
            return


def _mapped_pages() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        return int(statm.read(32).split()[0])
