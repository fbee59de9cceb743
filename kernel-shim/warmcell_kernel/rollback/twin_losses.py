"""Decides which objects a twin has lost, and disarms them: using one raises, dropping it is safe.

Descriptors that could not come back already raise, so objects over them need only be found.
"""

import _thread
import concurrent.futures
import contextlib
import functools
import gc
import io
import mmap
import os
import queue
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import _warmcell

from .. import kinds, tombstone
from . import twin_census, twin_duckdb, twin_files, twin_repairs, twin_sqlite, twin_threads
from .twin_census import fields

_LOKY = "joblib.externals.loky"
_SHARED_MEMORY = (b" /dev/zero", b" /dev/shm/", b" /run/shm/", b" /memfd:", b" /SYSV")
_DUCKDB = "duckdb.DuckDBPyConnection"

_never_dropped: list[object] = []


class Losses:
    def __init__(self) -> None:
        self.descriptors = frozenset(_warmcell.dead_descriptors())
        self.threads = {id(thread) for thread in twin_threads.others}
        self.fragile = twin_threads.outlook is not twin_threads.Outlook.SOUND
        self.dead: dict[int, object] = {}  # By id.
        self.census = twin_census.take([*_RULES, _DUCKDB])

        on_files, sound = twin_duckdb.recover(self.census[_DUCKDB], self.descriptors)
        self.dead.update((id(connection), connection) for connection in on_files)
        _never_dropped.extend(on_files)
        self.fragile |= not sound
        for path, is_lost in _RULES.items():
            for value in self.census[path]:
                # An object whose __init__ failed can lack anything.
                with contextlib.suppress(AttributeError, LookupError, ValueError):
                    if is_lost(self, value):
                        self.dead[id(value)] = value

    @functools.cached_property
    def had_workers(self) -> bool:
        """Whether any thread was lost that may have been using the session's objects."""
        housekeepers = ("tqdm.TMonitor", "joblib._ExecutorManagerThread")
        return any(
            kinds.name(thread) not in housekeepers
            and fields(thread)["_name"] != "QueueFeederThread"
            for thread in twin_threads.others
        )

    @functools.cached_property
    def shared_memory(self) -> list[range]:
        with open("/proc/self/maps", "rb") as maps:
            return [
                range(*(int(end, 16) for end in line.split()[0].split(b"-")))
                for line in maps
                if b" rw-s " in line and any(name in line for name in _SHARED_MEMORY)
            ]


def _convert(value: object) -> bool:
    tombstone.convert(value)
    return True


def _always(_losses: Losses, value: object) -> bool:
    return _convert(value)


# Descriptors


def _socket(losses: Losses, value: socket.socket) -> bool:
    """Stays open, so that a library's pool takes it for a dropped connection and reconnects."""
    return socket.socket.fileno(value) in losses.descriptors


def _pipe_end(losses: Losses, value: object) -> bool:
    return fields(value)["_handle"] in losses.descriptors


def _selector(losses: Losses, value: object) -> bool:
    return fields(value)["_selector"].fileno() in losses.descriptors


def _raw_file(losses: Losses, value: io.FileIO) -> bool:
    if io.FileIO.fileno(value) not in losses.descriptors:
        return False
    io.FileIO.close(value)  # Or a buffer above it would go on accepting writes.
    return True


def _buffered_file(_losses: Losses, value: object) -> bool:
    return twin_files.close_if_unsound(value)


# Databases


def _sqlite_connection(losses: Losses, value: object) -> bool:
    on_file, sound = twin_sqlite.abandon_if_on_file(value)
    losses.fragile |= not sound
    if on_file:
        _never_dropped.append(value)
    return on_file


def _sqlite_cursor(losses: Losses, value: object) -> bool:
    """Dropping one would finish its statement, which may commit."""
    on_file = any(id(part) in losses.dead for part in gc.get_referents(value))
    if on_file:
        _never_dropped.append(value)
    return on_file


# Threads. One that only a library holds is left as after any fork, for it to start another.


def _python_thread(losses: Losses, value: threading.Thread) -> bool:
    if id(value) not in losses.threads:
        return False
    vars(threading)["_dangling"].discard(value)  # The next fork would look at it.
    return True


def _thread_executor(losses: Losses, value: object) -> bool:
    state = fields(value)
    if losses.threads.isdisjoint(map(id, state["_threads"])):
        return False
    state.update(
        _threads=set(), _idle_semaphore=threading.Semaphore(0), _work_queue=queue.SimpleQueue()
    )
    return True


def _future(losses: Losses, value: object) -> bool:
    state = fields(value)
    if not losses.threads or state["_state"] not in ("PENDING", "RUNNING"):
        return False
    state.update(_state="FINISHED", _exception=tombstone.error("future"))
    if awaiting := [call for call in state["_done_callbacks"] if _is_asyncios(call)]:
        failed = concurrent.futures.Future[None]()
        failed.set_exception(state["_exception"])
        for call in awaiting:
            call(failed)
    return True


