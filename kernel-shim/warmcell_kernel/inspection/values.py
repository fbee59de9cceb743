"""Turns the values in a table into strict JSON. What JSON would confuse is tagged with its type."""

import base64
import datetime
import decimal
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import kinds
from . import previews

_MOST_EXACT_INT = 2**53 - 1  # JavaScript, among others, rounds larger ones.
_MOST_TUPLE_ITEMS = 16
_NANOSECONDS = 10**9


class Encoder(NamedTuple):
    chars: int  # Where a value is cut.
    trusted_only: bool  # Whether to leave out objects whose code might hang.

    def encode(self, value: object) -> object:
        if type(value) is tuple and len(value) <= _MOST_TUPLE_ITEMS:
            return {"type": "tuple", "value": [self._encode_one(item) for item in value]}
        return self._encode_one(value)

    def _encode_one(self, value: object) -> object:
        try:
            return self._convert(value)
        except BaseException:
            return self._tag("unreadable", kinds.name(value))

    def _convert(self, value: Any) -> object:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is float:
            return value if math.isfinite(value) else self._tag("float", repr(value))
        if kind is int:
            is_exact = abs(value) <= _MOST_EXACT_INT
            return value if is_exact else self._tag("int", previews.digits(value, self.chars))
        if kind is str:
            return value if len(value) <= self.chars else self._tag("str", value)
        if issubclass(kind, np.generic):
            return self._convert_numpy(value)
        return self._convert_object(value)

    def _convert_numpy(self, value: Any) -> object:
        if isinstance(value, np.datetime64 | np.timedelta64) and np.isnat(value):
            return self._tag("missing", "NaT")
        if isinstance(value, np.datetime64):
            is_date = np.datetime_data(value.dtype)[0] in "YMWD"
            return self._tag("date" if is_date else "datetime", str(value))
        if isinstance(value, np.timedelta64):
            return self._tag("duration", _numpy_duration(value))
        if isinstance(value, np.longdouble | np.clongdouble):
            return self._tag("float" if np.isrealobj(value) else "complex", str(value))
        return self._convert(value.item())

    def _convert_object(self, value: Any) -> object:
        for missing, name in (pd.NaT, "NaT"), (pd.NA, "NA"), (np.ma.masked, "masked"):
            if value is missing:
                return self._tag("missing", name)

        match value if kinds.is_trusted(value) else None:
            case datetime.datetime():
                zone = {} if value.tzinfo is None else {"zone": str(value.tzinfo)[: self.chars]}
                return self._tag("datetime", value.isoformat()) | zone
            case datetime.date():
                return self._tag("date", value.isoformat())
            case datetime.time():
                return self._tag("time", value.isoformat())
            case pd.Timedelta():
                return self._convert_numpy(value.to_timedelta64())
            case datetime.timedelta():
                return self._tag("duration", _duration(value // value.resolution * 1000))
            case decimal.Decimal():
                return self._tag("decimal", str(value))
            case complex():
                return self._tag("complex", str(value))
            case bytes() | bytearray():
                return self._tag("bytes", base64.b64encode(value[: self.chars]).decode())
        return self._tag("object", previews.text(value, self.chars, trusted_only=self.trusted_only))

    def _tag(self, kind: str, text: str) -> dict[str, object]:
        if len(text) > self.chars:
            return {"type": kind, "value": text[: self.chars], "truncated": True}
        return {"type": kind, "value": text}


def _numpy_duration(value: Any) -> str:
    unit, step = np.datetime_data(value.dtype)
    count = int(value.astype(np.int64)) * step
    if unit in ("Y", "M"):  # These have no fixed length.
        return f"{'-' * (count < 0)}P{abs(count)}{unit}"
    one: Any = np.array(1, f"m8[{unit}]")
    if not (nanoseconds := int(one.astype("m8[ns]").astype(np.int64))):
        raise ValueError("finer than a nanosecond")
    return _duration(count * nanoseconds)


def _duration(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), _NANOSECONDS)
    number = f"{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    return f"{'-' * (nanoseconds < 0)}PT{number}S"
