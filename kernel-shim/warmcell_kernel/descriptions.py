"""What E2B's clients expect of a display beyond what Jupyter's do, for the cells that they send."""

# The methods inherited from IPython have no annotations.
# mypy: allow-untyped-calls

import dataclasses
import datetime
import enum
import functools
import importlib
import json
import sys
import uuid
import warnings
from typing import Any

import numpy as np
import pandas as pd
from IPython.core.formatters import DisplayFormatter
from IPython.display import display
from matplotlib.figure import Figure
from PIL.Image import Image

from . import manner
from .encoding import JsonText, to_json, to_utf8

_Bundle = dict[str, Any]

_MOST_VALUES = 2_000_000  # More would seldom fit in a display, and could use up the memory.
_TOO_LARGE = (
    f"[warmcell: a result has over {_MOST_VALUES} values, and so no `data`, `json` or `chart`; "
    "write them to a file instead]\n"
)


class _TooLargeError(Exception):
    pass


def are_wanted() -> bool:
    return bool(manner.current & manner.DESCRIBES)


class Formatter(DisplayFormatter):
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> Any:
        if not are_wanted():
            return super().format(obj, include, exclude)

        plain = self.formatters["text/plain"]
        usual, plain.max_seq_length = plain.max_seq_length, 0
        try:
            data, metadata = super().format(obj, include, exclude)
        finally:
            plain.max_seq_length = usual
        if data and not include:
            data = data | _describe(obj, data)
        return data, metadata


def install() -> None:
    """E2B shows each of Pillow's images that is saved under a name."""
    save = Image.save

    @functools.wraps(save)
    def save_and_display(image: Image, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        if isinstance(fp, str) and are_wanted():
            display(image)

    Image.save = save_and_display  # type: ignore[assignment]


def _describe(value: object, data: _Bundle) -> _Bundle:
    """These forms come unasked, so no trouble with them may fail the cell."""
    try:
        if isinstance(value, list | dict) and "application/json" not in data:
            return {"application/json": _collection(value)}
        if isinstance(value, pd.DataFrame):
            return {"e2b/data": _table(value)}
        if isinstance(value, Figure) and "image/png" in data:
            return {"e2b/chart": _chart(value)}
    except _TooLargeError:
        sys.stderr.write(_TOO_LARGE)
    except Exception:
        return {}
    return {}


def _check_size(values: int) -> None:
    if values > _MOST_VALUES:
        raise _TooLargeError


def _table(table: pd.DataFrame) -> JsonText:
    _check_size(table.size)
    columns = {
        name: column.astype(object).where(column.notna(), None).tolist()
        for name, column in table.items()
    }
    return JsonText(to_json(columns))


def _chart(figure: Figure) -> JsonText:
    points = [line.get_xydata() for axes in figure.axes for line in axes.lines]
    points += [marks.get_offsets() for axes in figure.axes for marks in axes.collections]
    _check_size(sum(map(np.size, points)))
    with warnings.catch_warnings(action="ignore"):
        chart = importlib.import_module("e2b_charts").chart_figure_to_dict(figure)
    return JsonText(to_json(chart or None))


def _collection(value: object) -> JsonText:
    """Raises if it holds anything that is not data."""
    array_values = 0

    def simplify(item: object) -> object:
        nonlocal array_values
        if not isinstance(item, np.ndarray | np.generic):
            return _simplify(item)
        array_values += item.size
        _check_size(array_values)
        return item.tolist()

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=simplify)
    if "NaN" in text or "Infinity" in text:
        return JsonText(to_json(json.loads(text)))
    return JsonText(to_utf8(text))


def _simplify(value: object) -> object:
    match value:
        case datetime.date() | datetime.time():
            return None if value is pd.NaT else value.isoformat()
        case enum.Enum():
            return value.value
        case uuid.UUID():
            return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError("not data")
