"""Three servers with no engine and no proxy, so that each request lands where the test says."""

import base64
import hashlib
import hmac
import json
import os
import re
import signal
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from deploy.nomad.local import free_ports
from tests.api.harness import ADMIN_KEY, BINARY, Server, Session, error_of, finish, wait_until
from tests.mcp.clients import Raw, new_tenant, result_of

E2B = {"X-API-Key": ADMIN_KEY}


class Node(Server):
    def __init__(self, folder, id, port, members):
        flags = ["--listen", f"127.0.0.1:{port}", "--pool", 0]
        super().__init__(folder, *flags, "--node", id.lstrip("0"), "--cluster", members)
        self.id, self.members = id, members
        self.line = f"{id} http://localhost:{port}\n"
        self.pin = {"Warmcell-Node": id}

    def own_session(self, **settings):
        response = self.client.post("/v1/sessions", json=settings, headers=self.pin)
        assert response.status_code == 201 and response.json()["id"][:4] == self.id, response.text
        return Session(self.client, response.json())

    def reach(self, session):
        return Session(self.client, session.description)

    def hears(self, other):
        return re.findall(f"node {other.id} (is up|is not|gave no)", self.log())[-1:] == ["is up"]

    def name_at_home(self):
        return f"{uuid.uuid4()} {self.id}{uuid.uuid4().hex[4:]}"

    def drain(self, draining):
        assert self.client.put("/v1/drain", json={"draining": draining}).is_success

    def command_line(self, *words):
        command = [BINARY, *words, "--state-dir", self.state]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def wait_until_whole(nodes):
    pairs = [(one, other) for one in nodes for other in nodes if one is not other]
    wait_until(lambda: all(one.hears(other) for one, other in pairs), "all hear each other")


@pytest.fixture(scope="module")
def trio(tmp_path_factory):
    members = tmp_path_factory.mktemp("members") / "nodes"
    members.parent.chmod(0o755)
    trio = [
        Node(tmp_path_factory.mktemp("node"), id, port, members)
        for id, port in zip(("0001", "0002", "00ab"), free_ports(3), strict=True)
    ]
    members.write_text("\ufeff# The nodes\r\n\r\n" + "".join(node.line for node in trio))
    try:
        with ThreadPoolExecutor() as threads:
            list(threads.map(Node.start, trio))
        wait_until_whole(trio)
        yield trio
    finally:
        for node in trio:
            finish(node)


@pytest.fixture
def nodes(trio):
    yield trio
    for listed in trio[0].client.get("/v1/sessions").json()["sessions"]:
        Session(trio[0].client, listed).delete()


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


def create(node, headers=None, **settings):
    return node.client.post("/v1/sessions", json=settings, headers=headers)


def new_sandbox(node, template="base", headers=None):
    made = node.client.post(
        "/v2/sandboxes", json={"templateID": template}, headers=E2B | (headers or {})
    )
    assert made.status_code == 201, made.text
    return made.json()


def status_with(node, key):
    headers = {"Authorization": f"Bearer {key}"}
    return node.client.get("/v1/templates", headers=headers).status_code


def signed_with(admin_key, text):
    secret = hashlib.sha256(admin_key.encode()).hexdigest()
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()


def sealed_key(key, admin_key):
    facts = {"tenant": "acme", "created_ms": 1, "parent": "", "may": 0, "session": ""}
    facts |= {"per_minute": 0, "sha256": hashlib.sha256(key.encode()).hexdigest()}
    changes = [{"id": uuid.uuid4().hex[:16], "expires_ms": 0, "key": facts}]
    text = json.dumps(changes, sort_keys=True, separators=(",", ":"))
    return {"changes": changes, "seal": signed_with(admin_key, f"keys\n{text}")}


def list_members(node, text):
    node.members.with_suffix(".new").write_bytes(text)
    node.members.with_suffix(".new").replace(node.members)


def missing(node):
    return node.client.get("/v1/sessions").json().get("unavailable_nodes")


