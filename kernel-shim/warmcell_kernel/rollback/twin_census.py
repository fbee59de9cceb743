"""Finds the session's objects by class, and looks into them, without running any of their code."""

import collections
import ctypes
import gc
import itertools
import sys
from collections.abc import Iterable
from typing import Any

# Like vars(), which a class could override. Raises AttributeError if there is no dictionary.
_get_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


def fields(value: object) -> dict[str, Any]:
    try:
        found: dict[str, Any] = _get_dict(ctypes.py_object(value), None)
    except AttributeError:
        return {}
    return found


def family(path: str) -> list[type]:
    """The class "module.Name" and all that derive from it. The module is never imported."""
    module, _, name = path.rpartition(".")
    base: Any = fields(sys.modules.get(module)).get(name)
    found = [base] if issubclass(type(base), type) else []
    for member in found:
        found += type.__subclasses__(member)
    return found


def family_ids(*paths: str) -> set[int]:
    """Ids, since hashing a class can run its metaclass's code."""
    return {id(member) for path in paths for member in family(path)}


def take(paths: Iterable[str]) -> dict[str, list[Any]]:
    """The instances of each class, among the objects that the collector tracks.

    That leaves out the template's, which are frozen. The one pass over the rest is all in C.
    """
    path_of = {id(member): path for path in paths for member in family(path)}
    everything = gc.get_objects()
    wanted = map(path_of.__contains__, map(id, map(type, everything)))
    found = collections.defaultdict(list)
    for value in itertools.compress(everything, wanted):
        found[path_of[id(type(value))]].append(value)
    return found
