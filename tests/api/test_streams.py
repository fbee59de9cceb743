"""Event streams, and what becomes of an execution whose client goes away."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from .containment import has_file, refusal
from .executions import (
    cancel,
    command,
    fetch,
    history,
    outcome,
    printed,
    shell_until_file,
    stream_cell,
    streaming,
    submit_cell,
    text_of,
    watch,
)
from .harness import ADMIN_KEY, ROOT, Session, wait_until
from .raw_http import Connection, head
from .running_cells import until_file

TWO_LINES = f"print('first')\n{until_file('go')}print('second')"


def names_of(events):
    return [event.name for event in events]


def follow_two_lines(session, stream):
    """The second line cannot be printed until the first has arrived."""
    assert stream.next("start")["status"] == "running"
    events = []
    while text_of(events) != "first\n":
        events += stream.until("output")
    session.upload("go", b"")
    events += stream.rest()
    assert set(names_of(events[:-1])) == {"output"}
    assert (events[-1].name, events[-1].data["status"]) == ("done", "ok")
    assert text_of(events) == events[-1].data["stdout"] == "first\nsecond\n"
    return events[-1].data


# One execution


def test_a_cells_first_line_arrives_while_it_runs_and_done_is_its_reply(session):
    with stream_cell(session, TWO_LINES) as stream:
        done = follow_two_lines(session, stream)
    stored = fetch(session, done["id"])
    assert done | {"code": TWO_LINES, "artifacts": []} == stored | {"artifacts": []}


def test_a_commands_first_line_arrives_while_it_runs(session):
    body = {"command": f"echo first; {shell_until_file('go')}; echo second"}
    with streaming(session.client, "POST", f"{session.path}/commands", json=body) as stream:
        assert follow_two_lines(session, stream)["exit_code"] == 0


def test_a_one_shot_cell_streams(server):
    with streaming(server.client, "POST", "/v1/execute", json={"code": TWO_LINES}) as stream:
        events = stream.until("output")
        session = Session(server.client, {"id": events[0].data["session_id"]})
        assert cancel(session, events[0].data["id"])["status"] == "interrupted"
        assert stream.rest()[-1].data["status"] == "interrupted"


NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    gzip on;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {url}; }}
    }}
}}
"""


@pytest.fixture
def through_nginx(server, tmp_path):
    """A client of an nginx that has nothing but `proxy_pass`."""
    folders = [os.environ["PATH"], "/usr/sbin", str(ROOT / "build/nginx/usr/sbin")]
    nginx = shutil.which("nginx", path=os.pathsep.join(folders))
    if nginx is None:
        pytest.skip("there is no nginx on PATH, in /usr/sbin or in build/nginx")

    with socket.socket() as reserved:  # Bound but not listening, so that nginx alone can have it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, url=server.url))
        process = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
        try:
            wait_until(lambda: process.poll() or (tmp_path / "nginx.pid").exists(), "nginx listens")
            assert process.returncode is None
            client = server.client_for(ADMIN_KEY)
            client.base_url = f"http://127.0.0.1:{port}"
            yield client
        finally:
            process.kill()
            process.wait()


def test_a_stream_and_a_disconnect_pass_through_nginx(session, through_nginx):
    proxied = Session(through_nginx, session.description)
    with stream_cell(proxied, TWO_LINES) as stream:
        assert stream.response.headers["Server"].startswith("nginx")
        follow_two_lines(session, stream)
    with stream_cell(proxied, until_file("never")) as stream:
        left = stream.next("start")["id"]
    assert outcome(session, left)["status"] == "interrupted"


def test_streamed_outputs_are_the_replys_outputs_in_order(session):
    code = (
        "import sys; from IPython.display import HTML, display\n"
        "sys.stdout.write('a\\u2028\\n\\ndata: b'); display(HTML('<b>\\n'))\n"
        "sys.stderr.write('c')\n"
    )
    for ending, last in [("42", "execute_result"), ("1 / 0", "error")]:
        with stream_cell(session, code + ending) as stream:
            _, *outputs, done = stream.rest()
        assert [event.data for event in outputs] == done.data["outputs"]
        kinds = [event.data["output_type"] for event in outputs]
        assert kinds == ["stream", "display_data", "stream", last]


