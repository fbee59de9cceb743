"""Keys, tenants and their quotas."""

import hashlib
import re
import subprocess
from uuid import uuid4

import pytest

from .archives import zip_of
from .containment import covers, refusal, set_limits, value_of
from .executions import stdout_of, submit_command
from .harness import ADMIN_KEY, BINARY, Session, wait_until
from .route_tables import route_tables


def read_routes():
    source = route_tables()
    rows = re.findall(r'{ "([A-Z]+)", +([^,]+), +\w+, +ACCESS_(\w+),', source)
    assert len(rows) == source.count("ACCESS_") > 0
    return [
        (method, re.sub('[" ]', "", pattern.replace("SESSION", "/v1/sessions/{id}")), access)
        for method, pattern, access in rows
    ]


ROUTES = read_routes()

# Spelt out here, so that a mistake in the table cannot excuse itself.
KEYLESS = {"/healthz", "/readyz", "/openapi.json", "/v1/sessions/{id}/download/{path}"}
WITH_KEY = [(method, path) for method, path, _ in ROUTES if path not in KEYLESS]
WITH_KEY += [("HEAD", path) for method, path in WITH_KEY if method == "GET"]
OF_A_SESSION = [route for route in WITH_KEY if route[1].startswith("/v1/sessions/{id}")]
OF_A_HISTORY = [(method, path) for method, path, access in ROUTES if access == "HISTORY"]
OF_THE_ADMIN = [route for route in WITH_KEY if route[1].startswith("/v1/keys")]
OF_THE_OPERATOR = [("PUT", "/v1/drain"), ("GET", "/metrics"), ("HEAD", "/metrics")]

BODIES = {
    "execute": {"code": "open('data', 'w').write('changed')"},
    "commands": {"command": "echo changed >data"},
    "packages": {"requirements": ["?"]},  # It fails before any index is asked.
    "complete": {"code": "ear"},
    "explain": {"code": "earlier"},
    "input": {"close": True},
    "links": {"path": "data"},
    "keys": {"tenant": "made"},
    "drain": {"draining": False},
    "mcp": {"jsonrpc": "2.0", "id": 1, "method": "ping"},
}

SERVER_FLAGS = (
    *("--tenant-max-sessions", 3, "--tenant-max-memory-mb", 1000),
    *("--memory-mb", 100, "--disk-mb", 4, "--package-index", "http://index.test"),
)


def new_key(server, tenant=None):
    response = server.client.post("/v1/keys", json={"tenant": tenant or uuid4().hex})
    assert response.status_code == 201, response.text
    return response.json()


@pytest.fixture
def new_tenant(server):
    """Makes clients with a tenant each, and deletes their sessions afterwards."""
    clients = []

    def make():
        clients.append(server.client_for(new_key(server)["key"]))
        return clients[-1]

    yield make
    for client in clients:
        for description in client.get("/v1/sessions").json()["sessions"]:
            Session(client, description).delete()


def furnish(session, route):
    """Gives it one of everything. Returns what the route's {name} stands for."""
    session.upload("data", b"mine")
    session.client.put(f"{session.path}/document", json={}, headers={"If-None-Match": "*"})
    execution = session.ok("earlier = 1")
    if route[1].endswith("/input"):
        reader = submit_command(session, "cat", allow_input=True)
        stdout_of(session, "true")  # Commands start in order, and input must wait for the start.
        return reader
    if "/kernels/" in route[1]:
        return session.client.post(f"{session.path}/kernels").json()["id"]
    return execution["id"] if "/executions/" in route[1] else "earlier"


def call(client, route, identifier, name="", **options):
    method, pattern = route
    last = pattern.rpartition("/")[2]
    if (method, last) == ("PUT", "archive"):
        options["content"] = zip_of({"data": b"changed"})
    elif (method, last) == ("PUT", "document"):
        options |= {"json": {}, "headers": options.get("headers", {}) | {"If-Match": "*"}}
    elif (method, last) == ("DELETE", "mcp"):
        options["headers"] = options.get("headers", {}) | {"Mcp-Session-Id": uuid4().hex}
    elif method[0] == "P":
        options["json"] = BODIES.get(last, {})
    url = pattern.format(id=identifier, path="data", name=name)
    with client.stream(method, url, **options) as response:
        if not (last == "events" and response.is_success):  # That has no end.
            response.read()
    return response


def keys_command(server, *words):
    command = [BINARY, "keys", *words, "--state-dir", server.state]
    return subprocess.run(command, capture_output=True, text=True, check=False)


# The route table


def test_only_the_health_checks_the_description_and_signed_links_need_no_key():
    assert {path for _, path, access in ROUTES if access in ("PUBLIC", "LINK")} == KEYLESS


