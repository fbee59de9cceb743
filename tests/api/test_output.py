"""Output: its order, its encoding, its caps, and floods of it."""

import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from .harness import read_proc
from .running_cells import run_out_of_time, wait_for_file

MARKER = re.compile(r"\n\[\.\.\. (\d+) characters cut \.\.\.\]\n")
IMPORTS = "import os, subprocess, sys, threading, time\nfrom IPython.display import *\n"

# Code that sends `text` to a field of the reply.
WRITERS = [
    ("stdout", "print(text, end='')"),
    ("stderr", "print(text, end='', file=sys.stderr)"),
    ("stdout", "with open(1, 'wb', closefd=False) as raw: raw.write(text.encode())"),
    ("stdout", "for at in range(0, len(text), 997): print(text[at : at + 997], end='')"),
    ("result", "Pretty(text)"),
]


@pytest.fixture
def session(session):
    session.ok(IMPORTS)
    return session


def shown(reply):
    """Each output as its stream's name or "display", and its text."""
    return [
        (output.get("name", "display"), output.get("text") or output["data"]["text/plain"])
        for output in reply["outputs"]
    ]


def split_at_marker(excerpt):
    head, cut, tail = MARKER.split(excerpt)
    return head, int(cut), tail


def assert_excerpt(excerpt, whole, cap):
    head, cut, tail = split_at_marker(excerpt)
    assert (head, tail) == (whole[: len(head)], whole[len(whole) - len(tail) :])
    assert len(head) + cut + len(tail) == len(whole)
    assert abs(len(head) - len(tail)) <= 1
    assert cap - 50 <= len(head) + len(tail) <= cap
    assert len(excerpt) <= cap or cap < 100, "only a tiny cap may leave the marker uncounted"


def test_streams_displays_and_children_keep_their_order(session):
    reply = session.ok(
        "print('a'); print('b'); print('c', file=sys.stderr); display(1)\n"
        "os.system('echo d'); display(2); os.write(2, b'e'); print('f')\n3"
    )
    assert shown(reply) == [
        ("stdout", "a\nb\n"),
        ("stderr", "c\n"),
        ("display", "1"),
        ("stdout", "d\n"),
        ("display", "2"),
        ("stderr", "e"),
        ("stdout", "f\n"),
        ("display", "3"),
    ]
    assert (reply["stdout"], reply["stderr"]) == ("a\nb\nd\nf\n", "c\ne")


def test_c_stdio_is_flushed_into_the_cell_that_wrote_it(session):
    assert session.ok("import ctypes\nctypes.CDLL(None).printf(b'from C');")["stdout"] == "from C"
    assert session.ok("1")["stdout"] == ""


@pytest.mark.parametrize("write", ["os.write(1, {})", "sys.stdout.buffer.write({})"])
@pytest.mark.parametrize(
    "pieces",
    [
        [b'a\0b\x1b\x7f\r\n"\\'],
        [b"a\xff\xfeb"],
        [b"\xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80"],
        [b"\xf0", b"\x9f", b"\x99", b"\x82"],
        [b"\xe8\xa1", b"a"],
        [b"unfinished \xe8\xa1"],
    ],
    ids=["controls", "invalid", "forbidden", "split", "broken-off", "unfinished"],
)
def test_bytes_are_decoded_as_python_would_however_they_are_split(session, write, pieces):
    code = "".join(f"{write.format(piece)}; time.sleep(0.01)\n" for piece in pieces)
    assert session.ok(code)["stdout"] == b"".join(pieces).decode(errors="replace")
    assert session.ok("print('next')")["stdout"] == "next\n"


def test_a_character_split_around_the_other_stream_is_whole(session):
    reply = session.ok(
        "os.write(1, b'\\xe8'); print(1, file=sys.stderr); os.write(1, b'\\xa1\\xa8')"
    )
    assert (reply["stdout"], reply["stderr"]) == ("表", "1\n")


def test_nul_and_surrogates_are_carried_or_repaired_in_every_text(session):
    printed = session.ok("text = 'a\\0b\\ud800c'\nprint(text, end='')\nPretty(text)")
    raised = session.run("raise ValueError(text)")
    for text in printed["stdout"], printed["result"], raised["error"]["message"]:
        assert re.fullmatch("a\0b\ufffd+c", text)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('a'); display(1); clear_output(); print('b')", [("stdout", "b\n")]),
        ("print('a'); clear_output()", []),
        ("print('a'); clear_output(wait=True)", [("stdout", "a\n")]),
        ("print('a'); clear_output(wait=True); display(1)", [("display", "1")]),
        ("for n in range(1500): clear_output(wait=True); display(n)", [("display", "1499")]),
        (
            "bar = display(0, display_id=True); print('a')\nfor n in range(1500): bar.update(n)",
            [("display", "1499"), ("stdout", "a\n")],
        ),
        (
            "display(1, display_id='x'); display(2, display_id='y')\n"
            "update_display(3, display_id='x')",
            [("display", "3"), ("display", "2")],
        ),
    ],
    ids=["clear", "clear-last", "wait-last", "wait", "animation", "progress", "two-ids"],
)
def test_clearing_and_updating_leave_what_a_notebook_would_show(session, code, expected):
    reply = session.ok(code)
    assert (shown(reply), reply["truncated"]) == (expected, False)


def test_an_update_of_an_earlier_cells_display_is_shown_in_this_one(session):
    session.ok("handle = display(1, display_id=True)")
    assert shown(session.ok("handle.update(2)")) == [("display", "2")]