def test_a_result_from_within_a_cell_arrives_while_it_runs(session):
    with stream_cell(session, f"get_ipython().run_cell('41')\n{until_file('go')}42") as stream:
        assert stream.until("output")[-1].data["data"] == {"text/plain": "41"}
        session.upload("go", b"")
        assert stream.rest()[-1].data["result"] == "42"


def test_a_result_outlives_a_kernel_that_dies_while_drawing(session):
    code = "import os, matplotlib.pyplot as plt\nplt.plot([1])[0].draw = lambda _: os._exit(1)\n42"
    reply = session.run(code)
    assert (reply["status"], reply["result"]) == ("crashed", "42")


def test_a_result_outlives_a_kernel_that_dies_describing_what_a_formatter_raised(session):
    code = """
class Fatal(Exception):
    def __str__(self): __import__("os")._exit(1)
class Value:
    def __repr__(self): return "42"
    def _repr_html_(self): raise Fatal
Value()"""
    reply = session.run(code)
    assert (reply["status"], reply["result"]) == ("crashed", "42")


def test_a_result_from_between_cells_is_not_the_next_cells(session):
    late = f"{until_file('go')}get_ipython().run_cell('41')\nopen('shown', 'w').close()"
    session.ok(f"import threading\nthreading.Thread(target=exec, args=({late!r}, {{}})).start()")
    session.upload("go", b"")
    wait_until(lambda: has_file(session, "shown"), "the thread has shown its result")
    assert session.ok("x = 1")["outputs"] == []


def test_what_is_printed_after_a_result_comes_after_it(new_session):
    session = new_session()
    session.ok("get_ipython().events.register('post_run_cell', lambda _: print('after'))")
    for code in ["1", "__import__('sys').displayhook(1)"] * 20:
        kinds = [output["output_type"] for output in session.ok(code)["outputs"]]
        assert kinds == ["execute_result", "stream"]


def test_updates_and_clearing_are_events(session):
    code = (
        "from IPython.display import clear_output, display\n"
        "display(0); clear_output(wait=True)\n"
        "shown = display(1, display_id=True); display(2); shown.update(3)"
    )
    with stream_cell(session, code) as stream:
        events = stream.rest()
    assert names_of(events) == ["start", "output", "clear", "output", "output", "update", "done"]
    assert events[-2].data["output"]["data"] == {"text/plain": "3"}
    assert [each["data"]["text/plain"] for each in events[-1].data["outputs"]] == ["3", "2"]


def test_only_done_is_cut_to_the_cap(session):
    with stream_cell(session, "print('é' * 100000)", max_output_chars=100) as stream:
        events = stream.rest()
    assert text_of(events) == "é" * 100000 + "\n"
    assert events[-1].data["truncated"]


def test_an_output_larger_than_the_allowance_for_events_arrives_and_so_does_done(server):
    code = "display({'text/html': 'x' * 5_000_000}, raw=True); print('bye')"
    with streaming(server.client, "POST", "/v1/execute", json={"code": code}) as stream:
        _, *outputs, done = stream.rest()
    assert [len(done.data["outputs"][0]["data"]["text/html"]), done.data["stdout"]] == [
        5_000_000,
        "bye\n",
    ]
    assert outputs[0].data == done.data["outputs"][0]


def test_a_stream_carries_nothing_of_other_executions(session):
    submit_cell(session, TWO_LINES)
    with stream_cell(session, "print('mine')") as stream:
        command(session, "echo theirs; touch go")
        events = stream.rest()
    assert (events[0].name, text_of(events), events[-1].data["stdout"]) == (
        "start",
        "mine\n",
        "mine\n",
    )


def test_an_execution_can_be_joined_while_it_runs_or_after_and_leaving_does_not_stop_it(session):
    running = submit_cell(session, TWO_LINES)
    printed(session, running)
    path = f"{session.path}/executions/{running}"
    with streaming(session.client, "GET", path) as stream:
        assert stream.next("start")["stdout"] == "first\n"
    with streaming(session.client, "GET", path) as stream:
        session.upload("go", b"")
        events = stream.rest()
    assert (text_of(events), events[-1].data["status"]) == ("second\n", "ok")
    with streaming(session.client, "GET", path) as stream:
        [done] = stream.rest()
    assert done.data["stdout"] == "first\nsecond\n"


def test_a_refused_stream_is_an_ordinary_error(session):
    headers = {"Accept": "text/event-stream", "Last-Event-ID": "latest"}
    response = session.client.post(f"{session.path}/execute", json={}, headers=headers)
    assert "code" in refusal(response, 400, "invalid_request")
    response = session.client.get(f"{session.path}/events", headers=headers)
    assert "Last-Event-ID" in refusal(response, 400, "invalid_request")