def _is_asyncios(call: object) -> bool:
    return type(call) is type(_is_asyncios) and call.__module__ == "asyncio.futures"


def _running_loop(_losses: Losses, value: object) -> bool:
    return fields(value)["_thread_id"] is not None and _convert(value)


def _condition(_losses: Losses, value: object) -> bool:
    fields(value)["_waiters"].clear()  # They would swallow notifications.
    return False


def _lock(losses: Losses, value: Any) -> bool:
    """Nothing says who holds a plain lock."""
    is_main_threads = value is fields(threading.main_thread()).get("_tstate_lock")
    if is_main_threads or not value.locked() or not losses.had_workers:
        return False
    value.release()
    return True


def _reentrant_lock(_losses: Losses, value: Any) -> bool:
    plain: Any = _thread.RLock
    if plain.acquire(value, False):
        plain.release(value)
        return False
    plain._at_fork_reinit(value)
    return True


# Processes, and what is shared with them


def _popen(_losses: Losses, value: object) -> bool:
    """It is no child of the twin's, and `poll` would take that for success."""
    state = fields(value)
    return state["_child_created"] and state["returncode"] is None and _convert(value)


def _asyncio_process(_losses: Losses, value: object) -> bool:
    return fields(fields(value)["_transport"])["_returncode"] is None and _convert(value)


def _running_pid(process: object) -> int | None:
    child = fields(fields(process).get("_popen"))
    return child.get("pid") if child.get("returncode") is None else None


def _process(_losses: Losses, value: object) -> bool:
    if _running_pid(value):
        return _convert(value)
    if fields(value)["_parent_pid"] is not None:
        fields(value)["_parent_pid"] = os.getpid()
    return False


def _end_pool(pool: object, workers: list[object]) -> bool:
    """Its workers could never get work again, and would hold their memory for good."""
    for pid in filter(None, map(_running_pid, workers)):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    _never_dropped.append(pool)
    return _convert(pool)


def _pool(losses: Losses, value: object) -> bool:
    state = fields(value)
    return id(state["_result_handler"]) in losses.threads and _end_pool(value, state["_pool"])


def _process_executor(_losses: Losses, value: object) -> bool:
    state = fields(value)
    return state["_call_queue"] is not None and _end_pool(value, [*state["_processes"].values()])


def _pool_result(_losses: Losses, value: object) -> bool:
    return fields(value)["_pool"] is not None and _convert(value)


def _manager(_losses: Losses, value: object) -> bool:
    state = fields(value)["_state"]
    return state.value == state.STARTED and _convert(value)


def _mapping(losses: Losses, value: mmap.mmap) -> bool:
    """Keeps the failed cell's writes. It stays mapped, since arrays may point into it."""
    address = np.frombuffer(value, np.uint8).ctypes.data
    return any(address in span for span in losses.shared_memory)


# In the order in which they are applied.
_RULES: dict[str, Callable[[Losses, Any], bool]] = {
    "socket.socket": _socket,
    "multiprocessing.connection.Connection": _pipe_end,
    "selectors.EpollSelector": _selector,
    "io.FileIO": _raw_file,
    "io.TextIOWrapper": _buffered_file,
    "io.BufferedReader": _buffered_file,
    "io.BufferedWriter": _buffered_file,
    "io.BufferedRandom": _buffered_file,
    "sqlite3.Connection": _sqlite_connection,
    "sqlite3.Cursor": _sqlite_cursor,
    "sqlite3.Blob": _sqlite_cursor,
    "threading.Thread": _python_thread,
    "threading.Condition": _condition,
    "_thread.LockType": _lock,
    "_thread.RLock": _reentrant_lock,
    "concurrent.futures.thread.ThreadPoolExecutor": _thread_executor,
    "concurrent.futures._base.Future": _future,
    twin_repairs.LOOP: _running_loop,
    "subprocess.Popen": _popen,
    "asyncio.subprocess.Process": _asyncio_process,
    "multiprocessing.process.BaseProcess": _process,
    "multiprocessing.pool.Pool": _pool,
    "multiprocessing.pool.ApplyResult": _pool_result,
    "multiprocessing.pool.IMapIterator": _pool_result,
    "concurrent.futures.process.ProcessPoolExecutor": _process_executor,
    f"{_LOKY}.process_executor.ProcessPoolExecutor": _process_executor,
    "multiprocessing.managers.BaseManager": _manager,
    "multiprocessing.managers.BaseProxy": _always,
    "multiprocessing.synchronize.SemLock": _always,
    f"{_LOKY}.backend.synchronize.SemLock": _always,
    "mmap.mmap": _mapping,
}
