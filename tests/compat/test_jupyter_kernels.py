"""The routes for kernels, and how a kernel's life shows on its connections."""

import re
from datetime import datetime

import pytest
from websockets.exceptions import InvalidStatus

from tests.api.harness import ADMIN_KEY, wait_until
from tests.compat.e2b_clients import new_key
from tests.compat.jupyter_clients import WAIT_FOR, Kernel

pytest_plugins = ["tests.compat.jupyter_fixtures"]

SPIN = "print('spinning', flush=True)\nwhile True: __import__('time').sleep(1)"


def listed(client):
    return [model["id"] for model in client.get("/api/kernels").json()]


def refusal(kernel, query="", **options):
    with pytest.raises(InvalidStatus) as refused:
        kernel.connect(query, **options)
    return refused.value.response.status_code


def start_spinning(channel):
    cell = channel.start(SPIN)
    channel.until_kind(cell, "stream")
    return cell


def test_a_kernel_from_creation_to_deletion(server):
    response = server.client.post("/api/kernels", json={"env": {"KERNEL_USERNAME": "åse"}})
    model = response.json()
    assert response.status_code == 201
    assert re.fullmatch(r"\w{8}(-\w{4}){3}-\w{12}", model["id"])
    assert datetime.strptime(model["last_activity"], "%Y-%m-%dT%H:%M:%S.%fZ")
    assert (model["name"], model["execution_state"], model["connections"]) == ("python3", "idle", 0)

    with Kernel(server, id=model["id"]) as kernel:
        assert response.headers["Location"] == kernel.path
        assert kernel.id in listed(server.client)
        channel = kernel.connect()
        assert channel.run("import os; os.environ['KERNEL_USERNAME']").result == "'åse'"
        running, waiting = start_spinning(channel), channel.start("1")
        channel.ask("kernel_info_request")
        assert (kernel.model()["execution_state"], kernel.model()["connections"]) == ("busy", 1)

        assert server.client.delete(kernel.path).status_code == 204
        assert channel.closing() == (
            1000,
            "the session has ended: it was deleted. Create a new one",
        )
        assert "session has ended" in channel.answer(running).reply["evalue"]
        assert channel.answer(waiting).reply["status"] == "aborted"
        assert channel.seen[-1]["content"] == {"execution_state": "dead"}
        gone = server.client.get(kernel.path)
        assert gone.status_code == 404 and "deleted" in gone.json()["message"]
        assert kernel.id not in listed(server.client)
        assert refusal(kernel) == 404


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [({"name": "ir"}, 404, "there are: python3"), ({"env": {"A": 1}}, 400, "`env.A`")],
)
def test_a_bad_create_says_why(server, body, status, cause):
    response = server.client.post("/api/kernels", json=body)
    assert response.status_code == status and cause in response.json()["message"]


def test_a_kernel_is_a_session_with_a_history(channel, shared_kernel):
    session = shared_kernel.session
    session.ok("native = 'from REST'")
    assert channel.run("print(native)", store_history=False).text() == "from REST\n"
    last = session.client.get(f"{session.path}/executions").json()["executions"][-1]
    assert (last["code"], last["stdout"]) == ("print(native)", "from REST\n")


def test_other_sessions_are_not_listed_but_can_be_attached_to(server, shared_kernel):
    session = server.session()
    session.ok("owner = 'an agent'")
    (child,) = server.client.post(f"{shared_kernel.session.path}/fork").json()["sessions"]
    with Kernel(server, id=session.id) as attached, Kernel(server, id=child["id"]) as forked:
        assert shared_kernel.id in listed(server.client)
        assert not {attached.model()["id"], forked.model()["id"]} & set(listed(server.client))
        assert attached.connect().run("owner").result == "'an agent'"


def test_a_connection_outlasts_a_pause_and_hears_what_was_lost(kernel):
    channel = kernel.connect()
    channel.run("kept = 1; lazy = (i for i in 'ab')")
    assert kernel.client.post(f"{kernel.session.path}/pause").status_code == 200
    assert channel.ask("kernel_info_request").reply["status"] == "ok"
    assert kernel.session.get()["state"] == "paused"
    answer = channel.run("kept")
    assert answer.result == "1" and '["lazy"]' in answer.text("stderr")


@pytest.mark.parametrize("way", ["route", "message"])
def test_interrupting(channel, shared_kernel, way):
    channel.run("kept = 1")
    cell = start_spinning(channel)
    if way == "route":
        assert shared_kernel.client.post(f"{shared_kernel.path}/interrupt").status_code == 204
    else:
        assert channel.ask("interrupt_request", "control").reply == {"status": "ok"}
    error = channel.answer(cell).one("error")
    assert error["ename"] == "KeyboardInterrupt"
    assert any("sleep(1)" in line for line in error["traceback"])
    assert "The variables are kept" in error["traceback"][-1]
    assert channel.run("kept").result == "1"


@pytest.mark.parametrize("way", ["route", "message"])
def test_restarting(kernel, way):
    channel = kernel.connect()
    running = channel.start(f"old = 1\n{SPIN}", stop_on_error=False)
    waiting = channel.start("old = 2")
    channel.until_kind(running, "stream")
    channel.ask("kernel_info_request")
    if way == "route":
        assert kernel.client.post(f"{kernel.path}/restart", json={}).json()["id"] == kernel.id
    else:
        reply = channel.ask("shutdown_request", "control", restart=True).reply
        assert reply == {"status": "ok", "restart": True}
    assert "restarted" in channel.answer(running).reply["evalue"]
    assert channel.answer(waiting).reply["status"] == "aborted"
    channel.until(None, lambda message: message["content"] == {"execution_state": "starting"})
    fresh = channel.run("'old' in dir()")
    assert (fresh.result, fresh.reply["execution_count"]) == ("False", 1)


