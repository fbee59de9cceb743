"""All that wcell prints. Text from a sandbox must not be able to drive the user's terminal."""

import json
import os
import re
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

# Controls, separators, marks that reorder text, and the stand-ins for bytes that are not UTF-8.
UNSAFE_IN_LINE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
UNSAFE_IN_TEXT = re.compile("(?!\x1b\\[[0-9;:]*m|[\b\t\n\r])[\0-\x1f\x7f-\x9f]")
PLAIN_COLOURS = "\x1b[m"
ERASE_LINE = "\r\x1b[K"
BAR_CELLS = 20
REDRAW_S = 0.1


def spelled(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def one_line(text: object) -> str:
    return UNSAFE_IN_LINE.sub(spelled, str(text))


def relay(text: str, stream: TextIO) -> None:
    """A program's output. A file or a pipe gets it exactly, and a terminal only its colours."""
    stream.write(UNSAFE_IN_TEXT.sub(spelled, text) if stream.isatty() else text)
    stream.flush()


def say(message: object) -> None:
    print(f"wcell: {one_line(message)}", file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def print_json(value: object) -> None:
    print(json.dumps(value))


def width_of(text: str) -> int:
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        padded = (cell + " " * (widths[at] - width_of(cell)) for at, cell in enumerate(first))
        print(*padded, last, sep="  ")


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.{unit != 'B':d}f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def bar_text(name: str, done: int, total: int | None) -> str:
    if not total:
        return f"{size_text(done)} {one_line(name)}"
    filled = "#" * (BAR_CELLS * done // total)
    return f"[{filled:{BAR_CELLS}}] {100 * done // total:3}% of {size_text(total)} {one_line(name)}"


def fitted(text: str) -> str:
    """A line that wraps cannot be erased."""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    text = text[:columns]
    while width_of(text) >= columns:
        text = text[:-1]
    return text


@contextmanager
def progress(name: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """A transfer's `on_progress`, which draws a bar if stderr is a terminal."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    due = 0.0

    def draw(done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + REDRAW_S
            print(ERASE_LINE, fitted(bar_text(name, done, total)), sep="", end="", file=sys.stderr)
            sys.stderr.flush()

    try:
        yield draw
    finally:
        with suppress(OSError):
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
