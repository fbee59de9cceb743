"""Brings saved variables back in a fresh kernel."""

import functools
import gc
import io
import pickle
from typing import Any, BinaryIO

from .. import imports, rebuild
from ..packages import site
from ..shell import Shell
from . import culprits, savefile, settings, watchdog
from .salvage import Salvage

_JOURNAL_PATH = "/tmp/.warmcell-restore.culprits"


def restore(path: str, attempt: int) -> dict[str, object]:
    """Returns the names of the variables that are missing, and the number of the last cell."""
    imports.forget_session_folders()
    site.refresh()
    was_collecting = gc.isenabled()
    gc.disable()  # It would go over the new objects again and again, and find no garbage.
    try:
        return culprits.run(functools.partial(_restore, path), _JOURNAL_PATH, attempt)
    finally:
        imports.forget_locations()
        if was_collecting:
            gc.enable()


def _restore(path: str, journal: culprits.Journal) -> dict[str, object]:
    with open(path, "rb") as file, watchdog.ticking():
        reader = savefile.Reader(file)
        lost = sorted(reader.lost + _Restore(reader, journal).run())

    shell = Shell.instance()
    shell.start_cell(reader.count)  # The next save may come before the next cell.
    for name in lost:
        shell.user_ns.pop(name, None)  # The template's value would pass for the session's.
    return {"lost": lost, "count": reader.count}


class _Source:
    """The file as the unpickler sees it. With no `peek`, that reads nothing ahead."""

    def __init__(self, file: BinaryIO) -> None:
        self.file: Any = file

    def read(self, size: int) -> Any:
        watchdog.note_progress()
        return self.file.read(size)

    def readinto(self, buffer: memoryview) -> Any:
        return self.file.readinto(buffer)

    def readline(self) -> Any:
        return self.file.readline()


class _Restore:
    def __init__(self, reader: savefile.Reader, journal: culprits.Journal) -> None:
        self._reader = reader
        self._journal = journal
        self._namespace = Shell.instance().user_ns
        self._late_settings: dict[str, object] = {}
        self._salvage: Salvage | None = None

        roots = rebuild.roots(self._namespace, reader)
        remember = pickle.NEXT_BUFFER + pickle.MEMOIZE
        source = _Source(io.BytesIO(remember * len(roots) + pickle.STOP))
        self._unpickler = pickle.Unpickler(source, buffers=roots)
        self._unpickler.load()
        source.file = reader.file

    def run(self) -> list[str]:
        records = self._reader.records
        failures = {number: self._take_up(number) for number in range(len(records))}

        # A __setstate__ may have used a variable that had yet to be loaded.
        while early := [number for number, failure in failures.items() if failure is NameError]:
            failures.update((number, self._take_up(number)) for number in early)
            if all(failures[number] for number in early):
                break

        for name, value in self._late_settings.items():
            self._journal.take_up(f"setting {name}")
            watchdog.failure_of(settings.apply, name, value)
        failed = (records[number] for number, failure in failures.items() if failure)
        return [name for record in failed if record.kind == "variable" for name in record.names]

    def _take_up(self, number: int) -> type[BaseException] | None:
        record = self._reader.records[number]
        label = f"{record.kind} {record.names[0]}"
        failure: type[BaseException] | None = SystemError
        if label not in self._journal.culprits:
            self._journal.take_up(label)
            failure = watchdog.failure_of(self._load, number)
        if failure and self._salvage is None:
            self._salvage = Salvage(self._reader, self._unpickler, number)
        return failure

    def _load(self, number: int) -> None:
        kind, names, _, extents = self._reader.records[number]
        if self._salvage is None:
            self._reader.file.seek(self._reader.first_intact(extents)[0])
            (value,) = self._unpickler.load()
        else:
            value = self._salvage.load(number)

        if kind == "variable":
            self._namespace.update(dict.fromkeys(names, value))
        elif names[0] in settings.EARLY:
            settings.apply(names[0], value)
        else:
            self._late_settings[names[0]] = value
