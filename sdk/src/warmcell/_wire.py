"""The parts of the protocol that need no I/O."""

import json
import random
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from ._models import Event

FIRST_DELAY_S = 0.1
LONGEST_DELAY_S = 4.0


def segment(text: str) -> str:
    """As one part of a URL's path. Left alone, `..` would turn it into the URL of its parent."""
    if not text:
        raise ValueError("a path, a name or an id cannot be empty")
    return quote(text, safe="", errors="surrogateescape") if text.strip(".") else "%2E" * len(text)


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Backoff:
    """The delays between attempts, for up to `budget_s` after the first failure."""

    def __init__(self, budget_s: float) -> None:
        self._budget_s = budget_s
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._step_s = FIRST_DELAY_S

    def next_delay_s(self, at_least_s: float = 0) -> float | None:
        """None when it is time to give up."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._budget_s
        if now + at_least_s >= self._deadline:
            return None
        # Not the shared generator, which the program may have seeded.
        delay_s = at_least_s + random.SystemRandom().uniform(self._step_s / 2, self._step_s)
        self._step_s = min(2 * self._step_s, LONGEST_DELAY_S)
        return min(delay_s, self._deadline - now)


class EventParser:
    """Server-sent events. Splits bytes, since str.splitlines() also breaks at U+2028."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._fields: dict[bytes, list[bytes]] = {}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """An event with no type only marks a place to resume from."""
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = (bytes(self._partial) + end).removesuffix(b"\r")
            self._partial.clear()
            name, _, value = line.partition(b":")
            if name:
                self._fields.setdefault(name, []).append(value.removeprefix(b" "))
            elif not line and self._fields:
                fields, self._fields = self._fields, {}
                yield Event(
                    type=fields.get(b"event", [b""])[-1].decode(),
                    data=json.loads(b"\n".join(fields.get(b"data", [b"{}"]))),
                    id=fields.get(b"id", [b""])[-1].decode() or None,
                )
        self._partial += rest
