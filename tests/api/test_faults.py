"""Clients that misbehave, and races. After each test a bystander is checked, and the server."""

import json
import random
import socket
import time
from contextlib import ExitStack, contextmanager

import pytest

from .containment import (
    LINGER,
    MIB,
    connect,
    has_file,
    in_background,
    message_of,
    refusal,
    request_head,
    start_cell,
    start_upload,
    status_on,
    unfinished_uploads,
    value_of,
)
from .harness import wait_until

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")


def send_cell(server, session, code):
    body = json.dumps({"code": code}).encode()
    connection = connect(server)
    connection.sendall(request_head("POST", f"{session.path}/execute", len(body)) + body)
    return connection


@contextmanager
def until_queued(session):
    """Waits afterwards until the cell that was sent within has reached the session."""
    last_used = session.get()["last_used_at"]
    time.sleep(0.002)  # The clock has milliseconds.
    yield
    wait_until(lambda: session.get()["last_used_at"] != last_used, "the cell is queued")


def hang_up(connection, rudely):
    if rudely:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
    connection.close()


either_way = pytest.mark.parametrize("rudely", [False, True], ids=["closed", "reset"])


# Clients


def test_stalled_clients_hold_up_nobody(server, session, bystander):
    session.ok("open('large', 'wb').truncate(64 << 20)")
    with ExitStack() as stack:
        for begun in (
            b"",
            b"GET /healthz HTTP/1.1\r\nX-Slow",
            request_head("POST", "/v1/sessions", 100) + b"{",
            request_head("PUT", session.file_url("data"), 100) + b"x",
            request_head("GET", session.file_url("large")),
        ):
            for _ in range(10):
                stack.enter_context(connect(server)).sendall(begun)
        bystander.assert_unharmed()
        session.upload("data", b"whole")
    assert session.download("data") == b"whole"


@either_way
def test_an_abandoned_upload_keeps_the_old_file_and_gives_its_quota_back(server, rudely):
    session = server.session(limits={"disk_mb": 5})
    session.upload("data", b"old")
    hang_up(start_upload(server, session, "data"), rudely)
    wait_until(lambda: not unfinished_uploads(server), "the partial file has gone")
    assert session.download("data") == b"old"
    url = session.file_url("data")
    wait_until(lambda: session.client.put(url, content=bytes(4 * MIB)).is_success, "there is room")


def test_uploads_under_way_count_against_the_quota_together(server):
    session = server.session(limits={"disk_mb": 6})
    with start_upload(server, session, "first") as connection:
        response = session.client.put(session.file_url("second"), content=bytes(3 * MIB))
        refusal(response, 413, "disk_limit")
        connection.sendall(bytes(2 * MIB))
        assert status_on(connection) == 201


@either_way
def test_a_disconnect_while_running_interrupts_the_cell(server, session, rudely):
    connection = send_cell(server, session, f"x = 1; open('begun', 'w').close(){LINGER}; x = 2")
    wait_until(lambda: has_file(session, "begun"), "the cell has begun")
    hang_up(connection, rudely)
    assert value_of(session, "x") == 1


def test_a_rollback_whose_reply_went_to_nobody_is_reported_by_the_next_cell(server, session):
    # The file is made within the call, so no interrupt can come between the two.
    begin = "map(os.open, ['begun'], [os.O_CREAT])"
    code = f"import itertools, os; x = 1; sum(itertools.chain({begin}, range(10**11)))"
    with send_cell(server, session, code):
        wait_until(lambda: has_file(session, "begun"), "the cell has begun")
    reply = session.ok("'x' in dir()")
    assert (reply["result"], reply["kernel_state"]) == ("False", "rolled_back")


def test_a_disconnect_just_after_a_large_cell_was_sent_interrupts_it(server, session):
    send_cell(server, session, f"{LINGER}; x = 1 #".ljust(2 * MIB)).close()
    wait_until(lambda: f"POST {session.path}/execute" in server.log(), "the request has ended")
    assert value_of(session, "'x' in dir()") is False


@either_way
def test_a_disconnect_while_queued_cancels_only_that_cell(server, session, rudely):
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nx = 1"
    running = start_cell(session, wait)
    logged = f"POST {session.path}/execute"
    with until_queued(session):
        connection = send_cell(server, session, "x = 2")
    hang_up(connection, rudely)
    wait_until(lambda: logged in server.log(), "the server has noticed")
    session.upload("go", b"")
    assert running.result().json()["status"] == "ok"
    assert value_of(session, "x") == 1