@contextmanager
def mock_members(nodes, ids, answer):
    """More members, at one address, where `answer` gives the JSON for each GET."""

    class Member(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps(answer(self)).encode()
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

    a, before = nodes[0], nodes[0].members.read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), Member) as mock:
        mock.socket.listen(1024)
        threading.Thread(target=mock.serve_forever, args=[0.05], daemon=True).start()
        try:
            lines = "".join(f"{id} http://127.0.0.1:{mock.server_port}\n" for id in ids)
            list_members(a, before + lines.encode())
            yield
        finally:
            list_members(a, before)
            wait_until(lambda: not any(map(missing, nodes)), "there are three again")
            mock.shutdown()


# Passing requests on


def test_a_session_is_reached_through_any_node(nodes):
    a, b, _ = nodes
    session = b.own_session()
    far = a.reach(session)
    far.ok("n = 'søk'")
    assert session.ok("print(n)")["stdout"] == "søk\n"

    content = os.urandom(5_000_000)
    far.upload("a b/é?.bin", content)
    far.upload("chunked", iter([content, content]))
    assert far.download("a b/é?.bin") == content
    digest = "import hashlib; print(hashlib.sha256(open('chunked', 'rb').read()).hexdigest())"
    assert far.ok(digest)["stdout"].strip() == hashlib.sha256(content * 2).hexdigest()

    url = far.file_url("chunked")
    asked = {"Range": "bytes=2-4", "X-Request-Id": "followed"}
    part, direct = (node.client.get(url, headers=asked) for node in (a, b))
    assert (part.status_code, part.content) == (206, content[2:5])
    del part.headers["Date"], direct.headers["Date"]
    assert sorted(part.headers.multi_items()) == sorted(direct.headers.multi_items())
    assert a.client.head(url).headers["Content-Length"] == "10000000"
    assert a.client.get(url, headers={"If-None-Match": part.headers["ETag"]}).status_code == 304

    link = a.client.post(f"{far.path}/links", json={"path": "a b/é?.bin"}).json()["url"]
    assert link.startswith(a.url) and a.client_for(None).get(link).content == content
    assert error_of(a.client_for("wrong").get(far.path), 401)
    assert error_of(a.client_for(new_tenant(a, "stranger")).get(far.path), 404)
    far.delete()
    assert error_of(a.client.get(far.path), 410)
    assert error_of(a.client.get(f"/v1/sessions/ffff{session.id[4:]}"), 404)


def test_a_stream_passes_as_it_comes_and_hanging_up_interrupts(nodes):
    a, b, _ = nodes
    session = b.own_session()
    cell = {"code": "import time; print('be' + 'gun', flush=True); time.sleep(600)"}
    headers = {"Accept": "text/event-stream"}
    with a.client.stream("POST", f"{session.path}/execute", json=cell, headers=headers) as stream:
        assert any("begun" in line for line in stream.iter_lines())
    wait_until(lambda: session.get()["state"] == "idle", "the cell has been interrupted")


def test_a_client_that_hangs_up_is_no_sign_that_a_node_is_down(nodes):
    a, b, _ = nodes

    def refusals():
        return re.findall('.*code="unavailable".*', a.client.get("/metrics").text)

    def send(node, path, header):
        body = json.dumps({"code": "__import__('time').sleep(600)"})
        client = socket.create_connection(("127.0.0.1", httpx.URL(node.url).port))
        client.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            f"{header}\r\n\r\n{body}".encode()
        )
        return client

    def started():
        search = {"action": "execution.start", "limit": 1000}
        return b.client.get("/v1/audit", params=search, headers=b.pin).json()["records"]

    session, before = b.own_session(), refusals()
    with send(a, f"{session.path}/execute", "X-Request-Id: left-by-id"):
        wait_until(lambda: session.get()["state"] == "busy", "the cell runs")

    earlier = len(started())
    with send(b, "/v1/execute", "Idempotency-Key: left"):
        (first,) = wait_until(lambda: started()[earlier:], "the cell runs")
        with send(a, "/v1/execute", "Idempotency-Key: left\r\nX-Request-Id: left-by-key"):
            assert a.client.get(session.path).is_success  # It has had time to pass that on.
        wait_until(lambda: a.log().count("left-by-") == 2, "both are logged")
        a.client.delete(f"/v1/sessions/{first['session']}").raise_for_status()

    assert re.findall(r"/execute (\d+) .*left-by-", a.log()) == ["0", "0"]
    assert refusals() == before


