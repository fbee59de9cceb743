"""Two ways to call tools: the official Python client, without `await`, and plain HTTP."""

import itertools
import json
from contextlib import ExitStack, asynccontextmanager

import httpx2
import mcp
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

from tests.api.harness import ADMIN_KEY, PATIENCE, Session

STATELESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
META = "io.modelcontextprotocol/"


class Result:
    def __init__(self, result):
        first, *rest = result["content"]
        self.failed = result["isError"]
        self.facts = result.get("structuredContent")
        self.images = [item for item in rest if item["type"] == "image"]
        self.links = {item["name"]: item for item in rest if item["type"] == "resource_link"}
        self.whole_text = self.text = first["text"]
        self.session = self.is_new = None
        body, _, last = self.text.rpartition("\n")
        if last.startswith(("[session ", "[new session ")):
            self.text, self.session, self.is_new = body, last[-33:-1], last.startswith("[new")


class Caller:
    def ok(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.failed, result.text
        return result

    def error(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.failed, result.text
        return result.text

    def python(self, code, **arguments):
        return self.ok("run_python", code=code, **arguments)

    def native(self, **arguments):
        """The session that calls go to, through the native API."""
        return Session(self.http, {"id": self.ok("list_files", **arguments).session})


class Official(Caller, ExitStack):
    """At its defaults for STATELESS, and otherwise told to use the handshake."""

    def __init__(self, server, version, query="", key=ADMIN_KEY, **options):
        super().__init__()
        self.http, self.url, self.key = server.client, f"{server.url}/mcp{query}", key
        self.version = version
        self.options = options if version == STATELESS else options | {"mode": "legacy"}

    @asynccontextmanager
    async def connect(self):
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self.key}"},
                timeout=100 * PATIENCE,
                trust_env=False,
                verify=False,  # There is no TLS here, and loading certificates is slow.
            ) as http,
            mcp.Client(
                streamable_http_client(self.url, http_client=http), **self.options
            ) as client,
        ):
            yield client

    def __enter__(self):
        with ExitStack() as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            self.client = stack.enter_context(
                self.portal.wrap_async_context_manager(self.connect())
            )
            assert self.client.protocol_version == self.version
            self.push(stack.pop_all())
        return self

    def start(self, tool, on_progress=None, **arguments):
        """Returns a future, which can be cancelled."""

        async def report(progress, total, message):
            on_progress(progress, message)

        async def call():
            result = await self.client.call_tool(
                tool, arguments, progress_callback=report if on_progress else None
            )
            return Result(result.model_dump(mode="json", by_alias=True))

        return self.portal.start_task_soon(call)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result()


class Raw(Caller):
    """Stateless, until `initialize`."""

    def __init__(self, http, query=""):
        self.http, self.path = http, f"/mcp{query}"
        self.ids = itertools.count(1)
        self.connection = None

    def initialize(self, version=HANDSHAKE):
        params = {"protocolVersion": version, "capabilities": {}}
        message = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        response = self.http.post(self.path, json=message)
        self.connection = response.headers["Mcp-Session-Id"]
        self.version = response.json()["result"]["protocolVersion"]
        return self

    def compose(self, method, **params):
        """A correct request's body and headers."""
        headers = {"Accept": "application/json, text/event-stream"}
        if self.connection:
            headers |= {"Mcp-Session-Id": self.connection, "MCP-Protocol-Version": self.version}
        else:
            headers |= {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method}
            headers |= {"Mcp-Name": params["name"]} if "name" in params else {}
            envelope = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}
            params["_meta"] = params.get("_meta", {}) | envelope
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}, headers

    def post(self, method, **params):
        body, headers = self.compose(method, **params)
        return self.http.post(self.path, json=body, headers=headers)

    def call(self, tool, **arguments):
        response = self.post("tools/call", name=tool, arguments=arguments)
        assert response.status_code == 200, response.text
        return Result(response.json()["result"])

    def begin(self, tool, meta=None, **arguments):
        """Returns a call's id, and its response with the body unread. To close that hangs up."""
        body, headers = self.compose("tools/call", name=tool, arguments=arguments, _meta=meta or {})
        request = self.http.build_request("POST", self.path, json=body, headers=headers)
        return body["id"], self.http.send(request, stream=True)

    def cancel(self, id):
        body, headers = self.compose("notifications/cancelled", requestId=id)
        del body["id"]
        response = self.http.post(self.path, json=body, headers=headers)
        assert (response.status_code, response.content) == (202, b"")

    def close(self):
        return self.http.delete(self.path, headers={"Mcp-Session-Id": self.connection}).status_code


def result_of(response):
    """Waits for the rest of what Raw.begin returned."""
    return Result(json.loads(response.read())["result"])


def new_tenant(server, name):
    """Returns its key."""
    response = server.client.post("/v1/keys", json={"tenant": name})
    assert response.status_code == 201, response.text
    return response.json()["key"]