@pytest.mark.parametrize(("field", "write"), WRITERS)
@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    unit=st.text('aé表🙂\n"', min_size=1, max_size=7),
    length=st.integers(1, 300) | st.integers(1, 1_500_000),
    cap=st.integers(1, 300) | st.integers(1, 100_000),
)
@example(unit="表a", length=200, cap=200)
@example(unit="表a", length=201, cap=200)
@example(unit="🙂é表", length=1_500_000, cap=1)
@example(unit="🙂é表", length=1_500_000, cap=100_000)
def test_a_cap_keeps_head_and_tail_and_counts_the_rest(session, field, write, unit, length, cap):
    whole = (unit * length)[:length]
    reply = session.ok(f"text = ({unit!r} * {length})[:{length}]\n{write}", max_output_chars=cap)
    assert reply["truncated"] == (length > cap)
    assert [text for _, text in shown(reply)] == [reply[field]]
    if length > cap:
        assert_excerpt(reply[field], whole, cap)
    else:
        assert reply[field] == whole


def test_each_text_has_a_cap_of_its_own_of_10000_by_default(session):
    reply = session.run("print('o' * 20000); print('e' * 9999, file=sys.stderr)\nint('x', 99)")
    assert_excerpt(reply["stdout"], "o" * 20000 + "\n", 10000)
    assert reply["stderr"] == "e" * 9999 + "\n"
    assert reply["error"]["name"] == "ValueError"


def test_a_long_error_is_capped_and_keeps_its_name(session):
    reply = session.run("raise ValueError('<' + 'é' * 2_000_000 + '>')", max_output_chars=500)
    assert (reply["error"]["name"], reply["truncated"]) == ("ValueError", True)
    assert_excerpt(reply["error"]["message"], "<" + "é" * 2_000_000 + ">", 500)
    assert len(reply["error"]["traceback"]) <= 500


def test_a_large_cap_returns_megabytes_whole(session):
    reply = session.ok("print('🙂' * 2_000_000)", max_output_chars=2_000_001)
    assert not reply["truncated"]
    assert (len(reply["stdout"]), set(reply["stdout"])) == (2_000_001, {"🙂", "\n"})


def memory_kib(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", read_proc(server.pid, "status"))[1])


def test_printing_200_mb_barely_grows_the_server_and_keeps_both_ends(new_server):
    server = new_server("--pool", 0).start()
    session = server.session()
    session.ok(IMPORTS)
    before = memory_kib(server, "VmRSS")
    for flood in (
        "for _ in range(2000): print('x' * 99_999)",
        "print('x' * 199_999_999)",
        "os.system('yes | head -c 200000000')",
    ):
        reply = session.ok(f"print('first')\n{flood}\nprint('last')", timeout_s=0)
        head, cut, tail = split_at_marker(reply["stdout"])
        assert head.startswith("first\n")
        assert tail.endswith("\nlast\n")
        assert len(head) + cut + len(tail) == 200_000_011
        assert memory_kib(server, "VmHWM") - before < 16 * 1024


def test_100000_small_writes_arrive_whole_as_one_output(session):
    reply = session.ok("for n in range(100_000): print(n, flush=True)", max_output_chars=10**6)
    assert shown(reply) == [("stdout", "".join(f"{n}\n" for n in range(100_000)))]


def test_writes_that_alternate_between_streams_lose_nothing(session):
    reply = session.ok(
        "for n in range(15_000): print(n); print(-n, file=sys.stderr)", max_output_chars=10**6
    )
    for name, sign in ("stdout", 1), ("stderr", -1):
        assert reply[name] == "".join(f"{sign * n}\n" for n in range(15_000))
        assert "".join(text for kind, text in shown(reply) if kind == name) == reply[name]


def test_of_10000_displays_the_first_1000_and_the_result_are_kept(session):
    reply = session.ok("for n in range(10_000): display({'text/plain': str(n)}, raw=True)\n'end'")
    displays = [text for kind, text in shown(reply) if kind == "display"]
    assert displays == [*map(str, range(1000)), "'end'"]
    assert reply["truncated"]
    assert "9000 rich outputs were left out" in reply["stderr"]


def test_a_cell_that_prints_for_ever_times_out_with_both_ends(session):
    reply = run_out_of_time(session, "print('first')\nwhile True: print('more')", "truncated")
    assert (reply["status"], reply["kernel_state"], reply["truncated"]) == ("timeout", "kept", True)
    head, _, tail = split_at_marker(reply["stdout"])
    assert head.startswith("first\nmore\n")
    assert tail.rstrip().endswith("more\nmore")


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=chatter).start()",
        "if os.fork() == 0: chatter(); os._exit(0)",
        "subprocess.Popen('yes | head -c 20000000; touch flowing; timeout 60 yes', shell=True)",
    ],
    ids=["thread", "fork", "program"],
)
def test_a_background_printer_neither_blocks_nor_holds_up_cells(new_session, start):
    session = new_session(limits={"cpus": 0.5})
    session.ok(
        IMPORTS + "def chatter():\n"
        "    for _ in range(2000): print('y' * 9999)\n"
        "    open('flowing', 'w').close()\n"
        "    end = time.monotonic() + 60\n"
        "    while time.monotonic() < end: print('y' * 9999)\n" + start
    )
    wait_for_file(session, "flowing")
    for number in range(3):
        reply = session.ok(f"print('mine', file=sys.stderr)\n{number}")
        assert (reply["result"], reply["stderr"]) == (str(number), "mine\n")
        assert len(reply["stdout"]) <= 10000
