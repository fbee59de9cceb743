"""The audit trail says who did what at every door, and a flood or a crash hides nothing unsaid."""

import hashlib
import json
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from uuid import uuid4

import pytest

from tests.api.containment import covers
from tests.api.harness import ADMIN_KEY, BINARY, ROOT, Session, error_of, wait_until
from tests.api.test_docs import examples_in, run_examples
from tests.compat.jupyter_clients import Kernel

MANUAL = (ROOT / "docs/audit.md").read_text()

# Asks the proxy for each of `hosts`, and waits for its answer.
KNOCK = """
import os, socket, urllib.parse
def knock(hosts):
    proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
    for host in hosts:
        with socket.create_connection((proxy.hostname, proxy.port)) as connection:
            head = f"GET http://{host}/?hush HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n"
            connection.sendall(head.encode())
            connection.recv(1)
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def trail(client, **filters):
    response = client.get("/v1/audit", params={"format": "jsonl", **filters})
    assert response.status_code == 200, response.text
    records = [json.loads(line) for line in response.content.splitlines()]
    assert all(f"`{record['action']}`" in MANUAL for record in records)
    return records


def told(records):
    return [(record["key"] or record["actor"], record["action"]) for record in records]


def total(records):
    return sum(record["count"] for record in records)


def new_tenant(server):
    key = server.client.post("/v1/keys", json={"tenant": f'"{uuid4().hex}" é'}).json()
    client = server.client_for(key["key"])
    client.tenant, client.key_id, client.key = key["tenant"], key["id"], key["key"]
    return client


def warmcell(server, *words):
    command = [BINARY, "--state-dir", server.state, *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def database(server):
    return closing(sqlite3.connect(server.state / "audit.db", isolation_level=None))


@pytest.fixture
def tenant(server):
    client = new_tenant(server)
    yield client
    for left in client.get("/v1/sessions").json()["sessions"]:
        Session(client, left).delete()


@pytest.fixture(scope="module")
def story(server, plain):
    """The client and the id of a session that has had a full life, and ended."""
    client = new_tenant(server)
    session = client.session(env={"PASSWORD": "hush"}, metadata={"note": "hush"})
    session.upload("données.csv", b"hush")
    session.ok(KNOCK)
    session.ok(f"knock([{plain.rule()!r}])")
    client.patch(session.path, json={"network": {"allow": [plain.rule()]}}).raise_for_status()
    session.ok(f"knock([{plain.rule()!r}])")
    client.post(f"{session.path}/commands", json={"command": "sleep 60 # hush", "timeout_s": 0.1})
    link = client.post(f"{session.path}/links", json={"path": "données.csv"}).json()["url"]
    server.client_for(None).get(link).raise_for_status()
    archive = client.get(f"{session.path}/archive").content
    client.put(f"{session.path}/archive?path=copy", content=archive).raise_for_status()
    client.delete(session.file_url("données.csv")).raise_for_status()
    client.post(f"{session.path}/pause").raise_for_status()
    client.post(f"{session.path}/restart").raise_for_status()
    client.post(f"{session.path}/fork").raise_for_status()
    for left in client.get("/v1/sessions").json()["sessions"]:
        Session(client, left).delete()
    return client, session.id


def test_a_sessions_life_is_told_in_order_after_it_has_ended(story, plain):
    client, session = story
    me = client.key_id
    host = {"host": "data.test", "port": plain.server_port}
    file = {"path": "données.csv", "size": 4}
    expected = [
        (me, "session.create", "ok", {"template": "default"}),
        (me, "file.upload", "ok", file),
        (me, "execution.start", "ok", {"kind": "cell"}),
        (me, "execution.end", "ok", {}),
        (me, "execution.start", "ok", {}),
        ("sandbox", "network.connect", "host_not_allowed", host),
        (me, "execution.end", "ok", {}),
        (me, "session.change", "ok", {"fields": ["network"]}),
        (me, "execution.start", "ok", {}),
        ("sandbox", "network.connect", "ok", host),
        (me, "execution.end", "ok", {}),
        (me, "execution.start", "ok", {"kind": "command"}),
        (me, "execution.end", "timeout", {}),
        (me, "link.create", "ok", {"path": "données.csv"}),
        ("link", "file.download", "ok", file),
        (me, "archive.download", "ok", {"path": ""}),
        (me, "archive.upload", "ok", {"path": "copy", "size": 4}),
        (me, "file.delete", "ok", {"path": "données.csv"}),
        (me, "session.pause", "ok", {}),
        ("server", "session.resume", "ok", {}),
        (me, "session.restart", "ok", {}),
        (me, "session.end", "ok", {"reason": "it was deleted"}),
    ]
    records = trail(client, session=session)
    assert told(records) == [row[:2] for row in expected]
    for record, (_, _, outcome, detail) in zip(records, expected, strict=True):
        assert record["outcome"] == outcome and record["detail"].items() >= detail.items(), record
    assert records[0]["detail"]["network"]["allow"] == []
    assert records[7]["detail"]["network"]["allow"] == [plain.rule()]
    assert records[2]["code_sha256"] == sha256(KNOCK)
    assert records[11]["code_sha256"] == sha256("sleep 60 # hush")

    child = trail(client, action="session.create")[1]
    assert (child["key"], child["detail"]["parent"]) == (me, session)


def test_no_code_value_or_key_is_stored(server, story):
    client, _ = story
    error_of(client.delete(f"/v1/keys/{client.key}?hush", headers={"Origin": "http://hush"}), 403)
    assert trail(server.client, outcome="origin_not_allowed")
    stored = b"".join(path.read_bytes() for path in server.state.glob("audit.db*"))
    assert "données.csv".encode() in stored
    for secret in ("hush", "knock", "signature", client.key, ADMIN_KEY):
        assert secret.encode() not in stored
    assert (server.state / "audit.db").stat().st_mode & 0o077 == 0


def test_a_tenant_reads_only_its_own_and_the_admin_all(server, story, tenant):
    other, session = story
    assert {record["tenant"] for record in trail(other)} == {other.tenant}
    assert trail(tenant, session=session) == trail(tenant, key=other.key_id) == []
    assert trail(server.client, tenant=other.tenant) == trail(other, tenant=other.tenant)
    for name in (other.tenant, ""):
        assert error_of(tenant.get("/v1/audit", params={"tenant": name}), 403)
    assert {record["tenant"] for record in trail(server.client)} >= {other.tenant, None}

    namesake = server.client.post("/v1/keys", json={"tenant": "default"}).json()["key"]
    assert trail(server.client_for(namesake), session=session) == []


def test_filters_combine(story):
    client, session = story
    everything = trail(client)
    middle = everything[len(everything) // 2]["time"]
    for filters, wanted in [
        ({"action": "execution.end"}, lambda r: r["action"] == "execution.end"),
        ({"action": "file"}, lambda r: r["action"].startswith("file.")),
        ({"key": client.key_id}, lambda r: r["key"] == client.key_id),
        (
            {"key": "sandbox", "outcome": "ok"},
            lambda r: (r["actor"], r["outcome"]) == ("sandbox", "ok"),
        ),
        ({"session": session}, lambda r: r["session"] == session),
        ({"since": middle}, lambda r: r["time"] >= middle),
        ({"until": middle}, lambda r: r["time"] < middle),
    ]:
        assert [] != trail(client, **filters) == list(filter(wanted, everything)) != everything


def test_pages_and_lines_give_each_record_once(story):
    client, _ = story
    everything = trail(client)
    paged, cursor = [], ""
    while cursor is not None:
        page = client.get("/v1/audit", params={"limit": 5, "cursor": cursor}).json()
        assert len(page["records"]) == 5 or page["next"] is None
        paged, cursor = paged + page["records"], page["next"]
    assert paged == everything
    assert client.get("/v1/audit", params={"limit": len(everything)}).json()["next"] is None
    assert trail(client, cursor=everything[2]["id"], limit=4) == everything[3:7]

    lines = client.get("/v1/audit", headers={"Accept": "application/x-ndjson"})
    assert lines.headers["Content-Type"] == "application/x-ndjson"
    assert list(map(json.loads, lines.content.splitlines())) == everything


@pytest.mark.parametrize("name", ["limit", "cursor", "format", "since", "until", "unheard_of"])
def test_a_bad_parameter_is_named(server, name):
    response = server.client.get("/v1/audit", params={name: "-1"})
    assert response.status_code == 400 and f"`{name}`" in response.text


def test_the_manuals_script_ships_what_is_new(server, tmp_path):
    script = f"WARMCELL_TOKEN={ADMIN_KEY}\n" + "".join(examples_in(MANUAL))
    for _ in range(2):
        error_of(server.client_for("wrong").get("/v1/info"), 401)
        run_examples(script, server, tmp_path)
    shipped = list(map(json.loads, (tmp_path / "audit.jsonl").read_bytes().splitlines()))
    assert shipped == trail(server.client)[: len(shipped)]
    assert total(r for r in shipped if r["detail"].get("route") == "GET /v1/info") >= 2


def test_code_of_any_size_is_hashed_and_limits_are_named(tenant):
    session = tenant.session()
    sources = ["", "1", "#" + "é" * 100_000]
    for source in sources:
        session.ok(source)
    hashes = [record["code_sha256"] for record in trail(tenant, action="execution.start")]
    assert hashes == list(map(sha256, sources))

    error_of(session.post_cell("1", env={f"V{n}": "" for n in range(300)}), 400)
    error_of(session.post_cell(1), 400)
    (refusal,) = trail(tenant, action="request.refuse")
    assert (refusal["session"], refusal["outcome"]) == (session.id, "invalid_request")
    assert refusal["detail"] == {
        "route": "POST /v1/sessions/{id}/execute",
        "address": "127.0.0.1",
        "limit": "max_env_entries",
    }


def test_mcp_is_recorded(tenant):
    for name, arguments in [
        ("run_python", {"code": "1"}),
        ("write_file", {"path": "a", "content": "b"}),
        ("read_file", {"path": "a"}),
        ("list_files", {"glob": "*" * 5000}),
    ]:
        call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
        tenant.post("/mcp", json={"jsonrpc": "2.0", "id": 1, **call}).raise_for_status()
    assert [record["action"] for record in trail(tenant, key=tenant.key_id)] == [
        *("session.create", "execution.start", "execution.end"),
        *("file.upload", "file.download", "request.refuse"),
    ]


def test_jupyter_is_recorded(server, tenant):
    with Kernel(server, tenant.key) as kernel:
        channel = kernel.connect()
        channel.run("x = 1", silent=True)
        channel.run("", silent=True, user_expressions={"y": "x + 1"})
        channel.run("#" * (9 << 20))
    records = trail(tenant, key=tenant.key_id)
    assert [(record["action"], record["code_sha256"]) for record in records] == [
        ("session.create", None),
        ("execution.start", sha256("x = 1")),
        ("execution.end", None),
        ("execution.evaluate", sha256("x + 1")),
        ("request.refuse", None),
        ("session.end", None),
    ]


def test_e2b_is_recorded(server, tenant):
    key = {"X-API-Key": tenant.key}
    client = server.client_for(None)
    sandbox = client.post("/sandboxes", json={}, headers=key).json()
    client.headers["E2b-Sandbox-Id"] = sandbox["sandboxID"]
    client.headers["X-Access-Token"] = sandbox["envdAccessToken"]
    for response in (
        client.post("/execute", json={"code": "1"}),
        client.post("/files?path=a", files={"file": b"b"}),
        client.get("/files?path=a"),
        client.post("/filesystem.Filesystem/Move", json={"source": "a", "destination": "c"}),
        client.post("/filesystem.Filesystem/Remove", json={"path": "c"}),
        client.delete(f"/sandboxes/{sandbox['sandboxID']}", headers=key),
    ):
        response.raise_for_status()
    records = trail(tenant, session=sandbox["sandboxID"])
    assert told(records) == [
        (tenant.key_id, "session.create"),
        *(("token", f"execution.{verb}") for verb in ("start", "end")),
        *(("token", f"file.{verb}") for verb in ("upload", "download", "move", "delete")),
        (tenant.key_id, "session.end"),
    ]
    assert [record["detail"]["path"] for record in records[3:7]] == ["a", "a", "a", "c"]


def test_keys_are_recorded_from_the_api_and_the_command_line(server):
    owner = server.client_for(warmcell(server, "keys", "create", "audited"))
    narrow = owner.post("/v1/keys", json={"may": ["read"]}).json()
    error_of(server.client_for(narrow["key"]).get("/v1/audit"), 403)
    server.client.delete(f"/v1/keys/{narrow['id']}").raise_for_status()
    full = trail(owner)[0]["detail"]["key"]
    warmcell(server, "keys", "revoke", full)
    records = trail(server.client, tenant="audited")
    assert told(records) == [
        ("operator", "key.create"),
        (full, "key.create"),
        (narrow["id"], "request.refuse"),
        ("admin", "key.revoke"),
        ("operator", "key.revoke"),
    ]
    assert [record["detail"].get("key") for record in records[3:]] == [narrow["id"], full]
    assert records[1]["detail"]["may"] == ["read"]


def test_signing_in_is_recorded(server):
    cursor = trail(server.client)[-1]["id"]
    code = re.search(r"#code=(\w+)", warmcell(server, "link"))[1]
    for status in (200, 401):
        assert server.client_for(None).post("/sign-in", json={"code": code}).status_code == status
    assert told(trail(server.client, cursor=cursor)) == [
        ("operator", "sign_in.invite"),
        ("link", "sign_in.accept"),
        ("anonymous", "request.refuse"),
    ]


def test_a_flood_is_folded_or_counted_as_lost(tenant):
    session = tenant.session()
    session.ok(KNOCK + "knock(['other.test'] * 300)")
    repeats = trail(tenant, action="network.connect")
    assert total(repeats) == 300 > len(repeats)

    def floods():
        cursor = trail(tenant)[-1]["id"]
        session.ok("knock(f'{n}.' + ('x' * 60 + '.') * 3 + 'test' for n in range(400))")
        lost = trail(tenant, cursor=cursor, outcome="flooded", session=session.id)
        assert total(lost) + total(trail(tenant, cursor=cursor, action="network")) == 400
        assert len(trail(tenant, cursor=cursor, action="execution")) == 2
        return lost

    wait_until(floods, "a flood comes fast enough")


def test_the_database_is_append_only(server, story):
    with database(server) as db:
        (middle,) = db.execute("SELECT id FROM entries WHERE action = 'file.delete'").fetchone()
        columns = "id, time_ms, count, share, tenant, session, actor, action, outcome, detail, code"
        for change in (
            "UPDATE entries SET actor = 'server' WHERE id = ?",
            "DELETE FROM entries WHERE id = ?",
            f"REPLACE INTO entries ({columns}) SELECT {columns} FROM entries WHERE id = ?",
        ):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(change, [middle])


@covers("max_audit_bytes", "audit_retention_s")
def test_it_is_bounded_and_survives_a_crash_and_a_stop(new_server):
    server = new_server("--pool", 0, "--max-audit-bytes", "16K").start()
    loud, quiet = new_tenant(server), new_tenant(server)

    def be_refused(client, times):
        for _ in range(times):
            error_of(client.get(f"/v1/sessions/{uuid4().hex}"), 404)

    def refusals(client):
        return [r for r in trail(client) if r["action"] in ("request.refuse", "audit.lose")]

    be_refused(quiet, 20)
    session = loud.session()
    for _ in range(3):
        be_refused(loud, 50)
        kept = refusals(loud)
    assert 20 < len(kept) < 50 and total(kept) == 150
    loss = trail(loud, action="audit.lose")[-1]  # Not last of all, if a timed write came between.
    assert (loss["outcome"], loss["detail"]["share"]) == ("trimmed", "refusals")
    assert [record["outcome"] for record in refusals(quiet)] == ["session_not_found"] * 20
    agent = server.client_for(loud.post("/v1/keys", json={"may": ["read"]}).json()["key"])
    for _ in range(30):
        agent.post(f"{session.path}/links", json={"path": "/".join(["x" * 200] * 10)})
    assert trail(loud, action="audit.lose")[-1]["detail"]["share"] == "narrow"
    assert trail(loud, action="session.create")

    # No read hurries this one to the disk.
    session.delete()
    with database(server) as db:
        query = "SELECT 1 FROM entries WHERE action = 'session.end'"
        wait_until(lambda: db.execute(query).fetchone(), "the record has been written")
    server.stop(signal.SIGKILL)
    server.start()
    error_of(server.client_for("wrong").get("/v1/info"), 401)
    assert server.stop() == 0
    with database(server) as db:
        assert db.execute("SELECT action, outcome FROM entries ORDER BY id").fetchall()[-5:] == [
            ("session.end", "ok"),
            ("audit.lose", "crashed"),
            ("server.start", "ok"),
            ("request.refuse", "unauthorized"),
            ("server.stop", "ok"),
        ]

    server.command += ["--audit-retention-s", "1"]
    server.start()
    with database(server) as db:
        wait_until(lambda: not db.execute("SELECT 1 FROM entries").fetchone(), "all has expired")
        assert db.execute("SELECT sum(bytes) FROM shares").fetchone() == (0,)
