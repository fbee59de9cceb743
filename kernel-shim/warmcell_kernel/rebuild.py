"""STABLE: saved files call these functions by name, for as long as anyone keeps such a file.

Never rename this module or a public function of it, or change what their arguments mean. Add a new
one instead. No other name in this package may appear in a saved file.
"""

import builtins
import contextlib
import enum
import importlib
import importlib.util
import io
import marshal
import os
import sys
import types
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .tombstone import Tombstone

_Array = np.ndarray[Any, Any]


class Reader(Protocol):
    def read_blob(self, number: int, into: Any) -> None: ...


def roots(namespace: dict[str, Any], reader: object) -> list[object]:
    """The first entries of the memo. Each stands for its like in the kernel that loads the file."""
    return [reader, namespace, vars(builtins), sys.modules, sys.path, sys.argv]


def module_attribute(module: str, name: str) -> object:
    return getattr(importlib.import_module(module), name)


def set_attributes(target: object, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    """Runs none of the target's own hooks, which expect it to be complete."""
    entries, slots = state
    if entries:
        object.__getattribute__(target, "__dict__").update(entries)
    for name, value in slots.items():
        object.__setattr__(target, name, value)


def fill_container(target: object, state: tuple[Any, list[Any], Any]) -> None:
    base, items, attributes = state
    if issubclass(base, dict):
        for key, value in items:
            base.__setitem__(target, key, value)
    else:
        base.__init__(target, items)
    set_attributes(target, attributes)


def closed_file(name: object, mode: str, encoding: str | None) -> object:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        buffer: Any = file.buffer if isinstance(file, io.TextIOWrapper) else file
        buffer.raw.name = name
    return file


def tombstone(was: str) -> object:
    return Tombstone(was)


def code(magic: bytes, marshalled: bytes) -> object:
    if magic != importlib.util.MAGIC_NUMBER:
        raise ValueError("this code was compiled by another version of Python")
    return marshal.loads(marshalled)


def function(
    body: types.CodeType, namespace: dict[str, Any], cells: tuple[types.CellType, ...]
) -> object:
    return types.FunctionType(body, namespace, closure=cells)


def fill_function(target: types.FunctionType, state: tuple[Any, ...]) -> None:
    entries, slots, used_globals, cell_contents = state
    set_attributes(target, (entries, slots))
    target.__globals__.update(used_globals)
    for number, cell in enumerate(target.__closure__ or ()):
        if number in cell_contents:
            cell.cell_contents = cell_contents[number]


def empty_class(
    maker: type[type], metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]
) -> type:
    """What cells' metaclasses and __init_subclass__ did is in the save, and is not done again."""
    with _without_subclass_hooks(bases):
        return maker.__new__(metaclass, name, bases, body)


@contextlib.contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    hooks = {
        ancestor: vars(ancestor)["__init_subclass__"]
        for base in bases
        for ancestor in base.__mro__
        if ancestor.__module__ == "__main__" and "__init_subclass__" in vars(ancestor)
    }
    for ancestor in hooks:
        type.__delattr__(ancestor, "__init_subclass__")
    try:
        yield
    finally:
        for ancestor, hook in hooks.items():
            type.__setattr__(ancestor, "__init_subclass__", hook)


def empty_enum(
    metaclass: type[enum.EnumType],
    name: str,
    bases: tuple[type, ...],
    members: dict[str, tuple[object, tuple[object, ...]]],
    options: dict[str, Any],
) -> object:
    """Each member is its value, and the arguments that make it an int, a str or the like."""
    recipes = iter(members.values())

    def new(kind: Any, *_args: object) -> object:
        value, args = next(recipes)
        member = kind._member_type_.__new__(kind, *args)
        member._value_ = value
        return member

    body = metaclass.__prepare__(name, bases)
    body.update({"__new__": new, "__init__": lambda *_args: None})
    for member_name, (value, _) in members.items():
        body[member_name] = value
    made = metaclass(name, bases, body, **options)
    for helper in {"__init__", "__new_member__"} & vars(made).keys():
        type.__delattr__(made, helper)
    return made


def fill_enum(target: Any, state: tuple[dict[str, Any], dict[str, dict[str, Any]]]) -> None:
    attributes, members = state
    for name, value in attributes.items():
        type.__setattr__(target, name, value)
    for name, entries in members.items():
        vars(target[name]).update(entries)


def type_alias(kind: type, name: str, value: object, parameters: tuple[object, ...]) -> object:
    return kind(name, value, type_params=parameters)


def array(
    kind: type[_Array],
    layout: tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...] | None],
    writable: bool,
    reader: Reader,
    content: bytes | int,
) -> _Array:
    """`layout` is shape, dtype and strides. `content` is the bytes, or the number of their blob."""
    shape, dtype, strides = layout
    made: _Array = np.ndarray.__new__(kind, shape, dtype, strides=strides)
    if isinstance(content, int):
        reader.read_blob(content, memory_of(made))
    elif content:
        memory_of(made).data[:] = content
    made.flags.writeable = writable
    return made


def view(
    kind: type[_Array],
    layout: tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...]],
    writable: bool,
    base: _Array,
    offset: int,
) -> _Array:
    shape, dtype, strides = layout
    buffer: Any = base if base.flags.forc else memory_of(base)
    made: _Array = np.ndarray.__new__(kind, shape, dtype, buffer, offset, strides)
    made.flags.writeable = writable
    return made


def memory_of(dense: _Array) -> _Array:
    """The bytes of an array that has no gaps, whatever the order of its axes."""
    return np.asarray(dense).ravel("K").view(np.uint8)


def arrow_buffer(reader: Reader, blob: int, size: int) -> object:
    buffer = importlib.import_module("pyarrow").allocate_buffer(size)
    reader.read_blob(blob, buffer)
    return buffer


def shared_blocks(manager: Any, groups: list[list[Any]]) -> object:
    """Tells pandas which blocks share memory, so that it copies one before writing to it.

    A group is a list that is empty until its first member has been loaded.
    """
    try:
        for block, group in zip(manager.blocks, groups, strict=True):
            if group:
                block.refs = group[0]
                block.refs.add_reference(block)
            else:
                group.append(block.refs)
    except (AttributeError, ValueError):  # A later pandas keeps track in another way.
        return manager.copy(deep=True)
    return manager


def shared_index(index: Any, group: list[Any]) -> object:
    try:
        if not group:
            group.append(type(index._references)())
        index._references = group[0]
        index._references.add_index_reference(index)
    except (AttributeError, TypeError):
        return index.copy(deep=True)
    return index


def polars_series(name: str, dtype: object, chunks: list[Any]) -> object:
    """Each chunk is a Series or an Arrow array."""
    polars = importlib.import_module("polars")
    series, *others = (polars.Series(name, chunk) for chunk in chunks)
    for other in others:
        series.append(other)
    if series.dtype != dtype:
        raise TypeError(f"a column of {dtype} came back as {series.dtype}")
    return series


def polars_plan(serialized: bytes) -> object:
    return importlib.import_module("polars").LazyFrame.deserialize(io.BytesIO(serialized))
