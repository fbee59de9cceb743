"""The protocol's own rules, over plain HTTP."""

import base64
import json
import re

import pytest

from tests.api.harness import ROOT
from tests.mcp.clients import HANDSHAKE, META, STATELESS, Raw, new_tenant


def refusal(response):
    assert response.json()["jsonrpc"] == "2.0"
    return response.status_code, response.json()["error"]["code"]


def send_changed(raw, headers=(), meta=(), **fields):
    """A correct call, but for these changes. None takes something out."""

    def merged(original, changes):
        return {
            key: value for key, value in (original | dict(changes)).items() if value is not None
        }

    body, usual = raw.compose("tools/call", name="list_files")
    body["params"]["_meta"] = merged(body["params"].get("_meta", {}), meta)
    return raw.http.post(raw.path, json=merged(body, fields), headers=merged(usual, headers))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"headers": {"MCP-Protocol-Version": None}}, (400, -32020)),
        ({"headers": {"MCP-Protocol-Version": HANDSHAKE}}, (400, -32020)),
        ({"headers": {"Mcp-Method": None}}, (400, -32020)),
        ({"headers": {"Mcp-Method": "tools/list"}}, (400, -32020)),
        ({"headers": {"Mcp-Name": None}}, (400, -32020)),
        ({"headers": {"Mcp-Name": "=?base64?cnVuX3B5dGhvbg==?="}}, (400, -32020)),
        ({"meta": {f"{META}protocolVersion": None}}, (400, -32602)),
        ({"meta": {f"{META}clientCapabilities": None}}, (400, -32602)),
        ({"method": "ping", "headers": {"Mcp-Method": "ping"}}, (404, -32601)),
        ({"method": "tools/call\0"}, (400, -32600)),
        ({"method": None}, (400, -32600)),
        ({"jsonrpc": "1.0"}, (400, -32600)),
        ({"id": True}, (400, -32600)),
        ({"id": 2**53 + 1}, (400, -32600)),
        ({"id": 1e300}, (400, -32600)),
        ({"headers": {"Idempotency-Key": "k"}}, (400, -32600)),
    ],
    ids=str,
)
def test_a_faulty_request_gets_its_status_and_code(raw, changes, expected):
    assert refusal(send_changed(raw, **changes)) == expected


@pytest.mark.parametrize("id", [0, -7, 2**53 - 1, "1", "é"])
def test_a_correct_request_gets_its_id_back(raw, id):
    encoded = f"=?base64?{base64.b64encode(b'list_files').decode()}?="
    reply = send_changed(raw, id=id, headers={"Mcp-Name": encoded}).json()
    assert repr(reply["id"]) == repr(id)
    assert (reply["result"]["resultType"], reply["result"]["isError"]) == ("complete", False)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"jsonrpc"', -32700),
        (b'"\xff' + b" " * 100_000, -32700),
        (b"[{}]", -32600),
        (b"", -32600),
    ],
    ids=["cut short", "large", "batch", "empty"],
)
def test_a_body_that_is_no_message_is_refused_in_json_rpc(server, body, code):
    headers = {"Content-Type": "application/json"}
    response = server.client.post("/mcp", content=body, headers=headers)
    assert refusal(response) == (400, code) and response.json()["id"] is None


def test_a_bad_call_is_an_error_in_a_200(raw):
    assert refusal(raw.post("tools/call", name="absent")) == (200, -32602)
    assert refusal(raw.post("tools/call", name="list_files", arguments=[])) == (200, -32602)


def test_an_unknown_version_is_told_the_known_ones(raw):
    discovered = raw.post("server/discover").json()["result"]
    assert discovered["supportedVersions"][:2] == [STATELESS, HANDSHAKE]
    assert discovered["_meta"][f"{META}serverInfo"]["name"] == "warmcell"
    assert discovered["ttlMs"] >= 0 and discovered["cacheScope"] == "private"

    future = "2099-01-01"
    headers, meta = {"MCP-Protocol-Version": future}, {f"{META}protocolVersion": future}
    for response in (
        send_changed(raw, headers, meta),
        send_changed(Raw(raw.http).initialize(), headers),
    ):
        assert refusal(response) == (400, -32022)
        data = response.json()["error"]["data"]
        assert data == {"supported": discovered["supportedVersions"], "requested": future}


@pytest.mark.parametrize(
    ("offered", "agreed", "has_links"),
    [
        ("2024-11-05", "2024-11-05", False),
        ("2025-03-26", "2025-03-26", False),
        ("2025-06-18", "2025-06-18", True),
        (STATELESS, HANDSHAKE, True),
    ],
)
def test_the_handshake_agrees_on_a_version(server, offered, agreed, has_links):
    old = Raw(server.client, "?session=versions").initialize(offered)
    assert old.version == agreed
    assert old.post("ping").json()["result"] == {}
    assert refusal(old.post("resources/list")) == (200, -32601)
    result = old.ok("write_file", path="a", content="")
    assert bool(result.links) == has_links and "/download/a?" in result.text


def test_a_connection_is_closed_by_its_own_tenant_and_stays_so(server):
    old = Raw(server.client).initialize()
    session = old.native()
    stranger = Raw(server.client_for(new_tenant(server, "closer")))
    stranger.connection = old.connection
    stranger.close()
    assert old.native().id == session.id

    assert (old.close(), old.close()) == (204, 404)
    assert refusal(old.post("ping")) == (404, -32600)
    assert server.client.get(session.path).status_code == 410
    assert server.client.delete("/mcp").status_code == 400
    assert refusal(send_changed(old, {"Mcp-Session-Id": "invented"})) == (404, -32600)


def test_it_needs_a_key_and_refuses_web_pages(raw, server):
    assert raw.post("tools/list").status_code == 200
    for key in (None, "wrong"):
        response = Raw(server.client_for(key)).post("tools/list")
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert send_changed(raw, {"Origin": "https://elsewhere.example"}).status_code == 403
    assert server.client.get("/mcp").status_code == 405


def test_each_tool_takes_and_needs_what_its_schema_says(raw):
    tools = raw.post("tools/list").json()["result"]["tools"]
    table = re.findall(r'\{ "(\w+)", "([\w ]+)", \w+', (ROOT / "server/mcp/tools.c").read_text())
    table.remove(("install_packages", "requirements timeout_s session"))  # There is no index.
    assert [(tool["name"], " ".join(tool["inputSchema"]["properties"])) for tool in tools] == table

    raw.ok("write_file", path="pwd", content="")
    for tool in tools:
        least = dict.fromkeys(tool["inputSchema"]["required"], "pwd")
        raw.ok(tool["name"], **least)
        for name in tool["inputSchema"]["properties"]:
            wrong = 1 if tool["inputSchema"]["properties"][name]["type"] == "string" else "1"
            assert f"`{name}` must be" in raw.error(tool["name"], **least | {name: wrong})
        for name in least:
            assert f"`{name}`" in raw.error(tool["name"], **least | {name: None})


def test_the_manual_has_every_tool_and_settings_that_parse(raw):
    manual = (ROOT / "docs/mcp.md").read_text()
    for tool in raw.post("tools/list").json()["result"]["tools"]:
        assert f"| `{tool['name']}` |" in manual
    assert [json.loads(text) for text in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
