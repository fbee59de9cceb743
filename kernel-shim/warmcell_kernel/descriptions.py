"""What E2B's clients expect of a display beyond what Jupyter's do, for the cells that they send."""

# The methods inherited from IPython have no annotations.
# mypy: allow-untyped-calls

import contextlib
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

_MOST_TABLE_VALUES = 2_000_000  # More would seldom fit in a display.


def are_wanted() -> bool:
    return manner.Manner.DESCRIBES in manner.current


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
            # These come unasked, so no trouble with them may show.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                data = data | _describe(obj, data)
        return data, metadata


def install() -> None:
    """Pillow's images are shown when they are saved under a name, or sent to a viewer."""
    save, show = Image.save, Image.show

    @functools.wraps(save)
    def save_and_display(image: Image, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        if isinstance(fp, str) and are_wanted():
            display(image)

    @functools.wraps(show)
    def show_or_display(image: Image, title: str | None = None) -> None:
        if are_wanted():
            display(image)
        else:
            show(image, title)

    Image.save = save_and_display  # type: ignore[method-assign]
    Image.show = show_or_display  # type: ignore[method-assign]


def _describe(value: object, data: _Bundle) -> _Bundle:
    if isinstance(value, list | dict) and "application/json" not in data:
        return {"application/json": _encode(value)}
    if isinstance(value, pd.DataFrame):
        return _describe_table(value)
    if isinstance(value, Figure) and "image/png" in data:
        chart = importlib.import_module("e2b_charts").chart_figure_to_dict(value)
        return {"e2b/chart": JsonText(to_json(chart))} if chart else {}
    return {}


def _describe_table(table: pd.DataFrame) -> _Bundle:
    if table.size > _MOST_TABLE_VALUES:
        sys.stderr.write(
            f"[warmcell: this table has over {_MOST_TABLE_VALUES} values, so its result has no "
            "`data`; write it to a file instead]\n"
        )
        return {}
    columns = {
        name: column.astype(object).where(column.notna(), None).tolist()
        for name, column in table.items()
    }
    return {"e2b/data": JsonText(to_json(columns))}


def _encode(value: object) -> JsonText:
    """Raises if it holds anything that is not data."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_simplify)
    if "NaN" in text or "Infinity" in text:
        return JsonText(to_json(json.loads(text)))
    return JsonText(to_utf8(text))


def _simplify(value: object) -> object:
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case datetime.date() | datetime.time():
            return None if value is pd.NaT else value.isoformat()
        case enum.Enum():
            return value.value
        case uuid.UUID():
            return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError("not data")
