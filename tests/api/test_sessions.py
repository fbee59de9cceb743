"""Creating, finding, changing, restarting and deleting sessions."""

import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from .harness import error_of, wait_until
from .running_cells import start_cell, until_file

SESSION_ROUTES = [
    ("GET", "", None),
    ("PATCH", "", {}),
    ("POST", "/execute", {"code": "1"}),
    ("POST", "/interrupt", None),
    ("POST", "/restart", None),
    ("POST", "/pause", None),
    ("POST", "/fork", {}),
    ("POST", "/links", {"path": "a"}),
    ("GET", "/files", None),
    ("GET", "/files/a", None),
    ("PUT", "/files/a", {}),
    ("DELETE", "/files/a", None),
]


@pytest.fixture
def label():
    """Sets a test's sessions apart from others on the shared server."""
    return uuid.uuid4().hex


def listed(server, **parameters):
    response = server.client.get("/v1/sessions", params=parameters)
    assert response.status_code == 200, response.text
    return [session["id"] for session in response.json()["sessions"]]


def pool_of(server):
    return server.client.get("/v1/info").json()["pool"]


def test_a_create_needs_no_body_and_echoes_the_defaults(server):
    response = server.client.post("/v1/sessions")
    assert response.status_code == 201
    described = response.json()
    server.client.delete(f"/v1/sessions/{described['id']}")

    assert re.fullmatch("[0-9a-f]{32}", described.pop("id"))
    for field in "created_at", "last_used_at":
        age = datetime.now(UTC) - datetime.fromisoformat(described.pop(field))
        assert abs(age) < timedelta(minutes=10)
    assert described == {
        "state": "idle",
        "parent_id": None,
        "lost_variables": [],
        "name": None,
        "template": "default",
        "env": [],
        "metadata": {},
        "recover_variables": True,
        "idle_timeout_s": 900,
        "on_idle": "pause",
        "max_lifetime_s": None,
        "network": {"allow": [], "services": []},
        "limits": {"memory_mb": 2048, "cpus": 2, "processes": 256, "disk_mb": 10240},
    }


def test_settings_are_echoed_but_the_values_in_env_are_not(server, new_session):
    limits = {"memory_mb": 512, "cpus": 0.5, "processes": 50, "disk_mb": 100}
    settings = {"metadata": {"người": "dùng"}, "idle_timeout_s": 500.5, "limits": limits}
    settings |= {"recover_variables": False, "on_idle": "delete"}
    session = new_session(env={"TOKEN": "hidden-value"}, max_lifetime_s=1000, **settings)
    expected = {**settings, "env": ["TOKEN"], "max_lifetime_s": 1000}
    for described in session.description, session.get():
        assert {field: described[field] for field in expected} == expected
    assert "hidden-value" not in server.client.get("/v1/sessions").text


def test_null_means_not_given_and_a_whole_float_is_whole(new_session):
    session = new_session(name=None, env=None, limits={"memory_mb": 512.0, "cpus": None})
    assert session.description["limits"]["memory_mb"] == 512
    assert session.description["limits"]["cpus"] == 2


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"nmae": "a"}, "nmae"),
        ({"name": 1}, "name"),
        ({"name": ""}, "name"),
        ({"name": "a\0b"}, "name"),
        ({"env": ["A"]}, "env"),
        ({"env": {"A": 1}}, "env"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"env": {"A": "b\0c"}}, "env"),
        ({"metadata": {"a": {}}}, "metadata"),
        ({"idle_timeout_s": "60"}, "idle_timeout_s"),
        ({"idle_timeout_s": -1}, "idle_timeout_s"),
        ({"limits": {"memory": 512}}, "memory"),
        ({"limits": {"memory_mb": 512.5}}, "limits.memory_mb"),
        ({"limits": {"cpus": True}}, "limits.cpus"),
        ({"template": "other"}, "template"),
        ({"on_idle": "sleep"}, "on_idle"),
        ({"recover_variables": "yes"}, "recover_variables"),
        ({"network": {"allow": ["example.invalid"]}}, "network.allow"),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name_and_creates_nothing(server, body, field):
    before = listed(server)
    assert field in error_of(server.client.post("/v1/sessions", json=body), 400)["message"]
    assert listed(server) == before


@pytest.mark.parametrize("size", [0, 2])
def test_every_session_is_fresh_with_or_without_a_pool(new_server, size):
    server = new_server("--pool", size).start()
    wait_until(lambda: pool_of(server) == {"size": size, "ready": size}, "the pool is full")
    assert listed(server) == []
    for number in range(4):
        session = server.session(env={"NUMBER": str(number)})
        reply = session.ok("import os\nos.environ['NUMBER'], os.listdir(), 'used' in dir()")
        assert (reply["result"], reply["execution_count"]) == (f"('{number}', [], False)", 1)
        session.ok("used = open('used', 'w')")
        session.delete()
    wait_until(lambda: pool_of(server)["ready"] == size, "the pool has refilled")


def test_get_reports_state_usage_and_last_use(session):
    before = session.get()
    reply = start_cell(session, "held = b'x' * (64 << 20)\nready()\n" + until_file("go"))
    assert session.get()["state"] == "busy"
    session.upload("go", bytes(3 << 20))
    assert reply.result()["status"] == "ok"

    after = session.get()
    assert after["state"] == "idle"
    assert after["created_at"] == before["created_at"]
    assert after["last_used_at"] > before["last_used_at"]
    assert after["usage"]["memory_mb"] >= 64
    assert after["usage"]["cpu_seconds"] > before["usage"]["cpu_seconds"]
    assert after["usage"]["processes"] >= 1
    assert 3 <= after["usage"]["disk_mb"] < 4


