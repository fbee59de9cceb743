"""The name, type, shape and preview of variables."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Generator, Sequence
from typing import Any

from .. import kinds
from . import previews, probe, tables

_PREVIEW_CHARS = 200
_MOST_NAME_CHARS = 1000
_MOST_DIMENSIONS = 64
_PATIENCE_S = 1.0

Summary = dict[str, object]


def summarize(variables: Sequence[tuple[str, object]]) -> Generator[Summary, None, None]:
    """A shape or a preview that cannot be had is None."""
    jobs = [
        functools.partial(job, value)
        for _, value in variables
        if not previews.is_plain(value)
        for job in (_shape, _preview)
    ]
    with contextlib.closing(probe.run(jobs, _PATIENCE_S)) as results:
        for name, value in variables:
            shape = preview = None
            if previews.is_plain(value):
                preview = _preview(value)
            else:
                with contextlib.suppress(OSError):
                    shape = next(results, None)
                    preview = next(results, None)
            if kinds.is_exactly(value, str, bytes, list, tuple, set, dict):
                shape = _shape(value)
            yield {
                "name": previews.cut(name, _MOST_NAME_CHARS),
                "type": kinds.name(value),
                "shape": shape,
                "preview": preview,
            }


def _shape(value: Any) -> list[int] | None:
    has_shape = kinds.defines(value, "shape")
    if not has_shape and not kinds.defines(value, "__len__"):
        return None
    if not kinds.is_trusted(value):
        probe.spoil()
    if not has_shape:
        return [len(value)]
    sizes = list(map(operator.index, itertools.islice(value.shape, _MOST_DIMENSIONS)))
    return sizes if all(0 <= size < 2**63 for size in sizes) else None


def _preview(value: object) -> str:
    """The repr of a data frame is a grid, of which the first characters say little."""
    if tables.is_table(value) and not kinds.is_from(value, "numpy", "ndarray"):
        if not kinds.is_trusted(value):
            probe.spoil()
        columns = itertools.islice(tables.view(value).columns, _PREVIEW_CHARS // 4)
        text = ", ".join(
            str(dtype) if name is None else f"{name}: {dtype}" for name, dtype, _ in columns
        )
    else:
        text = previews.text(value, _PREVIEW_CHARS)
    return previews.cut(text, _PREVIEW_CHARS)
