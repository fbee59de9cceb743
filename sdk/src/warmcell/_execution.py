"""A cell or a command, and what it produced."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from . import _render
from ._errors import ExecutionError
from ._models import Model, parse

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
OUTPUT_TYPES = {"display_data": "display", "execute_result": "result"}


@dataclass(frozen=True)
class Image:
    mime_type: str
    data: bytes = field(repr=False)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the bytes as they are, whatever the path's suffix."""
        Path(path).write_bytes(self.data)
        return Path(path)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/html": _render.image_html(self)}


@dataclass(frozen=True, kw_only=True)
class Output(Model):
    """One piece of output. `raw` is in nbformat."""

    type: str
    """stdout, stderr, display, result or error. In a stream also: update (of the rich output
    number raw["display"]), clear (discard the outputs so far), prompt (the cell waits for
    Job.send) and gap (some were missed)."""
    text: str
    """As plain text, which may be empty."""
    data: dict[str, Any] = field(repr=False)
    """A rich output's forms, by media type."""

    @property
    def image(self) -> Image | None:
        for mime_type in IMAGE_TYPES:
            if isinstance(content := self.data.get(mime_type), str):
                with suppress(ValueError):  # A cell can display anything under any type.
                    is_text = mime_type == "image/svg+xml"
                    data = content.encode() if is_text else base64.b64decode(content)
                    return Image(mime_type, data)
        return None


@dataclass(frozen=True, kw_only=True)
class Artifact(Model):
    """A file that changed while an execution ran."""

    path: str
    size: int
    mime_type: str
    change: str
    """created, modified or deleted."""
    url: str | None = field(repr=False)
    """A link that needs no key; None for a deleted file, or if your key may not download."""


@dataclass(frozen=True, kw_only=True)
class Failure(Model):
    name: str
    message: str
    traceback: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Execution(Model):
    """A cell or a command, however it ended. docs/api.md explains each field."""

    id: str
    session_id: str = field(repr=False)
    kind: str
    status: str
    """queued or running; then ok, error, timeout, interrupted, out_of_memory, out_of_disk or
    crashed."""
    code: str | None = field(repr=False)
    command: str | None = field(repr=False)
    tag: str | None = field(repr=False)
    kernel: str | None = field(repr=False)
    language: str | None = field(repr=False)
    prompt: dict[str, Any] | None = field(repr=False)
    """While a cell waits for input: its `text`, and whether it is for a `password`."""
    created_at: datetime = field(repr=False)
    duration_ms: float = field(repr=False)
    execution_count: int | None = field(repr=False)
    exit_code: int | None
    stdout: str
    stderr: str
    result: str | None
    error: Failure | None
    truncated: bool
    outputs: list[Output] = field(repr=False)
    artifacts: list[Artifact]
    artifacts_truncated: bool = field(repr=False)
    kernel_state: str
    """kept, rolled_back, restored or reset."""
    lost_variables: list[str]
    network_denied: list[str]
    """Hosts that were refused while it ran, as Session.allow() takes them."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def done(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def images(self) -> list[Image]:
        return [image for output in self.outputs if (image := output.image)]

    def raise_for_status(self) -> "Execution":
        """Raises ExecutionError unless the status is `ok`."""
        if not self.ok:
            raise ExecutionError(_render.failure_text(self), self)
        return self

    def to_text(self) -> str:
        """All that a model needs to know of it, besides the `images`."""
        return _render.text(self)

    def __str__(self) -> str:
        return self.to_text()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": self.to_text(), "text/html": _render.html(self)}


def parse_output(raw: dict[str, Any], kind: str | None = None) -> Output:
    data = raw.get("data") or {}
    found = raw.get("output_type", "")
    if found == "stream":
        found, text = raw["name"], raw["text"]
    elif found == "error":
        text = "\n".join(raw["traceback"]).rstrip("\n") or f"{raw['ename']}: {raw['evalue']}"
    else:
        text = raw["text"] if kind == "prompt" else data.get("text/plain")
    return Output(
        raw=raw,
        type=kind or OUTPUT_TYPES.get(found, found),
        text=text if isinstance(text, str) else "",
        data=data,
    )


def parse_execution(raw: dict[str, Any]) -> Execution:
    return parse(
        Execution,
        raw,
        error=lambda error: parse(Failure, error),
        outputs=lambda outputs: [parse_output(each) for each in outputs],
        artifacts=lambda artifacts: [parse(Artifact, each) for each in artifacts],
    )
