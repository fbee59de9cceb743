"""The process service on the wire, for what the Python SDK does not send or does not show."""

import base64
import hashlib
import time

import pytest

from tests.api.harness import PATIENCE, wait_until
from tests.compat.e2b_processes import call_stream, envelope, messages_of, open_stream, shell


def call(traffic, method, message):
    return traffic.post(f"/process.Process/{method}", json=message)


def stdout_of(message):
    return base64.b64decode(message.get("event", {}).get("data", {}).get("stdout", ""))


def test_a_stream_is_its_start_its_bytes_its_end_and_an_end_frame(traffic):
    start, *data, end, last = call_stream(traffic, "Start", shell(r"printf '\377\0\r\300'"))
    assert start["event"]["start"]["pid"] > 1
    assert b"".join(map(stdout_of, data)) == b"\xff\0\r\xc0"
    assert end == {"event": {"end": {"exitCode": 0, "exited": True, "status": "exit status 0"}}}
    assert last == {"end": {}}


def test_fifty_megabytes_wait_for_a_slow_reader(shared, traffic):
    shared.commands.run("(head -c 2M /dev/urandom; seq -f %0999.f 50000) > /tmp/noise")
    digest = hashlib.sha256()
    with open_stream(traffic, "Start", shell("exec cat /tmp/noise")) as response:
        messages = messages_of(response)
        pid = next(messages)["event"]["start"]["pid"]
        time.sleep(0.5)  # The reader's slowness.
        assert [info.pid for info in shared.commands.list()] == [pid]
        for message in messages:
            digest.update(stdout_of(message))
    assert message == {"end": {}}
    assert shared.commands.run("sha256sum /tmp/noise").stdout.split()[0] == digest.hexdigest()


def test_a_tag_selects_a_process_and_sigterm_can_be_caught(traffic):
    order = shell("trap 'exit 5' TERM; echo ready; read", tag="worker 語")
    with open_stream(traffic, "Start", order) as response:
        messages = messages_of(response)
        next(filter(stdout_of, messages))
        assert next(messages) == {"event": {"keepalive": {}}}
        [listed] = call(traffic, "List", {}).json()["processes"]
        assert (listed["tag"], listed["config"]) == ("worker 語", order["process"])

        signal = {"process": {"tag": "worker"}, "signal": "SIGNAL_SIGTERM"}
        assert call(traffic, "SendSignal", signal).json()["code"] == "not_found"
        signal["process"]["tag"] = "worker 語"
        assert call(traffic, "SendSignal", signal).json() == {}
        assert list(messages)[-2]["event"]["end"]["exitCode"] == 5


def test_the_server_keeps_the_deadline_and_a_caught_timeout_is_no_success(shared, traffic):
    order = shell("trap 'exit 0' INT; read")
    deadline = {"Connect-Timeout-Ms": f"{1500 * PATIENCE:.0f}"}
    start, *_, last = call_stream(traffic, "Start", order, deadline)
    assert last["end"]["error"]["code"] == "deadline_exceeded"
    *_, end, _ = call_stream(traffic, "Connect", {"process": start["event"]["start"]})
    assert end["event"]["end"]["exitCode"] == -1


def test_a_client_that_stops_reading_holds_a_command_up_only_until_its_deadline(shared, traffic):
    handle = shared.commands.run("read; head -c 30M /dev/zero", background=True, stdin=True)
    handle.disconnect()
    selector = {"process": {"pid": handle.pid}}
    with open_stream(traffic, "Connect", selector, {"Connect-Timeout-Ms": "1000"}):
        handle.send_stdin("\n")
        wait_until(lambda: shared.commands.list() == [], "the command has ended", 20)
    assert shared.commands.connect(handle.pid).wait().exit_code == 0


