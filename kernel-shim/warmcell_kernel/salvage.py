"""Goes on loading records after one has failed.

Records share a memo, so a later one may need objects that the failed one was to make: a string, a
class, a dtype. A pickle makes each object in one unbroken span of its opcodes. So just the spans
that the later record needs are run, with those that they need in turn, and nothing that the failure
left half made is ever used.

This reads every opcode in Python, which is several times slower than loading.
"""

import bisect
import io
import mmap
import pickle
import pickletools
import struct
from array import array
from collections.abc import Iterator
from typing import Any

from . import watchdog
from .savefile import Reader

_Span = tuple[int, int]

_WITH_INDEX = struct.Struct("<cI")
_ARGUMENT_BYTES = {ord(op.code): op.arg.n if op.arg else 0 for op in pickletools.opcodes}
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}

# How many items each takes from the stack, where 0 is all down to the mark. The first kind makes a
# new object of them, and the second puts them into the object beneath. All others add an item.
_MAKES = {
    **dict.fromkeys(pickle.TUPLE + pickle.FROZENSET, 0),
    **dict.fromkeys(pickle.TUPLE1, 1),
    **dict.fromkeys(pickle.TUPLE2 + pickle.REDUCE + pickle.NEWOBJ + pickle.STACK_GLOBAL, 2),
    **dict.fromkeys(pickle.TUPLE3 + pickle.NEWOBJ_EX, 3),
}
_FILLS = {
    **dict.fromkeys(pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS + pickle.POP_MARK, 0),
    **dict.fromkeys(pickle.APPEND + pickle.BUILD + pickle.POP, 1),
    **dict.fromkeys(pickle.SETITEM, 2),
}
_MEMOIZE, _MARK, _FRAME = pickle.MEMOIZE + pickle.MARK + pickle.FRAME
_GETS = pickle.BINGET + pickle.LONG_BINGET
_DROPS = pickle.POP + pickle.POP_MARK
_SETTER_CALL = pickle.TUPLE2 + pickle.REDUCE + pickle.POP  # Its result is dropped.
_PROTOCOL = pickle.PROTO + b"\5"


class _Outline:
    """Where one record's pickle makes each of its objects, and where it uses one again."""

    def __init__(self, data: memoryview, first: int) -> None:
        self.data = data
        self.first = first
        self.starts, self.ends = array("q"), array("q")  # For each entry of the memo.
        self.puts = array("q")  # Likewise: the position of its MEMOIZE.
        self.gets, self.gotten = array("q"), array("q")  # Positions, and their entries.
        self.frames = array("q")
        self._read()
        self.is_made = bytearray(len(self.puts))
        self.made_spans: dict[_Span, int] = {}

    def _read(self) -> None:
        data = self.data
        stack: list[list[int]] = []  # Where each item starts, and its entry if it has one.
        marks: list[int] = []
        end = len(_PROTOCOL)
        while (at := end) < len(data) - len(pickle.STOP):
            op = data[at]
            if (size := _ARGUMENT_BYTES[op]) < 0:
                size = _LENGTH_BYTES[size]
                size += int.from_bytes(data[at + 1 : at + 1 + size], "little")
            end = at + 1 + size

            if op == _MEMOIZE:
                stack[-1][1] = len(self.puts)
                self.starts.append(stack[-1][0])
                self.ends.append(end)
                self.puts.append(at)
            elif op in _MAKES:
                bottom = -_MAKES[op] or marks.pop()
                stack[bottom:] = [[stack[bottom][0], -1]]
            elif op in _FILLS:
                del stack[-_FILLS[op] or marks.pop() :]
                is_dropped = op in _DROPS and data[at - 2 : end] != _SETTER_CALL
                if not is_dropped and stack[-1][1] >= 0:
                    self.ends[stack[-1][1]] = end
            elif op == _FRAME:
                self.frames.append(at)
                watchdog.note_progress()
            else:
                if op == _MARK:
                    marks.append(len(stack))
                elif op in _GETS:
                    self.gets.append(at)
                    self.gotten.append(int.from_bytes(data[at + 1 : end], "little"))
                stack.append([at, -1])

    def span_of(self, entry: int) -> _Span:
        return self.starts[entry - self.first], self.ends[entry - self.first]

    def needs(self, span: _Span) -> set[int]:
        """The entries that the span uses and does not make."""
        own = _within(self.puts, span)
        used = _within(self.gets, span)
        return {n for n in self.gotten[used.start : used.stop] if n - self.first not in own}

    def opcodes(self, span: _Span) -> Iterator[bytes | memoryview]:
        """Leaves out what has been made already."""
        start, end = span
        for made in _outermost([s for s in self.made_spans if start <= s[0] and s[1] <= end]):
            yield from self._numbered((start, made[0]))
            yield _WITH_INDEX.pack(pickle.LONG_BINGET, self.made_spans[made])
            start = made[1]
        yield from self._numbered((start, end))

    def _numbered(self, span: _Span) -> Iterator[bytes | memoryview]:
        """Drops the frames, and gives each entry its number, which would be counted otherwise."""
        start, end = span
        for stop in [*(self.frames[n] for n in _within(self.frames, span)), end]:
            watchdog.note_progress()
            for n in _within(self.puts, (start, stop)):
                yield self.data[start : self.puts[n]]
                yield _WITH_INDEX.pack(pickle.LONG_BINPUT, self.first + n)
                start = self.puts[n] + 1
            yield self.data[start:stop]
            start = stop + 1 + _ARGUMENT_BYTES[_FRAME]

    def note_made(self, span: _Span, entry: int) -> None:
        self.made_spans[span] = entry
        own = _within(self.puts, span)
        self.is_made[own.start : own.stop] = b"\1" * len(own)


