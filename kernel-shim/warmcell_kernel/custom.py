"""Adds what the operator has chosen for a template: preloaded modules and warm-up code."""

import importlib
from pathlib import Path

from . import heap, inherited, threadpools
from .shell import Shell


def customize(preload: str, code_path: str | None) -> None:
    """The variables that the code leaves are in every session, and share their memory."""
    modules = preload.replace(",", " ").split()
    if not modules and code_path is None:
        return
    for module in modules:
        importlib.import_module(module)
    if code_path is not None:
        code = compile(Path(code_path).read_bytes(), code_path, "exec", dont_inherit=True)
        exec(code, Shell.instance().user_ns)
        inherited.note()
    threadpools.prepare()
    heap.settle()
