"""Sizes the thread pools of numerical libraries to the session's share of the processors.

Libraries that are loaded later read a variable. Those already loaded have to be told.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import threadpoolctl

from . import symbols

# Their libraries fall back on OMP_NUM_THREADS, so a session that sets that one means these too.
_FOLLOW_OPENMP = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_VARIABLES = (
    "OMP_NUM_THREADS",
    *_FOLLOW_OPENMP,
    "LOKY_MAX_CPU_COUNT",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)
_MOST_THREADS = 4096  # pyarrow raises if given more than a C int holds.
_OMP_PAUSE_SOFT = 1
_STOP_OPENBLAS = "blas_thread_shutdown_"

_cpus = 0
_chosen: dict[str, str] = {}  # The session's own values, which win.
_functions: dict[tuple[str, str], Callable[[int], object] | None] = {}  # By library and name.


def resize(cpus: int, env: Mapping[str, str]) -> dict[str, str]:
    """`env` holds the variables that the session has just set. Returns those that this changed."""
    global _cpus
    chosen = {name: env[name] for name in _VARIABLES if name in env}
    if cpus == _cpus and not chosen:
        return {}
    _cpus = cpus
    _chosen.update(chosen)

    openmp = _chosen.get("OMP_NUM_THREADS", str(cpus))
    changed = {}
    for name in _VARIABLES:
        count = _chosen.get(name, openmp if name in _FOLLOW_OPENMP else str(cpus))
        if os.environ.get(name) != count:
            os.environ[name] = changed[name] = count

    for library in _libraries(len(sys.modules)):
        name = "OMP_NUM_THREADS" if library.user_api == "openmp" else "OPENBLAS_NUM_THREADS"
        library.set_num_threads(_count(name))
        _stop_workers(library)
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(min(_count("OMP_NUM_THREADS"), _MOST_THREADS))
    return changed


def _count(variable: str) -> int:
    wanted = os.environ[variable]
    return int(wanted) or _cpus if wanted.isdecimal() else _cpus


@lru_cache(maxsize=1)
def _libraries(_module_count: int) -> list[Any]:
    """The search takes milliseconds, so it is repeated only after an import."""
    return list(threadpoolctl.ThreadpoolController().lib_controllers)


def _stop_workers(library: Any) -> None:
    """OpenBLAS starts its threads when resized. Once stopped, they return when there is work.

    This is the function that it calls itself before a fork. It is unsafe while BLAS is in use.
    """
    if threading.active_count() == 1 and (stop := _find(library.dynlib, _STOP_OPENBLAS)):
        stop(0)


def stoppers() -> list[Callable[[], object]]:
    """Calls that stop each pool until it next has work. They keep the GIL."""
    return [
        partial(stop, argument)
        for library in _libraries(len(sys.modules))
        for name, argument in [(_STOP_OPENBLAS, 0), ("omp_pause_resource_all", _OMP_PAUSE_SOFT)]
        if (stop := _find(library.dynlib, name))
    ]


def _find(library: ctypes.CDLL, name: str) -> Callable[[int], object] | None:
    key = library._name, name
    if key not in _functions:
        keeping_gil = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int)
        if hasattr(library, name):
            _functions[key] = keeping_gil((name, library))
        elif name == _STOP_OPENBLAS and (address := symbols.find_hidden(library, name)):
            _functions[key] = keeping_gil(address)  # As in numpy 2.5 and later.
        else:
            _functions[key] = None
    return _functions[key]


def prepare() -> None:
    """Does the search in the template, once that has imported all that it will."""
    _libraries(len(sys.modules))
