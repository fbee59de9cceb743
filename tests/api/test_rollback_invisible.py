"""While nothing goes wrong, no cell can tell that a twin stands behind it."""

import pytest

from .containment import value_of
from .rollback import crash, the_twin

# A cell that leaves something open, one that would notice a second holder, and its value.
CASES = {
    "communicate": (
        "child = subprocess.Popen('cat', stdin=subprocess.PIPE, stdout=subprocess.PIPE)",
        "child.communicate(b'hello')[0], child.returncode",
        (b"hello", 0),
    ),
    "end-of-file": ("r, w = os.pipe()", "os.close(w); os.read(r, 1)", b""),
    "broken-pipe": (
        "r, w = os.pipe(); watch = select.poll(); watch.register(w, 0)",
        "os.close(r); [event for _, event in watch.poll()] == [select.POLLERR]",
        True,
    ),
    "port": (
        "listener = socket.create_server(('127.0.0.1', 8000))",
        "listener.close(); socket.create_server(('127.0.0.1', 8000)).getsockname()[1]",
        8000,
    ),
    "flock": (
        "file = open('lock', 'w'); fcntl.flock(file, fcntl.LOCK_EX)",
        "held = is_locked('flock'); file.close(); held, is_locked('flock')",
        (True, False),
    ),
    "flock-taken-later": (
        "file = open('lock', 'w')",
        "fcntl.flock(file, fcntl.LOCK_EX); file.close(); is_locked('flock')",
        False,
    ),
    "lockf": (
        "file = open('lock', 'w'); fcntl.lockf(file, fcntl.LOCK_EX)",
        "held = is_locked('lockf'); file.close(); held, is_locked('lockf')",
        (True, False),
    ),
    "offset": (
        "file = open('data', 'wb+', 0); file.write(b'abcdef'); file.seek(2)",
        "file.read(2), file.tell()",
        (b"cd", 4),
    ),
    "script": (
        "file = open('script', 'w'); file.write('#!/bin/sh\\necho ran'); os.chmod('script', 0o755)",
        "file.close(); subprocess.check_output('./script')",
        b"ran\n",
    ),
    "wait": (
        "pid = os.spawnlp(os.P_NOWAIT, 'true', 'true')",
        """
first = os.wait()
try:
    second = os.wait()
except ChildProcessError:
    second = None
first == (pid, 0), second""",
        (True, None),
    ),
    "sigchld": (
        "seen = []; signal.signal(signal.SIGCHLD, lambda *_: seen.append(1))",
        "before = len(seen); subprocess.run('true')\nwhile not seen: pass\nbefore",
        0,
    ),
    "fork-hooks": (
        "seen = []; os.register_at_fork(before=lambda: seen.append('before'),"
        " after_in_parent=lambda: seen.append('after'))",
        "os.fork() or os._exit(0); seen",
        ["before", "after"],
    ),
    "random": ("random.seed(7)", "random.random() == random.Random(7).random()", True),
    "collector-on": ("pass", "gc.isenabled(), _imp.lock_held()", (True, False)),
    "collector-off": ("gc.disable()", "gc.isenabled()", False),
    "pool-with-fork-handlers": (
        "import scipy.fft; scipy.fft.fft2(np.ones((512, 512)), workers=2)",
        "int(scipy.fft.fft2(np.ones((512, 512)), workers=2).real.sum())",
        512 * 512,
    ),
}

PRELUDE = """
import _imp, fcntl, gc, os, random, select, signal, socket, subprocess, sys
import numpy as np

def is_locked(how):
    code = f"import fcntl; fcntl.{how}(open('lock', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, "-Sc", code], capture_output=True).returncode != 0
"""


@pytest.mark.parametrize("case", CASES)
def test_the_next_cell_notices_nothing(server, session, case):
    first, second, expected = CASES[case]
    session.ok(PRELUDE + first)
    assert the_twin(server, session)
    assert value_of(session, second) == expected


def test_a_thread_that_is_busy_in_blas_is_not_disturbed(session):
    session.ok("""
import threading, numpy as np
ones, stop, sums = np.ones((300, 300)), threading.Event(), set()
def multiply():
    while not sums or not stop.is_set():
        sums.add(int((ones @ ones).sum()))
thread = threading.Thread(target=multiply)
thread.start()""")
    for _ in range(20):
        session.ok("pass")
    assert value_of(session, "stop.set(); thread.join(); sums") == {300**3}


def test_a_session_near_its_limit_can_overwrite_all_that_it_holds(new_session):
    session = new_session(limits={"memory_mb": 256})
    session.ok("import numpy as np; data = np.ones(190 << 20, np.uint8)")
    for _ in range(3):
        session.ok("data += 1")
    assert crash(session, "data += 1") == []
    assert value_of(session, "int(data.min()), int(data.max())") == (4, 4)


def test_the_twins_allowance_is_not_the_sessions_to_keep(new_session):
    session = new_session(limits={"memory_mb": 256})
    session.ok("held = [b'x' * (150 << 20)]")
    statuses = [session.run("held.append(b'x' * (70 << 20))")["status"] for _ in range(4)]
    assert statuses[0] == "ok"
    assert "out_of_memory" in statuses
    assert 150 <= value_of(session, "sum(map(len, held)) >> 20") <= 256


def test_shared_memory_that_only_the_twin_still_holds_is_not_the_sessions(new_session):
    session = new_session(limits={"memory_mb": 128})
    session.ok(
        "import mmap; m = mmap.mmap(-1, 80 << 20)\nfor _ in range(80): m.write(b'x' * 2**20)"
    )
    assert session.ok("m.close(); data = b'x' * (80 << 20)")["kernel_state"] == "kept"
