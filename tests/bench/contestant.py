"""What a method needs from a system under test."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Protocol


class BenchError(Exception):
    """The benchmark cannot produce a number that is worth trusting."""


class Session(Protocol):
    def run(self, code: str) -> str | None:
        """Run a cell to its end and return the text of its last expression."""

    def close(self) -> None: ...


class Restartable(Session, Protocol):
    def crash_and_recover(self) -> None:
        """Lose the kernel, and return once the session has a working one, as best it can."""


class WithFiles(Session, Protocol):
    def upload(self, name: str, text: str) -> None: ...

    def download(self, name: str) -> bytes: ...


class Contestant(Protocol):
    name: str

    def open_session(self) -> Session: ...

    def prepare(self) -> None:
        """Return once ready to be measured: connected, and with no background work pending."""


Starter = Callable[[], AbstractContextManager[Contestant]]
"""Starts a contestant. Leaving the context stops it and all of its sessions."""

Rounds = Generator[list[float], None, None]
"""The samples of one round after another, without end. The other side runs between rounds."""


def expect(session: Session, code: str, expected: str) -> None:
    """Run a cell and insist on its value, so that a fast failure never counts as a fast answer."""
    result = session.run(code)
    if result != expected:
        raise BenchError(f"{code!r} gave {result!r} instead of {expected!r}")
