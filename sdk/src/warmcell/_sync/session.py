# Generated from _async/session.py by generate_sync.py. Do not edit.
"""A sandbox with a Python kernel and a workspace."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from .._errors import WarmcellError
from .._execution import Execution, parse_execution
from .._models import Event, Kernel, SessionInfo, Variable, parse
from .._options import CellOptions, Changes, CommandOptions, OnOutput, Settings
from .._wire import given, segment
from . import runtime
from .files import Files
from .job import Job, clean_up_backoff, finish_job, start_job
from .transport import Call, Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Session(Files):
    """Leaving its `with` deletes it, unless it has a name or was found rather than created."""

    def __init__(self, transport: Transport, raw: dict[str, Any], created: bool) -> None:
        self.info = parse(SessionInfo, raw)
        """As it was last seen."""
        self.id = self.info.id
        self._transport = transport
        self._path = f"/v1/sessions/{segment(self.id)}"
        self._temporary = created and self.info.name is None

    def __repr__(self) -> str:
        return f"<Session {self.id}{f' {self.info.name!r}' if self.info.name else ''}>"

    def __enter__(self) -> Session:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if self._temporary:
            runtime.shielded(self.delete if kind is None else self._abandon)

    def run(
        self, code: str, *, on_output: OnOutput | None = None, **options: Unpack[CellOptions]
    ) -> Execution:
        """Runs a cell, and returns however it ends. Interrupting the caller cancels the cell."""
        job = self._start("execute", {"code": code, **options}, on_output is not None)
        return finish_job(job, on_output)

    def command(
        self,
        command: str | Sequence[str],
        *,
        on_output: OnOutput | None = None,
        **options: Unpack[CommandOptions],
    ) -> Execution:
        """Like run(), for text for bash or a list of arguments. Commands run beside cells."""
        job = self._start("commands", command_body(command, options), on_output is not None)
        return finish_job(job, on_output)

    def install(
        self,
        *requirements: str,
        lock_file: str | None = None,
        timeout_s: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Execution:
        """Like run(), for packages such as "networkx>=3", or the text of a lock file."""
        wanted = {"requirements": list(requirements) or None, "lock_file": lock_file}
        job = self._start("packages", wanted | {"timeout_s": timeout_s}, on_output is not None)
        return finish_job(job, on_output)

    @runtime.opens
    def start(self, code: str, **options: Unpack[CellOptions]) -> Job:
        """Starts a cell in the background."""
        return self._start("execute", {"code": code, **options}, True)

    @runtime.opens
    def start_command(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> Job:
        return self._start("commands", command_body(command, options), True)

    @runtime.opens
    def job(self, execution_id: str) -> Job:
        """Finds one of the session's executions, ended or not."""
        call = Call("GET", f"{self._path}/executions/{segment(execution_id)}")
        return Job(self._transport, parse_execution(self._transport.json(call)))

    def history(self, *, max_output_chars: int | None = None) -> Generator[Execution, None, None]:
        """Oldest first."""
        path = f"{self._path}/executions"
        for raw in self._transport.items(path, "executions", max_output_chars=max_output_chars):
            yield parse_execution(raw)

    def notebook(self) -> dict[str, Any]:
        """The history as the JSON of an .ipynb."""
        return self._transport.json(Call("GET", f"{self._path}/notebook"))

    def variables(self, *, kernel: str | None = None) -> Generator[Variable, None, None]:
        path = f"{self._path}/variables"
        for raw in self._transport.items(path, "variables", kernel=kernel):
            yield parse(Variable, raw)

    def variable(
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
        return parse(Variable, self._transport.json(call))

    def kernels(self) -> list[Kernel]:
        reply = self._transport.json(Call("GET", f"{self._path}/kernels"))
        return [parse(Kernel, raw) for raw in reply["kernels"]]

    def add_kernel(self, language: str = "python", *, cwd: str | None = None) -> Kernel:
        """Its cells run beside the others', with variables of their own: run(kernel=its id)."""
        call = Call("POST", f"{self._path}/kernels", body=given(language=language, cwd=cwd))
        return parse(Kernel, self._transport.json(call))

    def restart_kernel(self, kernel: str) -> None:
        path = f"{self._path}/kernels/{segment(kernel)}/restart"
        self._transport.send(Call("POST", path, patient=True))

    def remove_kernel(self, kernel: str) -> None:
        path = f"{self._path}/kernels/{segment(kernel)}"
        self._transport.send(Call("DELETE", path, patient=True))

    def events(self, *, after: str | None = None) -> Generator[Event, None, None]:
        """All that happens until the session ends, from the first step or after an event's id."""
        with closing(self._transport.events(f"{self._path}/events", after)) as events:
            for event in events:
                if event.type not in ("", "open"):
                    yield event
                if event.type == "ended":
                    return

    def refresh(self) -> SessionInfo:
        return self._describe(Call("GET", self._path))

    def update(self, **changes: Unpack[Changes]) -> SessionInfo:
        """`limits` and `metadata` are merged, and None removes a value."""
        return self._describe(Call("PATCH", self._path, body=changes))

    def allow(self, *hosts: str) -> SessionInfo:
        """Adds to what it may reach: `host`, `host:port` or `*.domain`. It needs no restart."""
        return self.update(network={"add": hosts})

    def disallow(self, *hosts: str) -> SessionInfo:
        """Removes entries of info.network["allow"], and cuts the connections that needed them."""
        return self.update(network={"remove": hosts})

    def interrupt(self) -> SessionInfo:
        """Stops whichever cell is running."""
        return self._describe(Call("POST", f"{self._path}/interrupt"))

    def restart(self) -> SessionInfo:
        """Starts every kernel afresh. Files and history stay."""
        return self._describe(Call("POST", f"{self._path}/restart", patient=True))

    def pause(self) -> SessionInfo:
        """Saves it to disk and frees its memory. The next cell or command resumes it."""
        while True:
            call = Call("POST", f"{self._path}/pause", patient=True)
            # A repeat is answered at once, even if the saving is still under way.
            if (self._describe(call)).state == "paused" or call.attempts == 1:
                return self.info

    def fork(
        self, count: int = 1, *, name: str | None = None, **settings: Unpack[Settings]
    ) -> list[Session]:
        """New sessions, each with its own copy of the variables and files."""
        body = given(count=count, name=name) | settings
        reply = self._transport.json(Call("POST", f"{self._path}/fork", body=body, patient=True))
        return [Session(self._transport, raw, created=True) for raw in reply["sessions"]]

    def delete(self) -> None:
        self._transport.send(Call("DELETE", self._path, patient=True))

    def _abandon(self) -> None:
        with suppress(WarmcellError):  # Another exception is on its way, and matters more.
            self._transport.send(Call("DELETE", self._path), clean_up_backoff(self._transport))

    def _describe(self, call: Call) -> SessionInfo:
        self.info = parse(SessionInfo, self._transport.json(call))
        return self.info

    def _start(self, route: str, body: Mapping[str, Any], streamed: bool) -> Job:
        cursor = self._mark() if streamed else None
        return start_job(self._transport, f"{self._path}/{route}", body, cursor)

    def _mark(self) -> str | None:
        """The present place in the session's events. Asking makes the server keep what follows."""
        with closing(self._transport.events(f"{self._path}/events")) as events:
            while (event := next(events)).type == "open":
                pass
            return event.id


def command_body(command: str | Sequence[str], options: CommandOptions) -> dict[str, Any]:
    if isinstance(command, str):
        return {"command": command, **options}
    return {"argv": [os.fspath(argument) for argument in command], **options}
