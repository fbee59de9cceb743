"""A cell forges messages on its channel, or lays traps in its workspace."""

import json
import random
import re
import struct

import pytest

from .containment import LINGER, MIB, has_file, message_of, refusal, value_of
from .harness import ROOT, wait_until
from .running_cells import run_out_of_time

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")


@pytest.fixture
def session(session):
    session.upload("data", b"kept")
    return session


TYPES = re.findall(r"^    MESSAGE_(\w+),", (ROOT / "sandbox/protocol.h").read_text(), re.MULTILINE)
A_KERNELS_OWN = {"DISPLAY", "DROPPED", "CLEAR", "FAILURE", "BEGUN", "BARRIER", "DONE"}


def number(value):
    return struct.pack("<Q", value)


def counted(data):
    return number(len(data)) + data


def clipped(data, cut=0):
    return counted(data) + number(cut) + counted(b"")


def frame(name, *fields):
    body = b"".join(fields)
    return struct.pack("<II", TYPES.index(name), len(body)) + body


def display(mime, body, is_json=0, metadata=b"{}"):
    part = counted(mime) + number(is_json) + clipped(body)
    return frame("DISPLAY", number(0), counted(b""), counted(metadata), part)


def sending(data):
    return f"import os; os.write(62, {data!r});"


def assert_recovers(session):
    assert value_of(session, "open('data').read()") == "kept"


FAILURE = frame("FAILURE", number(0), *[clipped(b"forged")] * 3)

MALFORMED = {
    **{f"{name} from a kernel": frame(name) for name in TYPES if name not in A_KERNELS_OWN},
    "an unknown type": struct.pack("<II", 0xFFFFFFFF, 0),
    "one byte over the largest size": struct.pack("<II", TYPES.index("DISPLAY"), 16 * MIB + 1),
    "a size of 4 GiB": struct.pack("<II", TYPES.index("DISPLAY"), 0xFFFFFFFF),
    "a display with no fields": frame("DISPLAY"),
    "a field longer than its message": frame("DISPLAY", number(0), number(2**64 - 1)),
    "a display of an unknown kind": frame("DISPLAY", number(9), counted(b""), counted(b"{}")),
    "a failure of an unknown cause": frame("FAILURE", number(9), *[clipped(b"")] * 3),
    "two failures": FAILURE * 2,
    "a clear with too much in it": frame("CLEAR", bytes(9)),
}


def test_a_well_formed_forgery_is_accepted(session):
    reply = session.ok(sending(display(b"text/html", b"<p>")))
    assert reply["outputs"][0]["data"] == {"text/html": "<p>"}


@pytest.mark.parametrize("forgery", MALFORMED)
def test_a_malformed_message_costs_the_kernel_and_no_more(session, forgery):
    session.ok("earlier = 1")
    reply = session.run(sending(MALFORMED[forgery]) + LINGER)
    message = message_of(reply, "crashed")

    # What init can tell is wrong costs only the kernel. What the server finds costs the twin too.
    state = "reset" if "broke the protocol" in message else "rolled_back"
    assert reply["kernel_state"] == state and state.replace("_", " ") in message
    assert value_of(session, "'earlier' in dir()") == (state == "rolled_back")
    assert_recovers(session)


@pytest.mark.parametrize(
    "forgery",
    [
        display(b"application/json", b'1},"status":"forged","x":{"y":1', is_json=1),
        display(b"application/json", b'"\xff"', is_json=1),
        display(b"application/json", b"[" * 5000 + b"]" * 5000, is_json=1),
        display(b'"\xff\0', b'"\xff\0\\'),
        display(b"text/html", b"x", metadata=b'{}}],"status":"forged","x":[{"y":{}'),
    ],
    ids=["JSON that breaks out", "JSON that is not UTF-8", "deep JSON", "raw bytes", "metadata"],
)
def test_a_forged_display_cannot_change_the_shape_of_the_reply(session, forgery):
    usual = session.ok("pass")
    text = session.post_cell(sending(forgery)).content.decode()
    assert json.loads(text).keys() == usual.keys()
    assert "forged" not in text


