"""Clients that send what they should not, or do not read, on a server with tight limits."""

import json
import struct

import pytest

from tests.api.harness import Server, finish, wait_until
from tests.api.raw_http import Connection, exchange
from tests.compat.e2b_clients import new_key
from tests.compat.jupyter_clients import WAIT_FOR, Channel, Kernel, request
from tests.compat.jupyter_frames import (
    CLOSE,
    CONTINUATION,
    FLOOD,
    PING,
    PONG,
    TEXT,
    RawSocket,
    frame,
    upgrade,
)

pytest_plugins = ["tests.compat.jupyter_fixtures"]

MAX_JSON_BYTES = 200_000
TOO_FAR_BEHIND = b"this client is too far behind in reading (max_event_bytes)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    own = Server(
        tmp_path_factory.mktemp("jupyter"),
        *("--pool", 0, "--max-json-bytes", MAX_JSON_BYTES, "--max-code-bytes", 100_000),
        *("--max-event-bytes", "4K", "--max-display-bytes", "64K", "--heartbeat-s", 3600),
    )
    try:
        yield own.start()
    finally:
        finish(own)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"Upgrade": "h2c"}, "asks for none"),
        ({"Connection": "keep-alive"}, "asks for none"),
        ({"Sec-WebSocket-Version": "8"}, "must be 13"),
        ({"Sec-WebSocket-Key": "short"}, "Sec-WebSocket-Key"),
        ({"query": "session_id=" + "x" * 257}, "session_id"),
    ],
)
def test_a_bad_handshake_says_why(server, shared_kernel, change, cause):
    reply = exchange(server, upgrade(shared_kernel, **change))
    assert reply.status == 400 and cause in reply.json()["message"]


def test_a_handshake_that_is_given_up_leaves_no_connection(server, kernel):
    for old_version in False, True:
        with Connection(server) as connection:
            asked = upgrade(kernel)
            connection.send(asked.replace(b"HTTP/1.1", b"HTTP/1.0") if old_version else asked)
    assert kernel.connect().run("1").result == "1"
    wait_until(lambda: kernel.model()["connections"] == 1, "the others are forgotten")


