"""Says how to pickle the tables of pandas, Arrow and polars.

Their own ways make copies in memory, and give each table its own copy of columns that it shared.
That of polars also needs its threads, which a twin does not have.
"""

import concurrent.futures
import functools
import operator
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import pandas as pd
from pandas.core.internals import managers

from .. import patches, rebuild
from . import watchdog
from .arrays import Arrays
from .definitions import Call

_LEAST_BLOB_BYTES = 1024
_MOST_RECHUNKED_BYTES = 16 << 20
_TRACKS_SHARING = hasattr(pd.Index, "_references")  # From pandas 2.

# polars has other types, which Arrow would not give back as they were.
_ARROW_TYPES = frozenset(
    (
        *("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
        *("Float32", "Float64", "Decimal", "Boolean", "String", "Binary"),
        *("Date", "Time", "Datetime", "Duration"),
    )
)


class _Reduced:
    """An object that is pickled in its library's own way."""

    def __init__(self, value: object) -> None:
        self._reduced: Any = value.__reduce_ex__(5)

    def __reduce__(self) -> Any:
        make, args, *rest = self._reduced
        return (
            operator.call,
            (make, *args),
            *rest,
        )  # Pickle would check __newobj__ against our class.


class Frames:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._groups: dict[int, tuple[object, list[object]]] = {}
        self._buffers: dict[tuple[int, int], object] = {}

    def reducer_for(self, kind: type) -> Callable[[Any], object] | None:
        if _TRACKS_SHARING and issubclass(kind, managers.BaseBlockManager):
            return self._reduce_manager
        if _TRACKS_SHARING and issubclass(kind, pd.Index):
            return self._reduce_index
        if issubclass(kind, pd.arrays.ArrowExtensionArray):
            return _reduce_arrow_column
        for module, name, reducer in (
            ("pyarrow", "Buffer", self._reduce_buffer),
            ("polars", "DataFrame", _reduce_polars_frame),
            ("polars", "Series", _reduce_polars_series),
            ("polars", "LazyFrame", _reduce_polars_plan),
        ):
            if kind is getattr(sys.modules.get(module), name, None):
                return reducer
        return None

    def _group(self, references: object) -> list[object]:
        return self._groups.setdefault(id(references), (references, []))[1]

    def _reduce_manager(self, manager: Any) -> object:
        if not any(block.refs.has_reference() for block in manager.blocks):
            return NotImplemented
        groups = [self._group(block.refs) for block in manager.blocks]
        return rebuild.shared_blocks, (_Reduced(manager), groups)

    def _reduce_index(self, index: Any) -> object:
        references = index._references
        if references is None or not references.has_reference():
            return NotImplemented
        return rebuild.shared_index, (_Reduced(index), self._group(references))

    def _reduce_buffer(self, buffer: Any) -> object:
        """Arrow makes a new object each time that it is asked for the same memory."""
        if buffer.size < _LEAST_BLOB_BYTES:
            return NotImplemented
        key = buffer.address, buffer.size
        if key not in self._buffers:
            blob = self._arrays.add_blob(buffer.size, [buffer])
            self._buffers[key] = Call(rebuild.arrow_buffer, self._arrays.reader, blob, buffer.size)
        return sys.modules["pyarrow"].py_buffer, (self._buffers[key],)


def _reduce_arrow_column(column: Any) -> object:
    """As pandas does, but without joining the chunks."""
    if not column._pa_array.num_chunks:
        return NotImplemented
    return object.__new__, (type(column),), {**vars(column), "_cache": {}}


def _reduce_polars_frame(frame: Any) -> object:
    return (type(frame), (frame.get_columns(),)) if frame.width else NotImplemented


def _reduce_polars_series(series: Any) -> object:
    polars = sys.modules["polars"]
    if series.dtype == polars.Object:
        return functools.partial(polars.Series, dtype=polars.Object), (series.name, list(series))
    if series.len() and _suits_arrow(series.dtype):
        level = polars.CompatLevel.newest()  # The one that needs no conversion.
        chunks = [chunk.to_arrow(compat_level=level) for chunk in series.get_chunks()]
    else:
        chunks = [_Reduced(chunk) for chunk in series.get_chunks()]
    return rebuild.polars_series, (series.name, series.dtype, chunks)


def _suits_arrow(dtype: Any) -> bool:
    name = dtype.base_type().__name__
    if name in ("List", "Array"):
        return _suits_arrow(dtype.inner)
    if name == "Struct":
        return all(_suits_arrow(field.dtype) for field in dtype.fields)
    return name in _ARROW_TYPES


def _reduce_polars_plan(plan: Any) -> object:
    """Only polars can take a plan apart. It may wait for ever, so another thread asks it to."""
    result: concurrent.futures.Future[bytes] = concurrent.futures.Future()

    def serialize() -> None:
        try:
            result.set_result(plan.serialize())
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=serialize, daemon=True)
    thread.start()
    while thread.is_alive():
        before = time.process_time()
        thread.join(1)
        if time.process_time() - before > 0.02:
            watchdog.note_progress()
    return rebuild.polars_plan, (result.result(),)


def install() -> None:
    patches.when_imported("polars", _join_small_chunks_of_plans)


def _join_small_chunks_of_plans(polars: ModuleType) -> None:
    """polars would otherwise join them when the plan is saved, with threads that may be gone."""
    lazy = polars.DataFrame.lazy

    @functools.wraps(lazy)
    def joined_lazy(frame: Any) -> Any:
        # Most eager methods make a plan too, which is never kept.
        is_kept = not sys._getframe(1).f_globals.get("__name__", "").startswith("polars.")
        if is_kept and _is_worth_joining(frame):
            frame = frame.rechunk()
        return lazy(frame)

    polars.DataFrame.lazy = joined_lazy


def _is_worth_joining(frame: Any) -> bool:
    is_split = max(frame.n_chunks("all"), default=1) > 1
    return is_split and frame.estimated_size() <= _MOST_RECHUNKED_BYTES
