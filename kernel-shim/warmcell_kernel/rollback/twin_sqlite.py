"""Abandons a twin's SQLite connections to files. Those to memory are data, and carry on.

Such a connection believes in locks that died with the kernel. Closing it could roll back,
checkpoint or delete what is by now a later state of the file, so SQLite never sees it again.
"""

import ctypes
import functools
import itertools
import os
import sys
from ctypes import byref, c_char_p, c_void_p

_FCNTL_FILE_POINTER = 7
_FCNTL_VFSNAME = 12
_INODE_RECORD = 2  # Its place among the pointers that begin SQLite's unixFile.


def abandon_if_on_file(connection: object) -> tuple[bool, bool]:
    """Returns whether it did, and whether this process can safely connect to the file again."""
    handle = c_void_p.from_address(id(connection) + object.__basicsize__)  # Its first field.
    if not handle:
        return False, True
    try:
        files = _open_files(handle)
        if not files:
            return False, True
        sound = all([_forget_inode(handle, schema) for schema in files])  # noqa: C419
    except (AttributeError, OSError):
        sound = False
    handle.value = None  # Python now takes it for closed.
    return True, sound


@functools.cache
def _library() -> ctypes.PyDLL:
    library = ctypes.PyDLL(getattr(sys.modules["_sqlite3"], "__file__", None))
    library.sqlite3_db_name.restype = library.sqlite3_db_filename.restype = c_char_p
    library.sqlite3_db_mutex.restype = c_void_p
    return library


def _open_files(handle: c_void_p) -> list[bytes]:
    """The schemas that have a file open: attached ones too, and temporary tables that spilled."""
    sqlite = _library()
    mutex = c_void_p(sqlite.sqlite3_db_mutex(handle))
    if sqlite.sqlite3_mutex_try(mutex) != 0:
        raise OSError("a thread that is gone was using it")
    sqlite.sqlite3_mutex_leave(mutex)

    found = []
    for index in itertools.count():
        if (schema := sqlite.sqlite3_db_name(handle, index)) is None:
            break
        system = c_char_p()
        sqlite.sqlite3_file_control(handle, schema, _FCNTL_VFSNAME, byref(system))
        if system.value and not system.value.startswith(b"memdb"):
            found.append(schema)
        sqlite.sqlite3_free(system)
    return found


def _forget_inode(handle: c_void_p, schema: bytes) -> bool:
    """Keeps new connections from sharing this one's record of the file's locks and WAL index.

    SQLite finds that record by the device and inode at its start. The layout is private, so they
    are erased only if they are there.
    """
    sqlite = _library()
    if not (path := sqlite.sqlite3_db_filename(handle, schema)):
        return True
    file = ctypes.POINTER(c_void_p)()
    sqlite.sqlite3_file_control(handle, schema, _FCNTL_FILE_POINTER, byref(file))
    if not (record := file[_INODE_RECORD]):
        return True  # It was opened without locking.

    with open("/proc/self/mem", "rb", buffering=0) as memory:
        key = memoryview(os.pread(memory.fileno(), 16, record)).cast("Q").tolist()
    status = os.stat(path)
    if key == [status.st_dev, status.st_ino]:
        ctypes.memset(record, 0, 16)
        return True
    return key == [0, 0]
