"""Narrow keys, at every door."""

import json
import re
import subprocess
from datetime import datetime
from uuid import uuid4

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.api.containment import (
    connect,
    covers,
    refusal,
    request_head,
    serving,
    start_cell,
    status_on,
    unfinished_uploads,
)
from tests.api.executions import history, json_of, watch
from tests.api.harness import ADMIN_KEY, BINARY, ROOT, Session, wait_until
from tests.api.running_cells import has_file, in_background
from tests.compat.jupyter_clients import Kernel

HOST = "data.test"  # It is approved, but never asked for.
MOST_KEYS = 20
LONGEST_S = 7200
S = "/v1/sessions/{id}"
K = "/api/kernels/{id}"
ANY = "read cells commands files packages manage create network"
KINDS = ANY.split()

# Spelt out here, so that a mistake in a table cannot excuse itself. The rest need a full key.
OPEN_TO = {
    ANY: [
        *("GET /v1/info", "GET /v1/templates", "GET /v1/services"),
        *("GET /v1/sessions", f"GET {S}"),
        *("POST /mcp", "DELETE /mcp"),
        *("GET /api/kernelspecs", "GET /api/kernelspecs/{name}", "GET /api/kernels", f"GET {K}"),
    ],
    "read": [f"GET {S}/{rest}" for rest in ("executions", "notebook", "events", "document")],
    "read cells": [f"GET {S}/{rest}" for rest in ("variables", "variables/{name}", "kernels")],
    "read files": [
        *(f"GET {S}/{rest}" for rest in ("files", "files/{path}", "archive")),
        f"POST {S}/links",
    ],
    "read cells commands packages": [f"GET {S}/executions/{{name}}"],
    "cells commands packages": [f"POST {S}/executions/{{name}}/cancel"],
    "cells commands": [f"POST {S}/executions/{{name}}/input"],
    "cells": [
        *(f"POST {S}/{rest}" for rest in ("execute", "complete", "explain", "kernels")),
        *(f"DELETE {S}/kernels/{{name}}", f"PUT {S}/document", "POST /v1/execute"),
        f"GET {K}/channels",
    ],
    "cells manage": [
        *(f"POST {base}/{rest}" for base in (S, K) for rest in ("interrupt", "restart")),
        f"POST {S}/kernels/{{name}}/restart",
    ],
    "commands": [f"POST {S}/commands"],
    "packages": [f"POST {S}/packages"],
    "files": [f"PUT {S}/files/{{path}}", f"DELETE {S}/files/{{path}}", f"PUT {S}/archive"],
    "manage": [f"DELETE {S}", f"POST {S}/pause", f"DELETE {K}"],
    "manage network": [f"PATCH {S}"],
    "create": ["POST /v1/sessions", f"POST {S}/fork", "POST /api/kernels"],
}
NEEDS = {route: kinds.split() for kinds, routes in OPEN_TO.items() for route in routes}

TOOLS = {
    "run_python": ({"code": "1"}, "cells"),
    "run_command": ({"command": "true"}, "commands"),
    "write_file": ({"path": "data", "content": "text"}, "files"),
    "read_file": ({"path": "data"}, "read files"),
    "list_files": ({}, "read files"),
    "search_files": ({"pattern": "text"}, "read files"),
}


def read_routes():
    """Each route of every door that wants credentials, and the file that has it."""
    routes = {}
    for path in (ROOT / "server").rglob("*.c"):
        source = path.read_text()
        prefixes = dict(re.findall(r'#define (\w+) "(/.*)"', source))
        rows = re.findall(r'{ "([A-Z]+)",\s+(\w*) ?"?([^,"]*)"?,\s+\w+,\s+ACCESS_(\w+),', source)
        assert len(rows) == len(re.findall(r"ACCESS_\w+,\s+BODY_", source)), path
        for method, prefix, rest, access in rows:
            if access not in ("PUBLIC", "LINK"):
                routes[f"{method} {prefixes.get(prefix, '')}{rest}"] = path
    return routes


ROUTES = read_routes()


