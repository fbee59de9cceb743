"""An execution that is under way.

Every execution is started in the background, so that its id is known at once, even while it is
queued. From then on it is only ever asked about, which is always safe to repeat.
"""

from __future__ import annotations

import math
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

from .._errors import InvalidRequestError, WarmcellError
from .._execution import Execution, Output, parse_execution, parse_output
from .._models import Event
from .._options import OnOutput
from .._wire import Backoff, segment
from . import runtime
from .transport import AsyncTransport, Call

CLEAN_UP_S = 3.0  # The most time for retries when the caller is already on the way out.


class AsyncJob:
    """A cell or a command in the background. Leaving its `with` cancels it, if it has not ended."""

    def __init__(
        self, transport: AsyncTransport, execution: Execution, cursor: str | None = None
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
        return f"<AsyncJob {self.id} {self.execution.status}>"

    async def __aenter__(self) -> AsyncJob:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self.execution.done:
            await runtime.shielded(self._abandon)

    async def wait(
        self, wait_s: float | None = None, *, max_output_chars: int | None = None
    ) -> Execution:
        """Returns at its end, or after `wait_s` with `done` false and the output so far.

        `max_output_chars` gives more of an output that was cut.
        """
        deadline = time.monotonic() + (math.inf if wait_s is None else wait_s)
        while True:
            await self._poll(max(deadline - time.monotonic(), 0), max_output_chars)
            if self.execution.done or time.monotonic() >= deadline:
                return self.execution

    async def cancel(self) -> Execution:
        """Stops this execution and no other, and returns once it has ended."""
        call = Call("POST", f"{self._path}/cancel", patient=True)
        self.execution = parse_execution(await self._transport.json(call))
        return self.execution

    async def send(self, text: str) -> None:
        """With `allow_input`: answers a cell's prompt, or adds to a running command's stdin."""
        await self._transport.send(Call("POST", f"{self._path}/input", body={"text": text}))

    async def close_input(self) -> None:
        await self._transport.send(Call("POST", f"{self._path}/input", body={"close": True}))

    async def stream(self) -> AsyncGenerator[Output, None]:
        """Its outputs as they come, until it ends. A `gap` stands for any that were missed."""
        if self._cursor is not None and not self._drained:
            async with aclosing(self._replay()) as outputs:
                async for output in outputs:
                    self._streamed = True
                    yield output
        if not self._drained:
            async with aclosing(self._join()) as outputs:
                async for output in outputs:
                    self._streamed = True
                    yield output

    async def _poll(self, wait_s: float, max_output_chars: int | None) -> None:
        wait_s = min(wait_s, self._transport.poll_s)
        call = Call("GET", self._path, {"wait_s": wait_s, "max_output_chars": max_output_chars})
        try:
            self.execution = parse_execution(await self._transport.json(call))
        except InvalidRequestError:
            # No wait may be longer than the operator lets a cell run.
            info = await self._transport.json(Call("GET", "/v1/info"))
            if wait_s <= info["limits"]["max_timeout_s"]:
                raise
            self._transport.poll_s = info["limits"]["max_timeout_s"]
            await self._poll(wait_s, max_output_chars)

    async def _replay(self) -> AsyncGenerator[Output, None]:
        """From the session's events, which resume exactly. Drops the cursor if they are gone."""
        path = f"{self._session}/events"
        async with aclosing(self._transport.events(path, self._cursor)) as events:
            async for event in events:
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

    async def _join(self) -> AsyncGenerator[Output, None]:
        """From its own events, which begin with the execution as it stands."""
        joining = True
        async with aclosing(self._transport.events(self._path)) as events:
            async for event in events:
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

    async def _abandon(self) -> None:
        with suppress(WarmcellError):
            call = Call("POST", f"{self._path}/cancel")
            reply = await self._transport.json(call, clean_up_backoff(self._transport))
            self.execution = parse_execution(reply)


def output_in(event: Event) -> Output | None:
    if event.type == "output":
        return parse_output(event.data.get("output", event.data))
    if event.type == "update":
        return parse_output(event.data["output"] | {"display": event.data["display"]}, "update")
    if event.type == "prompt":
        return parse_output(event.data, "prompt")
    return parse_output({}, event.type) if event.type in ("clear", "gap") else None


def clean_up_backoff(transport: AsyncTransport) -> Backoff:
    return Backoff(min(transport.retry_for_s, CLEAN_UP_S))


async def start_job(
    transport: AsyncTransport, path: str, body: Mapping[str, Any], cursor: str | None = None
) -> AsyncJob:
    call = Call("POST", path, body={**body, "background": True})
    try:
        return AsyncJob(transport, parse_execution(await transport.json(call)), cursor)
    except BaseException as error:
        if call.in_doubt and not isinstance(error, Exception):  # Ctrl-C, or a cancellation.
            await runtime.shielded(lambda: withdraw(transport, call))
        raise


async def withdraw(transport: AsyncTransport, call: Call) -> None:
    """Only a repeat of the request can tell which execution it started."""
    with suppress(WarmcellError):
        reply = await transport.json(call, clean_up_backoff(transport))
        await AsyncJob(transport, parse_execution(reply))._abandon()


async def finish_job(job: AsyncJob, on_output: OnOutput | None) -> Execution:
    async with job:
        if on_output is None:
            return await job.wait()
        async with aclosing(job.stream()) as outputs:
            async for output in outputs:
                await runtime.notify(on_output, output)
        return job.execution
