"""Carries MCP messages to POST /mcp, and the replies to standard output."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

import httpx

from warmcell import WarmcellError

from .._endpoint import Endpoint
from .._wire import EventParser
from . import terminal
from .status import Problem

Message = dict[str, Any]

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
INTERNAL_ERROR = -32603
SILENCE_S = 120  # The server sends heartbeats.
CLOSING_S = 3
FAILURES = (httpx.HTTPError, WarmcellError, Problem, OSError, ValueError)


@dataclass
class Call:
    """A tool call whose reply is still coming."""

    reader: asyncio.Task[None]
    response: httpx.Response
    is_stateless: bool


def emit(message: Message) -> None:
    print(json.dumps(message, separators=(",", ":")), flush=True)


def emit_error(request_id: object, code: int, text: str) -> None:
    emit({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}})


def field(value: object, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def header_value(text: str) -> str:
    if re.fullmatch("[!-~]+", text) and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


async def messages_in(response: httpx.Response) -> AsyncIterator[Message]:
    if response.headers.get("Content-Type", "").startswith("text/event-stream"):
        parser = EventParser()
        async for chunk in response.aiter_bytes():
            for event in parser.feed(chunk):
                if event.data:
                    yield event.data
        return
    body = None
    with suppress(ValueError):
        body = json.loads(await response.aread())
    if field(body, "jsonrpc"):
        yield field(body)
    elif response.status_code != 202:
        reason = field(body, "error", "message") or "not as warmcell does; check WARMCELL_URL"
        raise Problem(f"the server answered {response.status_code}: {reason}")


class Relay:
    def __init__(self, locate: Callable[[], Endpoint], http: httpx.AsyncClient, session: str):
        self._locate = locate
        self._http = http
        self._session = session
        self._handshake: dict[str, str] = {}  # The headers that `initialize` settled.
        self._calls: dict[str, Call] = {}  # By the repr of their ids.
        self.endpoint: Endpoint | None = None

    async def send(self, message: Message) -> None:
        """Returns once the server has the message, so that the next one cannot overtake it."""
        if message["method"] == "notifications/cancelled":
            call = await self._hang_up(repr(field(message, "params", "requestId")))
            if call is None or call.is_stateless:
                return
        try:
            response = await self._post(message)
        except FAILURES as error:
            self._fail(message, error)
            return
        if message["method"] == "tools/call" and "id" in message:
            key, reader = repr(message["id"]), asyncio.create_task(self._read(message, response))
            is_stateless = "Mcp-Session-Id" not in response.request.headers
            self._calls[key] = Call(reader, response, is_stateless)
            reader.add_done_callback(lambda _: self._forget(key, reader))
        else:
            await self._read(message, response)

    async def close(self) -> None:
        """Stops the calls that are under way."""
        for key in list(self._calls):
            await self._hang_up(key)
        if self.endpoint is not None and "Mcp-Session-Id" in self._handshake:
            with suppress(httpx.HTTPError):
                self.endpoint.refresh()
                headers = self._handshake | {"Authorization": f"Bearer {self.endpoint.token}"}
                url = f"{self.endpoint.url}/mcp"
                await self._http.delete(url, headers=headers, timeout=CLOSING_S)

    def _forget(self, key: str, reader: asyncio.Task[None]) -> None:
        if key in self._calls and self._calls[key].reader is reader:
            del self._calls[key]
        if not reader.cancelled():
            reader.exception()  # Only a closed standard output, and the end of input follows.

    async def _hang_up(self, key: str) -> Call | None:
        """From 2026-07-28 on, this is what cancels a call."""
        if call := self._calls.pop(key, None):
            call.reader.cancel()
            await asyncio.wait([call.reader])
            await call.response.aclose()
        return call

    def _headers_for(self, message: Message) -> dict[str, str]:
        version = field(message, "params", "_meta", VERSION_KEY)
        if version is None:
            return {} if message["method"] == "initialize" else self._handshake
        repeated = {
            "MCP-Protocol-Version": version,
            "Mcp-Method": message["method"],
            "Mcp-Name": field(message, "params", "name") or field(message, "params", "uri"),
        }
        return {name: header_value(str(value)) for name, value in repeated.items() if value}

    async def _post(self, message: Message) -> httpx.Response:
        self.endpoint = self._locate()  # A local server may have moved or stopped.
        headers = self._headers_for(message) | {
            "Authorization": f"Bearer {self.endpoint.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        request = self._http.build_request(
            "POST",
            f"{self.endpoint.url}/mcp",
            params={"session": self._session},
            headers=headers,
            content=json.dumps(message),
            timeout=httpx.Timeout(SILENCE_S, connect=10),
        )
        return await self._http.send(request, stream=True)

    async def _read(self, message: Message, response: httpx.Response) -> None:
        try:
            async with aclosing(response):
                async for reply in messages_in(response):
                    if "method" in reply:
                        emit(reply)
                        continue
                    if message["method"] == "initialize" and "result" in reply:
                        self._note_handshake(reply, response)
                    if "id" in message:
                        emit(reply | {"id": message["id"]})  # It is null if the body was refused.
                    return
            if "id" in message:
                raise Problem("the server ended the call without a reply")
        except BrokenPipeError:
            raise
        except FAILURES as error:
            self._fail(message, error)

    def _note_handshake(self, reply: Message, response: httpx.Response) -> None:
        self._handshake = {"MCP-Protocol-Version": reply["result"]["protocolVersion"]}
        if connection := response.headers.get("Mcp-Session-Id"):
            self._handshake["Mcp-Session-Id"] = connection

    def _fail(self, message: Message, error: Exception) -> None:
        """Nothing is sent again, since MCP has no way to keep it from running twice."""
        text = terminal.explain(error)
        if isinstance(error, httpx.HTTPError) and self.endpoint is not None:
            text = f"the connection to {self.endpoint.url} failed ({text}); is the server running?"
        terminal.say(text)
        if "id" in message:
            emit_error(message["id"], INTERNAL_ERROR, text)
