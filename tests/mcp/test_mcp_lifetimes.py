"""Calls whose client, session or server goes away."""

import base64
import itertools
import signal
import socket
import uuid
from contextlib import ExitStack
from json import dumps

import pytest

from tests.api.containment import connect
from tests.api.harness import ADMIN_KEY, Server, finish, wait_until
from tests.api.running_cells import has_file, until_file, wait_for_file
from tests.mcp.clients import Raw, new_tenant, result_of

PROGRESS = {"progressToken": "token"}


def hold(raw, meta=None, first="", **arguments):
    """Starts a cell that waits for the file "go". Returns its session, its id and its response."""
    session, marker = raw.native(**arguments), str(uuid.uuid4())
    raw.http.delete(session.file_url("go"))
    code = f"{first}\nopen({marker!r}, 'w').close()\n{until_file('go')}finished = {marker!r}"
    id, response = raw.begin("run_python", meta, code=code, timeout_s=3600, **arguments)
    wait_for_file(session, marker)
    return session, id, response


def send_call(connection, tool, **arguments):
    body, headers = Raw(None).compose("tools/call", name=tool, arguments=arguments)
    headers |= {"Host": "localhost", "Authorization": f"Bearer {ADMIN_KEY}"}
    headers |= {"Content-Type": "application/json", "Content-Length": len(dumps(body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{dumps(body)}".encode())


@pytest.fixture
def old(server):
    """A client of the handshake, on a session that the module's tests share."""
    return Raw(server.client, "?session=lifetimes").initialize()


def test_a_silent_call_has_heartbeats_and_is_still_json(raw):
    session, _, response = hold(raw)
    pieces = response.iter_bytes()
    assert next(pieces).isspace()
    session.upload("go", b"")
    assert b"".join(pieces).lstrip().startswith(b'{"jsonrpc"')


def test_hanging_up_cancels_nothing_after_a_handshake(old, server):
    session, _, response = hold(old, first="finished = None")
    before = server.log().count("(broken off)")
    response.close()
    wait_until(lambda: server.log().count("(broken off)") > before, "the server has noticed")
    session.upload("go", b"")
    assert old.python("bool(finished)").text == "True"


def test_only_its_own_connection_cancels_a_call(old, server):
    session, id, response = hold(old)
    stranger = Raw(server.client_for(new_tenant(server, "canceller"))).initialize()
    stranger.connection = old.connection
    stranger.cancel(id)
    Raw(server.client).initialize().cancel(id)
    for other in (id + 1000, str(id), None):
        old.cancel(other)
    session.upload("go", b"")
    assert not result_of(response).failed

    _, id, response = hold(old, PROGRESS)
    old.cancel(id)
    assert b'"result"' not in response.read()


def test_a_cancelled_call_that_was_waiting_never_runs(old):
    session, _, running = hold(old)
    id, waiting = old.begin("run_python", code="open('ran', 'w')")
    old.cancel(id)
    assert "cancelled before it started" in result_of(waiting).text
    session.upload("go", b"")
    assert not result_of(running).failed
    assert old.python("1").text == "1" and not has_file(session, "ran")


def test_the_next_call_hears_that_a_cancel_cost_the_kernel(old):
    old.python("kept = 1")
    deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); kept = 2"
    _, id, response = hold(old, PROGRESS, deaf)
    old.cancel(id)
    response.read()
    value, news = old.python("kept").text.split("\n")
    assert value == "1" and "rolled back" in news


def test_closing_a_connection_cancels_its_calls(old):
    _, _, response = hold(old)
    assert old.close() == 204
    assert result_of(response).facts["status"] == "interrupted"


def test_a_session_that_is_deleted_during_calls(raw):
    session, _, running = hold(raw, session="doomed")
    _, waiting = raw.begin("run_python", code="1", session="doomed")
    _, command = raw.begin("run_command", command="sleep 600", session="doomed")
    session.delete()
    for response in (running, waiting, command):
        result = result_of(response)
        assert result.failed and "session has ended" in result.text and result.session is None
    assert "giving `session` a name" in raw.error("run_python", code="1", session=session.id)
    assert raw.python("1", session="doomed").is_new


def test_clients_that_hang_up_at_once_leave_nothing_running(raw, server):
    """Some go while the session opens, some while they wait, and some while they run."""
    calls = [
        ("run_python", {"code": until_file("never"), "timeout_s": 3600}),
        ("run_command", {"command": "sleep 3600", "timeout_s": 3600}),
        ("write_file", {"path": "a", "content": "x" * 100_000}),
        ("read_file", {"path": "a"}),
        ("list_files", {}),
        ("search_files", {"pattern": "x"}),
    ]
    for name, (tool, arguments) in itertools.product(["hasty-1", "hasty-2"] * 2, calls):
        with connect(server) as connection:
            send_call(connection, tool, session=name, **arguments)
            if name == "hasty-2":
                connection.recv(1)
    for name in ("hasty-1", "hasty-2"):
        # An abandoned write may land while this runs, and is then listed.
        assert raw.python("1", session=name).text.partition("\nFiles written:\na (")[0] == "1"
        session = raw.native(session=name)
        wait_until(lambda session=session: session.get()["state"] == "idle", "nothing runs")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    flags = ("--pool", 0, "--max-sessions", 1, "--max-buffered-bytes", "8M", "--drain-s", 0)
    server = Server(tmp_path_factory.mktemp("small"), *flags)
    try:
        yield server.start()
    finally:
        finish(server)


def test_a_full_server_says_so(small):
    raw = Raw(small.client)
    raw.python("1")
    text = raw.error("run_python", code="1", session="second")
    assert "max_sessions" in text and "try again later" in text


def test_images_that_nobody_reads_are_held_to_the_budget(small):
    raw = Raw(small.client)
    image = b"GIF89a" + bytes(3_800_000)
    raw.native().upload("large.gif", image)
    with ExitStack() as stack:
        for _ in range(12):
            connection = stack.enter_context(connect(small))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            send_call(connection, "read_file", path="large.gif")
            seen = b""
            while b'"content"' not in seen:
                seen += connection.recv(1024)
        assert "max_buffered_bytes" in raw.error("read_file", path="large.gif")
    [shown] = wait_until(lambda: raw.call("read_file", path="large.gif").images, "there is room")
    assert base64.b64decode(shown["data"]) == image


def test_a_server_that_stops_answers_its_calls_and_comes_back_with_the_variables(small):
    old = Raw(small.client, "?session=mcp").initialize()
    _, _, response = hold(old, first="kept = 7")
    small.process.send_signal(signal.SIGTERM)
    assert "the server is stopping" in result_of(response).text
    assert small.process.wait() == 0
    small.stop()

    old.http = small.start().client
    assert old.python("kept").text == "7"
