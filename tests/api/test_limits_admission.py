"""A full server says so, with a 503, and serves again once there is room."""

import json
import os
import select
import socket
from contextlib import ExitStack, contextmanager

import pytest

from .containment import (
    FIRST_PROCESS,
    MIB,
    as_flags,
    cgroups_of,
    connect,
    covers,
    in_background,
    refusal,
    request_head,
    start_cell,
    status_on,
    value_of,
)
from .harness import LAUNCH_PREFIX, wait_until

SMALL = {"pool": 2, "max_sessions": 3, "max_buffered_bytes": "1M", "kept_output_bytes": "64K"}
SERVER_FLAGS = as_flags(SMALL)


@covers("pool")
def test_the_pool_refills_to_its_size_and_is_no_limit_on_sessions(server, new_session):
    for sessions in (0, 3):
        for _ in range(sessions):
            new_session().ok("pass")
        wait_until(lambda: server.client.get("/v1/info").json()["pool"]["ready"] == 2, "it is full")
        wait_until(
            lambda n=sessions: len(server.processes(FIRST_PROCESS)) == n + 2, "there are no more"
        )


@covers("max_sessions")
def test_of_many_creates_at_once_only_max_sessions_succeed(server):
    creates = [in_background(server.client.post, "/v1/sessions") for _ in range(8)]
    responses = sorted((create.result() for create in creates), key=lambda r: r.status_code)
    assert [response.status_code for response in responses[:3]] == [201] * 3
    for response in (*responses[3:], server.client.post("/v1/execute", json={"code": "1"})):
        assert "max_sessions" in refusal(response, 503, "server_full")
    for response in responses[:3]:
        assert server.client.delete(f"/v1/sessions/{response.json()['id']}").status_code == 204
        assert server.client.post("/v1/execute", json={"code": "1"}).json()["result"] == "1"


def settle(session):
    """An ended cell holds its share until it is in the history. A search there comes after that."""
    assert session.client.get(f"{session.path}/executions/none").status_code == 404


@covers("max_buffered_bytes")
def test_large_requests_share_a_budget_and_small_ones_always_pass(server, new_session):
    def padded(size):
        return "1 #".ljust(size)

    busy, other = new_session(), new_session()
    settle(other)
    other.ok(padded(MIB - 1000))
    settle(other)
    assert "max_buffered_bytes" in refusal(other.post_cell(padded(MIB + 1)), 503, "server_full")

    holder = start_cell(busy, "import time; time.sleep(60) #".ljust(MIB // 2))
    refusal(other.post_cell(padded(MIB // 2)), 503, "server_full")
    other.ok("1")
    other.upload("data", bytes(3 * MIB))
    busy.client.post(f"{busy.path}/interrupt")
    assert holder.result().json()["status"] == "interrupted"
    settle(other)
    other.ok(padded(MIB // 2))


@contextmanager
def budget_taken(session):
    settle(session)
    holder = start_cell(session, "import time; time.sleep(60) #".ljust(MIB - 20000))
    try:
        yield
    finally:
        session.client.post(f"{session.path}/interrupt")
        holder.result()
        settle(session)


@covers("kept_output_bytes")
def test_both_ends_of_a_stream_are_kept_even_with_no_budget_left(new_session):
    def show(count):
        settle(session)
        return session.ok(f"print(end='#' * {count})", max_output_chars=MIB)

    session = new_session()
    assert not show(140_000)["truncated"]
    with budget_taken(new_session()):
        assert not show(128 * 1024)["truncated"]
        cut = show(140_000)
    assert cut["truncated"]
    assert cut["stdout"].count("#") >= 128 * 1024


def test_one_tenant_cannot_take_the_budget_from_another(server, session):
    key = server.client.post("/v1/keys", json={"tenant": "other"}).json()["key"]
    other = server.client_for(key).session()
    with budget_taken(session):
        reply = other.ok("display({'text/html': 'x' * 100000}, raw=True)")
    other.delete()
    assert len(reply["outputs"][0]["data"]["text/html"]) == 100000


def test_a_client_with_no_key_gets_none_of_the_budget(server):
    stranger = server.client_for(None)
    body = {"a": "x" * 2000}
    refusal(stranger.request("GET", "/healthz", json=body), 413, "too_large")
    refusal(stranger.request("GET", "/v1/sessions/a/download/b", json=body), 403, "link_invalid")
    assert stranger.request("GET", "/healthz", json={}).status_code == 200


def test_replies_that_nobody_reads_stop_their_tenants_cells_until_they_go(server, session):
    code = "from IPython.display import HTML; HTML('x' * 600000)"
    body = json.dumps({"code": f"print(end='\\1' * 300000)\n{code}", "max_output_chars": MIB})
    head = request_head("POST", f"{session.path}/execute", len(body))
    with ExitStack() as stack:
        for _ in range(20):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect(("127.0.0.1", server.port))
            connection.sendall(head + body.encode())
            if status_on(connection) != 200:
                break
        assert "max_buffered_bytes" in refusal(session.post_cell("1"), 503, "server_full")
    wait_until(lambda: session.post_cell("1").is_success, "the replies have been dropped")


@covers("max_connections")
def test_a_connection_too_many_waits_its_turn(new_server):
    server = new_server("--pool", 0, "--max-connections", 3).start()
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(4)]
        for connection in connections:
            connection.sendall(request_head("GET", "/healthz"))
        assert [status_on(connection) for connection in connections[:3]] == [200] * 3
        assert not select.select(connections[3:], [], [], 0.3)[0]
        connections[0].close()
        assert status_on(connections[3]) == 200


@pytest.fixture
def small_machine():
    """A command prefix that runs a server in a new cgroup with 640 MiB of memory."""
    own = cgroups_of("self")
    folder = own.get("memory", own.get("")) / f"warmcell-test-{os.getpid()}"
    if LAUNCH_PREFIX or not os.access(folder.parent, os.W_OK):
        pytest.skip("the tests' own memory cgroup is not theirs to divide")
    folder.mkdir()
    try:
        limit = folder / ("memory.limit_in_bytes" if "memory" in own else "memory.max")
        if not limit.exists():
            pytest.skip("the tests' own cgroup does not hand down the memory controller")
        limit.write_text(str(640 * MIB))
        yield ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup is empty")
        folder.rmdir()


@covers("memory_reserve_mb")
def test_sessions_together_leave_the_memory_reserve_alone(small_machine, new_server):
    server = new_server("--pool", 0, "--memory-reserve-mb", 320, prefix=small_machine).start()
    modest, greedy = server.session(), server.session()
    modest.ok("answer = 42")
    greedy.ok("data = [b'x' * (210 << 20)]")
    server.session().delete()

    greedy.ok("data.append(b'x' * (55 << 20))")
    response = server.client.post("/v1/sessions")
    assert "memory_reserve_mb" in refusal(response, 503, "server_full")

    reply = greedy.run("data.append(b'x' * (64 << 20))")
    assert (reply["status"], reply["kernel_state"]) == ("out_of_memory", "rolled_back")
    assert value_of(modest, "answer") == 42
    assert value_of(greedy, "len(data)") == 2
    greedy.ok("del data")
    wait_until(lambda: server.client.post("/v1/sessions").is_success, "there is room again")
    assert "memory_reserve_mb" in reply["error"]["message"], "its own limit was not the cause"
