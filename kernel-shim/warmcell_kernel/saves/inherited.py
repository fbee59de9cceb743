"""Keeps the variables of an operator's template out of saves, for as long as they are unchanged.

A fresh kernel has them already, in memory that all sessions share.
"""

import zlib
from collections.abc import Callable
from typing import Any

import pandas as pd
from pandas.core.internals import managers

from ..shell import Shell
from . import savefile
from .pickling import Pickler

_variables: dict[str, tuple[object, int | None]] = {}  # Each with its fingerprint.


class _Digest:
    """Unlike the file's checksum, this has to notice two numbers that have changed places."""

    crc = 0

    def write(self, data: object) -> None:
        for step in savefile.steps(data):
            self.crc = zlib.crc32(step, self.crc)


class _Pickler(Pickler):
    def choose_reducer(self, kind: type) -> Callable[[Any], Any] | None:
        """A table is no different for having lent its columns to another."""
        is_lender = issubclass(kind, (managers.BaseBlockManager, pd.Index))
        return None if is_lender else super().choose_reducer(kind)


def note() -> None:
    """Call this in the template, after the operator's code."""
    for name, value in Shell.instance().variables().items():
        try:
            _variables[name] = value, _fingerprint(value)
        except Exception:
            _variables[name] = value, None


def names() -> list[str]:
    return list(_variables)


def holds(name: str, value: object) -> bool:
    return name in _variables and _variables[name][0] is value


def is_unchanged(name: str) -> bool:
    """One that cannot be pickled cannot be compared, and the template's is the best there is."""
    value, fingerprint = _variables[name]
    return fingerprint is None or _fingerprint(value) == fingerprint


def _fingerprint(value: object) -> int:
    digest = _Digest()
    pickler = _Pickler(digest, 1 << 62)
    pickler.dump(value)
    for blob in pickler.blobs:
        for part in blob.parts:
            digest.write(part)
    return digest.crc
