"""Closes the buffered files that a twin cannot trust. The rest carry on from where they were."""

import ctypes
import fcntl
import io
import os
from typing import Any

from .. import kinds

_BUFFERS = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
# Their C structure ends: owner of the lock, buffer size, buffer mask, dictionary, weak references.
_OWNER_OFFSET = io.BufferedWriter.__dictoffset__ - 3 * ctypes.sizeof(ctypes.c_void_p)


def close_if_unsound(file: Any) -> bool:
    buffer = file.buffer if kinds.is_exactly(file, io.TextIOWrapper) else file
    if not kinds.is_exactly(buffer, *_BUFFERS) or not kinds.is_exactly(buffer.raw, io.FileIO):
        return False
    if buffer.raw.closed or not (_was_in_use(buffer) or _would_write_twice(file)):
        return False
    buffer.raw.close()  # From beneath, so that nothing is flushed.
    return True


def _was_in_use(buffer: object) -> bool:
    """By a thread that is gone, whose lock nothing can test without waiting for it."""
    return ctypes.c_ulong.from_address(id(buffer) + _OWNER_OFFSET).value != 0


def _would_write_twice(file: Any) -> bool:
    """Whether it holds bytes for the end of a file, which the failed cell may have put there."""
    fd = file.fileno()
    try:
        if not fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND:
            return False
        offset = os.lseek(fd, 0, os.SEEK_CUR)
        return os.fstat(fd).st_size > offset and _flushes_anything(file, fd, offset)
    except OSError:
        return False


def _flushes_anything(file: Any, fd: int, offset: int) -> bool:
    inheritable = os.get_inheritable(fd)
    with io.FileIO(os.dup(fd)) as real, io.FileIO(os.memfd_create("flush")) as sink:
        sink.seek(offset)
        os.dup2(sink.fileno(), fd)
        try:
            file.flush()
        finally:
            os.dup2(real.fileno(), fd, inheritable)
        real.seek(sink.tell())  # Flushing also takes back what was read ahead.
        return os.fstat(sink.fileno()).st_size > 0
