"""What the server asks of a kernel besides cells. A request and its answer are JSON objects."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import _warmcell

from .. import display, errors, interrupts, streams
from ..assistance import questions
from ..encoding import to_json, to_utf8
from ..errors import Cause, Failure
from ..inspection import expressions, variables
from ..packages import installer
from ..rollback import twin
from ..saves import restoring, saving

_QUESTIONS: dict[str, Callable[..., Mapping[str, object]]] = {
    **questions.TASKS,
    "inspect": variables.inspect,
    "evaluate": expressions.evaluate,
}
_MOST_NAMES = 1000
_MOST_NAME_CHARS = 64  # Of up to four bytes each.


def perform(request_json: str) -> Failure | None:
    request = json.loads(request_json)
    task = request.pop("task")
    answer: Mapping[str, object]
    if task in _QUESTIONS:
        try:
            answer = _QUESTIONS[task](**request)
        except variables.RefusalError as refusal:
            kind, message = map(to_utf8, refusal.args)
            return kind, message, b"", Cause.ORDINARY
    elif task == "install":
        try:
            answer = _install(request)
        except Exception as error:
            return errors.describe(error)
    else:
        try:
            with display.muted():
                answer = _shorten(_keep_variables(task, request))
        except Exception as error:
            return errors.describe(error)
    parts = [(b"application/json", True, to_json(answer))]
    _warmcell.publish("execute_result", b"", b"{}", parts, True)
    return None


def _install(request: dict[str, Any]) -> Mapping[str, object]:
    index = installer.Index(**request["index"])
    try:
        staged = interrupts.allowing(
            installer.install, index, request["requirements"], request["lock_file"]
        )
    finally:
        streams.flush()
    return {"installed": staged[:_MOST_NAMES]}


def _keep_variables(task: str, request: dict[str, Any]) -> Mapping[str, Any]:
    if task == "take_over":
        return twin.take_over()
    if task == "save":
        return interrupts.allowing(saving.save, **request)
    return interrupts.allowing(restoring.restore, **request)


def _shorten(answer: Mapping[str, Any]) -> dict[str, object]:
    return {**answer, "lost": [name[:_MOST_NAME_CHARS] for name in answer["lost"][:_MOST_NAMES]]}