def test_a_reply_that_nobody_reads_does_not_hold_up_its_session(server, session):
    code = "x = 1; open('begun', 'w').close(); display({'text/html': 'x' * (12 << 20)}, raw=True)"
    with send_cell(server, session, code):
        wait_until(lambda: has_file(session, "begun"), "the cell has begun")
        assert value_of(session, "x") == 1


def test_a_single_cell_whose_client_has_gone_ends_with_its_session(server, bystander):
    body = b'{"code": "while True: pass"}'
    with connect(server) as connection:
        connection.sendall(request_head("POST", "/v1/execute", len(body)) + body)
        wait_until(lambda: len(server.processes("python")) == 2, "it has a kernel")
    wait_until(bystander.finds_the_usual, "its session has gone")


# Races


def test_delete_during_an_upload(server, session):
    with start_upload(server, session, "data") as connection:
        session.delete()
        connection.sendall(bytes(2 * MIB))
        assert status_on(connection) == 410


def test_delete_during_a_download(session):
    session.ok("open('large', 'wb').truncate(32 << 20)")
    with session.client.stream("GET", session.file_url("large")) as response:
        session.delete()
        assert len(response.read()) == 32 * MIB


def test_delete_during_a_cell_that_keeps_making_files(session):
    code = "import time\nfor n in range(5000): open(f'{n}', 'w').close(); time.sleep(0.002)"
    running = start_cell(session, code)
    queued = in_background(session.post_cell, "1")
    session.delete()
    assert "session has ended" in message_of(running.result().json(), "interrupted")
    assert queued.result().status_code == 410 or queued.result().json()["status"] == "interrupted"
    assert "deleted" in refusal(session.post_cell("1"), 410, "session_ended")


def test_a_queued_cell_that_a_restart_cancels_is_not_told_that_variables_are_kept(session):
    running = start_cell(session)
    with until_queued(session):
        queued = in_background(session.run, "1")
    assert session.client.post(f"{session.path}/restart").status_code == 200
    for reply in (running.result().json(), queued.result()):
        assert "variables and imports are gone" in message_of(reply, "interrupted")


def test_everything_at_once_against_a_delete(server):
    chance = random.Random(1)

    def after(delay, method, path, options):
        time.sleep(delay)
        return server.client.request(method, path, **options)

    for _ in range(12):
        session = server.session()
        requests = [
            ("POST", "/execute", {"json": {"code": "open('a', 'w').write('a')"}}),
            ("POST", "/execute", {"json": {"code": "import os; os._exit(1)"}}),
            ("POST", "/restart", {}),
            ("POST", "/interrupt", {}),
            ("PATCH", "", {"json": {"limits": {"memory_mb": 256, "disk_mb": 16, "cpus": 1}}}),
            ("PUT", "/files/b/c", {"content": bytes(MIB)}),
            ("GET", "/files", {}),
            ("GET", "", {}),
            ("DELETE", "", {}),
            ("DELETE", "", {}),
        ]
        futures = [
            in_background(after, chance.uniform(0, 0.04), method, session.path + path, options)
            for method, path, options in requests
        ]
        for response in (future.result() for future in futures):
            assert response.is_success or response.status_code == 410, response.text


def test_idle_expiry_against_a_new_cell_runs_it_whole_or_not_at_all(server):
    for step in range(10):
        session = server.session(idle_timeout_s=0.05, on_idle="delete")
        time.sleep(0.04 + step * 0.002)
        response = session.post_cell("import time; time.sleep(0.08); 1")
        if response.is_success:
            assert response.json()["result"] == "1"
        else:
            assert "idle" in refusal(response, 410, "session_ended")


def test_creates_with_one_name_make_one_session(server):
    body = {"name": "only"}
    creates = [in_background(server.client.post, "/v1/sessions", json=body) for _ in range(8)]
    responses = [create.result() for create in creates]
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len({response.json()["id"] for response in responses}) == 1


def test_an_interrupt_at_the_end_of_a_cell_never_reaches_the_next(session):
    chance = random.Random(2)
    session.ok("import time")
    for _ in range(40):
        cell = in_background(session.run, "time.sleep(0.004)")
        time.sleep(chance.uniform(0.003, 0.009))
        assert session.client.post(f"{session.path}/interrupt").status_code == 200
        assert cell.result()["status"] in ("ok", "interrupted")
        assert session.ok("time.sleep(0.005)")["kernel_state"] == "kept"
        assert cell.result()["kernel_state"] == "kept"