def test_half_a_message_ends_at_the_timeout(session):
    half = sending(struct.pack("<II", TYPES.index("DISPLAY"), MIB))
    reply = run_out_of_time(session, f"print(); {half}", "stdout")
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "rolled_back")
    assert_recovers(session)


def test_a_cell_that_claims_to_be_done_cannot_outlast_the_next_timeout(session):
    session.ok(sending(frame("DONE") * 3) + "\nwhile True: pass")
    reply = session.run("1", timeout_s=0.3)
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "reset")
    assert_recovers(session)


def test_messages_between_cells_are_thrown_away(session):
    late = display(b"text/html", b"late") + FAILURE + frame("BEGUN") + frame("DONE")
    session.ok(f"""
import os, select, threading, time
def forge():
    while not os.path.exists('go'): time.sleep(0.01)
    os.write(62, {late + frame("BARRIER")!r})
    select.select([63], [], [])
    os.read(63, 8)
    open('sent', 'w').close()
threading.Thread(target=forge).start()""")
    session.upload("go", b"")
    wait_until(lambda: has_file(session, "sent"), "init has read them")
    reply = session.ok("1 + 1")
    assert [output["data"] for output in reply["outputs"]] == [{"text/plain": "2"}]


def test_closing_the_channel_is_a_crash(session):
    message_of(session.run("import os; os.close(62)" + LINGER), "crashed")
    assert_recovers(session)


def test_a_flood_of_messages_cannot_outlast_the_timeout(session):
    code = f"import os\nfor _ in range(100000): os.write(62, {frame('DROPPED')!r} * 1000)"
    message_of(session.run(code + LINGER, timeout_s=0.3), "timeout")
    session.run("pass", timeout_s=2)
    assert_recovers(session)


def test_damaged_messages_always_get_a_reply(session):
    chance = random.Random(3)
    for _ in range(40):
        damaged = bytearray(chance.choice([FAILURE, display(b"a/json", b'{"a":[1]}', is_json=1)]))
        for _ in range(2):
            damaged[chance.randrange(8, len(damaged))] = chance.choice([0, 1, 2, 34, 128, 255])
        assert session.run(sending(bytes(damaged)))["status"] in (
            "ok",
            "error",
            "crashed",
            "out_of_memory",
            "out_of_disk",
        )
    assert_recovers(session)


def test_links_that_point_outside_are_never_followed(server, session, bystander):
    theirs = server.state / "sessions" / bystander.session.id / "home"
    assert (theirs / "notes.txt").exists()
    targets = {"absolute": str(theirs), "relative": f"../../{bystander.session.id}/home"}
    session.ok(f"import os\nfor name, target in {targets}.items(): os.symlink(target, name)")
    for name in targets:
        for method in ("GET", "PUT", "DELETE"):
            response = session.client.request(method, session.file_url(f"{name}/notes.txt"))
            assert response.status_code in (400, 409), response.text
        assert not session.client.get(f"{session.path}/files", params={"path": name}).is_success
    assert "notes.txt" not in session.client.get(f"{session.path}/files?recursive=true").text
    assert session.get()["usage"]["files"] == 3
    assert session.download("data") == b"kept"


def test_a_fifo_where_a_file_should_be_blocks_nothing(session):
    session.ok("import os; os.unlink('data'); os.mkfifo('data')")
    for _ in range(10):
        refusal(session.client.get(session.file_url("data")), 409, "conflict")
    session.upload("data", b"kept")
    assert_recovers(session)


def test_a_workspace_that_locks_everyone_out_can_be_read_restarted_and_deleted(session):
    session.ok(
        "import os; os.makedirs('a/' * 100)\nfor path in ('a', 'data', '/tmp', '.'): "
        "os.chmod(path, 0)"
    )
    assert session.download("data") == b"kept"
    assert session.client.post(f"{session.path}/restart").status_code == 200
    session.ok("import os; os.chmod('data', 0o600)")
    assert_recovers(session)