class Tenant:
    def __init__(self, server):
        self.server = server
        self.key = json_of(server.client.post("/v1/keys", json={"tenant": uuid4().hex}), 201)
        self.client = server.client_for(self.key["key"])

    def mint(self, may, session=None, **terms):
        """A client that holds a new narrow key, which is its `key`."""
        body = {"may": may.split(), "session_id": session and session.id, **terms}
        key = json_of(self.client.post("/v1/keys", json=body), 201)
        holder = self.server.client_for(key["key"])
        holder.key = key
        return holder

    def revoke(self, holder):
        assert self.client.delete(f"/v1/keys/{holder.key['id']}").status_code == 204

    def listed(self):
        return [key["id"] for key in json_of(self.client.get("/v1/keys"))["keys"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ("--max-narrow-keys", MOST_KEYS, "--max-key-lifetime-s", LONGEST_S)
    with serving(tmp_path_factory, *flags, "--allow-network", HOST) as own:
        yield own


@pytest.fixture(scope="module")
def household(server):
    tenant = Tenant(server)
    sessions = [tenant.client.session(name=name) for name in ("own", "sibling")]
    sessions[0].upload("data", b"text")
    yield tenant, *sessions
    for description in json_of(tenant.client.get("/v1/sessions"))["sessions"]:
        Session(tenant.client, description).delete()


@pytest.fixture
def tenant(household):
    tenant = household[0]
    yield tenant
    for key_id in tenant.listed():
        tenant.client.delete(f"/v1/keys/{key_id}")


@pytest.fixture
def own(household):
    return household[1]


@pytest.fixture
def sibling(household):
    return household[2]


def held(holder, session):
    return Session(holder, session.description)


def knock(holder, route, session_id):
    """Asks with a body that the route's handler, if it is reached, will find nothing to do with."""
    method, pattern = route.split()
    url = pattern.format(id=session_id, name="python3", path="absent/knock")
    secret = holder.headers["Authorization"].split()[1]
    headers = {"X-API-Key": secret, "X-Access-Token": secret, "E2b-Sandbox-Id": session_id}
    body = {} if method == "PATCH" else {"name": 0}
    return holder.request(method, url, json=body, headers=headers)


def rpc(holder, method, headers=None, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json_of(holder.post("/mcp", json=message, headers=headers))["result"]


def tool(holder, name, **arguments):
    result = rpc(holder, "tools/call", name=name, arguments=arguments)
    return not result["isError"], result["content"][0]["text"]


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def keys_command(server, *words):
    command = [BINARY, "keys", *words, "--state-dir", server.state]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


# The route tables


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_opens_just_its_own_routes(tenant, kind):
    assert NEEDS.keys() <= ROUTES.keys()
    holder = tenant.mint(kind)
    for route, source in ROUTES.items():
        if source.parent.name != "e2b":
            status = knock(holder, route, "0" * 32).status_code
            assert status in ((200, 400, 404) if kind in NEEDS.get(route, ()) else (403,)), route


def test_a_key_for_one_session_reaches_no_other_by_any_route(tenant, own, sibling):
    holder = tenant.mint("read cells commands files packages manage", own)
    for route, kinds in NEEDS.items():
        status = knock(holder, route, sibling.id).status_code
        if kinds == ["create"] or route == "POST /v1/execute":
            assert status == 403, route
        elif "{id}" in route:
            assert status == 404, route
        if S in route and kinds != ["create"]:
            response = knock(holder, route, own.id)
            assert response.status_code not in (401, 403, 404), (route, response.text)
    assert [found["id"] for found in json_of(holder.get("/v1/sessions"))["sessions"]] == [own.id]
    assert holder.get(K.format(id=own.id)).status_code == 200
    assert sibling.ok("1")["result"] == "1"


def test_e2bs_doors_refuse_narrow_keys_and_so_give_them_no_token(tenant):
    full = {"X-API-Key": tenant.key["key"]}
    sandbox = json_of(tenant.client.post("/sandboxes", json={}, headers=full), 201)["sandboxID"]
    routes = [route for route, source in ROUTES.items() if source.parent.name == "e2b"]
    assert "PUT /sandboxes/{id}/network" in routes
    for holder in tenant.mint(ANY.removesuffix(" network")), tenant.mint("read network"):
        for route in routes:
            assert knock(holder, route, sandbox).status_code in (401, 403), route
    assert tenant.client.delete(f"/sandboxes/{sandbox}", headers=full).status_code == 204


# Making keys


def test_a_tenant_makes_lists_and_revokes_its_own(server, tenant, own):
    holder = tenant.mint("files cells", own, expires_in_s=600, requests_per_minute=90)
    key = holder.key
    terms = {"may": ["cells", "files"], "session_id": own.id, "requests_per_minute": 90}
    assert key.items() >= (terms | {"parent_id": tenant.key["id"]}).items()
    assert moment(key["expires_at"]) - moment(key["created_at"]) == pytest.approx(600, abs=30)
    assert json_of(holder.get("/v1/info"))["key"] == terms | {"expires_at": key["expires_at"]}
    assert "key" not in json_of(tenant.client.get("/v1/info"))
    assert re.search(f"{key['id']}.*cells.*{own.id}", keys_command(server, "list"))

    stranger = Tenant(server)
    assert (tenant.listed(), stranger.listed()) == ([key["id"]], [])
    refusal(stranger.client.delete(f"/v1/keys/{key['id']}"), 404, "key_not_found")
    assert held(holder, own).ok("6 * 7")["result"] == "42"
    tenant.revoke(holder)
    refusal(holder.get(own.path), 401, "unauthorized")


def test_no_key_is_made_beyond_its_maker(server, tenant, own):
    stranger = Tenant(server)
    theirs = {"may": ["read"], "tenant": tenant.key["tenant"], "session_id": own.id}
    for body in ({}, {"tenant": stranger.key["tenant"]}, {"may": None}, theirs):
        refusal(stranger.client.post("/v1/keys", json=body), 403, "forbidden")
    response = stranger.client.post("/v1/keys", json=theirs | {"tenant": None})
    refusal(response, 404, "session_not_found")
    made = json_of(server.client.post("/v1/keys", json=theirs), 201)
    assert server.client_for(made["key"]).get(own.path).status_code == 200
    assert server.client.delete(f"/v1/keys/{made['id']}").status_code == 204


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"may": []}, "may"),
        ({"may": "read"}, "may"),
        ({"may": ["read", "fly"]}, "may"),
        ({"may": ["read\0"]}, "may"),
        ({"may": [1]}, "may"),
        ({"may": ["network", "cells"]}, "may"),
        ({"may": ["create"], "session_id": "any"}, "may"),
        ({"tenant": "acme", "expires_in_s": 60}, "may"),
        ({"may": ["read"], "expires_in_s": 0}, "expires_in_s"),
        ({"may": ["read"], "requests_per_minute": 0}, "requests_per_minute"),
    ],
)
def test_bad_terms_are_refused_by_name(server, body, field):
    assert f"`{field}`" in refusal(
        server.client.post("/v1/keys", json=body), 400, "invalid_request"
    )