def test_only_nodes_may_use_their_routes(nodes):
    a = nodes[0]
    change = sealed_key("stranger", ADMIN_KEY)
    assert error_of(a.client.get("/cluster/v1/news"), 403)
    assert error_of(a.client.post("/cluster/v1/keys", json=change), 403)
    wrong = a.client.get("/cluster/v1/news", headers={"Warmcell-Peer": f"4 {'0' * 64}"})
    assert "another admin key" in error_of(wrong, 503)["message"]
    wait_until(lambda: "/cluster/v1/news 403" in a.log(), "the refusal is logged")
    assert "/cluster/v1/news 200" not in a.log()


def test_a_header_chooses_the_node_for_what_is_per_node(nodes):
    a, b, _ = nodes
    session = b.own_session()
    assert "Warmcell-Node" in error_of(a.client.get("/v1/audit"), 400)["message"]
    assert session.id in a.client.get("/v1/audit", params={"session": session.id}).text
    search = {"action": "session.create", "limit": 1000}
    assert session.id in a.client.get("/v1/audit", params=search, headers=b.pin).text
    assert session.id not in b.client.get("/v1/audit", params=search, headers=a.pin).text
    unknown = a.client.get("/v1/info", headers={"Warmcell-Node": "9"})
    assert 'no node "9"' in error_of(unknown, 400)["message"]


def test_a_link_to_the_notebook_signs_in_once_at_any_node(nodes):
    a, b, c = nodes
    code = {"code": c.command_line("link").partition("#code=")[2]}
    assert a.client.post("/sign-in", json=code).json() == {"key": ADMIN_KEY}
    assert error_of(b.client.post("/sign-in", json=code), 401)


# Creates


def test_a_create_is_made_where_it_lands_or_else_refused_so_that_another_may_be_tried(nodes):
    _, b, c = nodes
    keys = [{"Idempotency-Key": uuid.uuid4().hex} for _ in range(6)]  # With homes all over.
    creates = [
        {},
        *({"headers": key} for key in keys),
        *({"name": n.name_at_home()} for n in nodes),
    ]
    c.drain(True)
    try:
        for terms in creates:
            assert "draining" in error_of(create(c, **terms), 503)["message"]
            assert create(b, recover_variables=False, **terms).json()["id"][:4] == b.id
        for terms in creates[1:]:
            assert create(c, recover_variables=False, **terms).json()["id"][:4] == b.id
    finally:
        c.drain(False)


def test_a_repeat_makes_nothing_wherever_it_lands(nodes):
    for path, body in ("/v1/sessions", {}), ("/v1/execute", {"code": "1"}), ("/v2/sandboxes", {}):
        headers = E2B | {"Idempotency-Key": uuid.uuid4().hex}
        replies = at_once(
            [lambda n=n: n.client.post(path, json=body, headers=headers) for n in nodes]  # noqa: B023
        )
        assert all(reply.is_success for reply in replies), [reply.text for reply in replies]
        assert len({one.json().get("id") or one.json()["sandboxID"] for one in replies}) == 1


def test_a_name_gives_one_session_when_creates_race(nodes):
    for name in "data 数据", *(node.name_at_home() for node in nodes):
        replies = at_once([lambda n=n, name=name: create(n, name=name) for n in nodes * 2])
        assert sorted(reply.status_code for reply in replies) == [200] * 5 + [201]
        (id,) = {reply.json()["id"] for reply in replies}
        for node in nodes:
            found = node.client.get("/v1/sessions", params={"name": name}).json()["sessions"]
            assert [one["id"] for one in found] == [id]


def test_a_fork_cannot_take_a_name_that_another_node_has(nodes):
    a, b, c = nodes
    parent, name = b.own_session(), c.name_at_home()
    holder = a.own_session(name=name)
    assert error_of(a.client.post(f"{parent.path}/fork", json={"name": name}), 409)
    holder.delete()
    (child,) = a.client.post(f"{parent.path}/fork", json={"name": name}).json()["sessions"]
    assert child["id"][:4] == b.id and create(c, name=name).json()["id"] == child["id"]


# Lists


