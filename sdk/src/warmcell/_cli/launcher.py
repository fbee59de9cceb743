"""Makes a cell behave as `python SCRIPT ARGUMENTS` does.

This file's text is sent to the sandbox and runs there, so it imports nothing of ours.
"""

import contextlib
import gc
import io
import os
import sys
from typing import Any

MAIN: Any = sys.modules["__main__"]


def forget_modules(paths: list[str]) -> None:
    """An earlier run in this session may have imported what has just been replaced."""
    roots = tuple(os.path.join(os.path.abspath(path), "") for path in paths)
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is type(sys) else None
        if isinstance(file, str) and file.endswith(".py") and f"{file}/".startswith(roots):
            del sys.modules[name]


def flush_files() -> None:
    """Scripts leave that to the end of the process, which does not come."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()


def launch(source: str | bytes, argv: list[str], stdin: str | None, copied: list[str]) -> None:
    """Bytes are a script's, and text is a cell's."""
    before = sys.argv, sys.stdin
    folder = os.path.dirname(os.path.abspath(argv[0]))
    forget_modules(copied)
    sys.argv = argv
    sys.path.insert(0, folder)
    if stdin is not None:
        sys.stdin = io.TextIOWrapper(io.BytesIO(stdin.encode()), encoding="utf-8")
    try:
        if isinstance(source, str):
            MAIN.get_ipython().run_cell(source)
        else:
            MAIN.__file__ = "<stdin>" if argv[0] == "-" else os.path.abspath(argv[0])
            exec(compile(source, MAIN.__file__, "exec"), vars(MAIN))
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            sys.exit(int(end.code or 0) % 256)
        print(end.code, file=sys.stderr)
        sys.exit(1)
    finally:
        sys.argv, sys.stdin = before
        vars(MAIN).pop("__file__", None)
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)
        flush_files()
