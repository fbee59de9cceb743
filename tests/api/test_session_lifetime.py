"""When sessions end by themselves, and what outlives the server."""

import signal
import time

import pytest

from .harness import PATIENCE, Session, error_of, wait_until
from .raw_http import Connection, head
from .running_cells import start_cell, until_file

SHORT_S = 0.1
WELL_PAST_S = 5 * SHORT_S


@pytest.fixture
def session(new_session):
    return new_session(on_idle="delete")


def change(session, **settings):
    assert session.client.patch(session.path, json=settings).status_code == 200


def wait_for_end(session):
    """Returns the reason."""
    wait_until(lambda: session.client.get(session.path).status_code != 200, "the session ends")
    return error_of(session.client.get(session.path), 410)["message"]


def test_an_unused_session_is_deleted_although_it_is_being_looked_at(new_session):
    patient, brief = new_session(), new_session(idle_timeout_s=SHORT_S, on_idle="delete")
    assert "idle_timeout_s" in wait_for_end(brief)
    assert patient.get()["state"] == "idle"


def test_each_cell_starts_the_idle_time_again(new_session):
    session = new_session(idle_timeout_s=2 * PATIENCE)
    deadline = time.monotonic() + 2.5 * PATIENCE
    while time.monotonic() < deadline:
        assert session.ok("1")["kernel_state"] == "kept"
        time.sleep(0.05)
    assert session.get()["state"] == "idle"


def test_a_session_with_a_running_cell_is_not_idle(session):
    reply = start_cell(session, "ready()\n" + until_file("go"))
    change(session, idle_timeout_s=SHORT_S)
    time.sleep(WELL_PAST_S)
    session.upload("go", b"")
    assert reply.result()["status"] == "ok"
    assert "idle" in wait_for_end(session)


def test_a_session_with_an_upload_under_way_is_not_idle(server, session):
    with Connection(server) as connection:
        connection.send(
            head("PUT", session.file_url("a"), "Content-Length: 1", "Expect: 100-continue")
        )
        assert connection.reply().status == 100
        change(session, idle_timeout_s=SHORT_S)
        time.sleep(WELL_PAST_S)
        connection.send(b"a")
        assert connection.reply().status == 201
    assert "idle" in wait_for_end(session)


def test_a_session_with_a_download_under_way_is_not_idle(server, session):
    session.ok("open('large', 'wb').truncate(64 << 20)")
    with Connection(server) as connection:
        connection.send(head("GET", session.file_url("large"), "Connection: close"))
        assert connection.reply(with_body=False).status == 200
        change(session, idle_timeout_s=SHORT_S)
        time.sleep(WELL_PAST_S)
        assert session.get()["id"] == session.id
        assert len(connection.rest()) == 64 << 20
    assert "idle" in wait_for_end(session)


def test_a_lifetime_given_at_creation_ends_the_session(new_session):
    assert "max_lifetime_s" in wait_for_end(new_session(max_lifetime_s=PATIENCE))


def test_the_lifetime_ends_even_a_busy_session(session):
    reply = start_cell(session, "ready()\ntime.sleep(600)")
    session.client.patch(session.path, json={"max_lifetime_s": SHORT_S})
    assert reply.result()["status"] == "interrupted"
    assert "session has ended" in reply.result()["error"]["message"]
    assert "max_lifetime_s" in wait_for_end(session)


@pytest.mark.parametrize(
    ("ending", "state"), [(signal.SIGTERM, "restored"), (signal.SIGKILL, "reset")]
)
def test_sessions_files_and_links_survive_a_server_restart(new_server, ending, state):
    server = new_server("--pool", 0).start()
    kept = server.session(name="kept", env={"A": "b"}, metadata={"k": "old"})
    change(kept, metadata={"k": "new"}, limits={"cpus": 0.75})
    kept.upload("uploaded", b"up")
    write = "x = 1\nopen('written', 'w').write('down')"
    once = server.client.post("/v1/execute", json={"code": write}).json()
    links = [
        reply["artifacts"][0]["url"].removeprefix(server.url) for reply in (kept.ok(write), once)
    ]
    deleted = server.session()
    deleted.delete()
    before = kept.get()

    server.stop(ending)
    server.start()

    (after,) = server.client.get("/v1/sessions").json()["sessions"]
    assert after["state"] == "paused"
    for field in before.keys() - {"state", "usage", "last_used_at"}:
        assert after[field] == before[field]
    kept = Session(server.client, after)
    assert kept.download("uploaded") == b"up"
    assert [server.client_for(None).get(link).text for link in links] == ["down", "down"]
    reply = kept.ok("import os\n'x' in dir(), os.environ['A'], open('written').read()")
    assert reply["result"] == repr((state == "restored", "b", "down"))
    assert (reply["kernel_state"], reply["artifacts"]) == (state, [])
    assert kept.ok("1")["kernel_state"] == "kept"
    assert "deleted" in error_of(server.client.get(deleted.path), 410)["message"]