def test_lists_cover_the_cluster_in_order_page_by_page(nodes):
    a, b, c = nodes
    made = [new_sandbox(node, headers=node.pin)["sandboxID"] for node in (b, a, c, c, a)]
    made += at_once([lambda n=n: new_sandbox(n, headers=n.pin)["sandboxID"] for n in nodes])
    whole = a.client.get("/v1/sessions").json()
    assert whole.keys() == {"sessions", "next"} and whole["next"] is None
    assert whole["sessions"][0].keys() == b.own_session().description.keys()
    order = [one["id"] for one in a.client.get("/v1/sessions").json()["sessions"]]
    assert order[:5] == made[:5] and set(order[:-1]) == set(made)

    for limit in 1, 2, 4:
        seen, query = [], {"limit": limit}
        while query.get("cursor", "") is not None:
            page = nodes[len(seen) % 3].client.get("/v1/sessions", params=query).json()
            assert 0 < len(page["sessions"]) <= limit
            seen += [one["id"] for one in page["sessions"]]
            query["cursor"] = page["next"]
        assert seen == order

    # Sessions of two nodes can have one serial, and then those of the later node come later.
    serial = a.client.get("/v1/sessions?limit=1").json()["next"].partition(".")[0]
    after_a = a.client.get("/v1/sessions", params={"cursor": f"{serial}.{a.id}"}).json()
    assert after_a["sessions"][0]["id"] == made[0]

    seen, query = [], {"limit": 3}
    while query.get("nextToken", "") is not None:
        page = b.client.get("/v2/sandboxes", params=query, headers=E2B)
        seen += [one["sandboxID"] for one in page.json()]
        query["nextToken"] = page.headers.get("X-Next-Token")
    assert seen[3:] == made[4::-1] and sorted(seen) == sorted(made)

    kernels = {node.client.post("/api/kernels", headers=node.pin).json()["id"] for node in (a, b)}
    assert {one["id"] for one in c.client.get("/api/kernels").json()} == kernels
    assert a.client_for(new_tenant(a, "stranger")).get("/v1/sessions").json()["sessions"] == []
    for query in {"limit": 0}, {"cursor": "x.y"}, {"state": "lost"}:
        assert error_of(a.client.get("/v1/sessions", params=query), 400)


def test_one_tenants_lists_do_not_crowd_out_anothers(nodes):
    a = nodes[0]
    greedy_key, release = new_tenant(a, "greedy"), threading.Event()
    greedy, modest = a.client_for(greedy_key), a.client_for(new_tenant(a, "modest"))

    def answer(request):
        if greedy_key in request.headers.get("Authorization", ""):
            release.wait()
        return {"items": [], "more": False}

    ids = [f"{number:04x}" for number in range(0x100, 0x110)]
    with mock_members(nodes, ids, answer), ThreadPoolExecutor(50) as threads:
        wait_until(lambda: f"node {ids[-1]} " in a.log(), "they are members")
        lists = []

        def is_refused():
            lists.append(threads.submit(greedy.get, "/v1/sessions"))
            return any(one.done() and one.result().status_code == 503 for one in lists)

        try:
            wait_until(is_refused, "the greedy tenant has had its fill")
            assert modest.get("/v1/sessions").status_code == 200
            signing_in = a.client.post("/sign-in", json={"code": "0" * 32})
            assert signing_in.json()["error"]["code"] != "server_full"
        finally:
            release.set()


# Keys


def test_a_key_works_and_is_revoked_everywhere_at_once(nodes):
    a, b, c = nodes
    full = a.client.post("/v1/keys", json={"tenant": "acme"}).json()
    assert [status_with(node, full["key"]) for node in nodes] == [200] * 3
    session = Session(None, b.client_for(full["key"]).post("/v1/sessions", headers=b.pin).json())

    terms = {"may": ["read", "cells"], "session_id": session.id}
    narrow = c.client_for(full["key"]).post("/v1/keys", json=terms).json()
    for node in nodes:
        holder = node.client_for(narrow["key"])
        assert [one["id"] for one in holder.get("/v1/sessions").json()["sessions"]] == [session.id]
        assert Raw(holder).python("1").session == session.id
        assert narrow["id"] in node.client_for(full["key"]).get("/v1/keys").text
    assert error_of(a.client_for(narrow["key"]).get(a.own_session().path), 404)

    with (
        pytest.raises(httpx.RemoteProtocolError),
        a.client_for(narrow["key"]).stream("GET", f"{session.path}/events") as events,
    ):
        assert c.client.delete(f"/v1/keys/{full['id']}").status_code == 204
        assert [status_with(node, key["key"]) for node in nodes for key in (full, narrow)] == [
            401
        ] * 6
        events.read()


