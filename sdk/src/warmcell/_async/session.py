"""A sandbox with a Python kernel and a workspace."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

from .._errors import WarmcellError
from .._execution import Execution, parse_execution
from .._models import Event, Kernel, SessionInfo, Variable, parse
from .._options import CellOptions, Changes, CommandOptions, OnOutput, Settings
from .._wire import given, segment
from . import runtime
from .files import AsyncFiles
from .job import AsyncJob, clean_up_backoff, finish_job, start_job
from .transport import AsyncTransport, Call

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSession(AsyncFiles):
    """Leaving its `with` deletes it, unless it has a name or was found rather than created."""

    def __init__(self, transport: AsyncTransport, raw: dict[str, Any], created: bool) -> None:
        self.info = parse(SessionInfo, raw)
        """As it was last seen."""
        self.id = self.info.id
        self._transport = transport
        self._path = f"/v1/sessions/{segment(self.id)}"
        self._temporary = created and self.info.name is None

    def __repr__(self) -> str:
        return f"<AsyncSession {self.id}{f' {self.info.name!r}' if self.info.name else ''}>"

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        if self._temporary:
            await runtime.shielded(self.delete if kind is None else self._abandon)

    async def run(
        self, code: str, *, on_output: OnOutput | None = None, **options: Unpack[CellOptions]
    ) -> Execution:
        """Runs a cell, and returns however it ends. Interrupting the caller cancels the cell."""
        job = await self._start("execute", {"code": code, **options}, on_output is not None)
        return await finish_job(job, on_output)

    async def command(
        self,
        command: str | Sequence[str],
        *,
        on_output: OnOutput | None = None,
        **options: Unpack[CommandOptions],
    ) -> Execution:
        """Like run(), for text for bash or a list of arguments. Commands run beside cells."""
        job = await self._start("commands", command_body(command, options), on_output is not None)
        return await finish_job(job, on_output)

    async def install(
        self,
        *requirements: str,
        lock_file: str | None = None,
        timeout_s: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Execution:
        """Like run(), for packages such as "networkx>=3", or the text of a lock file."""
        wanted = {"requirements": list(requirements) or None, "lock_file": lock_file}
        job = await self._start(
            "packages", wanted | {"timeout_s": timeout_s}, on_output is not None
        )
        return await finish_job(job, on_output)

    @runtime.opens
    async def start(self, code: str, **options: Unpack[CellOptions]) -> AsyncJob:
        """Starts a cell in the background."""
        return await self._start("execute", {"code": code, **options}, True)

    @runtime.opens
    async def start_command(
        self, command: str | Sequence[str], **options: Unpack[CommandOptions]
    ) -> AsyncJob:
        return await self._start("commands", command_body(command, options), True)

    @runtime.opens
    async def job(self, execution_id: str) -> AsyncJob:
        """Finds one of the session's executions, ended or not."""
        call = Call("GET", f"{self._path}/executions/{segment(execution_id)}")
        return AsyncJob(self._transport, parse_execution(await self._transport.json(call)))

    async def history(
        self, *, max_output_chars: int | None = None
    ) -> AsyncGenerator[Execution, None]:
        """Oldest first."""
        path = f"{self._path}/executions"
        async for raw in self._transport.items(
            path, "executions", max_output_chars=max_output_chars
        ):
            yield parse_execution(raw)

    async def notebook(self) -> dict[str, Any]:
        """The history as the JSON of an .ipynb."""
        return await self._transport.json(Call("GET", f"{self._path}/notebook"))

    async def variables(self, *, kernel: str | None = None) -> AsyncGenerator[Variable, None]:
        path = f"{self._path}/variables"
        async for raw in self._transport.items(path, "variables", kernel=kernel):
            yield parse(Variable, raw)

    async def variable(
        self,
        name: str,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        kernel: str | None = None,
    ) -> Variable:
        """With a page of rows, if it is a table."""
        path = f"{self._path}/variables/{segment(name)}"
        call = Call("GET", path, {"limit": limit, "cursor": cursor, "kernel": kernel})
        return parse(Variable, await self._transport.json(call))

    async def kernels(self) -> list[Kernel]:
        reply = await self._transport.json(Call("GET", f"{self._path}/kernels"))
        return [parse(Kernel, raw) for raw in reply["kernels"]]

    async def add_kernel(self, language: str = "python", *, cwd: str | None = None) -> Kernel:
        """Its cells run beside the others', with variables of their own: run(kernel=its id)."""
        call = Call("POST", f"{self._path}/kernels", body=given(language=language, cwd=cwd))
        return parse(Kernel, await self._transport.json(call))

    async def restart_kernel(self, kernel: str) -> None:
        path = f"{self._path}/kernels/{segment(kernel)}/restart"
        await self._transport.send(Call("POST", path, patient=True))

    async def remove_kernel(self, kernel: str) -> None:
        path = f"{self._path}/kernels/{segment(kernel)}"
        await self._transport.send(Call("DELETE", path, patient=True))

    async def events(self, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        """All that happens until the session ends, from the first step or after an event's id."""
        async with aclosing(self._transport.events(f"{self._path}/events", after)) as events:
            async for event in events:
                if event.type not in ("", "open"):
                    yield event
                if event.type == "ended":
                    return

    async def refresh(self) -> SessionInfo:
        return await self._describe(Call("GET", self._path))

    async def update(self, **changes: Unpack[Changes]) -> SessionInfo:
        """`limits` and `metadata` are merged, and None removes a value."""
        return await self._describe(Call("PATCH", self._path, body=changes))

    async def allow(self, *hosts: str) -> SessionInfo:
        """Adds to what it may reach: `host`, `host:port` or `*.domain`. It needs no restart."""
        return await self.update(network={"add": hosts})

    async def disallow(self, *hosts: str) -> SessionInfo:
        """Removes entries of info.network["allow"], and cuts the connections that needed them."""
        return await self.update(network={"remove": hosts})

    async def interrupt(self) -> SessionInfo:
        """Stops whichever cell is running."""
        return await self._describe(Call("POST", f"{self._path}/interrupt"))

    async def restart(self) -> SessionInfo:
        """Starts every kernel afresh. Files and history stay."""
        return await self._describe(Call("POST", f"{self._path}/restart", patient=True))

    async def pause(self) -> SessionInfo:
        """Saves it to disk and frees its memory. The next cell or command resumes it."""
        while True:
            call = Call("POST", f"{self._path}/pause", patient=True)
            # A repeat is answered at once, even if the saving is still under way.
            if (await self._describe(call)).state == "paused" or call.attempts == 1:
                return self.info

    async def fork(
        self, count: int = 1, *, name: str | None = None, **settings: Unpack[Settings]
    ) -> list[AsyncSession]:
        """New sessions, each with its own copy of the variables and files."""
        body = given(count=count, name=name) | settings
        reply = await self._transport.json(
            Call("POST", f"{self._path}/fork", body=body, patient=True)
        )
        return [AsyncSession(self._transport, raw, created=True) for raw in reply["sessions"]]

    async def delete(self) -> None:
        await self._transport.send(Call("DELETE", self._path, patient=True))

    async def _abandon(self) -> None:
        with suppress(WarmcellError):  # Another exception is on its way, and matters more.
            await self._transport.send(
                Call("DELETE", self._path), clean_up_backoff(self._transport)
            )

    async def _describe(self, call: Call) -> SessionInfo:
        self.info = parse(SessionInfo, await self._transport.json(call))
        return self.info

    async def _start(self, route: str, body: Mapping[str, Any], streamed: bool) -> AsyncJob:
        cursor = await self._mark() if streamed else None
        return await start_job(self._transport, f"{self._path}/{route}", body, cursor)

    async def _mark(self) -> str | None:
        """The present place in the session's events. Asking makes the server keep what follows."""
        async with aclosing(self._transport.events(f"{self._path}/events")) as events:
            while (event := await anext(events)).type == "open":
                pass
            return event.id


def command_body(command: str | Sequence[str], options: CommandOptions) -> dict[str, Any]:
    if isinstance(command, str):
        return {"command": command, **options}
    return {"argv": [os.fspath(argument) for argument in command], **options}
