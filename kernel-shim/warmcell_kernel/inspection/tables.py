"""One view of the tables of pandas, numpy, polars and pyarrow."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import kinds

Reader = Callable[[int, int], Iterable[object]]  # The values from one row up to another.

_MOST_COLUMNS = 1000


class Column(NamedTuple):
    name: object
    dtype: object
    read: Reader


class Table(NamedTuple):
    length: int
    columns: Iterable[Column]  # Made one by one, and only once.
    read_index: Reader | None = None


def is_table(value: Any) -> bool:
    """Runs none of the value's code, unlike the rest of this module."""
    if kinds.is_from(value, "numpy", "ndarray"):
        return vars(np.ndarray)["ndim"].__get__(value) in (1, 2)
    return (
        kinds.is_from(value, "pandas", "DataFrame", "Series")
        or kinds.is_from(value, "polars", "DataFrame", "Series")
        or kinds.is_from(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")
    )


def view(value: Any) -> Table:
    if kinds.is_from(value, "numpy", "ndarray"):
        return _from_numpy(value if np.ma.isMaskedArray(value) else np.asarray(value))
    if kinds.is_from(value, "pandas", "DataFrame", "Series"):
        return _from_pandas(value)
    if kinds.is_from(value, "polars", "DataFrame", "Series"):
        return _from_polars(value)
    return _from_arrow(value)


def _slicing(values: Any) -> Reader:
    return lambda start, stop: values[start:stop]


def _from_numpy(array: Any) -> Table:
    parts: Iterable[tuple[object, Any]]
    if array.ndim == 2:
        parts = enumerate(array.T[:_MOST_COLUMNS])
    elif array.dtype.names:
        parts = ((name, array[name]) for name in array.dtype.names[:_MOST_COLUMNS])
    else:
        parts = [(0, array)]
    return Table(len(array), (Column(name, part.dtype, _slicing(part)) for name, part in parts))


def _from_pandas(data: Any) -> Table:
    if isinstance(data, pd.Series):
        parts = [(data.name, data)]
    else:
        parts = pd.DataFrame(data, copy=False).iloc[:, :_MOST_COLUMNS].items()
    columns = (Column(name, part.dtype, _slicing(part.array)) for name, part in parts)
    return Table(len(data.index), columns, _slicing(data.index))


def _from_polars(data: Any) -> Table:
    parts = [data] if kinds.is_from(data, "polars", "Series") else data.get_columns()
    columns = (
        Column(part.name, part.dtype, functools.partial(_read_polars, part))
        for part in parts[:_MOST_COLUMNS]
    )
    return Table(len(data), columns)


def _read_polars(series: Any, start: int, stop: int) -> Iterable[object]:
    """Keeps to calls that need no thread pool, since a copy of the kernel has lost its threads."""
    part = series.slice(start, stop - start)
    if getattr(part.dtype, "time_unit", None) == "ns":  # to_list would round these.
        return _read_arrow(part.to_arrow(), 0, stop - start)
    values: list[object] = part.to_list()
    return values


def _from_arrow(data: Any) -> Table:
    parts: Iterable[tuple[object, Any]] = [(0, data)]
    if kinds.is_from(data, "pyarrow", "Table", "RecordBatch"):
        parts = zip(data.schema.names[:_MOST_COLUMNS], data.itercolumns(), strict=False)
    columns = (
        Column(name, part.type, functools.partial(_read_arrow, part)) for name, part in parts
    )
    return Table(len(data), columns)


def _read_arrow(array: Any, start: int, stop: int) -> Iterable[object]:
    for scalar in array.slice(start, stop - start):
        try:
            yield scalar.as_py()
        except (ValueError, OverflowError):  # Python has no such value: the year 10000, say.
            yield scalar
