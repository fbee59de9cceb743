"""Goes on loading records after one has failed.

Records share a memo, so a later one may need objects that the failed one was to make: a string, a
class, a dtype. A pickle makes each object in one unbroken span of its opcodes. So just the spans
that the later record needs are run, with those that they need in turn, and nothing that the failure
left half made is ever used.

This goes over the opcodes in Python, which is several times slower than loading them.
"""

import bisect
import functools
import io
import mmap
import pickle
import pickletools
import re
import struct
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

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
_HUGE_BYTES = 1 << 16
_PROTOCOL = pickle.PROTO + b"\5"


class _Outline:
    """Where one record's pickle makes each of its objects, and where it uses one again."""

    def __init__(self, data: memoryview, first: int) -> None:
        self.data = data
        self.first = first
        self.puts = array("q")  # For each entry of the memo, the position of its MEMOIZE.
        self.gets, self.gotten = array("q"), array("q")  # Positions, and their entries.
        self.breaks = array("q")  # Frames, and the huge opcodes that are between them.
        self._skim()
        self.is_made = bytearray(len(self.puts))
        self.made_spans: dict[_Span, int] = {}

    def _skim(self) -> None:
        data, skip, end = self.data, _skipper().match, 0
        while (found := skip(data, end)) and (at := found.end()) < len(data):
            if (op := data[at]) == _MEMOIZE:
                self.puts.append(at)
                end = at + 1
                continue
            end = _end_of_opcode(data, at)
            if op == _FRAME or end - at > _HUGE_BYTES:
                self.breaks.append(at)
                watchdog.note_progress()
            elif op in _GETS:
                self.gets.append(at)
                self.gotten.append(int.from_bytes(data[at + 1 : end], "little"))

    def span_of(self, entry: int) -> _Span:
        if entry == self.first:
            return len(_PROTOCOL), len(self.data) - len(pickle.STOP)
        starts, ends = self._spans
        return starts[entry - self.first], ends[entry - self.first]

    @functools.cached_property
    def _spans(self) -> "tuple[array[int], array[int]]":
        """Follows the unpickler's stack. This is slow, and only done for a record that failed."""
        data, starts, ends = self.data, array("q"), array("q")
        stack: list[list[int]] = []  # Where each item starts, and its entry if it has one.
        marks: list[int] = []
        end = len(_PROTOCOL)
        while (at := end) < len(data):
            op, end = data[at], _end_of_opcode(data, at)
            if op == _MEMOIZE:
                stack[-1][1] = len(starts)
                starts.append(stack[-1][0])
                ends.append(end)
            elif op in _MAKES:
                bottom = -_MAKES[op] or marks.pop()
                stack[bottom:] = [[stack[bottom][0], -1]]
            elif op in _FILLS:
                del stack[-_FILLS[op] or marks.pop() :]
                is_dropped = op in _DROPS and data[at - 2 : end] != _SETTER_CALL
                if not is_dropped and stack[-1][1] >= 0:
                    ends[stack[-1][1]] = end
            elif op == _FRAME:
                watchdog.note_progress()
            else:
                if op == _MARK:
                    marks.append(len(stack))
                stack.append([at, -1])
        return starts, ends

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
        for stop in [*(self.breaks[n] for n in _within(self.breaks, span)), end]:
            watchdog.note_progress()
            if own := _within(self.puts, (start, stop)):
                positions = np.array(self.puts[own.start : own.stop]) - start
                yield from _with_numbers(self.data[start:stop], positions, self.first + own.start)
            else:
                yield self.data[start:stop]
            is_frame = stop < end and self.data[stop] == _FRAME
            start = _end_of_opcode(self.data, stop) if is_frame else stop

    def note_made(self, span: _Span, entry: int) -> None:
        self.made_spans[span] = entry
        own = _within(self.puts, span)
        self.is_made[own.start : own.stop] = b"\1" * len(own)


def _end_of_opcode(data: memoryview, at: int) -> int:
    if (size := _ARGUMENT_BYTES[data[at]]) < 0:
        size = _LENGTH_BYTES[size]
        size += int.from_bytes(data[at + 1 : at + 1 + size], "little")
    return at + 1 + size


@functools.cache
def _skipper() -> re.Pattern[bytes]:
    """Matches a run of short opcodes that have nothing to do with the memo or with frames."""

    def with_size(size: int) -> bytes:
        found = (op for op, own_size in _ARGUMENT_BYTES.items() if own_size == size)
        return b"[%s]" % re.escape(bytes(set(found) - {_MEMOIZE, _FRAME, *_GETS}))

    counted = b"|".join(b"\\x%02x.{%d}" % (size, size) for size in range(256))
    short = with_size(pickletools.TAKEN_FROM_ARGUMENT1) + b"(?:%s)" % counted
    fixed = (with_size(size) + b"." * size for size in (0, 1, 2, 4, 8))
    return re.compile(b"(?:%s){0,1000}" % b"|".join((short, *fixed)), re.DOTALL)


def _with_numbers(data: memoryview, positions: Any, first: int) -> Iterator[bytes | memoryview]:
    """Turns the MEMOIZE at each position into a LONG_BINPUT. What precedes them may be huge."""
    yield data[: positions[0]]
    changed = np.array(data[positions[0] :], np.uint8)
    positions = positions - positions[0]
    changed[positions] = ord(pickle.LONG_BINPUT)
    numbers = np.arange(first, first + len(positions), dtype="<u4").view(np.uint8)
    yield np.insert(changed, np.repeat(positions + 1, 4), numbers).data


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
