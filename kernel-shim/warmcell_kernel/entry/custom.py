"""Adds what the operator has chosen for a template: preloaded modules and warm-up code."""

import importlib
import importlib.metadata
from pathlib import Path

from .. import environment, threadpools
from ..saves import inherited, settings
from ..shell import Shell
from . import heap


def customize(preload: str, code_path: str | None) -> None:
    """The variables that the code leaves are in every session, and share their memory."""
    modules = preload.replace(",", " ").split()
    if not modules and code_path is None:
        return
    for module in modules:
        importlib.import_module(module)
    if code_path is not None:
        _run(code_path)
        inherited.note()
    environment.install()
    settings.install()

    # A template can have no threads and no open files. This cache holds our own archive.
    for stop in threadpools.stoppers():
        stop()
    vars(importlib.metadata)["FastPath"].__new__.cache_clear()
    heap.settle()


def _run(path: str) -> None:
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    try:
        exec(code, Shell.instance().user_ns)
    except SystemExit as error:
        raise RuntimeError("the warm-up code called sys.exit; let it run to its end") from error
