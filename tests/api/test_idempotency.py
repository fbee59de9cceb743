"""A POST that is repeated with its Idempotency-Key does nothing twice."""

import signal
from uuid import uuid4

import pytest

from .containment import refusal
from .executions import (
    fetch,
    history,
    json_of,
    outcome,
    printed,
    shell_until_file,
    streaming,
    submit_cell,
)
from .harness import Session, wait_until
from .running_cells import in_background, until_file

APPENDING = {
    "execute": {"code": f"print('x', file=open('log', 'a'), flush=True)\n{until_file('go')}"},
    "commands": {"command": f"echo x >>log; {shell_until_file('go')}"},
}
RANDOM = {"code": "import os; os.urandom(16).hex()"}


@pytest.fixture
def key():
    return uuid4().hex


def post(client, path, key, body=None):
    return client.post(path, json=body, headers={"Idempotency-Key": key})


def at_once(count, *request):
    return [in_background(post, *request) for _ in range(count)]


@pytest.mark.parametrize("route", APPENDING)
def test_repeats_during_and_after_an_execution_run_it_once(session, key, route):
    request = session.client, f"{session.path}/{route}", key, APPENDING[route]
    waiting = at_once(6, *request)
    [running] = wait_until(lambda: history(session), "it has arrived")
    session.upload("go", b"")
    replies = [json_of(each.result()) for each in waiting] + [json_of(post(*request))]
    assert {(reply["id"], reply["status"]) for reply in replies} == {(running["id"], "ok")}
    assert session.download("log") == b"x\n"
    json_of(post(session.client, request[1], f"{key}-2", APPENDING[route]))
    assert session.download("log") == b"x\nx\n"


def test_a_repeat_may_be_streamed_or_in_the_background(session, key):
    path = f"{session.path}/execute"
    first = json_of(post(session.client, path, key, RANDOM))
    with streaming(session.client, "POST", path, {"Idempotency-Key": key}, json=RANDOM) as stream:
        assert stream.next("done") == first
    request = session.client, path, f"{key}-2", RANDOM | {"background": True}
    assert json_of(post(*request), 202)["id"] == json_of(post(*request), 202)["id"]
    assert len(history(session)) == 2


def test_a_key_cannot_be_used_for_another_body_route_or_session(session, new_session, key):
    other = new_session()
    first = json_of(post(session.client, f"{session.path}/execute", key, RANDOM))
    for path, body in [
        (f"{session.path}/execute", {"code": "2"}),
        (f"{session.path}/execute", RANDOM | {"timeout_s": 5}),
        (f"{session.path}/restart", None),
        (f"{other.path}/execute", RANDOM),
        ("/v1/execute", RANDOM),
    ]:
        refusal(post(session.client, path, key, body), 409, "idempotency_conflict")
    assert json_of(post(session.client, f"{session.path}/execute", key, RANDOM)) == first
    assert (len(history(session)), history(other)) == (1, [])


def test_a_refused_request_does_not_use_up_its_key(session, key):
    path = f"{session.path}/execute"
    refusal(post(session.client, path, key, {"cod": "1"}), 400, "invalid_request")
    assert json_of(post(session.client, path, key, {"code": "1"}))["result"] == "1"


def test_a_key_has_from_1_to_255_bytes(session, key):
    path = f"{session.path}/execute"
    json_of(post(session.client, path, key.ljust(255, "k"), RANDOM))
    for bad in ("", key.ljust(256, "k")):
        response = post(session.client, path, bad, RANDOM)
        assert "Idempotency-Key" in refusal(response, 400, "invalid_request")


def test_repeated_creates_make_one_session_and_do_not_revive_it(server, key):
    request = server.client, "/v1/sessions", key, {"metadata": {"made": key}}
    [made] = {json_of(each.result(), 201)["id"] for each in at_once(6, *request)}
    listed = json_of(server.client.get("/v1/sessions", params={"metadata.made": key}))
    assert [each["id"] for each in listed["sessions"]] == [made]
    refusal(post(server.client, "/v1/sessions", key, {}), 409, "idempotency_conflict")
    Session(server.client, {"id": made}).delete()
    refusal(post(*request), 410, "session_ended")


