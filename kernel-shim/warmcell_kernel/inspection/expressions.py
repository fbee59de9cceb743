"""Jupyter's `user_expressions`. No history records them, so they run in a copy of the kernel."""

import functools
import json

from .. import errors
from ..encoding import to_json
from ..shell import Shell
from . import probe

_PATIENCE_S = 3.0
_TROUBLE = "the expression crashed, or took too much time or memory"


def evaluate(expressions: dict[str, str]) -> dict[str, object]:
    jobs = [functools.partial(_evaluate, code) for code in expressions.values()]
    return {
        name: result or _failure("RuntimeError", _TROUBLE, f"RuntimeError: {_TROUBLE}")
        for name, result in zip(expressions, probe.run(jobs, _PATIENCE_S), strict=True)
    }


def _evaluate(code: str) -> object:
    shell = Shell.instance()
    try:
        value = eval(code, shell.user_global_ns, shell.user_ns)
        data, metadata = shell.display_formatter.format(value)
    except Exception as error:
        name, message, traceback, _cause = errors.describe(error)
        return _failure(name.decode(), message.decode(), traceback.decode())
    return json.loads(to_json({"status": "ok", "data": data, "metadata": metadata}))


def _failure(name: str, message: str, traceback: str) -> dict[str, object]:
    lines = traceback.splitlines()
    return {"status": "error", "ename": name, "evalue": message, "traceback": lines}
