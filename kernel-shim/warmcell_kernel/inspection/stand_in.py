"""Starts a copy of the kernel that the session cannot notice, and that cannot reach back into it.

os.fork would run the session's fork hooks, send it SIGCHLD and wake a thread in os.wait. A clone
that has no exit signal does none of that.
"""

import _imp
import contextlib
import ctypes
import functools
import gc
import itertools
import mmap
import os
import resource
import signal
import threading
from collections.abc import Callable

_SYS_CLONE = {"x86_64": 56, "aarch64": 220, "riscv64": 220, "ppc64le": 120, "s390x": 120}
_WAIT_FOR_CLONES = 0x40000000  # __WALL
_RESIDENT, _DATA = 1, 5  # Fields of /proc/PID/statm.
_SPARE_BYTES = 32 << 20  # The copy's memory counts against the session's limit.
_BALLAST_MARGIN_BYTES = 8 << 20
_MOST_BALLAST_BYTES = 512 << 20
_BALLAST_MAPS = 128
_LIFETIME_S = 30  # In case the kernel dies first.

_process = ctypes.PyDLL(None)  # Calls through this keep the GIL.
_process.PyOS_AfterFork_Child.restype = None

_starting: dict[int, Callable[[], None]] = {}  # By thread, since another may fork meanwhile.
_ballast: list[mmap.mmap] = []


def start(work: Callable[[], None], keep_fd: int) -> int:
    """Returns the id of a process that calls `work` and ends. Raises OSError if there is none."""
    was_collecting = gc.isenabled()
    _imp.acquire_lock()  # As os.fork does. The copy expects to find it held.
    try:
        gc.disable()  # In the copy, finalizers would delete the session's temporary files.
        _starting[threading.get_ident()] = functools.partial(_live, work, keep_fd)
        pid = _clone()
    finally:
        _starting.clear()
        _imp.release_lock()
        if was_collecting:
            gc.enable()
    if pid < 0:
        raise OSError("the session is at its limit of processes or memory")
    return pid


def end(pid: int) -> None:
    """Also ends the processes that it started."""
    for kill in os.kill, os.killpg:
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, _WAIT_FOR_CLONES)


def touched_bytes(pid: int) -> int:
    """Counts pages copied on write, which no resource limit does. Reading an object writes it."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b") ")[2].split()[7]) * resource.getpagesize()
    except (OSError, IndexError):
        return 0


def _clone() -> int:
    """Does `clone() or PyOS_AfterFork_Child()` with no bytecode in between.

    There, the copy could hand the GIL to a thread that it does not have.
    """
    arguments = map(ctypes.c_long, (_SYS_CLONE[os.uname().machine], 0, 0, 0, 0, 0))
    in_kernel = filter(None, itertools.starmap(_process.syscall, [tuple(arguments)]))
    in_copy = iter(_process.PyOS_AfterFork_Child, 0)
    pid: int = next(itertools.chain(in_kernel, in_copy))
    return pid


def _take_over() -> None:
    """Never returns in a copy, so the hooks that cells registered after this one do not run."""
    if live := _starting.pop(threading.get_ident(), None):
        live()


os.register_at_fork(after_in_child=_take_over)


def _live(work: Callable[[], None], keep_fd: int) -> None:
    try:
        os.setsid()
        _drop_files(keep_fd)
        with contextlib.suppress(OSError):
            _outweigh_kernel()
        _limit_memory()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LIFETIME_S)
        work()
    finally:
        os._exit(0)


def _drop_files(keep_fd: int) -> None:
    """Output, connections and the positions of open files are all shared with the kernel."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd not in (null, keep_fd):
            os.dup2(null, fd)


def _outweigh_kernel() -> None:
    """When memory runs out, Linux kills the process that has the most pages mapped.

    That would be the kernel, whose pages of libraries a copy does not inherit. One small file,
    mapped many times over, makes up the difference at next to no cost.
    """
    gap = _memory_bytes(os.getppid(), _RESIDENT) - _memory_bytes(os.getpid(), _RESIDENT)
    size = min(max(gap, 0) + _BALLAST_MARGIN_BYTES, _MOST_BALLAST_BYTES) // _BALLAST_MAPS
    fd = os.memfd_create("ballast")
    os.write(fd, bytes(size))
    for _ in range(_BALLAST_MAPS):
        _ballast.append(mmap.mmap(fd, size, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ))


def _limit_memory() -> None:
    limit = _memory_bytes(os.getpid(), _DATA) + _SPARE_BYTES
    with contextlib.suppress(ValueError):  # A cell has set a lower one.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _memory_bytes(pid: int, field: int) -> int:
    with open(f"/proc/{pid}/statm", "rb") as statm:
        return int(statm.read().split()[field]) * resource.getpagesize()
