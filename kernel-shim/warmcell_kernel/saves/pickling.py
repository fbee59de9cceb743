"""Fits cloudpickle, which is made for sending work away, to bringing a whole session back.

An object either comes back as good as it was, or is refused here.
"""

import collections
import functools
import gc
import io
import operator
import pickle
import random
import sys
import types
import typing
import weakref
from collections.abc import Callable
from multiprocessing import connection
from typing import Any, NoReturn

import cloudpickle
import numpy as np

from .. import imports, rebuild
from ..shell import Shell
from ..tombstone import Tombstone
from . import definitions
from .arrays import Arrays
from .frames import Frames

_Reducer = Callable[[Any], Any]

_CachedFunction = type(functools.cache(len))

# These would pickle, and then be cut off from what they stand for.
_REFUSED = (memoryview, weakref.finalize, connection.Connection)
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
_BASES = (collections.OrderedDict, collections.defaultdict, dict, list, set, object)
_DICT_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves the bytes of large arrays in `blobs`, for the caller to write."""

    def __init__(self, file: object, most_bytes: int) -> None:
        namespace = Shell.instance().user_ns
        self.dispatch_table = dict(cloudpickle.Pickler.dispatch_table)  # Faster than its ChainMap.
        super().__init__(file, protocol=5)
        reader = object()
        self.memo = {id(root): (n, root) for n, root in enumerate(rebuild.roots(namespace, reader))}
        self._arrays = Arrays(reader, most_bytes)
        self._frames = Frames(self._arrays)
        self._definitions = definitions.Definitions(namespace)
        self._reducers: dict[type, _Reducer | None] = {}
        self.blobs = self._arrays.blobs

    def skip(self, values: list[object]) -> None:
        """Takes these as pickled, which will do only for a pickle that is never loaded."""
        self.memo = self.memo.copy() | {id(value): (0, value) for value in values}

    def substitute(self, pickled: object, value: object) -> None:
        """From now on, `value` is to be loaded as whatever `pickled` was."""
        memo = self.memo.copy()
        if id(value) not in memo:
            memo[id(value)] = memo.pop(id(pickled))[0], value
            self.memo = memo

    def reducer_override(self, value: Any) -> Any:
        """Is called for each object that is not of a basic type, so it decides once for a class."""
        try:
            reducer = self._reducers[type(value)]
        except KeyError:
            reducer = self._reducers[type(value)] = self.choose_reducer(type(value))
        return NotImplemented if reducer is None else reducer(value)

    def choose_reducer(self, kind: type) -> _Reducer | None:
        if issubclass(kind, type):
            return self._definitions.reduce_class
        if kind is types.FunctionType:
            return self._definitions.reduce_function
        if issubclass(kind, np.ndarray):
            return self._arrays.reduce
        if issubclass(kind, _REFUSED):
            return _refuse
        if reducer := _REDUCERS.get(kind) or self._frames.reducer_for(kind):
            return reducer
        if kind in self.dispatch_table:
            return None
        if issubclass(kind, BaseException):
            return _reduce_exception if _has_other_arguments(kind) else None
        return _reducer_for_instances(kind)


def _reducer_for_instances(kind: type) -> _Reducer | None:
    """Steps in only where a class has left pickling to Python."""
    base = next(base for base in _BASES if issubclass(kind, base))
    if not _inherits(kind, base, "__reduce__", "__reduce_ex__"):
        return None

    reducer: _Reducer | None = None
    if _inherits(kind, object, "__getstate__") and not hasattr(kind, "__setstate__"):
        if base not in (object, kind) and _inherits(kind, base, "__new__"):
            reducer = functools.partial(_reduce_container, base)
        elif base is object and hasattr(kind, "__getattr__"):
            reducer = _reduce_proxy
    if singletons := _singletons(kind):
        otherwise = reducer or (lambda _: NotImplemented)
        return lambda value: singletons.get(id(value)) or otherwise(value)
    return reducer


def _inherits(kind: type, base: type, *methods: str) -> bool:
    return all(getattr(kind, name) is getattr(base, name) for name in methods)


def _refuse(value: object) -> NoReturn:
    raise pickle.PicklingError(f"a {type(value).__name__} would not work in another process")


def _singletons(kind: type) -> dict[int, object]:
    """Finds the likes of os.environ and dataclasses.MISSING, for which a copy would not do."""
    module = str(kind.__module__)
    homes = list(sys.modules) if kind is object else [module.partition(".")[0], module]
    return {
        id(value): (rebuild.module_attribute, (home, name))
        for home in reversed(homes)
        if imports.is_installed(home)
        for name, value in vars(sys.modules[home]).copy().items()
        if type(value) is kind
    }


def _reduce_generator(generator: object) -> object:
    """After `from random import seed, choice`, both are methods of the module's own generator."""
    for method in random.random, np.random.random_sample:
        if generator is getattr(method, "__self__", None):
            module = "random" if type(generator) is random.Random else "numpy.random"
            found = definitions.Call(rebuild.module_attribute, module, method.__name__)
            return getattr, (found, "__self__")
    return NotImplemented


