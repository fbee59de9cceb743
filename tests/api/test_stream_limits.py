"""What streams and readers of the history can make the server hold."""

import re
from contextlib import ExitStack

import httpx
import pytest

from .containment import MIB, covers, refusal, serving
from .executions import (
    fetch,
    history,
    json_of,
    outcome,
    stream_cell,
    submit_cell,
    watch,
)
from .harness import Session, read_proc, wait_until
from .running_cells import until_file


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    flags = ["--heartbeat-s", 0.1, "--max-event-bytes", "64K", "--max-cell-display-bytes", "1M"]
    with serving(tmp_path_factory, *flags, "--max-buffered-bytes", "24M", "--disk-mb", 4) as own:
        yield own


@pytest.fixture
def own(tight):
    made = tight.session()
    yield made
    made.delete()


def peak_bytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", read_proc(server.pid, "status"))[1]) * 1024


def updates(times):
    """A cell that sends 250 kB each time, and keeps only the last."""
    return (
        "shown = display('', display_id=True)\n"
        f"for n in range({times}): shown.update({{'text/html': 'x' * 250000}}, raw=True)\n"
        "print('survived')"
    )


@covers("heartbeat_s")
def test_a_quiet_stream_has_heartbeats_as_often_as_the_operator_says(own, session):
    with watch(session) as usual, watch(own) as everything:
        with stream_cell(own, until_file("never")) as stream:
            for _ in range(3):
                everything.until("heartbeat")
                stream.until("heartbeat")
            assert stream.response.headers["X-Accel-Buffering"] == "no"
        session.upload("new", b"")
        assert next(usual.events).name == "file"


@covers("max_event_bytes")
def test_a_watcher_can_catch_up_on_only_so_much(own):
    for size, first in [(29_000, "queued"), (33_000, "gap")]:
        with watch(own) as stream:
            own.upload("mark", b"")
            stream.until("file")
        own.ok(f"print('x' * {size})")  # Counts twice: as output, and within `done`.
        with watch(own, stream.last_id) as resumed:
            own.upload("mark", b"")
            assert resumed.until("file")[0].name == first


def test_streams_that_nobody_reads_cost_little_and_do_not_hold_up_the_cell(tight, own):
    own.ok(updates(20))
    before = peak_bytes(tight)
    with watch(own) as everything, stream_cell(own, updates(300)) as stream:
        reply = outcome(own, history(own)[1]["id"])
        assert (reply["status"], reply["stdout"]) == ("ok", "survived\n")
        events = stream.rest()
        assert "gap" in [event.name for event in events]
        assert (events[-1].name, events[-1].data["outputs"]) == ("done", reply["outputs"])
        with pytest.raises(httpx.TransportError):
            everything.until("done")
    if not re.search("libasan|libtsan", read_proc(tight.pid, "maps")):  # They keep freed memory.
        assert peak_bytes(tight) - before < 20 * MIB


def test_unread_copies_of_an_execution_are_refused_until_their_readers_go(own):
    large = submit_cell(own, f"{until_file('never')}#{'x' * 7_000_000}")
    path = f"{own.path}/executions/{large}"
    with ExitStack() as unread:
        responses = [unread.enter_context(own.client.stream("GET", path)) for _ in range(6)]
        assert responses[0].status_code == 200
        responses[-1].read()
        assert "max_buffered_bytes" in refusal(responses[-1], 503, "server_full")
        for route in ("executions", f"executions/{large}?wait_s=0.01"):
            refusal(own.client.get(f"{own.path}/{route}"), 503, "server_full")
    wait_until(lambda: own.client.get(path).is_success, "the copies have been freed")
    assert fetch(own, large)["status"] == "running"


def test_events_that_have_been_read_are_not_held_against_the_next_cell(new_server):
    server = new_server("--pool", 0, "--max-buffered-bytes", "2M").start()
    session = server.session()
    for _ in range(20):
        with stream_cell(session, "display({'text/html': 'x' * 200000}, raw=True)") as stream:
            assert len(stream.next("done")["outputs"][0]["data"]["text/html"]) == 200000


def test_the_kept_history_of_one_shot_cells_counts_against_their_tenant(tight):
    def post(client, key):
        body = {"code": "#" * 2_500_000}
        return client.post("/v1/execute", json=body, headers={"Idempotency-Key": key})

    made = json_of(tight.client.post("/v1/keys", json={"tenant": "hoarder"}), 201)
    client = tight.client_for(made["key"])
    first, _ = json_of(post(client, "1")), json_of(post(client, "2"))
    assert "disk_mb" in refusal(post(client, "3"), 429, "quota_exceeded")
    json_of(post(tight.client, "3"))
    Session(client, {"id": first["session_id"]}).delete()
    json_of(post(client, "3"))
