"""Says how to pickle the functions and classes that cannot be imported.

cloudpickle's own way would give a function a copy of its globals and of its closure, and forget
which cell it came from.
"""

import abc
import enum
import functools
import importlib.util
import marshal
import operator
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from .. import rebuild

_FUNCTION_SLOTS = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__annotations__",
    "__type_params__",
)
_NEEDED_AT_BIRTH = ("__module__", "__slots__", "__orig_bases__")
_MODULE_FACTS = ("__name__", "__package__", "__file__", "__builtins__")

# Where we have put functions of ours in place of others.
_PATCHED_MODULES = ("builtins", "os", "inspect", "matplotlib.pyplot", "matplotlib.font_manager")


class Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


class Definitions:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._stand_ins: dict[int, tuple[object, object]] = {}
        self._cloudpickle = cloudpickle.Pickler(types.SimpleNamespace(write=len)).reducer_override

    def _stand_in(self, original: object, empty: object) -> object:
        """Cells and globals start out empty, since they may lead back to the function."""
        return self._stand_ins.setdefault(id(original), (original, empty))[1]

    def reduce_function(self, function: types.FunctionType) -> object:
        if _is_ours(function):
            return _reduce_ours(function)
        if _is_importable(function):
            return NotImplemented

        cells = function.__closure__ or ()
        namespace, used_globals = self._globals_of(function)
        empty_cells = tuple(self._stand_in(cell, types.CellType()) for cell in cells)
        slots = {key: getattr(function, key) for key in _FUNCTION_SLOTS if hasattr(function, key)}
        state = vars(function), slots, used_globals, dict(_contents(cells))
        args = function.__code__, namespace, empty_cells
        return rebuild.function, args, state, None, None, rebuild.fill_function

    def _globals_of(self, function: types.FunctionType) -> tuple[object, dict[str, object]]:
        """What the function is to have as its globals, and what has to be put there."""
        found = function.__globals__
        if found is self._namespace:
            return found, {}
        module = sys.modules.get(found.get("__name__", ""))
        if getattr(module, "__dict__", None) is found:
            return Call(vars, module), {}
        names = {*_MODULE_FACTS, *_names_in(function.__code__)}
        return self._stand_in(found, {}), {name: found[name] for name in names & found.keys()}

    def reduce_class(self, kind: type) -> object:
        if _is_ours(kind):
            return _reduce_ours(kind)
        reduced = self._cloudpickle(kind)
        if reduced is NotImplemented or len(reduced) == 2:
            return reduced
        if isinstance(kind, enum.EnumType):
            return _reduce_enum(kind)
        attributes, _slots = reduced[2]
        attributes.pop("__slotnames__", None)  # A cache, which pickling an instance fills.

        metaclass: type = type(kind)
        maker = next(base for base in metaclass.__mro__ if _is_importable(base))
        if maker not in (type, abc.ABCMeta):  # Libraries see to it that cloudpickle's way works.
            return reduced
        body = {name: vars(kind)[name] for name in _NEEDED_AT_BIRTH if name in vars(kind)}
        body["__qualname__"] = kind.__qualname__
        args = maker, metaclass, kind.__name__, kind.__bases__, body
        return rebuild.empty_class, args, *reduced[2:]


def _is_importable(definition: Any) -> bool:
    found: object = sys.modules.get(definition.__module__)
    for name in getattr(definition, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is definition and definition.__module__ != "__main__"


def _is_ours(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] == __name__.partition(".")[0]


def _reduce_ours(definition: Any) -> object:
    if definition.__module__ == rebuild.__name__:
        return NotImplemented
    for module in _PATCHED_MODULES:
        for name, value in vars(sys.modules[module]).items():
            if value is definition:
                return rebuild.module_attribute, (module, name)
    raise pickle.PicklingError(f"{definition.__qualname__} is a part of the kernel")


def _contents(cells: tuple[types.CellType, ...]) -> Iterator[tuple[int, object]]:
    for number, cell in enumerate(cells):
        try:
            yield number, cell.cell_contents
        except ValueError:  # It is empty.
            continue


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _reduce_enum(kind: Any) -> object:
    """Keeps what the class's own __new__ and __init__ gave each member, without calling them."""
    members, entries = {}, {}
    for name, member in kind.__members__.items():
        members[name] = member._value_, _plain_arguments(kind._member_type_, member)
        entries[name] = {key: value for key, value in vars(member).items() if not _is_enums(key)}
    attributes = {
        name: value
        for name, value in vars(kind).items()
        if name not in members and (not _is_enums(name) or isinstance(value, classmethod))
    }
    attributes["__qualname__"] = kind.__qualname__
    options = {"boundary": kind._boundary_} if issubclass(kind, enum.Flag) else {}
    args = type(kind), kind.__name__, kind.__bases__, members, options
    return rebuild.empty_enum, args, (attributes, entries), None, None, rebuild.fill_enum


def _plain_arguments(member_type: Any, member: Any) -> object:
    if hasattr(member_type, "__getnewargs__"):
        return member_type.__getnewargs__(member)
    return () if member_type.__new__ is object.__new__ else member_type.__reduce__(member)[1]


def _is_enums(name: str) -> bool:
    """Whether the enum module keeps this attribute, in a way that differs between versions."""
    is_sunder = name[0] == name[-1] == "_" and name[1:2] != "_"
    return is_sunder or name in ("__new__", "__objclass__", "__dict__", "__weakref__")


def reduce_code(code: types.CodeType) -> object:
    """Later versions of marshal's format vary with reference counts. See inherited.py."""
    return rebuild.code, (importlib.util.MAGIC_NUMBER, marshal.dumps(code, 2))


def reduce_cached_function(function: Any) -> object:
    """The cache comes back empty."""
    if _is_importable(function):
        return NotImplemented
    options = function.cache_parameters()
    decorator = Call(functools.lru_cache, options["maxsize"], options["typed"])
    entries = {name: value for name, value in vars(function).items() if name != "cache_parameters"}
    return operator.call, (decorator, function.__wrapped__), entries


def reduce_cached_property(descriptor: functools.cached_property[Any]) -> object:
    """It holds a lock in Python 3.11."""
    return functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}


def reduce_new_type(new_type: Any) -> object:
    if _is_importable(new_type):
        return NotImplemented
    return type(new_type), (new_type.__qualname__, new_type.__supertype__), vars(new_type)


def reduce_type_alias(alias: Any) -> object:
    if alias.__module__ not in ("__main__", rebuild.__name__):
        return NotImplemented
    return rebuild.type_alias, (type(alias), alias.__name__, alias.__value__, alias.__type_params__)
