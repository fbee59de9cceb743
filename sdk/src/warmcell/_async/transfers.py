"""Bytes on their way to and from the server, a chunk at a time."""

import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing
from pathlib import Path
from typing import IO

from .._errors import TransferError
from .._options import OnProgress
from .._sources import Source
from .._targets import replacing, unpack
from . import runtime
from .transport import BROKEN, AsyncTransport, Call


class ChangedError(TransferError):
    """What had arrived before the connection broke is of no more use."""


async def put(
    transport: AsyncTransport, call: Call, source: Source, on_progress: OnProgress | None
) -> str:
    """Returns the path that the server stored it under."""

    async def content() -> AsyncIterator[bytes]:
        chunks, sent = source.chunks(), 0
        await runtime.notify(on_progress, 0, source.size)
        while chunk := await runtime.offload(lambda: next(chunks, b"")):
            yield chunk
            sent += len(chunk)
            await runtime.notify(on_progress, sent, max(sent, source.size))

    call.content, call.patient = content, True
    call.headers["Content-Type"] = "application/octet-stream"
    with closing(source):
        return str((await transport.json(call))["path"])


async def get(
    transport: AsyncTransport, call: Call, on_progress: OnProgress | None = None
) -> AsyncGenerator[bytes, None]:
    """Goes on from where a connection broke, or raises ChangedError if it cannot."""
    backoff, received, total, etag = transport.backoff(), 0, None, None
    while True:
        call.headers = (
            {"Range": f"bytes={received}-", "If-Range": etag} if received and etag else {}
        )
        response = await transport.send(call, backoff, stream=True)
        try:
            async with aclosing(response):
                if received and response.status_code != 206:
                    raise ChangedError("the file changed while it was being downloaded")
                if not received:
                    etag, length = (
                        response.headers.get("ETag"),
                        response.headers.get("Content-Length"),
                    )
                    total = None if length is None else int(length)
                    await runtime.notify(on_progress, 0, total)
                async for chunk in response.aiter_bytes():
                    received += len(chunk)
                    backoff.reset()
                    yield chunk
                    await runtime.notify(on_progress, received, total)
            return
        except BROKEN as error:
            if received and etag is None:
                raise ChangedError("the download kept breaking off") from error
            await transport.recover(error, backoff)


async def fill(
    transport: AsyncTransport, call: Call, file: IO[bytes], on_progress: OnProgress | None = None
) -> None:
    backoff = transport.backoff()
    while True:
        try:
            async with aclosing(get(transport, call, on_progress)) as chunks:
                async for chunk in chunks:
                    await runtime.offload(file.write, chunk)
            return
        except ChangedError:
            if (delay_s := backoff.next_delay_s()) is None:
                raise
        await runtime.sleep(delay_s)
        file.seek(0)
        file.truncate()


async def save_file(
    transport: AsyncTransport, call: Call, target: Path, on_progress: OnProgress | None
) -> Path:
    with replacing(target) as file:
        await fill(transport, call, file, on_progress)
    return target


async def save_folder(
    transport: AsyncTransport, call: Call, target: Path, on_progress: OnProgress | None
) -> Path:
    # Near the target, because /tmp is often memory.
    near = next(each for each in (target, *target.absolute().parents) if each.is_dir())
    with tempfile.TemporaryFile(dir=near) as packed:
        await fill(transport, call, packed, on_progress)
        packed.seek(0)
        await runtime.offload(unpack, packed, target)
    return target
