"""Cuts a page of rows from a table, within bounds on its size and on the time that it takes."""

import time
from collections.abc import Iterator
from typing import Any

from ..encoding import to_json
from . import previews, tables
from .values import Encoder

MOST_BYTES = 880 << 10  # Leaves room for a variable's other fields, within the server's bound.

_CELL_CHARS = (1000, 200, 40)  # The first with which a row fits. Each holds whole base64 groups.
_BLOCK_ROWS = 16
_MOST_S = 0.5


def read(value: object, start: int, limit: int, trusted_only: bool) -> dict[str, Any] | None:
    """Returns None if not even one row fits."""
    for chars in _CELL_CHARS:
        page = _read(tables.view(value), start, limit, Encoder(chars, trusted_only))
        if page is not None:
            return page
    return None


def _read(table: tables.Table, start: int, limit: int, encoder: Encoder) -> dict[str, Any] | None:
    columns = list(table.columns)
    heads = [
        {"name": encoder.encode(name), "dtype": previews.cut(str(dtype), encoder.chars)}
        for name, dtype, _ in columns
    ]
    readers = [column.read for column in columns]
    if table.read_index:
        readers.append(table.read_index)

    rows: list[list[object]] = []
    if (room := MOST_BYTES - len(to_json(heads))) < 0:
        return None
    deadline = time.monotonic() + _MOST_S
    for cells in _rows(readers, start, min(start + limit, table.length)):
        row = list(map(encoder.encode, cells))
        room -= len(to_json(row)) + 1
        if room < 0 and not rows:
            return None
        if room < 0:
            break
        rows.append(row)
        if time.monotonic() > deadline:
            break

    index = [row.pop() for row in rows] if table.read_index else None
    end = start + len(rows)
    cursor = str(end) if end < table.length else None
    return {"columns": heads, "index": index, "rows": rows, "next": cursor}


def _rows(readers: list[tables.Reader], start: int, stop: int) -> Iterator[list[object]]:
    for first in range(start, stop, _BLOCK_ROWS):
        end = min(first + _BLOCK_ROWS, stop)
        block = [iter(read(first, end)) for read in readers]
        for _ in range(first, end):
            yield [next(column) for column in block]
