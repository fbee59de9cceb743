"""What cells change in a kernel besides its variables, and would miss in a fresh one.

Only differences from the template are saved, so that a new release's defaults take effect. The
names and the shapes of the values are part of the saved file's format.
"""

import contextlib
import copy
import decimal
import logging
import os
import random
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from pandas._config import config as pandas_config

from .. import bash, environment, imports, sources
from ..shell import Shell
from . import inherited


class _Setting(NamedTuple):
    read: Callable[[], dict[Any, Any]]
    apply: Callable[[dict[Any, Any]], object]  # Is given the items that differ.


def _pandas_options() -> dict[str, object]:
    """get_option is slow, and warns of those that are deprecated."""
    found = {}
    pending = [("", pandas_config._global_config)]
    for prefix, group in pending:
        for name, value in group.items():
            if prefix + name in pandas_config._registered_options:
                found[prefix + name] = value
            else:
                pending.append((f"{prefix}{name}.", value))
    return found


def _set_each(setter: Callable[[Any, Any], object]) -> Callable[[dict[Any, Any]], None]:
    def apply(changes: dict[Any, Any]) -> None:
        for name, value in changes.items():
            with contextlib.suppress(LookupError, ValueError):  # The library has dropped it.
                setter(name, value)

    return apply


def _chart_style() -> dict[str, object]:
    return {name: value for name, value in dict.items(matplotlib.rcParams) if name != "backend"}


def _own_fonts() -> dict[str, None]:
    paths = (font.fname for font in font_manager.fontManager.ttflist)
    return dict.fromkeys(path for path in paths if not path.startswith(("/usr/", sys.prefix)))


def _warning_filters() -> dict[str, object]:
    """Categories go by name, so that no library is imported for the sake of its filter."""
    filters: Any = warnings.filters
    return {
        "filters": [
            (action, message, category.__module__, category.__name__, module, line)
            for action, message, category, module, line in filters
        ]
    }


def _set_warning_filters(changes: dict[str, Any]) -> None:
    warnings.resetwarnings()
    filters: Any = warnings.filters
    for action, message, home, name, module, line in changes["filters"]:
        if category := getattr(sys.modules.get(home), name, None):
            filters.append((action, message, category, module, line))


def _loggers() -> dict[str, object]:
    """Levels, and the handlers that basicConfig makes."""
    everyone = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    return {
        logger.name: (logger.level, logger.propagate, _handlers(logger))
        for logger in everyone
        if isinstance(logger, logging.Logger)
        and (logger.level or logger.handlers or not logger.propagate)
    }


def _handlers(logger: logging.Logger) -> list[tuple[str, int, object]]:
    found: list[tuple[str, int, object]] = []
    for handler in logger.handlers:
        if type(handler) is logging.FileHandler:
            found.append((handler.baseFilename, handler.level, handler.formatter))
        elif type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
            stream = "stdout" if handler.stream is sys.stdout else "stderr"
            found.append((stream, handler.level, handler.formatter))
    return found


def _set_logger(name: str, state: tuple[int, bool, list[Any]]) -> None:
    logger = logging.getLogger(name)
    level, logger.propagate, handlers = state
    logger.setLevel(level)
    if logger.handlers or (logger is not logging.root and imports.is_absent(name)):
        return  # They are a library's, which adds them when it is imported.
    for target, handler_level, formatter in handlers:
        if os.path.isabs(target):
            handler: logging.Handler = logging.FileHandler(target, delay=True)
        else:
            handler = logging.StreamHandler(getattr(sys, target))
        handler.setLevel(handler_level)
        handler.setFormatter(formatter)
        logger.addHandler(handler)


def _one(read: Callable[[], object], write: Callable[[Any], object]) -> _Setting:
    return _Setting(lambda: {"value": read()}, lambda changes: write(changes["value"]))


def _set_working_folder(path: str) -> None:
    with contextlib.suppress(OSError):
        os.chdir(path)


def _set_numpy_random(state: dict[str, Any]) -> None:
    module: Any = np.random
    if state["bit_generator"] != type(module.get_bit_generator()).__name__:
        module.set_bit_generator(getattr(module, state["bit_generator"])())
    # numpy copies the items one by one, which is much faster from a list.
    inner = state["state"].items()
    state["state"] = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in inner}
    np.random.set_state(state)


def _decimal_context() -> dict[str, object]:
    context = decimal.getcontext()
    names = "prec", "rounding", "Emin", "Emax", "capitals", "clamp"
    return {"traps": dict(context.traps)} | {name: getattr(context, name) for name in names}


_SETTINGS = {
    "folder": _one(os.getcwd, _set_working_folder),
    "environment": _Setting(environment.changes, environment.apply_changes),
    "path": _one(lambda: list(sys.path), imports.set_path),
    "locations": _Setting(imports.locations, imports.use_locations),
    "sources": _Setting(sources.texts, sources.adopt),
    "submodules": _Setting(lambda: imports.submodules(Shell.instance().user_ns), imports.load),
    "deleted": _Setting(
        lambda: dict.fromkeys(inherited.names() - Shell.instance().user_ns.keys()),
        _set_each(lambda name, _: Shell.instance().user_ns.pop(name)),
    ),
    "bash": _Setting(bash.saved, bash.adopt),
    "recursion": _one(sys.getrecursionlimit, sys.setrecursionlimit),
    "future": _one(
        lambda: Shell.instance().compile.flags,
        lambda flags: setattr(Shell.instance().compile, "flags", flags),
    ),
    "random": _one(random.getstate, random.setstate),
    "numpy random": _Setting(lambda: np.random.get_state(legacy=False), _set_numpy_random),
    "numpy printing": _Setting(
        lambda: dict(np.get_printoptions()), lambda changes: np.set_printoptions(**changes)
    ),
    "numpy errors": _Setting(lambda: dict(np.geterr()), lambda changes: np.seterr(**changes)),
    "decimal": _Setting(
        _decimal_context, _set_each(lambda name, value: setattr(decimal.getcontext(), name, value))
    ),
    "pandas": _Setting(_pandas_options, _set_each(pd.set_option)),
    "matplotlib": _Setting(_chart_style, _set_each(matplotlib.rcParams.__setitem__)),
    "fonts": _Setting(
        _own_fonts, _set_each(lambda path, _: font_manager.fontManager.addfont(path))
    ),
    "logging": _Setting(_loggers, _set_each(_set_logger)),
    "warnings": _Setting(_warning_filters, _set_warning_filters),
}

# Loading variables may depend on these. The others are applied afterwards, as it may change them.
EARLY = frozenset(("folder", "environment", "path", "locations", "sources", "submodules"))

_ALWAYS = ("folder", "numpy random")
_template: dict[str, dict[Any, Any]] = {}


def install() -> None:
    """Call this once the template is as kernels will find it."""
    for name, setting in _SETTINGS.items():
        _template[name] = {} if name in _ALWAYS else copy.deepcopy(setting.read())


def capture() -> dict[str, object]:
    found: dict[str, object] = {}
    for name, setting in _SETTINGS.items():
        usual = _template[name]
        with contextlib.suppress(Exception):  # The working folder has been deleted, say.
            items = setting.read().items()
            if changes := {k: v for k, v in items if k not in usual or usual[k] != v}:
                found[name] = changes
    return found


def apply(name: str, changes: Any) -> None:
    if name in _SETTINGS:
        _SETTINGS[name].apply(changes)
