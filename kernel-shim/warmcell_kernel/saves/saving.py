"""Writes the session's variables to a file, as savefile.py describes.

One pickler writes them all, so that they keep sharing objects. It cannot forget a variable that
fails half way, and then has to start again. To make that rare, each is first tried by itself.
"""

import contextlib
import dataclasses
import errno
import functools
import operator
import pickle
import pickletools
import resource
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from ..shell import Shell
from . import culprits, inherited, savefile, settings, watchdog
from .definitions import Call
from .pickling import Pickler
from .savefile import Extent, Record, TooLargeError, WriteError

_SMALL_BYTES = 256 << 10  # A trial stops here, and a pickle up to this size is written twice.
_RECURSION_LIMIT = 8000  # Well within the C stack, whatever a cell has chosen.
_ATOMS = (type(None), bool, int, float)


@dataclasses.dataclass(eq=False)
class _Entry:
    kind: str
    names: list[str]
    value: object
    size: int = 0  # At least.
    is_tried: bool = False  # To its end.
    stand_in: object = None  # Is pickled instead, if the template has the same value.

    @property
    def label(self) -> str:
        return f"{self.kind} {self.names[0]}"

    def rank(self) -> tuple[int, int]:
        """What loading may depend on comes first, and what may not fit comes last."""
        if self.stand_in or (self.kind == "setting" and self.names[0] in settings.EARLY):
            return 0, 0
        if issubclass(type(self.value), types.ModuleType):
            return 1, 0
        if issubclass(type(self.value), (type, types.FunctionType)):
            return 2, 0
        return 3, self.size if self.size > _SMALL_BYTES else 0


class _Sink:
    """A file for the pickler that passes bytes on, and keeps as many as a small pickle has."""

    def __init__(self, forward: Callable[[Any], object] | None, most_bytes: int) -> None:
        self.forward = forward
        self.size = 0
        self.kept = bytearray()
        self._most_bytes = most_bytes

    def write(self, data: Any) -> None:
        watchdog.note_progress()
        self.size += memoryview(data).nbytes
        if self.size > self._most_bytes:
            raise TooLargeError
        if self.size <= _SMALL_BYTES:
            self.kept += pickle.PickleBuffer(data).raw()
        if self.forward is not None:
            self.forward(data)

    def restart(self, forward: Callable[[Any], object] | None) -> None:
        self.forward, self.size, self.kept = forward, 0, bytearray()


def save(path: str, most_bytes: int, attempt: int) -> dict[str, object]:
    """Returns the names of the variables that were left out. Changes none."""
    entries = _collect()
    try:
        with _unhindered():
            work = functools.partial(_save, path, most_bytes, entries)
            return {"lost": culprits.run(work, f"{path}.culprits", attempt)}
    except BaseException:
        culprits.remove(path)
        raise


def _collect() -> list[_Entry]:
    variables: dict[int, _Entry] = {}
    for name, value in Shell.instance().variables().items():
        variables.setdefault(id(value), _Entry("variable", [], value)).names.append(name)
    changed = [_Entry("setting", [name], value) for name, value in settings.capture().items()]
    return [*changed, *variables.values()]


@contextlib.contextmanager
def _unhindered() -> Iterator[None]:
    """Sets aside the limits that are meant for cells."""
    file_size, recursion = resource.getrlimit(resource.RLIMIT_FSIZE), sys.getrecursionlimit()
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size[1], file_size[1]))
        sys.setrecursionlimit(_RECURSION_LIMIT)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.setrecursionlimit(recursion)
        resource.setrlimit(resource.RLIMIT_FSIZE, file_size)


def _save(
    path: str, most_bytes: int, entries: list[_Entry], journal: culprits.Journal
) -> list[str]:
    with open(culprits.create(path), "wb") as file, watchdog.ticking():
        return _Save(file, most_bytes, journal).run(entries)


