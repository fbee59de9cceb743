"""Lets workers started by "spawn" or "forkserver" use what cells have defined.

Such a worker is a new Python, which would get a script's definitions by running the script again.
Cells have no script, so it gets a copy of their functions and classes, and of the variables that
those name. It unpacks each when first asked for it, and so imports only what its work needs.
"""

import contextlib
import functools
import io
import operator
import pickle
import sys
from collections.abc import Callable
from multiprocessing import spawn
from types import FunctionType
from typing import Any

import cloudpickle

_Definitions = dict[str, tuple[bytes, list[str]]]  # By name: the pickle, and the globals it uses.

_CachedFunction = type(functools.cache(len))
_get_preparation_data = spawn.get_preparation_data


def install() -> None:
    spawn.get_preparation_data = _prepare_with_definitions
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import this.


class _Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


class _Globals(dict[str, object]):
    """Stands for the namespace of `__main__`, in whichever process unpickles it."""

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return vars, (_Call(__import__, "__main__"),)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Has functions share their globals, as a pool's initializer and its tasks expect."""

    def __init__(self, file: io.BytesIO, namespace: dict[str, Any]) -> None:
        super().__init__(file)
        self.globals_ref[id(namespace)] = _Globals()
        self.used_names: list[str] = []
        self._namespace = namespace

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CachedFunction) and value.__module__ == "__main__":
            unbounded = value.cache_info().maxsize is None
            return functools.cache if unbounded else functools.lru_cache, (value.__wrapped__,)

        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and value.__globals__ is self._namespace:
            _attributes, slots = reduced[2]
            self.used_names += slots["__globals__"]
            slots["__globals__"] = {}
        return reduced


def _prepare_with_definitions(name: str) -> dict[str, Any]:
    data = _get_preparation_data(name)
    if "init_main_from_path" not in data and "init_main_from_name" not in data:  # As under %run.
        receive = _Call(pickle.loads, cloudpickle.dumps(_receive))
        data["cells"] = _Call(operator.call, receive, _collect(vars(sys.modules["__main__"])))
    return data


def _collect(namespace: dict[str, Any]) -> _Definitions:
    definitions: _Definitions = {}
    pending = [name for name, value in namespace.copy().items() if _is_definition(value)]
    seen = set(pending)
    while pending:
        name = pending.pop()
        file = io.BytesIO()
        pickler = _Pickler(file, namespace)
        # An open file, say, cannot be sent. That matters only to a worker that uses it.
        with contextlib.suppress(Exception):
            pickler.dump(namespace[name])
            definitions[name] = file.getvalue(), pickler.used_names
            pending += set(pickler.used_names) - seen
            seen.update(pickler.used_names)
    return definitions


def _is_definition(value: object) -> bool:
    is_code = issubclass(type(value), (type, FunctionType, _CachedFunction))
    return is_code and getattr(value, "__module__", None) == "__main__"


def _receive(definitions: _Definitions) -> None:
    """Runs in the worker."""
    namespace = vars(sys.modules["__main__"])

    def unpack(name: str) -> object:
        if name not in definitions:
            raise AttributeError(f"no cell had defined {name!r} when this worker started")
        pickled, used_names = definitions.pop(name)
        namespace[name] = pickle.loads(pickled)
        for used in used_names:
            if used in definitions and used not in namespace:
                unpack(used)
        return namespace[name]

    for name in definitions:
        namespace.pop(name, None)  # The fork server has a `main` of its own.
    namespace["__getattr__"] = unpack
    # A pool kills its workers, which would lose what they had printed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