@covers("max_narrow_keys", "max_key_lifetime_s")
def test_narrow_keys_are_bounded_in_number_and_in_life(server):
    tenant = Tenant(server)

    def ask(seconds):
        return tenant.client.post("/v1/keys", json={"may": ["read"], "expires_in_s": seconds})

    refusal(ask(LONGEST_S + 1), 400, "invalid_request")
    assert {ask(LONGEST_S).status_code for _ in range(MOST_KEYS)} == {201}
    assert "max_narrow_keys" in refusal(ask(1), 429, "quota_exceeded")
    Tenant(server).mint("read")
    tenant.client.delete(f"/v1/keys/{tenant.listed()[0]}")
    assert ask(1).status_code == 201
    wait_until(lambda: ask(1).status_code == 201, "the one that has expired makes room")


# The network


def test_a_holder_cannot_approve_its_own_request(tenant, own):
    holder = tenant.mint(ANY.removesuffix(" network"))
    wish = {"network": {"allow": [HOST]}}
    for response in (
        holder.patch(own.path, json=wish),
        holder.patch(own.path, json=wish | {"metadata": {"a": "b"}}),
        holder.post("/v1/sessions", json=wish),
        holder.post(f"{own.path}/fork", json=wish),
        holder.post("/v1/execute", json=wish | {"code": "1"}),
    ):
        assert "`network`" in refusal(response, 403, "forbidden")
    assert json_of(holder.patch(own.path, json={"metadata": {"a": "b"}}))["network"]["allow"] == []

    approver = tenant.mint("network", own)
    response = approver.patch(own.path, json=wish | {"metadata": {}})
    assert "`manage`" in refusal(response, 403, "forbidden")
    assert json_of(approver.patch(own.path, json=wish))["network"]["allow"] == [HOST]
    assert "network.allow" in refusal(holder.post(f"{own.path}/fork"), 403, "forbidden")
    json_of(approver.patch(own.path, json={"network": {"allow": []}}))
    json_of(holder.post(f"{own.path}/fork"), 201)


# The end of a key


def test_a_key_ends_with_its_parent_and_with_its_session(server):
    tenant = Tenant(server)
    session = tenant.client.session()
    bound, free = tenant.mint("read manage", session), tenant.mint("read")
    with watch(held(bound, session)) as events:
        assert bound.delete(session.path).status_code == 204
        assert events.rest()[-1].name == "ended"
    refusal(bound.get("/v1/info"), 410, "session_ended")
    assert tenant.listed() == [free.key["id"]]
    assert free.get("/v1/info").status_code == 200
    keys_command(server, "revoke", tenant.key["id"])
    refusal(free.get("/v1/info"), 401, "unauthorized")