def test_a_one_shot_cell_runs_once_though_its_session_has_ended(server, key):
    request = server.client, "/v1/execute", key, RANDOM
    replies = [json_of(each.result()) for each in at_once(4, *request)]
    assert replies == [json_of(post(*request))] * 4
    ended = Session(server.client, {"id": replies[0]["session_id"]})
    refusal(ended.post_cell("1"), 410, "session_ended")
    assert fetch(ended, replies[0]["id"])["result"] == replies[0]["result"]


def test_a_repeated_restart_keeps_the_variables_made_since(session, key):
    request = session.client, f"{session.path}/restart", key
    session.ok("old = 1")
    json_of(post(*request))
    session.ok("new = 1")
    assert json_of(post(*request))["id"] == session.id
    assert session.ok("'old' in globals(), 'new' in globals()")["result"] == "(False, True)"


@pytest.mark.parametrize("route", ["interrupt", "executions/{}/cancel"])
def test_a_repeated_stop_spares_the_next_cell(session, key, route):
    first, second = (submit_cell(session, f"print()\n{until_file('go')}") for _ in range(2))
    request = session.client, f"{session.path}/{route.format(first)}", key
    printed(session, first)
    json_of(post(*request))
    printed(session, second)
    json_of(post(*request))
    assert fetch(session, second, wait_s=0.2)["status"] == "running"
    session.upload("go", b"")
    assert [outcome(session, each)["status"] for each in (first, second)] == ["interrupted", "ok"]


def test_a_repeated_link_works_and_is_for_the_same_file(session, key):
    session.upload("a", b"A")
    session.upload("b", b"B")
    path = f"{session.path}/links"
    for _ in range(2):
        link = post(session.client, path, key, {"path": "a"}).json()
        assert session.client.get(link["url"]).text == "A"
    refusal(post(session.client, path, key, {"path": "b"}), 409, "idempotency_conflict")


def test_a_repeat_makes_no_second_api_key_and_does_not_show_the_first(server, key):
    request = server.client, "/v1/keys", key, {"tenant": key}
    responses = sorted((each.result() for each in at_once(3, *request)), key=lambda r: r.is_error)
    made = json_of(responses[0], 201)
    for repeat in responses[1:]:
        assert made["key"] not in refusal(repeat, 409, "idempotency_conflict")
    listed = json_of(server.client.get("/v1/keys"))["keys"]
    assert [each["id"] for each in listed if each["tenant"] == key] == [made["id"]]


def test_a_key_belongs_to_a_tenant_whichever_api_key_it_uses(server, key):
    def result_for(tenant):
        made = json_of(server.client.post("/v1/keys", json={"tenant": f"{tenant}-{key}"}), 201)
        return json_of(post(server.client_for(made["key"]), "/v1/execute", key, RANDOM))["result"]

    assert result_for("one") == result_for("one") != result_for("two")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_keys_are_remembered_by_the_next_server(new_server, stop):
    server = new_server("--pool", 0, "--drain-s", 0).start()
    session = Session(server.client, json_of(post(server.client, "/v1/sessions", "create"), 201))
    path = f"{session.path}/execute"
    once = json_of(post(server.client, "/v1/execute", "once", RANDOM))
    cell = json_of(post(server.client, path, "cell", RANDOM))
    unfinished = APPENDING["execute"] | {"background": True}
    json_of(post(server.client, path, "unfinished", unfinished), 202)
    wait_until(lambda: server.client.get(session.file_url("log")).text == "x\n", "it has begun")
    history(session)
    server.stop(stop)

    session.client = client = server.start().client
    assert json_of(post(client, "/v1/sessions", "create"), 201)["id"] == session.id
    assert json_of(post(client, "/v1/execute", "once", RANDOM)) == once
    assert json_of(post(client, path, "cell", RANDOM)) == cell
    refusal(post(client, path, "cell", {"code": "2"}), 409, "idempotency_conflict")
    session.upload("go", b"")
    repeat = post(client, path, "unfinished", unfinished)
    if stop == signal.SIGTERM:
        assert json_of(repeat, 202)["status"] == "interrupted"
    session.ok("'whatever was queued has run'")
    assert session.download("log") == b"x\n"