class _Save:
    def __init__(self, file: BinaryIO, most_bytes: int, journal: culprits.Journal) -> None:
        self._file = file
        self._most_bytes = most_bytes
        self._journal = journal
        self._spared: list[object] = []

    def run(self, entries: list[_Entry]) -> list[str]:
        kept = [entry for entry in entries if entry.label not in self._journal.culprits]
        for entry in kept:
            if entry.kind == "variable" and inherited.holds(entry.names[0], entry.value):
                self._failure_of(entry, self._spare_if_unchanged, entry)
        kept = sorted((entry for entry in kept if self._try(entry, _SMALL_BYTES)), key=_Entry.rank)
        while True:
            left_out = set(entries).difference(kept)
            lost = sorted(name for e in left_out if e.kind == "variable" for name in e.names)
            if (failed := self._write(kept, lost)) is None:
                return lost
            kept.remove(failed)
            kept = [e for e in kept if e.is_tried or self._try(e, self._most_bytes)]

    def _failure_of(self, entry: _Entry, work: Callable[..., object], *args: object) -> object:
        self._journal.take_up(entry.label)
        failure = watchdog.failure_of(work, *args)
        if failure is WriteError:
            raise WriteError(errno.ENOSPC, "the variables cannot be written; the disk may be full")
        return failure

    def _spare_if_unchanged(self, entry: _Entry) -> None:
        if inherited.is_unchanged(entry.names[0]):
            entry.stand_in = Call(operator.getitem, Shell.instance().user_ns, entry.names[0])
            self._spared.append(entry.value)

    def _try(self, entry: _Entry, most_bytes: int) -> bool:
        """Whether nothing is wrong with the entry, as far as `most_bytes` of its pickle show."""
        if entry.stand_in or type(entry.value) in _ATOMS:
            entry.is_tried = True
            return True
        sink = _Sink(None, most_bytes)
        pickler = Pickler(sink, self._most_bytes)
        pickler.skip(self._spared)
        failure = self._failure_of(entry, pickler.dump, [entry.value])
        entry.is_tried = failure is None
        entry.size = sink.size + sum(blob.size for blob in pickler.blobs)
        return failure in (None, TooLargeError) and entry.size <= self._most_bytes

    def _write(self, entries: list[_Entry], lost: list[str]) -> _Entry | None:
        """Writes the whole file, or returns the entry that is in the way."""
        writer = savefile.Writer(self._file, self._most_bytes)
        sink = _Sink(None, self._most_bytes)
        pickler = Pickler(sink, self._most_bytes)
        records: list[Record] = []
        owners: list[_Entry] = []  # Of the blobs, which come last so that a new start is cheap.
        blobs: list[Extent] = []
        promised = 0

        def write_pickle(entry: _Entry) -> None:
            nonlocal promised
            records.append(_write_record(entry, pickler, sink, writer))
            promised += sum(blob.size for blob in pickler.blobs[len(owners) :])
            owners.extend([entry] * (len(pickler.blobs) - len(owners)))
            writer.check_room(promised)

        def write_blobs(entry: _Entry) -> None:
            while len(blobs) < len(owners) and owners[len(blobs)] is entry:
                blobs.append(writer.write_extent(pickler.blobs[len(blobs)].parts))

        for entry in entries:
            if self._failure_of(entry, write_pickle, entry):
                return entry
        for entry in dict.fromkeys(owners):
            if self._failure_of(entry, write_blobs, entry):
                return entry
        try:
            writer.finish(Shell.instance().execution_count - 1, lost, records, blobs)
        except TooLargeError:
            if not entries:
                raise
            return entries[-1]
        return None


def _write_record(entry: _Entry, pickler: Pickler, sink: _Sink, writer: savefile.Writer) -> Record:
    wrapped = [entry.stand_in or entry.value]
    sink.restart(writer.write)
    pickler.dump(wrapped)
    if entry.stand_in:
        pickler.substitute(entry.stand_in, entry.value)
    extents = [writer.end_extent()]
    if sink.size <= _SMALL_BYTES:
        extents.append(writer.write_extent([sink.kept]))

    # The list was the first object that this pickle put in the memo. Asked again, it says where.
    sink.restart(None)
    pickler.dump(wrapped)
    (first,) = (arg for op, arg, _ in pickletools.genops(bytes(sink.kept)) if "GET" in op.name)
    assert first is not None
    return Record(entry.kind, entry.names, first, extents)
