"""`wcell mcp`: MCP on standard input and output, for a client that starts a program."""

import asyncio
import json
import secrets
import threading
from argparse import Namespace
from contextlib import suppress
from functools import partial

import httpx

from warmcell import Client, WarmcellError

from .local_server import find_or_start
from .relay import CLOSING_S, Relay, emit_error, field

PARSE_ERROR = -32700
INVALID_REQUEST = -32600


def read_lines(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> None:
    """In a thread, since the loop cannot watch a file. An empty line is the end."""
    # Not sys.stdin, whose lock Python needs in order to exit.
    with suppress(RuntimeError), open(0, "rb", closefd=False) as stdin:
        with suppress(OSError):
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")


async def take(relay: Relay, line: bytes) -> None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        emit_error(None, PARSE_ERROR, "each line must be JSON, in UTF-8")
        return
    if isinstance(field(message, "method"), str):
        await relay.send(message)
    elif not (isinstance(message, dict) and message.keys() & {"result", "error"}):
        emit_error(field(message, "id"), INVALID_REQUEST, "each line must be one JSON-RPC message")


async def serve(options: Namespace, session: str, is_local: bool) -> None:
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    arguments = asyncio.get_running_loop(), lines
    threading.Thread(target=read_lines, args=arguments, daemon=True).start()
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(limits=limits, trust_env=not is_local) as http:
        relay = Relay(partial(find_or_start, options.listen), http, session)
        try:
            while line := await lines.get():
                if line.strip():
                    await take(relay, line)
        finally:
            await relay.close()


def delete_session(name: str) -> None:
    with suppress(WarmcellError), Client(silence_s=CLOSING_S, retry_for_s=0) as client:
        for session in client.sessions(name=name):
            session.delete()


def bridge(options: Namespace) -> None:
    endpoint = find_or_start(options.listen)
    session = options.session or f"mcp-{secrets.token_hex(16)}"
    try:
        asyncio.run(serve(options, session, endpoint.is_local))
    finally:
        if not options.session:
            delete_session(session)