@pytest.mark.parametrize("route", WITH_KEY, ids=" ".join)
def test_every_route_refuses_a_missing_wrong_or_revoked_key(server, new_tenant, route):
    owner = server.client if route in OF_THE_ADMIN + OF_THE_OPERATOR else new_tenant()
    target, name = new_key(server)["id"], ""
    if route in OF_A_SESSION:
        session = owner.session()
        target, name = session.id, furnish(session, route)
    revoked = new_key(server)
    server.client.delete(f"/v1/keys/{revoked['id']}")

    stranger = server.client_for(None)
    wrong = ("", "Bearer", f"Bearer {ADMIN_KEY[:-1]}", f"Bearer {ADMIN_KEY}x", f"Basic {ADMIN_KEY}")
    for value in (None, *wrong, f"Bearer {revoked['key']}"):
        headers = {} if value is None else {"Authorization": value}
        response = call(stranger, route, target, name, headers=headers)
        assert response.status_code == 401, value
        assert response.headers["WWW-Authenticate"] == "Bearer"
    assert call(owner, route, target, name).is_success


@pytest.mark.parametrize("route", OF_A_SESSION, ids=" ".join)
def test_every_route_treats_another_tenants_session_as_unknown(server, new_tenant, route):
    owner, other = new_tenant(), new_tenant()
    session = owner.session()
    name = furnish(session, route)

    def assert_hidden():
        unknown = call(other, route, "0" * 32, name)
        for client in (other, server.client):
            response = call(client, route, session.id, name)
            assert (response.status_code, response.text) == (404, unknown.text)

    assert_hidden()
    assert value_of(session, "earlier, open('data').read()") == (1, "mine")
    assert call(owner, route, session.id, name).is_success
    session.delete()
    assert_hidden()


@pytest.mark.parametrize("route", OF_A_HISTORY, ids=" ".join)
def test_the_history_kept_from_a_single_cell_is_its_tenants_alone(server, new_tenant, route):
    owner = new_tenant()
    reply = owner.post("/v1/execute", json={"code": "open('data', 'w').close()"}).json()
    for client in (new_tenant(), server.client):
        refusal(call(client, route, reply["session_id"], reply["id"]), 404, "session_not_found")
    assert call(owner, route, reply["session_id"], reply["id"]).is_success


def test_an_execution_is_found_only_under_its_own_session(new_tenant):
    mine, theirs = new_tenant().session(), new_tenant().session()
    execution = theirs.ok("1")["id"]
    for route in OF_A_HISTORY:
        if "{name}" in route[1]:
            refusal(call(mine.client, route, mine.id, execution), 404, "execution_not_found")
            assert call(theirs.client, route, theirs.id, execution).is_success


@pytest.mark.parametrize("route", OF_THE_ADMIN, ids=" ".join)
def test_only_the_admin_key_manages_full_keys(server, route):
    key = new_key(server, "default")
    response = call(server.client_for(key["key"]), route, key["id"])
    assert response.status_code == {"POST": 403, "DELETE": 404}.get(route[0], 200)
    assert route[0] != "GET" or response.json()["keys"] == []
    assert call(server.client, route, key["id"]).is_success


def test_a_link_opens_one_file_of_one_session_and_a_key_is_no_substitute(server, new_tenant):
    owner, other = new_tenant(), new_tenant()
    mine, theirs = owner.session(), other.session()
    for session, path in ((mine, "data"), (mine, "more"), (theirs, "data")):
        session.upload(path, session.id.encode())
    url = owner.post(f"{mine.path}/links", json={"path": "data"}).json()["url"]
    assert server.client_for(None).get(url).text == mine.id
    for forged in (
        url.replace(mine.id, theirs.id),
        url.replace("/data", "/more"),
        url.split("?")[0],
    ):
        refusal(owner.get(forged), 403, "link_invalid")


def test_lists_and_names_are_per_tenant(new_tenant):
    clients = new_tenant(), new_tenant()
    sessions = [client.session(name="shared", metadata={"a": "b"}) for client in clients]
    for session in sessions:
        for query in ("", "?name=shared", "?metadata.a=b"):
            listed = session.client.get(f"/v1/sessions{query}").json()["sessions"]
            assert [found["id"] for found in listed] == [session.id]


# Keys


def test_rotating_a_key_loses_nothing_and_revoking_is_immediate(server):
    old, new = new_key(server, "rotating"), new_key(server, "rotating")
    session = server.client_for(old["key"]).session()
    session.ok("earlier = 1")
    assert server.client.delete(f"/v1/keys/{old['id']}").status_code == 204
    assert "revoked" in refusal(session.post_cell("1"), 401, "unauthorized")
    refusal(server.client.delete(f"/v1/keys/{old['id']}"), 404, "key_not_found")

    session = Session(server.client_for(new["key"]), session.description)
    assert value_of(session, "earlier") == 1
    session.delete()