def test_only_a_restart_from_elsewhere_is_news(kernel):
    def warning_after_restart(path):
        assert kernel.client.post(f"{path}/restart").status_code == 200
        return kernel.connect().run("old = 1").text("stderr")

    kernel.session.ok("old = 1")
    assert warning_after_restart(kernel.path) == ""
    assert "was reset" in warning_after_restart(kernel.session.path)


def test_a_shutdown_request_ends_the_session(kernel):
    channel, other = kernel.connect(), kernel.connect()
    asked = channel.send("shutdown_request", "control", restart=False)
    assert channel.answer(asked).reply == {"status": "ok", "restart": False}
    assert other.until_kind(asked, "shutdown_reply")["restart"] is False
    assert other.closing()[0] == channel.closing()[0] == 1000
    assert kernel.client.get(kernel.session.path).status_code == 410


def test_outputs_go_to_all_and_replies_and_prompts_to_the_asker(channel, shared_kernel):
    other = shared_kernel.connect()
    cell = channel.start("print(input())", allow_stdin=True)
    channel.until_kind(cell, "input_request")
    channel.send("input_reply", "stdin", value="said")
    assert channel.answer(cell).kinds()[1:] == ["input_request", "stream", "execute_reply"]
    assert other.answer(cell).kinds() == ["execute_input", "stream"]
    assert other.answer(cell).text() == "said\n"


def test_a_client_that_comes_back_gets_what_it_missed(kernel):
    first = kernel.connect("session_id=mine")
    cell = first.start(f"print('early')\n{WAIT_FOR('go')}print('late'); 'done'")
    first.until(cell, lambda message: message["content"].get("text", "").endswith("\n"))
    first.socket.close()
    wait_until(lambda: kernel.model()["connections"] == 0, "the server has noticed")
    kernel.session.upload("go", b"")
    wait_until(lambda: kernel.model()["execution_state"] == "idle", "the cell has ended")

    stranger = kernel.connect("session_id=another")
    stranger.run("")
    assert not any(message["msg_type"] == "execute_result" for message in stranger.seen)
    missed = kernel.connect("session_id=mine").answer(cell)
    assert (missed.text(), missed.result) == ("late\n", "'done'")


def test_a_newer_connection_takes_the_place_of_one_with_its_session_id(shared_kernel):
    stale = shared_kernel.connect("session_id=same")
    cell = stale.start("input()", allow_stdin=True)
    stale.until_kind(cell, "input_request")
    fresh = shared_kernel.connect("session_id=same")
    assert "newer connection" in stale.closing()[1]
    fresh.send("input_reply", "stdin", value="again")
    assert fresh.answer(cell).result == "'again'"


def test_cells_run_on_when_their_client_has_gone_for_good_but_get_no_input(channel, shared_kernel):
    leaving = shared_kernel.connect()
    leaving.start(WAIT_FOR("left"))
    last = leaving.start(f"input()  # {' ' * 100_000}", allow_stdin=True)
    leaving.socket.close()
    shared_kernel.session.upload("left", b"")
    assert channel.answer(last).one("error")["ename"] == "EOFError"


def test_a_kernel_takes_only_so_many_connections(kernel):
    away = kernel.connect("session_id=away")
    for _ in range(31):
        kernel.connect()
    assert refusal(kernel) == 429
    away.socket.close()
    wait_until(lambda: kernel.model()["connections"] == 31, "the server has noticed")
    assert kernel.connect().run("1").result == "1"


def test_a_key_comes_in_any_of_three_ways_and_is_never_logged(server, shared_kernel):
    anonymous = server.client_for(None)
    for key, status in (ADMIN_KEY, 200), ("wrong", 401):
        for way in (
            {"headers": {"Authorization": f"token {key}"}},
            {"headers": {"Authorization": f"Bearer {key}"}},
            {"params": {"token": key}},
        ):
            assert anonymous.get("/api/kernelspecs", **way).status_code == status
    assert anonymous.get("/api/kernels").status_code == 401

    assert refusal(shared_kernel, additional_headers={}) == 401
    assert refusal(shared_kernel, "token=wrong", additional_headers={}) == 401
    logged = server.log().count("/channels 101")
    channel = shared_kernel.connect(f"token={ADMIN_KEY}", additional_headers={})
    assert channel.run("1").result == "1"
    channel.socket.close()
    wait_until(lambda: server.log().count("/channels 101") > logged, "it is logged")
    assert ADMIN_KEY not in server.log()


def test_another_tenant_finds_nothing(server, shared_kernel):
    with Kernel(server, new_key(server, "jupyter-stranger"), id=shared_kernel.id) as foreign:
        assert listed(foreign.client) == []
        for method, tail in ("GET", ""), ("DELETE", ""), ("POST", "/restart"):
            assert foreign.client.request(method, foreign.path + tail).status_code == 404
        assert refusal(foreign) == 404
    assert shared_kernel.id in listed(server.client)


def test_only_the_servers_own_pages_may_connect(server, shared_kernel):
    assert refusal(shared_kernel, origin="http://elsewhere.example") == 403
    assert shared_kernel.connect(origin=server.url).run("1").result == "1"


def test_revoking_a_key_closes_an_idle_connection(server):
    revoked = server.client.post("/v1/keys", json={"tenant": "jupyter-revoked"}).json()
    with Kernel(server, new_key(server, "jupyter-revoked")) as kernel:
        kept = kernel.connect()
        lost = kernel.connect(f"token={revoked['key']}", additional_headers={})
        assert lost.run("1").result == "1"
        server.client.delete(f"/v1/keys/{revoked['id']}")
        assert lost.closing() == (1008, "the key is wrong, has expired or has been revoked")
        assert kept.run("1").result == "1"