def test_the_admins_keys_outlast_a_restart_but_not_a_new_admin_key(new_server):
    server = new_server("--pool", 0).start()
    key = json_of(server.client.post("/v1/keys", json={"may": ["read"]}), 201)["key"]
    for admin_key, statuses in (ADMIN_KEY, (200, 403)), ("another", (401, 401)):
        assert server.stop() == 0
        server.env = {"WARMCELL_TOKEN": admin_key}
        holder = server.start().client_for(key)
        assert (holder.get("/v1/info").status_code, holder.get("/v1/keys").status_code) == statuses


@pytest.mark.parametrize("way", ["request", "command"])
def test_revoking_cuts_off_all_that_is_open(server, tenant, own, way):
    holder, other = (tenant.mint("read cells files", own) for _ in range(2))
    secret = holder.key["key"]
    head = request_head("PUT", own.file_url("half"), 4 << 20)
    with (
        watch(held(holder, own)) as events,
        watch(held(other, own)) as spared,
        Kernel(server, secret, own.id) as kernel,
        connect(server) as upload,
    ):
        socket = kernel.connect().socket
        upload.sendall(head.replace(ADMIN_KEY.encode(), secret.encode()) + bytes(2 << 20))
        wait_until(lambda: unfinished_uploads(server), "the upload has begun")
        cell = start_cell(held(holder, own))
        if way == "request":
            tenant.revoke(holder)
        else:
            keys_command(server, "revoke", holder.key["id"])

        with pytest.raises(httpx.TransportError):
            cell.result()
        with pytest.raises(httpx.TransportError):
            events.rest()
        with pytest.raises(ConnectionClosed):
            while True:
                socket.recv(60)
        assert status_on(upload) is None
        assert spared.next("done")["status"] == "interrupted"
    wait_until(lambda: not unfinished_uploads(server), "the upload has been dropped")


def test_expiry_ends_a_key_its_streams_and_its_links(server, tenant, own):
    def expire(seconds):
        """False if the machine was too slow to use the key in time."""
        holder = tenant.mint("read", own, expires_in_s=seconds)
        link = holder.post(f"{own.path}/links", json={"path": "data", "expires_in_s": 9000})
        with holder.stream("GET", f"{own.path}/events") as stream:
            if not stream.is_success:
                return False
            with pytest.raises(httpx.TransportError):
                stream.read()
        assert "expired" in refusal(holder.get(own.path), 401, "unauthorized")
        assert moment(link.json()["expires_at"]) <= moment(holder.key["expires_at"])
        refusal(server.client_for(None).get(link.json()["url"]), 410, "link_expired")
        return True

    assert any(map(expire, (1, 5, 30)))
    assert tenant.listed() == []


# Links, repeats and the rate


def test_links_end_with_their_key_and_need_one_that_may_download(server, tenant, own):
    holder, anybody = tenant.mint("cells files", own), server.client_for(None)
    write = "open('made', 'a').write('text')"
    urls = [
        json_of(holder.post(f"{own.path}/links", json={"path": "data"}), 201)["url"],
        held(holder, own).ok(write)["artifacts"][0]["url"],
        re.search(r"http\S+", tool(holder, "run_python", code=write)[1])[0],
    ]
    for url in urls:
        assert anybody.get(url).text.startswith("text")
        for other in ("", f"key_id={tenant.key['id']}&"):
            refusal(anybody.get(re.sub(r"key_id=\w+&", other, url)), 403, "link_invalid")
    tenant.revoke(holder)
    for url in urls:
        refusal(anybody.get(url), 410, "link_expired")

    holder = tenant.mint("cells", own)
    assert held(holder, own).ok(write)["artifacts"][0]["url"] is None
    text = tool(holder, "run_python", code=write)[1]
    assert "made" in text and "http" not in text
    assert anybody.get(history(own)[-1]["artifacts"][0]["url"]).status_code == 200


def test_a_repeat_is_answered_only_for_the_key_that_asked_first(tenant, own):
    def run(client):
        headers = {"Idempotency-Key": "shared"}
        return client.post(f"{own.path}/execute", json={"code": "1"}, headers=headers)

    first, second = tenant.mint("cells", own), tenant.mint("cells", own)
    ids = [json_of(run(client))["id"] for client in (tenant.client, first, second, first)]
    assert len(set(ids)) == 3 and ids[1] == ids[3]
    refusal(run(tenant.mint("read", own)), 403, "forbidden")
    tenant.revoke(first)
    refusal(run(first), 401, "unauthorized")


