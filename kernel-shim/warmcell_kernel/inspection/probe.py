"""Calls functions that may hang, crash or change things, in a copy of the kernel."""

import contextlib
import json
import os
import select
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from .. import display
from . import stand_in

Job = Callable[[], object]  # Returns what JSON can express.

_MOST_TOUCHED_BYTES = 64 << 20
_MOST_LINE_BYTES = 4 << 20
_WATCH_MS = 5
_MOST_START_S = 3.0  # Under gVisor, starting could use up the first job's time.

_spoiled = False


def spoil() -> None:
    """For a job to say that it runs code which may change things. The next gets a new copy."""
    global _spoiled
    _spoiled = True


def run_one(job: Job, patience_s: float) -> Any:
    (result,) = run([job], patience_s)
    return result


def run(jobs: Sequence[Job], patience_s: float) -> Generator[Any, None, None]:
    """Yields each job's result, or None if it failed. Raises OSError if no copy can be made."""
    done = 0
    while done < len(jobs):
        with _started(jobs[done:]) as (pid, fd):
            lines = _read_lines(pid, fd, patience_s)
            is_over = False
            while not is_over and done < len(jobs):
                result, is_over = json.loads(next(lines, b"[null, true]"))
                done += 1
                yield result


@contextlib.contextmanager
def _started(jobs: Sequence[Job]) -> Iterator[tuple[int, int]]:
    with contextlib.ExitStack() as stack:
        ours, theirs = os.pipe()
        stack.callback(os.close, ours)
        try:
            pid = stand_in.start(lambda: _work(jobs, theirs), theirs)
        finally:
            os.close(theirs)
        stack.callback(stand_in.end, pid)
        yield pid, ours


def _work(jobs: Sequence[Job], fd: int) -> None:
    pid = os.getpid()
    with display.muted(), open(fd, "wb") as pipe:
        os.write(fd, b"\n")  # It has started.
        for job in jobs:
            result = job()
            if os.getpid() != pid:  # The job forked.
                return
            pipe.write(json.dumps([result, _spoiled]).encode() + b"\n")
            pipe.flush()
            if _spoiled:
                return


def _read_lines(pid: int, fd: int, patience_s: float) -> Iterator[bytes]:
    """Ends when the process does, or takes too much time or memory."""
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    pending = b""
    deadline = time.monotonic() + _MOST_START_S
    while len(pending) < _MOST_LINE_BYTES:
        if poller.poll(_WATCH_MS):
            if not (chunk := os.read(fd, 1 << 16)):
                return
            *lines, pending = (pending + chunk).split(b"\n")
            yield from filter(None, lines)
            if lines:
                deadline = time.monotonic() + patience_s
        elif time.monotonic() > deadline or stand_in.touched_bytes(pid) > _MOST_TOUCHED_BYTES:
            return
