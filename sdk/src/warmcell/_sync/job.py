# Generated from _async/job.py by generate_sync.py. Do not edit.
"""An execution that is under way.

Every execution is started in the background, so that its id is known at once, even while it is
queued. From then on it is only ever asked about, which is always safe to repeat.
"""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from typing import Any

from .._errors import InvalidRequestError, WarmcellError
from .._execution import Execution, Output, parse_execution, parse_output
from .._models import Event
from .._options import OnOutput
from .._wire import Backoff, segment
from . import runtime
from .transport import Call, Transport

CLEAN_UP_S = 3.0  # The most time for retries when the caller is already on the way out.


class Job:
    """A cell or a command in the background. Leaving its `with` cancels it, if it has not ended."""

    def __init__(
        self, transport: Transport, execution: Execution, cursor: str | None = None
    ) -> None:
        self.id = execution.id
        self.execution = execution
        """As it was last seen."""
        self._transport = transport
        self._session = f"/v1/sessions/{segment(execution.session_id)}"
        self._path = f"{self._session}/executions/{segment(execution.id)}"
        self._cursor = cursor  # The last of the session's events that stream() has dealt with.
        self._streamed = self._drained = False

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.execution.status}>"

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.execution.done:
            runtime.shielded(self._abandon)

    def wait(
        self, wait_s: float | None = None, *, max_output_chars: int | None = None
    ) -> Execution:
        """Returns at its end, or after `wait_s` with `done` false and the output so far.

        `max_output_chars` gives more of an output that was cut.
        """
        deadline = time.monotonic() + (math.inf if wait_s is None else wait_s)
        while True:
            self._poll(max(deadline - time.monotonic(), 0), max_output_chars)
            if self.execution.done or time.monotonic() >= deadline:
                return self.execution

    def cancel(self) -> Execution:
        """Stops this execution and no other, and returns once it has ended."""
        call = Call("POST", f"{self._path}/cancel", patient=True)
        self.execution = parse_execution(self._transport.json(call))
        return self.execution

    def send(self, text: str) -> None:
        """With `allow_input`: answers a cell's prompt, or adds to a running command's stdin."""
        self._transport.send(Call("POST", f"{self._path}/input", body={"text": text}))

    def close_input(self) -> None:
        self._transport.send(Call("POST", f"{self._path}/input", body={"close": True}))

    def stream(self) -> Generator[Output, None, None]:
        """Its outputs as they come, until it ends. A `gap` stands for any that were missed."""
        if self._cursor is not None and not self._drained:
            with closing(self._replay()) as outputs:
                for output in outputs:
                    self._streamed = True
                    yield output
        if not self._drained:
            with closing(self._join()) as outputs:
                for output in outputs:
                    self._streamed = True
                    yield output

    def _poll(self, wait_s: float, max_output_chars: int | None) -> None:
        wait_s = min(wait_s, self._transport.poll_s)
        call = Call("GET", self._path, {"wait_s": wait_s, "max_output_chars": max_output_chars})
        try:
            self.execution = parse_execution(self._transport.json(call))
        except InvalidRequestError:
            # No wait may be longer than the operator lets a cell run.
            info = self._transport.json(Call("GET", "/v1/info"))
            if wait_s <= info["limits"]["max_timeout_s"]:
                raise
            self._transport.poll_s = info["limits"]["max_timeout_s"]
            self._poll(wait_s, max_output_chars)

    def _replay(self) -> Generator[Output, None, None]:
        """From the session's events, which resume exactly. Drops the cursor if they are gone."""
        path = f"{self._session}/events"
        with closing(self._transport.events(path, self._cursor)) as events:
            for event in events:
                self._cursor = event.id or self._cursor
                if event.type in ("gap", "ended"):
                    self._cursor = None
                    return
                if self.id not in (event.data.get("execution_id"), event.data.get("id")):
                    continue
                if event.type == "done":
                    self.execution, self._drained = parse_execution(event.data), True
                    return
                if output := output_in(event):
                    yield output

    def _join(self) -> Generator[Output, None, None]:
        """From its own events, which begin with the execution as it stands."""
        joining = True
        with closing(self._transport.events(self._path)) as events:
            for event in events:
                joining |= event.type == "open"
                if event.type in ("start", "done"):
                    self.execution = parse_execution(event.data)
                    for missed in self._missed() if joining else []:
                        yield missed
                    joining = False
                    if event.type == "done":
                        self._drained = True
                        return
                elif not joining and (output := output_in(event)):
                    yield output

    def _missed(self) -> list[Output]:
        gap = parse_output({}, "gap")
        outputs, prompt = self.execution.outputs, self.execution.prompt
        asked = [parse_output(prompt, "prompt")] if prompt else []
        if self._streamed:
            return [gap, *(each for each in outputs if each.type == "error"), *asked]
        return [gap] * self.execution.truncated + outputs + asked

    def _abandon(self) -> None:
        with suppress(WarmcellError):
            call = Call("POST", f"{self._path}/cancel")
            reply = self._transport.json(call, clean_up_backoff(self._transport))
            self.execution = parse_execution(reply)


def output_in(event: Event) -> Output | None:
    if event.type == "output":
        return parse_output(event.data.get("output", event.data))
    if event.type == "update":
        return parse_output(event.data["output"] | {"display": event.data["display"]}, "update")
    if event.type == "prompt":
        return parse_output(event.data, "prompt")
    return parse_output({}, event.type) if event.type in ("clear", "gap") else None


def clean_up_backoff(transport: Transport) -> Backoff:
    return Backoff(min(transport.retry_for_s, CLEAN_UP_S))


def start_job(
    transport: Transport, path: str, body: Mapping[str, Any], cursor: str | None = None
) -> Job:
    call = Call("POST", path, body={**body, "background": True})
    try:
        return Job(transport, parse_execution(transport.json(call)), cursor)
    except BaseException as error:
        if call.in_doubt and not isinstance(error, Exception):  # Ctrl-C, or a cancellation.
            runtime.shielded(lambda: withdraw(transport, call))
        raise


def withdraw(transport: Transport, call: Call) -> None:
    """Only a repeat of the request can tell which execution it started."""
    with suppress(WarmcellError):
        reply = transport.json(call, clean_up_backoff(transport))
        Job(transport, parse_execution(reply))._abandon()


def finish_job(job: Job, on_output: OnOutput | None) -> Execution:
    with job:
        if on_output is None:
            return job.wait()
        with closing(job.stream()) as outputs:
            for output in outputs:
                runtime.notify(on_output, output)
        return job.execution