def test_a_name_finds_its_session_unchanged_until_that_ends(server, new_session, label):
    first = new_session(name=label, metadata={"round": "1"})
    again = server.client.post("/v1/sessions", json={"name": label, "metadata": {"round": "2"}})
    assert again.status_code == 200
    assert (again.json()["id"], again.json()["metadata"]) == (first.id, {"round": "1"})
    first.delete()
    assert new_session(name=label).id != first.id


def test_paging_survives_the_deletion_of_the_last_session_on_a_page(server, new_session, label):
    sessions = [new_session(metadata={"label": label}) for _ in range(5)]
    query = {"metadata.label": label, "limit": 2}
    pages = [server.client.get("/v1/sessions", params=query).json()]
    sessions[1].delete()
    while cursor := pages[-1]["next"]:
        pages.append(server.client.get("/v1/sessions", params=query | {"cursor": cursor}).json())
    ids = [session.id for session in sessions]
    found = [[session["id"] for session in page["sessions"]] for page in pages]
    assert found == [ids[:2], ids[2:4], ids[4:]]


def test_filters_on_name_state_and_metadata_combine(server, new_session, label):
    idle = new_session(name=f"{label} é&+", metadata={"label": label, "a.b": "1"})
    busy = new_session(metadata={"label": label, "a.b": "2"})
    ours = {"metadata.label": label}
    reply = start_cell(busy, "ready()\n" + until_file("go"))
    assert listed(server, **ours) == [idle.id, busy.id]
    assert listed(server, name=f"{label} é&+") == [idle.id]
    assert listed(server, state="idle", **ours) == [idle.id]
    assert listed(server, state="busy", **ours) == [busy.id]
    assert listed(server, **ours, **{"metadata.a.b": "2"}) == [busy.id]
    assert listed(server, **ours, **{"metadata.absent": ""}) == []
    busy.upload("go", b"")
    reply.result()


@pytest.mark.parametrize("query", ["limit=0", "limit=x", "cursor=x", "state=asleep", "colour=red"])
def test_a_bad_list_parameter_is_refused_by_name(server, query):
    error = error_of(server.client.get(f"/v1/sessions?{query}"), 400)
    assert query.partition("=")[0] in error["message"]


def test_patch_merges_and_keeps_the_variables(new_session):
    session = new_session(metadata={"keep": "1", "drop": "2"}, max_lifetime_s=1000)
    session.ok("x = 1")
    patch = {"metadata": {"drop": None, "add": "3"}, "limits": {"cpus": 1}, "max_lifetime_s": None}
    response = session.client.patch(session.path, json=patch)
    assert response.status_code == 200
    for described in response.json(), session.get():
        assert described["metadata"] == {"keep": "1", "add": "3"}
        assert described["limits"] == session.description["limits"] | {"cpus": 1}
        assert described["max_lifetime_s"] is None
    assert session.ok("x")["result"] == "1"


@pytest.mark.parametrize("bad", [{"name": "a"}, {"env": {}}, {"limits": {"cpus": 0}}], ids=str)
def test_a_refused_patch_changes_nothing(session, bad):
    response = session.client.patch(session.path, json={"metadata": {"a": "b"}, **bad})
    assert next(iter(bad)) in error_of(response, 400)["message"]
    assert session.get()["metadata"] == {}


def test_a_deleted_session_is_gone_on_every_route_and_can_be_deleted_again(server, session):
    session.upload("a", b"a")
    folder = server.state / "sessions" / session.id
    assert folder.exists()
    for _ in "at once", "after its files have gone":
        session.delete()
        for method, suffix, body in SESSION_ROUTES:
            error = error_of(server.client.request(method, session.path + suffix, json=body), 410)
            assert error["code"] == "session_ended"
            assert "deleted" in error["message"]
        wait_until(lambda: not folder.exists(), "the session's files have gone")
    assert session.id not in listed(server)


@pytest.mark.parametrize("unknown", ["0" * 32, "x", "f" * 500], ids=len)
def test_a_session_that_never_existed_is_not_found(server, unknown):
    for method, suffix, body in [*SESSION_ROUTES, ("DELETE", "", None)]:
        response = server.client.request(method, f"/v1/sessions/{unknown}{suffix}", json=body)
        assert error_of(response, 404)["code"] == "session_not_found"


def test_restart_keeps_files_and_env_and_reports_the_reset_once(new_session):
    session = new_session(env={"A": "b"})
    session.ok("x = 1\nopen('kept', 'w').write('text')")
    response = session.client.post(f"{session.path}/restart")
    assert (response.status_code, response.json()["state"]) == (200, "idle")

    reply = session.ok("import os\n'x' in dir(), os.environ['A'], open('kept').read()")
    assert reply["result"] == "(False, 'b', 'text')"
    assert (reply["kernel_state"], reply["execution_count"], reply["artifacts"]) == ("reset", 1, [])
    assert session.ok("1")["kernel_state"] == "kept"


def test_restart_ends_a_running_cell_with_its_output(session):
    running = start_cell(session, "print('so far')\nready()\ntime.sleep(600)")
    assert session.client.post(f"{session.path}/restart").status_code == 200
    reply = running.result()
    assert (reply["status"], reply["kernel_state"]) == ("interrupted", "reset")
    assert reply["stdout"] == "so far\n"
    assert "restarted" in reply["error"]["message"]
    assert session.ok("'ready' in dir()")["result"] == "False"