def test_requests_links_and_jupyters_cells_share_one_rate(server, tenant, own):
    holder = tenant.mint("cells files", own, requests_per_minute=4)
    url = json_of(holder.post(f"{own.path}/links", json={"path": "data"}), 201)["url"]
    anybody = server.client_for(None)
    assert anybody.get(url).text == "text"
    with Kernel(server, holder.key["key"], own.id) as kernel:
        channel = kernel.connect()
        assert channel.run("1").result == "1"

        # A slow machine may have earned one or two back.
        assert any("requests_per_minute" in json.dumps(channel.run("1").reply) for _ in range(4))
    for ask in (lambda: holder.get(own.path), lambda: anybody.get(url)):
        refused = next(reply for reply in (ask() for _ in range(4)) if not reply.is_success)
        assert "requests_per_minute" in refusal(refused, 429, "quota_exceeded")
    assert tenant.mint("read", own, requests_per_minute=1).get(own.path).status_code == 200


def test_a_rate_is_earned_back(tenant):
    holder = tenant.mint("read", requests_per_minute=60)
    wait_until(lambda: holder.get("/v1/info").status_code == 429, "it is used up")
    wait_until(lambda: holder.get("/v1/info").status_code == 200, "one is earned back")


# MCP and Jupyter


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "create"])
def test_each_kind_has_just_its_own_tools(tenant, own, kind):
    def listed(client):
        return {each["name"] for each in rpc(client, "tools/list")["tools"]}

    assert listed(tenant.client) == TOOLS.keys()
    holder = tenant.mint(kind, own)
    for name, (arguments, kinds) in TOOLS.items():
        worked, text = tool(holder, name, **arguments)
        assert worked == (kind in kinds.split()) == (name in listed(holder)), (name, text)
        assert (own.id if worked else "may not") in text


def test_a_tool_stays_in_its_keys_session_and_makes_none_unless_it_may(tenant, own, sibling):
    bound, free = tenant.mint("files", own), tenant.mint("files")
    names = (own.id, "own", sibling.id, "sibling", "new")
    for holder, reached in ((bound, 2), (free, 4), (tenant.mint("files create"), 5)):
        worked = [tool(holder, "list_files", session=name)[0] for name in names]
        assert worked == [index < reached for index in range(len(names))]


def test_closing_an_mcp_connection_ends_its_session_only_for_a_key_that_may(tenant, own):
    connection = {"Mcp-Session-Id": uuid4().hex}
    found = rpc(tenant.client, "tools/call", connection, name="list_files")
    path = S.format(id=found["structuredContent"]["session"])
    for holder in tenant.mint("cells"), tenant.mint("manage", own):
        assert holder.delete("/mcp", headers=connection).status_code == 204
        assert tenant.client.get(path).status_code == 200
        assert rpc(tenant.client, "ping", connection) == {}
    assert tenant.mint("manage").delete("/mcp", headers=connection).status_code == 204
    assert tenant.client.get(path).status_code == 410


def test_a_narrow_key_cancels_no_other_keys_call(tenant, own):
    connection = {"Mcp-Session-Id": uuid4().hex}
    code = "open('called', 'w').close()\nwhile not __import__('os').path.exists('go'): pass"
    arguments = {"code": code, "session": own.id}
    holder = tenant.mint("cells", own)
    for canceller, stops in (tenant.mint("cells", own), False), (holder, True):
        call = in_background(
            rpc, holder, "tools/call", connection, name="run_python", arguments=arguments
        )
        wait_until(lambda: has_file(own, "called"), "the call has begun")
        assert canceller.delete("/mcp", headers=connection).status_code == 204
        if not stops:
            own.upload("go", b"")
        assert call.result()["isError"] == stops
        own.ok("!rm -f called go")


def test_jupyters_socket_runs_cells_but_ends_the_session_only_for_a_key_that_may(server, tenant):
    with Kernel(server, tenant.key["key"]) as made, Kernel(server, tenant.key["key"]):
        holder = tenant.mint("cells", made.session)
        assert [kernel["id"] for kernel in json_of(holder.get("/api/kernels"))] == [made.id]
        with Kernel(server, holder.key["key"], made.id) as kernel:
            channel = kernel.connect()
            assert "`manage`" in channel.ask("shutdown_request", "control").reply["evalue"]
            assert channel.run("6 * 7").result == "42"
        with Kernel(
            server, tenant.mint("cells manage", made.session).key["key"], made.id
        ) as kernel:
            assert kernel.connect().ask("shutdown_request", "control").reply["status"] == "ok"
            assert tenant.client.get(made.session.path).status_code == 410
