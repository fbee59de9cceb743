"""A session as tools for a model."""

import inspect
from contextlib import aclosing
from typing import Any

from .. import _text
from .._dialects import API, DIALECTS
from .._errors import (
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    SessionNotFoundError,
    TooLargeError,
)
from .._tool_results import MOST_CHARS, Excerpt, ToolResult, result_of
from .._tool_table import TOOLS, BadCallError, checked_arguments
from .session import AsyncSession

MOST_ENTRIES = 200
LOST = "The server restarted during this call. Check how much of it was done before repeating it."


class AsyncTools:
    """run_python, run_command, read_file, write_file, list_files and search_files, in one session.

    What the model can put right comes back to it as a result. What it cannot, such as an ended
    session or a lost server, is raised. `images=False` is for a model that cannot see.
    """

    def __init__(self, session: AsyncSession, api: API, *, images: bool = True) -> None:
        if api not in DIALECTS:
            raise ValueError(f"`api` must be one of {', '.join(DIALECTS)}, not {api!r}")
        self._session = session
        self._dialect = DIALECTS[api]
        self._images = images
        self.definitions: list[Any] = [self._dialect.define(tool) for tool in TOOLS]
        """For the `tools` of a request to the model."""

    async def handle(self, reply: object) -> list[Any]:
        """Runs the calls in a model's reply, in order, and returns the messages that answer them.

        Takes the whole reply or a list of its calls. Returns nothing if it made no call.
        """
        calls = self._dialect.calls(reply)
        results = [(call_id, await self.call(name, sent)) for call_id, name, sent in calls]
        return self._dialect.answer(results)

    async def call(self, name: str, arguments: object) -> ToolResult:
        """Runs one call, whose arguments are a dict or its JSON."""
        try:
            checked = checked_arguments(name, arguments)
            result: ToolResult = await getattr(self, f"_{name}")(**checked)
        except (BadCallError, InvalidRequestError, ConflictError, TooLargeError) as error:
            return ToolResult(str(error), is_error=True)
        except SessionNotFoundError:
            raise
        except NotFoundError as error:
            lost = error.code == "execution_not_found"
            return ToolResult(LOST if lost else str(error), is_error=True)
        if result.images and not self._images:
            return ToolResult(
                f"{result.text}\n[Images cannot be shown to you.]", [], result.is_error
            )
        return result

    async def _run_python(self, code: str, timeout_s: float | None = None) -> ToolResult:
        return result_of(await self._session.run(code, timeout_s=timeout_s))

    async def _run_command(self, command: str, timeout_s: float | None = None) -> ToolResult:
        return result_of(await self._session.command(command, timeout_s=timeout_s))

    async def _read_file(self, path: str, start_line: int = 1, max_lines: int = 500) -> ToolResult:
        excerpt = Excerpt(path, start_line, max_lines)
        async with aclosing(self._session.read_chunks(path)) as chunks:
            async for chunk in chunks:
                excerpt.feed(chunk)
                if excerpt.is_full:
                    return excerpt.result()
        excerpt.feed(b"")
        return excerpt.result()

    async def _write_file(self, path: str, content: str) -> ToolResult:
        stored = await self._session.write(path, content)
        return ToolResult(f"Wrote {len(content.encode())} bytes to {stored}.")

    async def _list_files(
        self, path: str = ".", glob: str | None = None, recursive: bool = False
    ) -> ToolResult:
        lines: list[str] = []
        recursive = recursive or "/" in (glob or "")
        async with aclosing(self._session.files(path, glob=glob, recursive=recursive)) as entries:
            async for entry in entries:
                if len(lines) == MOST_ENTRIES:
                    lines.append("[There are more. Narrow the path or the glob.]")
                    break
                detail = f"{entry.size} bytes" if entry.type == "file" else entry.type
                lines.append(f"{entry.path} ({detail})")
        return ToolResult("\n".join(lines) or "No files.")

    async def _search_files(self, pattern: str, path: str = ".", glob: str = "*") -> ToolResult:
        argv = ["python", "-ISX", "utf8", "-", pattern, path, glob]
        source = inspect.getsource(_text)
        run = await self._session.command(argv, stdin=source, max_output_chars=MOST_CHARS)
        if run.status == "error":
            return ToolResult(run.stderr.strip() or run.to_text(), is_error=True)
        return ToolResult(run.stdout.rstrip() if run.ok else run.to_text(), is_error=not run.ok)
