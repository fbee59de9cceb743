"""Draining, and the readiness check that tells a proxy of it."""

import os
import signal

import pytest

from tests.api.containment import refusal
from tests.api.harness import wait_until

from .support import MOST_SESSIONS, helper_of, tenant_of, warmcell


def by_api(server, on):
    response = server.client.put("/v1/drain", json={"draining": on})
    assert (response.status_code, response.json()) == (200, {"draining": on})


def by_command(server, on):
    said = warmcell("drain", "on" if on else "off", "--state-dir", server.state).stdout
    assert said == ("draining\n" if on else "not draining\n")


def readiness(server):
    return server.client_for(None).get("/readyz")


def recorded(server, action):
    records = server.client.get("/v1/audit", params={"action": action, "limit": 1000})
    return [(record["action"], record["actor"]) for record in records.json()["records"]]


@pytest.mark.parametrize(("turn", "actor"), [(by_api, "key"), (by_command, "operator")])
def test_a_draining_server_makes_no_session_and_serves_those_that_it_has(server, turn, actor):
    client = server.client
    live, paused = server.session(name="mine"), server.session()
    for session in (live, paused):
        session.ok("x = 7")
    client.post(f"{paused.path}/pause").raise_for_status()
    creates = [
        ("/v1/sessions", {}),
        ("/v1/execute", {"code": "1"}),
        (f"{live.path}/fork", {}),
        ("/api/kernels", {}),
    ]

    turn(server, True)
    assert warmcell("drain", "status", "--state-dir", server.state).stdout == "draining\n"
    assert "draining" in refusal(readiness(server), 503, "unavailable")
    assert client.get("/healthz").status_code == 200
    for path, body in creates:
        response = client.post(path, json=body)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1"), path
        assert "draining" in response.text
    assert client.post("/v1/sessions", json={"name": "mine"}).json()["id"] == live.id
    assert [session.ok("x")["result"] for session in (live, paused)] == ["7", "7"]

    turn(server, False)
    assert readiness(server).json() == {"status": "ok"}
    for path, body in creates:
        assert client.post(path, json=body).is_success, path
    assert {("drain.on", actor), ("drain.off", actor)} <= set(recorded(server, "drain"))


def test_only_the_admin_drains_and_must_say_which_way(server):
    refusal(tenant_of(server).put("/v1/drain", json={"draining": True}), 403, "forbidden")
    for body in ({}, {"draining": "yes"}, {"draining": True, "for": 1}):
        refusal(server.client.put("/v1/drain", json=body), 400, "invalid_request")
    assert "`drain on`" in warmcell("drain", "--state-dir", server.state, status=1).stderr
    assert readiness(server).status_code == 200


def test_the_command_does_not_drain_a_mistyped_folder(tmp_path):
    said = warmcell("drain", "on", "--state-dir", tmp_path / "typo", status=1).stderr
    assert "cannot find a server's state" in said
    assert not (tmp_path / "typo").exists()


def test_a_full_server_is_not_ready_and_probes_are_not_audited(server):
    sessions = [server.session() for _ in range(MOST_SESSIONS)]
    refused = recorded(server, "request.refuse")
    assert "max_sessions" in refusal(readiness(server), 503, "server_full")
    assert recorded(server, "request.refuse") == refused
    sessions[0].delete()
    assert readiness(server).status_code == 200


def test_a_server_is_not_ready_while_its_template_is_down(server):
    anchor, template = helper_of(server, "anchor"), helper_of(server, "templ")
    os.kill(anchor, signal.SIGSTOP)  # Or it would start another at once.
    try:
        os.kill(template, signal.SIGKILL)
        wait_until(lambda: readiness(server).status_code != 200, "the server is not ready")
        assert "template" in refusal(readiness(server), 503, "unavailable")
    finally:
        os.kill(anchor, signal.SIGCONT)
    wait_until(lambda: readiness(server).status_code == 200, "the server is ready", 60)
    server.session().ok("1")
