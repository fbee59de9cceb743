"""Answers an editor from a copy of the kernel, since even `dir` can run the session's code."""

# IPython's functions have no annotations.
# mypy: allow-untyped-calls

import functools
import platform
from collections.abc import Callable
from typing import Any

import IPython
from IPython.utils.tokenutil import token_at_cursor

from .. import manner
from ..inspection import previews, probe
from ..inspection.variables import RefusalError
from ..shell import Shell
from . import completion, modules

_Answer = dict[str, object]

_PATIENCE_S = 3.0
_MOST_EXPLANATION_CHARS = 100_000


def complete(code: str, cursor: int) -> _Answer:
    cursor = _within(code, cursor)
    found = _ask_copy(functools.partial(completion.complete, code[:cursor]))
    return found or {"matches": [], "start": cursor, "end": cursor}


def explain(code: str, cursor: int, detail: int = 0) -> _Answer:
    text = _ask_copy(functools.partial(_explain, code, _within(code, cursor), detail))
    return {"found": text is not None, "text": text or ""}


def is_complete(code: str) -> _Answer:
    check = Shell.instance().input_transformer_manager.check_complete
    status, indent = _ask_copy(functools.partial(check, code)) or ("invalid", None)
    return {"status": status, "indent": " " * (indent or 0)}


def about() -> _Answer:
    return {"python": platform.python_version(), "ipython": IPython.__version__}


TASKS: dict[str, Callable[..., _Answer]] = {
    task.__name__: task for task in (complete, explain, is_complete, about)
}


def _within(code: str, cursor: int) -> int:
    return min(max(cursor, 0), len(code))


def _ask_copy(job: probe.Job) -> Any:
    """None if the job fails, crashes, or takes too much time or memory."""
    if manner.current & manner.BASH:
        raise RefusalError("ValueError", "only a Python kernel completes and explains code")
    try:
        return probe.run_one(job, _PATIENCE_S)
    except OSError as error:
        raise RefusalError("RuntimeError", f"the kernel cannot answer: {error}") from None


def _explain(code: str, cursor: int, detail: int) -> str:
    """Raises KeyError if the name is unknown."""
    shell = Shell.instance()
    modules.bind_imports(code[:cursor], shell.user_ns)
    page = shell.object_inspect_mime(token_at_cursor(code, cursor), detail)
    return previews.cut(page["text/plain"], _MOST_EXPLANATION_CHARS)