def _has_other_arguments(kind: type[BaseException]) -> bool:
    """Pickle would call the class with `args`, which are seldom what its own __init__ takes."""
    is_plain = _inherits(kind, BaseException, "__reduce__", "__reduce_ex__", "__setstate__")
    return is_plain and isinstance(kind.__init__, types.FunctionType)


def _reduce_exception(error: BaseException) -> object:
    return BaseException.__new__, (type(error), *error.args), vars(error)


def _reduce_proxy(value: object) -> object:
    """Pickle would ask the empty object for __setstate__, and its __getattr__ would never end."""
    reduced: Any = object.__reduce_ex__(value, 5)
    make, args, state, items, entries = reduced
    if state is None:
        return make, args, None, items, entries
    return make, args, _attributes(value), items, entries, rebuild.set_attributes


def _reduce_container(base: Any, value: Any) -> object:
    """Pickle would fill it with its own methods, before it has the attributes that those need."""
    entries, slots = _attributes(value)
    if type(value).__dictoffset__ and vars(value) is value:
        entries, slots = {}, {**slots, "__dict__": value}
    if base is collections.defaultdict:
        slots = {**slots, "default_factory": value.default_factory}
    items = list(base.items(value) if issubclass(base, dict) else base.__iter__(value))
    state = base, items, (entries, slots)
    return base.__new__, (type(value),), state, None, None, rebuild.fill_container


def _attributes(value: object) -> tuple[Any, Any]:
    """Those in its __dict__, and those in slots."""
    state = object.__getstate__(value)
    return state if isinstance(state, tuple) else (state, {})


def _reduce_file(file: Any) -> object:
    """`with open(...) as f` leaves a closed file behind, whose loss is not worth reporting."""
    for name in "stdin", "stdout", "stderr":
        if file is getattr(sys, name):
            return rebuild.module_attribute, ("sys", name)
    if not file.closed:
        _refuse(file)
    return rebuild.closed_file, (file.name, file.mode, getattr(file, "encoding", None))


def _reduce_dict_view(view: object) -> object:
    return operator.methodcaller(_DICT_VIEWS[type(view)]), tuple(gc.get_referents(view))


def _reduce_weak_reference(reference: weakref.ref[Any]) -> object:
    if reference.__callback__ is not None or (target := reference()) is None:
        _refuse(reference)
    return weakref.ref, (target,)


def _reduce_weak_dict(mapping: Any) -> object:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_shell(_shell: Shell) -> object:
    return operator.call, (definitions.Call(rebuild.module_attribute, "IPython", "get_ipython"),)


_REDUCERS: dict[type, _Reducer] = {
    **dict.fromkeys(_FILES, _reduce_file),
    **dict.fromkeys(_DICT_VIEWS, _reduce_dict_view),
    random.Random: _reduce_generator,
    np.random.RandomState: _reduce_generator,
    weakref.ref: _reduce_weak_reference,
    weakref.WeakKeyDictionary: _reduce_weak_dict,
    weakref.WeakValueDictionary: _reduce_weak_dict,
    types.CodeType: definitions.reduce_code,
    _CachedFunction: definitions.reduce_cached_function,
    functools.cached_property: definitions.reduce_cached_property,
    typing.NewType: definitions.reduce_new_type,
    Shell: _reduce_shell,
    Tombstone: lambda stone: (rebuild.tombstone, stone.__reduce__()[1]),
}
if sys.version_info >= (3, 12):
    _REDUCERS[typing.TypeAliasType] = definitions.reduce_type_alias
