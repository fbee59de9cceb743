"""Limits on time. None may strike before it is due, and each must strike before its default."""

import select
import time

import pytest

from .containment import (
    MIB,
    as_flags,
    connect,
    covers,
    message_of,
    refusal,
    request_head,
    start_upload,
    status_on,
    unfinished_uploads,
)
from .harness import wait_until

SHORT = {
    "header_timeout_s": 1.5,
    "body_timeout_s": 2,
    "idle_timeout_s": 1.5,
    "timeout_s": 0.7,
    "grace_s": 2.5,
    "link_lifetime_s": 2,
}
SERVER_FLAGS = as_flags(SHORT)


@pytest.fixture(autouse=True)
def new_connections(server):
    """One that is kept times out here, perhaps just as it is used again."""
    server.client.headers["Connection"] = "close"


@pytest.fixture
def session(new_session):
    return new_session(idle_timeout_s=600)


@covers("header_timeout_s")
def test_headers_that_trickle_in_are_cut_off(server):
    began = time.monotonic()
    with connect(server) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
        while not select.select([connection], [], [], 0.2)[0]:
            assert time.monotonic() - began < 9
            assert server.client.get("/healthz").status_code == 200
            connection.sendall(b"x")
        assert status_on(connection) is None
    assert time.monotonic() - began >= 1.5


@covers("body_timeout_s")
def test_a_stalled_upload_is_dropped_and_keeps_the_old_file(server, session):
    session.upload("data", b"old")
    began = time.monotonic()
    with start_upload(server, session, "data") as connection:
        assert status_on(connection) is None
    assert time.monotonic() - began >= 2
    wait_until(lambda: not unfinished_uploads(server), "the partial file has gone")
    assert session.download("data") == b"old"


def test_an_upload_that_keeps_moving_may_take_longer_than_any_timeout(server, new_session):
    session = new_session()
    with connect(server) as connection:
        connection.sendall(request_head("PUT", session.file_url("data"), 12 * MIB // 64))
        for _ in range(12):
            time.sleep(0.25)
            connection.sendall(bytes(MIB // 64))
        assert status_on(connection) == 201


@covers("idle_timeout_s")
def test_the_default_idle_timeout(server):
    began = time.monotonic()
    session = server.session()
    wait_until(lambda: session.get()["state"] == "paused", "it is paused")
    assert time.monotonic() - began >= 1.5


@covers("timeout_s")
def test_the_default_timeout(session):
    session.ok("import time; time.sleep(0.9)", timeout_s=30)
    reply = session.run("time.sleep(30)")
    assert "0.7 s" in message_of(reply, "timeout")
    assert reply["duration_ms"] >= 690


@covers("grace_s")
def test_the_grace_before_a_kill(session):
    deaf = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep({})"
    reply = session.run(deaf.format(1.9))
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "kept")
    reply = session.run(deaf.format(60))
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "rolled_back")
    assert reply["duration_ms"] >= 3190


@covers("link_lifetime_s")
def test_the_lifetime_of_an_artifacts_link(server, session):
    began = time.time()
    [artifact] = session.ok("open('a', 'w').close()", timeout_s=30)["artifacts"]
    stranger = server.client_for(None)
    wait_until(lambda: stranger.get(artifact["url"]).status_code != 200, "the link has expired")
    assert time.time() - began >= 2
    refusal(stranger.get(artifact["url"]), 410, "link_expired")