def test_a_nodes_proof_is_not_enough_to_make_a_key(nodes):
    a = nodes[0]
    proof = {"Warmcell-Peer": "4 " + signed_with(ADMIN_KEY, f"node\n{a.id}")}
    for admin_key, statuses in ("another", (403, 401)), (ADMIN_KEY, (204, 200)):
        sent = a.client.post("/cluster/v1/keys", json=sealed_key("sent", admin_key), headers=proof)
        assert (sent.status_code, status_with(a, "sent")) == statuses


def test_a_stranger_at_a_nodes_address_cannot_make_a_key(nodes):
    a = nodes[0]
    news = {"run": "0", "marks": [], "marks_serial": 0, "keys_serial": 1}
    news["keys"] = sealed_key("told", "another")
    with mock_members(nodes, ["0005"], lambda request: news):
        wait_until(lambda: all("node 0005 " in node.log() for node in nodes), "all have asked")
        assert "node 0005 is up" not in a.log() and status_with(a, "told") == 401
        news["keys"] = sealed_key("told", ADMIN_KEY)
        wait_until(lambda: status_with(a, "told") == 200, "the right seal is accepted")


def test_a_key_from_the_command_line_spreads(nodes):
    key = nodes[1].command_line("keys", "create", "acme")
    wait_until(lambda: all(status_with(node, key) == 200 for node in nodes), "all know the key")


# Other doors


def test_mcp_finds_a_session_by_its_connection_name_or_id(nodes):
    a, b, c = nodes
    first = Raw(a.client).initialize()
    own = first.python("n = 1").session
    moved = Raw(b.client)
    moved.connection, moved.version = first.connection, first.version
    assert (moved.python("n").session, first.connection[:4]) == (own, a.id)

    far = c.own_session(name="far")
    assert moved.python("1", session="far").session == far.id
    assert Raw(a.client, "?session=far").python("1").session == far.id
    id, response = first.begin("run_python", code="__import__('time').sleep(600)", session=far.id)
    wait_until(lambda: far.get()["state"] == "busy", "the cell runs")
    moved.cancel(id)
    assert result_of(response).failed

    assert moved.close() == 204
    assert error_of(c.client.get(f"/v1/sessions/{own}"), 410)
    wait_until(lambda: moved.post("ping").status_code == 404, "the connection is closed")


def test_a_snapshots_name_means_the_newest_on_any_node(nodes):
    a, b, c = nodes
    for node in a, b:
        path = f"/sandboxes/{new_sandbox(node, headers=node.pin)['sandboxID']}/snapshots"
        assert c.client.post(path, json={"name": "base-camp"}, headers=E2B).status_code == 201
    assert new_sandbox(a, "base-camp")["sandboxID"][:4] == b.id
    wait_until(lambda: len(c.client.get("/snapshots", headers=E2B).json()) == 1, "one is left")
    assert a.client.delete("/templates/base-camp", headers=E2B).status_code == 204
    assert c.client.get("/templates/aliases/base-camp", headers=E2B).status_code == 404


def test_a_signed_url_of_e2bs_finds_its_sandbox(nodes):
    a, b, c = nodes
    token = new_sandbox(b, headers=b.pin)["envdAccessToken"]

    def signed(operation):
        digest = hashlib.sha256(f"f:{operation}::{token}".encode()).digest()
        return {"path": "f", "signature": f"v1_{base64.b64encode(digest).decode().rstrip('=')}"}

    content = os.urandom(300_000)
    assert a.client.post("/files", params=signed("write"), files={"file": content}).is_success
    assert c.client.get("/files", params=signed("read")).content == content
    assert c.client.get("/files", params=signed("write")).status_code == 401


# Outages and changes


