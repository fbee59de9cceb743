"""A line that is rewritten after a carriage return counts once."""

import random
import re

import pytest

from .executions import command, fetch, stream_cell, text_of


@pytest.fixture(scope="module")
def session(new_module_session):
    return new_module_session()


def on_a_terminal(text):
    """What is left if text after a return replaces its line. A return before a newline stays."""
    return re.sub(r"[^\n]*\r(?=[^\r\n])", "", text)


def writing(pieces):
    """Code that waits until each piece has been taken from its pipe. Numbers are pauses."""
    return f"""
import fcntl, os, termios, time
for piece in {pieces!r}:
    if isinstance(piece, float):
        time.sleep(piece)
        continue
    os.write(1, piece)
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))): time.sleep(0.0005)
"""


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("10%\r50%\r100%\n", "100%\n"),
        ("before\n\r1\r2\nafter\n", "before\n2\nafter\n"),
        ("a,b\r\n1,2\r\n", "a,b\r\n1,2\r\n"),
        ("a\r\r\nb", "a\r\r\nb"),
        ("1\r2\r", "2\r"),
        ("雪雪\r\ré", "é"),
    ],
)
def test_only_the_last_version_of_a_line_is_kept_however_it_is_split(session, written, shown):
    assert on_a_terminal(written) == shown
    assert session.ok(f"print({written!r}, end='')")["stdout"] == shown
    assert command(session, ["cat"], stdin=written)["stdout"] == shown
    assert session.ok(writing([bytes([byte]) for byte in written.encode()]))["stdout"] == shown


def test_a_pause_after_a_return_changes_nothing(session):
    pieces = [b"kept\r", 0.05, b"\ngone\r", 0.05, b"gone", 0.05, b" too\rlast"]
    assert session.ok(writing(pieces))["stdout"] == "kept\r\nlast"


def test_a_bar_leaves_the_other_stream_alone(session):
    code = "import sys\nfor n in range(3):\n print(f'\\r{n}', end='', file=sys.stderr); print(n)"
    reply = session.ok(code)
    assert (reply["stdout"], reply["stderr"]) == ("0\n1\n2\n", "2")
    assert [each["text"] for each in reply["outputs"] if each["name"] == "stderr"] == ["2"]


def test_tqdm_does_not_use_up_the_cap(session):
    code = "from tqdm import tqdm\nfor _ in tqdm(range(500), mininterval=0, miniters=1): pass"
    reply = session.ok(code, max_output_chars=300)
    assert not reply["truncated"]
    assert re.fullmatch(r"100%\|[^\r]*\| 500/500 [^\r]*\n", reply["stderr"])


def test_a_bar_of_many_megabytes_counts_once(session):
    code = "print('first')\nfor n in range(20000): print(f'\\r{n:500}', end='')\nprint('\\nlast')"
    reply = session.ok(code)
    assert (reply["stdout"], reply["truncated"]) == (f"first\n{19999:500}\nlast\n", False)
    assert fetch(session, reply["id"], max_output_chars=100000)["stdout"] == reply["stdout"]


def test_a_slow_bar_that_outlasts_what_the_server_keeps_counts_once(new_server):
    session = new_server("--pool", 0, "--kept-output-bytes", "1K").start().session()
    frames = [part for n in range(30) for part in (f"\r{n:150}".encode(), 0.025)]
    reply = session.ok(writing([b"first\n", *frames, b"\nlast\n"]), max_output_chars=200)
    assert (reply["stdout"], reply["truncated"]) == (f"first\n{29:150}\nlast\n", False)


@pytest.mark.parametrize("seed", range(12))
def test_random_writes_come_out_as_on_a_terminal(session, seed):
    chance = random.Random(seed)
    text = "".join(chance.choices(["\r", "\r", "\n", "\r\n", "a", "bc", "é", "雪"], k=300))
    data = text.encode()
    cuts = sorted(chance.sample(range(1, len(data)), 60))
    pieces = []
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        pieces += [data[start:end], *([0.025] if chance.random() < 0.1 else [])]
    with stream_cell(session, writing(pieces)) as stream:
        events = stream.rest()
    assert events[-1].data["stdout"] == on_a_terminal(text)
    assert on_a_terminal(text_of(events)) == on_a_terminal(text)


def test_a_bar_inside_another_leaves_no_staircase(session):
    code = """
import time
from tqdm import trange
for _ in trange(4, desc='outer', mininterval=0):
    for _ in trange(2, desc='inner', mininterval=0, leave=False):
        time.sleep(0.02)"""
    text = session.ok(code)["stderr"]
    assert text.startswith("outer: 100%") and text.count("\n") == 1, repr(text)