# Disconnecting

HELD = {
    "execute": {"code": f"print('begun')\n{until_file('go')}"},
    "commands": {"command": f"echo begun; {shell_until_file('go')}"},
}
ACCEPTS = ["application/json", "text/event-stream"]


@contextmanager
def requesting(server, session, route, body, *headers):
    """Gives the execution's id, and hangs up afterwards."""
    data = json.dumps(body).encode()
    headers += "Content-Type: application/json", f"Content-Length: {len(data)}"
    known = len(history(session))
    with Connection(server) as connection:
        connection.send(head("POST", f"{session.path}/{route}", *headers) + data)
        yield wait_until(lambda: history(session)[known:], "the request has arrived")[0]["id"]


@pytest.mark.parametrize("accept", ACCEPTS)
@pytest.mark.parametrize("route", HELD)
def test_hanging_up_interrupts_unless_the_client_may_come_back(server, session, route, accept):
    def hang_up(body, *headers):
        with requesting(server, session, route, body, f"Accept: {accept}", *headers) as started:
            printed(session, started)
        return started

    reply = outcome(session, hang_up(HELD[route]))
    assert (reply["status"], reply["kernel_state"]) == ("interrupted", "kept")
    for way in [
        (HELD[route] | {"background": True},),
        (HELD[route], f"Idempotency-Key: {session.id}"),
    ]:
        started = hang_up(*way)
        assert fetch(session, started, wait_s=0.2)["status"] == "running"
        session.upload("go", b"")
        assert outcome(session, started)["status"] == "ok"
        session.client.delete(session.file_url("go"))


@pytest.mark.parametrize("accept", ACCEPTS)
def test_hanging_up_in_the_queue_cancels_only_that_cell(server, session, accept):
    running = submit_cell(session, TWO_LINES)
    with requesting(server, session, "execute", {"code": "ran = 1"}, f"Accept: {accept}") as queued:
        pass
    assert outcome(session, queued)["status"] == "interrupted"
    session.upload("go", b"")
    assert outcome(session, running)["status"] == "ok"
    assert session.ok("'ran' in globals()")["result"] == "False"


# A whole session


def test_every_watcher_sees_all_that_happens_in_a_session(session):
    with watch(session) as stream, watch(session) as another:
        reply = session.ok("42")
        session.upload("notes.txt", b"")
        session.client.patch(session.path, json={"metadata": {"a": "b"}})
        ran = command(session, "echo out")
        session.client.post(f"{session.path}/restart")
        session.delete()
        events = stream.rest()
        assert another.rest() == events
    run = ["queued", "start", "output", "done"]
    assert names_of(events) == [*run, "file", "session", *run, "session", "ended"]
    assert events[2].data == {"execution_id": reply["id"], "output": reply["outputs"][0]}
    assert events[3].data == reply | {"code": "42"}
    assert events[4].data == {"path": "notes.txt"}
    assert events[9].data == ran | {"command": "echo out"}
    ids = [int(event.id) for event in events]
    assert ids == sorted(set(ids))


def test_deleting_a_session_finishes_its_streams_with_the_cells_end(session):
    with watch(session) as everything, stream_cell(session, TWO_LINES) as stream:
        stream.until("output")
        session.delete()
        assert stream.rest()[-1].data["status"] == "interrupted"
        assert {"done", "ended"} <= set(names_of(everything.rest()))


def test_a_watcher_resumes_exactly_where_it_left(session):
    with watch(session) as stream:
        session.ok("print('seen')")
        stream.until("done")
    session.ok("print('missed')")
    with watch(session, stream.last_id) as resumed:
        session.ok("print('live')")
        events = resumed.until("done") + resumed.until("done")
    assert events[0].name == "queued"
    assert text_of(events) == "missed\nlive\n"
    with watch(session, events[1].id) as again:
        assert again.until("done") + again.until("done") == events[2:]


@pytest.mark.parametrize("last_id", ["1", str(2**63)])
def test_an_id_that_cannot_be_resumed_from_gives_a_gap_and_then_the_news(session, last_id):
    with watch(session, last_id) as stream:
        session.upload("new", b"")
        assert names_of(stream.until("file")) == ["gap", "file"]