def _within(positions: "array[int]", span: _Span) -> range:
    return range(bisect.bisect_left(positions, span[0]), bisect.bisect_left(positions, span[1]))


def _outermost(spans: list[_Span]) -> Iterator[_Span]:
    reached = 0
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if span[0] >= reached:
            reached = span[1]
            yield span


class _Stream(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes | memoryview]) -> None:
        self._parts = parts
        self._rest: bytes | memoryview = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part: bytes | memoryview | None = self._rest
        filled, size = 0, len(buffer)
        while part is not None and filled + len(part) <= size:
            buffer[filled : filled + len(part)] = part
            filled += len(part)
            part = next(self._parts, None)
        if part is None:
            self._rest = b""
            return filled
        buffer[filled:], self._rest = part[: size - filled], part[size - filled :]
        return size


class Salvage:
    """Takes over from an unpickler that has loaded the first `loaded` records."""

    def __init__(self, reader: Reader, unpickler: pickle.Unpickler, loaded: int) -> None:
        self._reader = reader
        self._unpickler = unpickler
        self._file = memoryview(mmap.mmap(reader.file.fileno(), 0, prot=mmap.PROT_READ))
        self._firsts = [record.first for record in reader.records]
        self._loaded = {-1, *range(loaded)}  # The roots come before the first record.
        self._outlines: dict[int, _Outline] = {}

    def load(self, number: int) -> object:
        plan = self._plan(self._firsts[number])
        # An unpickler that has failed cannot be used again, but its memo can.
        unpickler = pickle.Unpickler(io.BufferedReader(_Stream(_opcodes(plan))))
        unpickler.memo = self._unpickler.memo
        self._unpickler = unpickler
        (value,) = unpickler.load()

        for outline, span, entry in plan:
            outline.note_made(span, entry)
        self._loaded.add(number)
        del self._outlines[number]
        return value

    def _plan(self, wanted: int) -> list[tuple[_Outline, _Span, int]]:
        """The spans to run, in the order of the file. The wanted one is the last."""
        spans: dict[_Outline, dict[_Span, int]] = {}
        pending, seen = [wanted], {wanted}
        while pending:
            entry = pending.pop()
            number = bisect.bisect_right(self._firsts, entry) - 1
            if number in self._loaded:
                continue
            outline = self._outline(number)
            if not outline.is_made[entry - outline.first]:
                span = outline.span_of(entry)
                spans.setdefault(outline, {})[span] = entry
                needed = outline.needs(span) - seen
                pending += needed
                seen |= needed
        return [
            (outline, span, spans[outline][span])
            for outline in sorted(spans, key=lambda outline: outline.first)
            for span in _outermost(list(spans[outline]))
        ]

    def _outline(self, number: int) -> _Outline:
        if number not in self._outlines:
            record = self._reader.records[number]
            offset, length, _ = self._reader.first_intact(record.extents)
            self._outlines[number] = _Outline(self._file[offset : offset + length], record.first)
        return self._outlines[number]


def _opcodes(plan: list[tuple[_Outline, _Span, int]]) -> Iterator[bytes | memoryview]:
    yield _PROTOCOL
    for outline, span, _ in plan:
        yield from outline.opcodes(span)
    yield pickle.STOP