def test_input_waits_for_room_only_until_its_deadline(shared, traffic):
    handle = shared.commands.run("sleep 600", background=True, stdin=True)
    data = {"input": {"stdin": "AAAA" * 2_000_000}}
    body = envelope({"start": {"process": {"pid": handle.pid}}}) + envelope({"data": data})
    [last] = call_stream(traffic, "StreamInput", body, {"Connect-Timeout-Ms": "100"})
    assert "did not read its input" in last["end"]["error"]["message"]
    handle.kill()


def test_a_request_may_come_in_any_pieces(traffic):
    body = envelope(shell("echo whole") | {"unknown": "x" * 100_000})
    pieces = [body[:1], body[1:4], body[4:9], body[9:]]
    assert stdout_of(call_stream(traffic, "Start", iter(pieces))[1]) == b"whole\n"


REFUSED_STREAMS = [
    ("Start", b"", "no message"),
    ("Start", b'{"process": {}}', "zero byte"),
    ("Start", envelope(shell("true"))[:-1], "middle of a message"),
    ("Start", envelope(shell("true")) * 2, "only one"),
    ("Start", envelope(b"{"), "line 1"),
    ("Start", envelope(b"[" + b" " * 100_000), "line 1"),
    ("Start", b"\0\xff\xff\xff\xff", "max_json_bytes"),
    ("Start", {}, "`process.cmd`"),
    ("Start", {"process": {"cmd": "true", "args": "x"}}, "`process.args`"),
    ("Start", {"process": {"cmd": "true", "args": [1]}}, "strings"),
    ("Start", shell("true", pty={"size": {"cols": 65536}}), "`pty.size.cols`"),
    ("Start", shell("true", tag="x" * 300), "tag"),
    ("Connect", {"process": {}}, "`pid` or a `tag`"),
    ("StreamInput", {"data": {"input": {"stdin": ""}}}, "`start`"),
]


@pytest.mark.parametrize(
    ("method", "body", "cause"), REFUSED_STREAMS, ids=[row[2] for row in REFUSED_STREAMS]
)
def test_a_bad_stream_is_refused_in_its_end_frame(traffic, method, body, cause):
    [last] = call_stream(traffic, method, body)
    assert last["end"]["error"]["code"] == "invalid_argument"
    assert cause in last["end"]["error"]["message"]


def test_other_encodings_are_refused(traffic):
    [last] = call_stream(traffic, "Start", envelope(shell("true"), flags=1))
    assert last["end"]["error"]["code"] == "unimplemented"
    binary = {"Content-Type": "application/connect+proto"}
    with open_stream(traffic, "Start", shell("true"), binary) as response:
        assert response.status_code == 415


def test_a_stream_needs_the_sandboxes_token(shared, traffic):
    [last] = call_stream(traffic, "Start", shell("touch /tmp/ran"), {"X-Access-Token": "wrong"})
    assert last["end"]["error"]["code"] == "unauthenticated"
    assert shared.commands.run("ls /tmp/ran; true").stdout == ""


def test_bad_calls_leave_a_process_as_it_was(shared, traffic):
    handle = shared.commands.run("cat", background=True, stdin=True)
    selector = {"process": {"pid": handle.pid}}
    for method, fields, cause in [
        ("SendInput", {"input": {"stdin": "YWJj" * 20_000 + "!!!!"}}, "base64"),
        ("SendInput", {"input": {"stdin": "YQ"}}, "base64"),
        ("SendInput", {}, "`input.stdin`"),
        ("SendSignal", {"signal": "SIGNAL_UNSPECIFIED"}, "SIGNAL_SIGTERM"),
        ("Update", {"pty": {"size": {"cols": 1, "rows": 1}}}, "terminal"),
    ]:
        response = call(traffic, method, selector | fields)
        assert response.status_code == 400, response.text
        assert cause in response.json()["message"]

    events = [{"start": selector}, {"keepalive": {}}, {"data": {"input": {"stdin": "b2s="}}}]
    assert call_stream(traffic, "StreamInput", b"".join(map(envelope, events))) == [{}, {"end": {}}]
    handle.close_stdin()
    assert handle.wait().stdout == "ok"
