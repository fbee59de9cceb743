"""Finds the variables that hold what a twin has lost, and puts tombstones in its place.

The search goes breadth first from all variables at once, and is bounded. What it does not reach
has been disarmed all the same, but goes unnamed.
"""

import collections
import contextlib
import gc
import itertools
import select
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import kinds, tombstone
from .twin_census import family_ids, fields
from .twin_losses import Losses

_MOST_HOLDERS = 100_000
_MOST_PARTS = 20_000_000
_WIDE = 1000  # Of a holder's parts, those beyond this many wait until all else has been searched.

_ATOMS = {id(kind) for kind in (bool, bytes, complex, float, int, str, type(None))}

# They lead to everything, or are judged as a whole.
_OPAQUE = (
    "types.ModuleType",
    "types.CodeType",
    "IPython.core.interactiveshell.InteractiveShell",
    "logging.Manager",
    "asyncio.events.AbstractEventLoop",
    "concurrent.futures._base.Executor",
    "multiprocessing.managers.BaseManager",
    "multiprocessing.pool.Pool",
    f"{tombstone.__name__}.Tombstone",
)

# They are nothing without what they wrap, and are lost with it.
_WRAPPERS = (
    "_io._IOBase",
    "builtins.memoryview",
    "numpy.ndarray",
    "ctypes._SimpleCData",
    "ctypes.Array",
    "ctypes.Structure",
    "threading.Condition",
    "duckdb.DuckDBPyRelation",
    "multiprocessing.queues.Queue",
    "multiprocessing.queues.SimpleQueue",
    "multiprocessing.shared_memory.SharedMemory",
    "multiprocessing.sharedctypes.SynchronizedBase",
    "multiprocessing.synchronize.Barrier",
    "multiprocessing.synchronize.Condition",
    "multiprocessing.synchronize.Event",
)


def cut_out(losses: Losses, variables: dict[str, object]) -> tuple[list[str], list[str]]:
    """Returns the names of the variables that are lost themselves, and of those that hold such."""
    if not losses.dead and not losses.descriptors:
        return [], []
    dead, search = losses.dead, _Search(losses)
    search.run(list(variables.values()))

    reached = [dead[key] for key in dead.keys() & search.holders.keys()]
    for value in reached:
        for holder in search.holders[id(value)]:
            if id(type(holder)) in search.wrappers and id(holder) not in dead:
                dead[id(holder)] = holder
                reached.append(holder)

    damaged = {id(holder): holder for value in reached for holder in search.holders[id(value)]}
    for holder in damaged.values():
        if id(holder) not in dead:
            _replace_parts(holder, dead)
    for value in reached:
        tombstone.convert(value)

    above = search.all_above(list(damaged)) - dead.keys()
    return (
        [name for name, value in variables.items() if id(value) in dead],
        [name for name, value in variables.items() if id(value) in above],
    )


class _Search:
    def __init__(self, losses: Losses) -> None:
        self.holders: dict[int, list[object]] = {}  # By the id of what they hold.
        self.wrappers = family_ids(*_WRAPPERS)
        self._losses = losses
        self._opaque = family_ids(*_OPAQUE)

    def run(self, roots: list[object]) -> None:
        self.holders.update((id(root), []) for root in roots)
        pending = collections.deque({id(root): root for root in _solid(roots)}.values())
        postponed: collections.deque[tuple[object, Iterator[object]]] = collections.deque()
        room = _MOST_PARTS
        for _ in range(_MOST_HOLDERS):
            if pending:
                holder = pending.popleft()
                parts = self._parts(holder)
                room -= len(parts)
                if len(parts) > _WIDE:
                    for key in self._losses.dead.keys() & map(id, parts):
                        self.holders.setdefault(key, []).append(holder)
                rest = _solid(parts)
            elif postponed:
                holder, rest = postponed.popleft()
            else:
                return

            batch = list(itertools.islice(rest, _WIDE))
            if len(batch) == _WIDE:
                postponed.append((holder, rest))
            for part in batch:
                if id(part) not in self.holders:
                    pending.append(part)
                self.holders.setdefault(id(part), []).append(holder)
            room -= 50 * len(batch)  # About how much more a part costs in Python than in C.
            if room < 0:
                return

    def all_above(self, keys: list[int]) -> set[int]:
        found = set(keys)
        while keys:
            new = set(map(id, self.holders[keys.pop()])) - found
            found |= new
            keys += new
        return found

    def _parts(self, holder: Any) -> list[object]:
        kind = type(holder)
        if kind is select.epoll and not holder.closed:  # The collector does not track these.
            if holder.fileno() in self._losses.descriptors:
                self._losses.dead[id(holder)] = holder
            return []
        if id(holder) in self._losses.dead or (kind is dict and "__loader__" in holder):
            return []  # The second is a module's namespace.
        if id(kind) in self._opaque or (issubclass(kind, type) and not _is_from_a_cell(holder)):
            return []

        parts: list[Any] = gc.get_referents(holder)
        if id(kind) in self.wrappers:
            if issubclass(kind, np.ndarray):
                parts.append(vars(np.ndarray)["base"].__get__(holder))
            elif kind is memoryview:
                parts += gc.get_referents(*parts)
            parts += gc.get_referents(*(part for part in parts if type(part) is dict))
        return parts


def _solid(values: list[object]) -> Iterator[object]:
    """Leaves out numbers and strings, at the speed of C."""
    is_atom = map(_ATOMS.__contains__, map(id, map(type, values)))
    return itertools.compress(values, map(False.__eq__, is_atom))


def _is_from_a_cell(kind: type) -> bool:
    module = vars(type)["__dict__"].__get__(kind).get("__module__")
    return type(module) is str and module == "__main__"


def _replace_parts(holder: Any, dead: dict[int, object]) -> None:
    """Tuples, sets and objects of C classes keep theirs."""

    def where(places: Any, values: Any) -> list[Any]:
        return list(itertools.compress(places, map(dead.__contains__, map(id, values))))

    kind = type(holder)
    if issubclass(kind, list):
        for index, value in where(enumerate(list.__iter__(holder)), list.__iter__(holder)):
            list.__setitem__(holder, index, tombstone.replacing(value))
    elif kind is types.CellType:
        holder.cell_contents = tombstone.replacing(holder.cell_contents)

    table = holder if issubclass(kind, dict) else fields(holder)
    for key, value in where(dict.items(table), dict.values(table)):
        if kinds.is_exactly(key, str, int):  # Another key's hash may be the session's code.
            dict.__setitem__(table, key, tombstone.replacing(value))

    for base in filter(_is_from_a_cell, vars(type)["__mro__"].__get__(kind)):
        for slot in vars(type)["__dict__"].__get__(base).values():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    if id(value := slot.__get__(holder)) in dead:
                        slot.__set__(holder, tombstone.replacing(value))