def test_keys_are_listed_in_pages_and_without_their_secrets(server):
    made = [new_key(server, "Åsa & 株式会社") for _ in range(3)]
    listed, query = [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = server.client.get("/v1/keys", params=query).json()
        listed += page["keys"]
        query["cursor"] = page["next"]
    for key in made:
        assert listed.count({name: key[name] for name in ("id", "tenant", "created_at")}) == 1


def test_keys_are_stored_hashed_and_never_logged(server):
    secrets = [new_key(server)["key"], keys_command(server, "create", "acme").stdout.strip()]
    for secret in secrets:
        assert server.client_for(secret).get("/v1/info").status_code == 200
    files = [server.log_path, *server.state.glob("warmcell.db*")]
    stored = b"".join(path.read_bytes() for path in files)
    for secret in secrets:
        assert hashlib.sha256(secret.encode()).hexdigest().encode() in stored
        assert secret[-20:].encode() not in stored
    assert ADMIN_KEY.encode() not in stored


@pytest.mark.parametrize("tenant", [None, "", "a\nb", "a\0b", "x" * 1000, 7])
def test_a_key_needs_a_usable_tenant(server, tenant):
    response = server.client.post("/v1/keys", json={"tenant": tenant})
    assert "`tenant`" in refusal(response, 400, "invalid_request")


def test_the_keys_command_works_on_a_running_server(server):
    client = server.client_for(keys_command(server, "create", "by command").stdout.strip())
    assert client.get("/v1/info").status_code == 200
    [line] = [line for line in keys_command(server, "list").stdout.split("\n") if "by comm" in line]
    key_id = line.split()[0]

    assert keys_command(server, "revoke", key_id).returncode == 0
    refusal(client.get("/v1/info"), 401, "unauthorized")
    again = keys_command(server, "revoke", key_id)
    assert again.returncode == 1
    assert key_id in again.stderr


def test_keys_made_before_the_first_start_and_their_tenants_outlast_a_restart(new_server):
    server = new_server("--pool", 0)
    key = keys_command(server, "create", "early").stdout.strip()
    session = server.start().client_for(key).session()
    revoked = new_key(server, "early")
    server.client.delete(f"/v1/keys/{revoked['id']}")
    assert server.stop() == 0

    server.start()
    clients = server.client_for(key), server.client_for(revoked["key"]), server.client
    assert [client.get(session.path).status_code for client in clients] == [200, 401, 404]


# Quotas


@covers("tenant_max_sessions")
def test_a_tenants_quota_of_sessions(new_tenant):
    client = new_tenant()
    sessions = [client.session(name=name) for name in "abc"]
    for response in (client.post("/v1/sessions"), client.post("/v1/execute", json={"code": "1"})):
        assert "tenant_max_sessions" in refusal(response, 429, "quota_exceeded")
    assert client.post("/v1/sessions", json={"name": "a"}).status_code == 200
    new_tenant().session()
    sessions[0].delete()
    client.session()


@covers("tenant_max_memory_mb")
def test_a_tenants_quota_of_memory(new_tenant):
    client = new_tenant()
    first = client.session(limits={"memory_mb": 300})  # Its twin may take as much again.
    plain = {"recover_variables": False}
    for response in (
        client.post("/v1/sessions", json={"limits": {"memory_mb": 201}}),
        client.post("/v1/sessions", json={"limits": {"memory_mb": 401}, **plain}),
        client.post("/v1/execute", json={"code": "1", "limits": {"memory_mb": 401}}),
        client.patch(first.path, json={"limits": {"memory_mb": 501}}),
    ):
        assert "tenant_max_memory_mb" in refusal(response, 429, "quota_exceeded")
    second = client.session(limits={"memory_mb": 400}, **plain)
    new_tenant().session(limits={"memory_mb": 500})
    set_limits(first, memory_mb=250)
    set_limits(second, memory_mb=500)


def test_files_kept_from_single_cells_have_a_quota_and_can_be_deleted(new_tenant):
    client = new_tenant()
    cell = {"code": "open('data', 'wb').write(bytes(3 << 20))"}
    urls = [client.post("/v1/execute", json=cell).json()["artifacts"][0]["url"] for _ in range(2)]
    empty = {"code": "1"}
    wait_until(lambda: not client.post("/v1/execute", json=empty).is_success, "they are counted")
    assert "disk_mb" in refusal(client.post("/v1/execute", json=empty), 429, "quota_exceeded")
    assert new_tenant().post("/v1/execute", json=empty).status_code == 200

    assert client.delete(urls[0].partition("/download/")[0]).status_code == 204
    assert [client.get(url).status_code for url in urls] == [410, 200]
    assert client.post("/v1/execute", json=empty).status_code == 200