def test_frames_may_come_with_the_handshake_and_pings_among_fragments(shared_kernel):
    asked = request("execute_request", code="'early'")
    text = json.dumps(asked).encode()
    early = frame(TEXT, text[:9], first=0) + frame(PING, b"hi") + frame(CONTINUATION, text[9:])
    with RawSocket(shared_kernel, early=early) as raw:
        assert raw.read_frame() == (PONG, b"hi")
        assert Channel(raw).answer(asked["header"]["msg_id"]).result == "'early'"
        raw.socket.sendall(frame(CLOSE, struct.pack("!H", 1000)))
        assert raw.rest() == frame(CLOSE, struct.pack("!H", 1000), masked=False)


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (frame(TEXT, b"{}", masked=False), 1002),
        (frame(TEXT, b"{}", first=0xC0), 1002),
        (frame(3), 1002),
        (frame(CONTINUATION, b"{}"), 1002),
        (frame(TEXT, b"{", first=0) + frame(TEXT, b"}"), 1002),
        (frame(PING, first=0), 0),
        (frame(PING, bytes(126)), 0),
        (frame(TEXT, b'"\xff"'), 1007),
        (b"\x81\xff" + struct.pack("!Q", 2**62) + bytes(5), 1009),
        (b"\x81\xff" + struct.pack("!Q", MAX_JSON_BYTES + 1) + bytes(5), 1009),
        (frame(TEXT, b" " * 60_000, first=0) + 3 * frame(0, b" " * 60_000, first=0), 1009),
    ],
    ids=lambda value: value[:6].hex() if isinstance(value, bytes) else None,
)
def test_a_bad_frame_closes_only_its_own_connection(shared_kernel, channel, sent, code):
    with RawSocket(shared_kernel) as raw:
        raw.socket.sendall(sent)
        opcode, payload = raw.read_frame()
        assert (opcode, int.from_bytes(payload[:2])) == (CLOSE, code)
        assert raw.rest() == b""
    assert channel.run("1").result == "1"


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("not JSON", "line 1, column 1"),
        ("[" * 100_000, "max_json_depth"),
        ("{}", "header.msg_type"),
        ('{"header": []}', "`header` must be an object"),
        ('{"header": {"msg_type": 1}}', "`header.msg_type` must be a string"),
        ('{"header": {"msg_type": "a"}, "content": 1}', "`content` must be an object"),
        ('{"header": {"msg_type": "\\ud800"}}', "lone surrogate"),
        (json.dumps({"header": {"msg_type": "a" * 5000}}), "`header` is over"),
        (b'{"header": {"msg_type": "a"}}', "table of its parts"),
        (struct.pack("!III", 2, 12, 99) + b"{}", "table of its parts"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_message_that_cannot_be_answered_closes_with_the_cause(channel, sent, cause):
    channel.socket.send(sent)
    code, reason = channel.closing()
    assert code == 1007 and cause in reason


def test_the_limits_on_messages_and_code(channel):
    refused = channel.run("#" * 100_001)
    assert "max_code_bytes" in refused.one("error")["evalue"]
    assert channel.run("#" * 100_000).reply["status"] == "ok"

    asked = request("kernel_info_request")
    channel.socket.send(json.dumps(asked).ljust(MAX_JSON_BYTES))
    assert channel.answer(asked["header"]["msg_id"]).reply["status"] == "ok"
    channel.socket.send(json.dumps(asked).ljust(MAX_JSON_BYTES + 1))
    assert channel.closing() == (
        1009,
        f"the message is over the limit of {MAX_JSON_BYTES} bytes (max_json_bytes)",
    )


def test_an_interrupt_that_comes_with_its_cell_stops_it(shared_kernel):
    cell = request("execute_request", code="__import__('time').sleep(3600)")
    both = (frame(TEXT, json.dumps(m).encode()) for m in (cell, request("interrupt_request")))
    with RawSocket(shared_kernel, early=b"".join(both)) as raw:
        assert Channel(raw).answer(cell["header"]["msg_id"]).reply["status"] != "ok"


def test_a_cell_waits_for_its_own_client_and_for_no_other(kernel, channel):
    with RawSocket(kernel) as own, RawSocket(kernel) as bystander:
        asker = Channel(own)
        cell = asker.start(FLOOD)
        asker.until_kind(cell, "stream")
        for _ in range(2):  # Meanwhile, the same cell gets through where it is read.
            assert channel.run(FLOOD).result == "'end'"
        assert kernel.client.get(kernel.session.file_url("flooded")).status_code == 404
        assert asker.answer(cell).text() == "".join(f"{i:9999}\n" for i in range(2000))

        overheard = Channel(bystander).answer(cell)
        assert "output is missing here" in overheard.text("stderr")
        assert overheard.one("execute_result")["data"] == {"text/plain": "'end'"}


def test_a_client_that_was_away_for_too_much_gets_the_end_and_a_notice(kernel):
    first = kernel.connect("session_id=mine")
    cell = first.start(WAIT_FOR("go") + FLOOD.replace("2000", "100"))
    first.until_kind(cell, "execute_input")
    first.socket.close()
    wait_until(lambda: kernel.model()["connections"] == 0, "the server has noticed")
    kernel.session.upload("go", b"")
    kernel.connect().run("")

    missed = kernel.connect("session_id=mine").answer(cell)
    assert missed.text("stderr").count("output is missing here") == 1
    assert len(missed.text()) < 100_000 and missed.result == "'end'"


def test_a_client_that_only_asks_and_never_reads_is_cut_off(kernel):
    asked = json.dumps({"header": {"msg_type": "kernel_info_request", "padding": "x" * 3500}})
    with RawSocket(kernel) as raw:
        for _ in range(2000):
            raw.send(asked)
        while (received := raw.read_frame())[0] == TEXT:
            pass
    assert received == (CLOSE, struct.pack("!H", 1008) + TOO_FAR_BEHIND)
    assert kernel.connect().run("1").result == "1"


def test_a_revoked_key_runs_nothing_more(server):
    revoked = server.client.post("/v1/keys", json={"tenant": "acme"}).json()
    with Kernel(server, new_key(server, "acme")) as kernel:
        channel = kernel.connect(f"token={revoked['key']}", additional_headers={})
        channel.run("last = 'allowed'")
        server.client.delete(f"/v1/keys/{revoked['id']}")
        channel.start("last = 'revoked'")
        assert channel.closing()[0] == 1008
        assert kernel.connect().run("last").result == "'allowed'"
