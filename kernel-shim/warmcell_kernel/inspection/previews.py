"""Short texts for values, at a cost that does not grow with the size of a built-in container."""

from collections.abc import Iterator, Sequence
from typing import Any

from .. import kinds
from . import probe

_BRACKETS: dict[type, Sequence[str]] = {
    list: "[]",
    tuple: "()",
    set: "{}",
    frozenset: ("frozenset({", "})"),
    dict: "{}",
}
_MOST_DEPTH = 6
_MOST_DECIMAL_BITS = 3322  # 1000 digits. Longer conversions are slow, and Python refuses some.


def is_plain(value: object) -> bool:
    """Whether `text` is safe to call in the kernel itself."""
    return value is None or kinds.is_exactly(value, bool, int, float, complex, str, bytes)


def text(value: object, chars: int, *, trusted_only: bool = False) -> str:
    """The repr, or a beginning of it that is longer than `chars`."""
    found = ""
    for piece in _pieces(value, chars, _MOST_DEPTH, trusted_only):
        found += piece[: chars + 1]
        if len(found) > chars:
            break
    return found


def cut(whole: str, chars: int) -> str:
    return whole if len(whole) <= chars else whole[: chars - 1] + "…"


def digits(number: int, chars: int) -> str:
    """All of them, or a beginning that is longer than `chars`."""
    if number.bit_length() <= _MOST_DECIMAL_BITS:
        return str(number)
    surplus = max(0, number.bit_length() // 4 - chars - 1)
    return "-" * (number < 0) + hex(abs(number) >> 4 * surplus)


def _pieces(value: Any, chars: int, depth: int, trusted_only: bool) -> Iterator[str]:
    if kinds.is_exactly(value, str, bytes, bytearray):
        yield repr(value[:chars])
    elif type(value) is int:
        yield digits(value, chars)
    elif kinds.is_exactly(value, *_BRACKETS) and value:
        yield _BRACKETS[type(value)][0]
        yield from _items(value, chars, depth - 1, trusted_only) if depth else ["..."]
        yield _BRACKETS[type(value)][1]
    elif kinds.is_trusted(value):
        if kinds.is_from(value, "numpy", "ndarray") and value.dtype.hasobject:
            probe.spoil()
        yield repr(value)
    elif trusted_only:
        raise TypeError("its repr is not to be called")
    else:
        probe.spoil()
        yield repr(value)


def _items(container: Any, chars: int, depth: int, trusted_only: bool) -> Iterator[str]:
    is_dict = type(container) is dict
    for position, item in enumerate(container.items() if is_dict else container):
        if position:
            yield ", "
        if is_dict:
            key, item = item
            yield from _pieces(key, chars, depth, trusted_only)
            yield ": "
        yield from _pieces(item, chars, depth, trusted_only)
    if type(container) is tuple and len(container) == 1:
        yield ","
