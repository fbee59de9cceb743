"""The file that holds a session's variables. Every later release must be able to read it.

    header   "warmcell-vars\\r\\n\\0", a version (u32), and two extents (3 x u64), all little-endian
    pickles  one for each record
    blobs    the raw bytes of arrays, to which pickles refer by number
    index    JSON, twice. The header's extents say where.

An extent is [offset, length, checksum]. The index is an object:

    count    the number of the last cell that ran
    lost     the names of the variables that could not be saved
    blobs    an extent for each
    records  [kind, names, first, extents] for each, in order

A record is a "variable" under all its names, or the "setting" of that name in settings.py. Its
pickle (protocol 5) is of a list of that one value. All pickles share one memo, which is how
variables share objects. It starts with rebuild.roots, and `first` is the entry at which a record's
own objects start. Since others depend on it, a small pickle has a second extent with a second copy.

Pickles name libraries' functions, and of ours only those in rebuild.py.

A save that cannot be read is given up. So a new VERSION needs a new format of the server's store
too, which makes an older server refuse the whole state folder and leave it alone.
"""

import json
import os
import pickle
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from . import watchdog

MAGIC = b"warmcell-vars\r\n\0"
VERSION = 1

_HEADER = struct.Struct("<16sI6Q")
_BLOCK_BYTES = 256 << 10  # Part of the checksum's definition.
_STEP_BYTES = 4 * _BLOCK_BYTES  # Still in the processor's cache when it is gone over again.

Extent = tuple[int, int, int]


class Record(NamedTuple):
    kind: str
    names: list[str]
    first: int
    extents: list[Extent]


class FormatError(Exception):
    """The file, or a part of it, is not as it was written."""


class TooLargeError(Exception):
    """The file would be longer than it may be."""


class WriteError(OSError):
    """The disk is at fault, and not the variable that was being written."""


class _Checksum:
    """CRC-32 takes as long as the writing, so it is given only a digest of each whole block.

    That is the sum of the 64-bit words in each 4 KiB, followed by the first word in each 512 bytes.
    """

    def __init__(self) -> None:
        self._crc = 0
        self._rest = bytearray()

    def add(self, data: memoryview) -> None:
        if self._rest:
            missing = _BLOCK_BYTES - len(self._rest)
            self._rest += data[:missing]
            if len(self._rest) < _BLOCK_BYTES:
                return
            self._add_block(memoryview(self._rest))
            data = data[missing:]
        while len(data) >= _BLOCK_BYTES:
            self._add_block(data[:_BLOCK_BYTES])
            data = data[_BLOCK_BYTES:]
        self._rest = bytearray(data)

    def _add_block(self, block: memoryview) -> None:
        words = np.frombuffer(block, "<u8")
        sums = words.reshape(-1, 512).sum(axis=1).astype("<u8")
        self._crc = zlib.crc32(sums.tobytes() + words[::64].tobytes(), self._crc)

    def value(self) -> int:
        return zlib.crc32(self._rest, self._crc)


def steps(data: Any) -> Iterator[memoryview]:
    """The bytes of any contiguous buffer, a few at a time."""
    view = pickle.PickleBuffer(data).raw()
    for start in range(0, len(view), _STEP_BYTES):
        watchdog.note_progress()
        yield view[start : start + _STEP_BYTES]


class Writer:
    """Starts the file afresh. What `write` is given makes up an extent, until `end_extent`."""

    def __init__(self, file: BinaryIO, most_bytes: int) -> None:
        self._file = file
        self._most_bytes = most_bytes
        self._start = self._end = file.seek(_HEADER.size)
        self._checksum = _Checksum()
        file.truncate()

    def check_room(self, size: int) -> None:
        if self._end + size > self._most_bytes:
            raise TooLargeError(f"saved variables may take at most {self._most_bytes} bytes")

    def write(self, data: Any) -> None:
        for step in steps(data):
            self.check_room(len(step))
            try:
                self._end += self._file.write(step)
            except OSError as error:
                raise WriteError(error.errno, error.strerror) from error
            self._checksum.add(step)

    def end_extent(self) -> Extent:
        extent = self._start, self._end - self._start, self._checksum.value()
        self._start, self._checksum = self._end, _Checksum()
        return extent

    def write_extent(self, parts: Iterable[Any]) -> Extent:
        for part in parts:
            self.write(part)
        return self.end_extent()

    def finish(
        self, count: int, lost: list[str], records: list[Record], blobs: list[Extent]
    ) -> None:
        index = json.dumps({"count": count, "lost": lost, "blobs": blobs, "records": records})
        first, second = (self.write_extent([index.encode()]) for _ in range(2))
        self._file.seek(0)
        self._file.write(_HEADER.pack(MAGIC, VERSION, *first, *second))
        self._file.flush()


class Reader:
    """Raises FormatError if nothing can be had from the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        magic, version, *places = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if magic != MAGIC:
            raise FormatError("this is not a file of saved variables")
        if version > VERSION:
            raise FormatError(
                f"the variables were saved in format {version} by a newer warmcell, "
                f"and this one reads only up to format {VERSION}"
            )

        offset, length, _ = self.first_intact([tuple(places[:3]), tuple(places[3:])])
        index = json.loads(os.pread(file.fileno(), length, offset))
        self.count: int = index["count"]
        self.lost: list[str] = index["lost"]
        self.records = [Record(*fields) for fields in index["records"]]
        self._blobs: list[Extent] = index["blobs"]

    def first_intact(self, extents: list[Extent]) -> Extent:
        for extent in extents:
            if self._is_intact(*extent):
                return extent
        raise FormatError("the saved variables are damaged")

    def _is_intact(self, offset: int, length: int, expected: int) -> bool:
        fd, end = self.file.fileno(), offset + length
        if end > os.fstat(fd).st_size:
            return False
        checksum = _Checksum()
        for start in range(offset, end, _STEP_BYTES):
            watchdog.note_progress()
            checksum.add(memoryview(os.pread(fd, min(_STEP_BYTES, end - start), start)))
        return checksum.value() == expected

    def read_blob(self, number: int, into: Any) -> None:
        """Leaves the file's position alone, since a pickle is being read from there."""
        offset, length, expected = self._blobs[number]
        checksum = _Checksum()
        done = 0
        for step in steps(into):
            done += os.preadv(self.file.fileno(), [step], offset + done)
            checksum.add(step)
        if (done, checksum.value()) != (length, expected):
            raise FormatError("the saved bytes of an array are damaged")
