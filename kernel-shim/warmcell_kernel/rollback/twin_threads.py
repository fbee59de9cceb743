"""Catches the kernel's other threads at rest before the twin's fork, and notes what they were.

Pools that can be stopped are. Of the remaining native threads, only those of a few libraries are
known to be dispensable, and any other makes the twin fragile.
"""

import collections
import contextlib
import ctypes
import operator
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from enum import IntEnum

import _warmcell

from .. import threadpools


class Outlook(IntEnum):
    SOUND = 0
    FRAGILE = 1  # A pool will be missing.
    UNSAFE = 2  # Also, libraries' fork handlers must not run.


_TASKS = "/proc/self/task"
_LINKS_WHEN_ALONE = 3
_PATIENCE_S = 0.1
_NAP_US = 200
_STACK_BYTES = 4096

_BY_NAME = {
    "jemalloc_bg_thd": Outlook.SOUND,
    "polars-ooc-": Outlook.SOUND,  # Started by the import. It only deletes files.
    "polars-": Outlook.FRAGILE,
    "async-executor": Outlook.FRAGILE,
    "tokio-": Outlook.FRAGILE,
}
# Their threads have no names. Arrow restarts its own, and twin_duckdb.py restarts DuckDB's.
_DISPENSABLE_LIBRARIES = (b"/libarrow", b"/_duckdb.")

_libc = ctypes.PyDLL(None)  # Calls through this keep the GIL.

# As of the fork.
others: list[threading.Thread] = []
outlook = Outlook.SOUND

_inherited = Outlook.SOUND  # A twin that has woken passes its own troubles on to the next.
_own_libraries = 0  # Loaded for the shell and the data stack.

# By thread id.
_natives: dict[int, Outlook] = {}
_asleep_at_ns: dict[int, int] = {}
_restless: set[int] = set()


def install() -> None:
    global _own_libraries
    _own_libraries = _warmcell.count_libraries()


def prepare() -> bool:
    """Returns whether to run fork handlers. The caller must keep the GIL until the fork."""
    global outlook
    outlook = Outlook.UNSAFE
    is_alone = os.stat(_TASKS).st_nlink == _LINKS_WHEN_ALONE
    own = Outlook.SOUND if is_alone else _survey()
    outlook = own if own > _inherited else _inherited  # Calling `max` would offer the GIL.

    # Those of the data stack only see to its threads, and would have seventy pages copied.
    if is_alone and _warmcell.count_libraries() == _own_libraries:
        return False
    return outlook is not Outlook.UNSAFE


def start_afresh(fragile: bool) -> None:
    """In a twin, once it has dealt with the threads that it lacks."""
    global _inherited
    _inherited = max(outlook, Outlook.FRAGILE if fragile else Outlook.SOUND)
    for notes in others, _natives, _asleep_at_ns, _restless:
        notes.clear()


def _survey() -> Outlook:
    global _natives
    in_python = sys._current_frames().keys() - {threading.get_ident()}
    others[:] = [thread for thread in threading.enumerate() if thread.ident in in_python]
    pythons = {thread.native_id for thread in others if thread.native_id}
    if len(pythons) < len(in_python):
        return Outlook.UNSAFE

    tasks = _other_tasks()
    if strangers := tasks - pythons - _natives.keys():
        if not _once_at_rest(pythons, threadpools.stoppers()) or not _once_at_rest(strangers):
            return Outlook.UNSAFE
        tasks &= _other_tasks()
        _natives = {task: _natives[task] for task in tasks & _natives.keys()}
        _natives.update(_identify(strangers & tasks))

    worst = max((_natives[task] for task in tasks - pythons), default=Outlook.SOUND)
    return worst if worst is Outlook.UNSAFE or _once_at_rest(tasks) else Outlook.UNSAFE


def _other_tasks() -> set[int]:
    return set(map(int, os.listdir(_TASKS))) - {os.getpid()}


def _once_at_rest(tasks: set[int], calls: Iterable[Callable[[], object]] = ()) -> bool:
    """Waits briefly until all of `tasks` sleep, and then makes the `calls`, which are to C.

    From the last look until the return, no other thread can get the GIL: unlike a call, unpacking
    does not offer it.
    """
    global _asleep_at_ns
    deadline = time.monotonic() + _PATIENCE_S
    make_calls = map(collections.deque, [map(operator.call, calls)])
    while True:
        times = _cpu_times_ns(tasks)
        awake = {task for task in times if times[task] != _asleep_at_ns.get(task) and _runs(task)}
        if not awake:
            _asleep_at_ns = times
            _restless.difference_update(tasks)
            times_again = map(time.clock_gettime_ns, [_clock(task) for task in times])
            try:
                (unmoved,) = map(list(times.values()).__eq__, map(list, [times_again]))
            except OSError:  # One has just ended.
                unmoved = False
            if unmoved:
                (_,) = make_calls
                return True
        if awake & _restless or time.monotonic() > deadline:
            _restless.update(awake)  # Not worth waiting for after every cell.
            return False
        _libc.usleep(_NAP_US)


def _clock(task: int) -> int:
    """What pthread_getcpuclockid would give."""
    return ~task << 3 | 6


def _cpu_times_ns(tasks: set[int]) -> dict[int, int]:
    times = {}
    for task in tasks:
        with contextlib.suppress(OSError):
            times[task] = time.clock_gettime_ns(_clock(task))
    return times


def _runs(task: int) -> bool:
    return _read(task, "stat").rpartition(b") ")[2][:1] not in (b"S", b"")


def _read(task: int, name: str) -> bytes:
    """Keeps the GIL, unlike Python's files. Gives nothing if the thread has ended."""
    text = ctypes.create_string_buffer(256)
    fd = _libc.open(f"{_TASKS}/{task}/{name}".encode(), os.O_RDONLY | os.O_CLOEXEC)
    if fd >= 0:
        _libc.read(fd, text, ctypes.c_size_t(len(text)))
        _libc.close(fd)
    return text.value


def _identify(tasks: set[int]) -> dict[int, Outlook]:
    code = _dispensable_code() if tasks else []
    found = {}
    for task in tasks:
        name = _read(task, "comm").decode(errors="replace")
        if prefix := next(filter(name.startswith, _BY_NAME), None):
            found[task] = _BY_NAME[prefix]
        elif any(word in span for word in _stack(task) for span in code):
            found[task] = Outlook.SOUND
        else:
            found[task] = Outlook.UNSAFE
    return found


def _dispensable_code() -> list[range]:
    with open("/proc/self/maps", "rb") as maps:
        return [
            range(*(int(end, 16) for end in line.split()[0].split(b"-")))
            for line in maps
            if b" r-xp " in line and any(name in line for name in _DISPENSABLE_LIBRARIES)
        ]


def _stack(task: int) -> set[int]:
    """The innermost words of a sleeping thread's stack, which say whose code it is in."""
    try:
        _once_at_rest({task})
        pointer = int(_read(task, "syscall").split()[-2], 16)
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            return set(memoryview(os.pread(memory.fileno(), _STACK_BYTES, pointer)).cast("P"))
    except (OSError, IndexError):
        return set()