def test_a_dead_node_costs_only_what_it_has_and_catches_up(nodes):
    a, b, c = nodes
    doomed = a.client.post("/v1/keys", json={"tenant": "acme"}).json()
    lost = c.own_session(name=a.name_at_home())
    lost.upload("kept", b"safe")
    sandbox = new_sandbox(c, headers=c.pin)
    kernel = c.client.post("/api/kernels", headers=c.pin).json()["id"]
    stray = b.own_session(name=c.name_at_home())
    c.stop(signal.SIGKILL)

    down = a.client.get(lost.path)
    assert c.id in error_of(down, 503)["message"] and down.headers["Retry-After"]
    assert error_of(a.client.put(lost.file_url("more"), content=b"x" * 100_000), 503)
    traffic = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    for path, headers in (f"/sandboxes/{sandbox['sandboxID']}", E2B), ("/health", traffic):
        assert a.client.get(path, headers=headers).json()["code"] == 503
    assert a.client.get(f"/api/kernels/{kernel}").json()["reason"] == "unavailable"
    assert c.id in Raw(a.client).error("run_python", code="1", session=lost.id)

    for node in a, b:
        assert error_of(create(node, name=lost.description["name"]), 503)
        assert error_of(create(node, name=c.name_at_home()), 503)
        assert create(node, name=stray.description["name"]).json()["id"] == stray.id
        assert create(node, name=a.name_at_home()).status_code == 201
        for _ in range(3):
            assert create(node, {"Idempotency-Key": uuid.uuid4().hex}).status_code == 201
    assert error_of(a.client.get("/v1/sessions", params={"name": lost.description["name"]}), 503)
    listed = a.client.get("/v1/sessions").json()
    assert listed["unavailable_nodes"] == [c.id] and len(listed["sessions"]) == 9
    for path in "/v2/sandboxes", "/api/kernels":
        assert a.client.get(path, headers=E2B).headers["Warmcell-Unavailable-Nodes"] == c.id

    assert a.client.delete(f"/v1/keys/{doomed['id']}").status_code == 204
    fresh = new_tenant(b, "acme")
    c.start()
    assert (status_with(c, doomed["key"]), status_with(c, fresh)) == (401, 200)
    assert a.reach(lost).download("kept") == b"safe"
    assert create(b, name=lost.description["name"]).json()["id"] == lost.id
    wait_until_whole(nodes)


def test_the_members_follow_the_file_and_a_broken_one_changes_nothing(nodes):
    a = nodes[0]
    before = a.members.read_bytes()
    try:
        list_members(a, before + b"4\n")
        wait_until(lambda: missing(a) == ["0004"], "there is a fourth")
        list_members(a, b"0001 10.0.0.1\n")
        wait_until(lambda: "line 1: expected a node's id" in a.log(), "the mistake is logged")
        assert missing(a) == ["0004"]
    finally:
        list_members(a, before)
        wait_until(lambda: not any(map(missing, nodes)), "there are three again")


@pytest.mark.parametrize(
    ("flags", "members", "complaint"),
    [
        ([], "1", "both --cluster and --node"),
        (["--node", "first"], "1", "1 to 4 hex digits"),
        (["--node", "2"], "1", "does not list this node, 0002"),
        (["--node", "1"], "1\n01", "line 2: node 0001 is listed twice"),
        (["--node", "1"], "1 http://one:8420/path", "line 1: expected"),
    ],
)
def test_a_mistake_stops_the_start(tmp_path, flags, members, complaint):
    (tmp_path / "nodes").write_text(members)
    server = Server(tmp_path, "--cluster", tmp_path / "nodes", *flags)
    server.launch()
    assert server.process.wait() == 1 and complaint in server.log()


def test_a_node_needs_the_shared_key_and_its_own_folder(nodes):
    """The last test, because it leaves a node stopped."""
    a, _, c = nodes
    kept = c.own_session()
    assert c.stop() == 0
    for server, complaint in (
        (Server(c.state.parent, "--cluster", c.members, "--node", c.id, env={}), "WARMCELL_TOKEN"),
        (Server(c.state.parent, "--cluster", c.members, "--node", a.id), "sessions of node 00ab"),
    ):
        server.launch()
        assert server.process.wait() == 1 and complaint in server.log()
    assert (c.state / "sessions" / kept.id).is_dir()
