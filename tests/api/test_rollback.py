"""A cell that kills its kernel costs only that cell."""

import pytest

from .containment import covers, the_process, value_of
from .harness import PATIENCE, kill_and_wait, read_proc, wait_until
from .rollback import SEGFAULT, crash, the_twin, twins_of

STATE = """
import itertools, os, numpy as np, pandas as pd
number, doomed, items = 1, "here", [1, {"a": 2}]
alias = items
array = np.arange(4)
frame = pd.DataFrame({"a": [1, 2]})
counter = (n for n in itertools.count())
next(counter)
def double(x): return 2 * x
"""
DAMAGE = """
number, fresh = 2, True
del doomed
items[1]["a"] = 3
array[:] = 0
frame.loc[0, "a"] = 9
next(counter)
def double(x): return 0
os.environ["MARK"] = "1"
os.chdir("/tmp")
open("/home/user/written", "w").close()
"""
LOOK = """
(number, "doomed" in dir(), "fresh" in dir(), items, alias is items, array.tolist(),
 frame["a"].tolist(), next(counter), double(2), os.getenv("MARK"), os.getcwd())
"""
BEFORE = (1, True, False, [1, {"a": 2}], True, [0, 1, 2, 3], [1, 2], 1, 4, None, "/home/user")
AFTER = (2, False, True, [1, {"a": 3}], True, [0, 0, 0, 0], [9, 2], 2, 0, "1", "/tmp")

ENDINGS = {
    "segfault": (SEGFAULT, "crashed", "rolled_back"),
    "exit": ("os._exit(3)", "crashed", "rolled_back"),
    "group-killed": ("os.killpg(0, 9)", "crashed", "rolled_back"),
    "memory": ("hog = [b'x' * 2**20 for _ in range(1024)]", "out_of_memory", "rolled_back"),
    "hang-in-c": ("sum(itertools.repeat(0))", "timeout", "rolled_back"),
    "exception": ("1 / 0", "error", "kept"),
    "hang-in-python": ("while True: pass", "timeout", "kept"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_only_a_cell_that_takes_the_kernel_with_it_is_undone(new_session, ending):
    code, status, state = ENDINGS[ending]
    session = new_session(limits={"memory_mb": 256})
    session.ok(STATE)
    reply = session.run(DAMAGE + code, timeout_s=(1 if status == "timeout" else 60) * PATIENCE)
    assert (reply["status"], reply["kernel_state"], reply["lost_variables"]) == (status, state, [])
    assert value_of(session, LOOK) == (AFTER if state == "kept" else BEFORE)
    assert session.download("written") == b""
    assert session.ok("pass")["kernel_state"] == "kept"


def test_the_very_first_cell_can_crash(new_session):
    session = new_session(env={"GREETING": "hello"})
    assert crash(session, "x = 1") == []
    assert value_of(session, "import os; 'x' in dir(), os.environ['GREETING']") == (False, "hello")


def test_many_crashes_in_a_row_leave_nothing_behind(server, session):
    holdings = (
        "len(os.listdir('/proc/self/fd')), len(os.listdir('/proc/self/task')), gc.isenabled()"
    )
    usual = value_of(session, f"import gc, os; seen = []; {holdings}")
    for turn in range(15):
        session.ok(f"seen.append({turn})")
        for _ in range(2):
            assert crash(session, "seen.clear()") == []
    assert value_of(session, "seen") == list(range(15))
    assert value_of(session, holdings) == usual
    count = "sum(map(str.isdigit, os.listdir('/proc')))"
    wait_until(lambda: value_of(session, count) == 3, "init, kernel and twin remain")


def test_a_gibibyte_comes_back(session):
    session.ok("import numpy as np; data = np.ones(2**27)", timeout_s=90 * PATIENCE)
    assert crash(session, "data[::4096] = 0") == []
    assert value_of(session, "int(data.sum())") == 2**27


def test_seeded_random_numbers_repeat(session):
    draw = "random.random(), random.gauss(), float(np.random.rand()), float(generator.random())"
    seed = "random.seed(1); np.random.seed(2); generator = np.random.default_rng(3)\n" + draw
    session.ok("import random, numpy as np\n" + seed)
    expected = value_of(session, draw)
    session.ok(seed)
    crash(session, draw)
    assert value_of(session, draw) == expected


def test_earlier_cells_processes_live_on_and_the_failed_cells_do_not(session):
    session.ok("import os, psutil, subprocess; os.system('sleep 601 &')")
    crash(session, "subprocess.Popen(['sleep', '602'])")
    sleepers = (
        "[p.info['cmdline'] for p in psutil.process_iter(['cmdline']) if p.name() == 'sleep']"
    )
    wait_until(lambda: value_of(session, sleepers) == [["sleep", "601"]], "one sleeper is left")


def test_recovery_can_be_turned_off(server, new_session):
    with_twin, without = new_session(), new_session(recover_variables=False)
    for session in with_twin, without:
        session.ok("x = 1")
        session.ok("x = 2")
    assert the_twin(server, with_twin)
    assert twins_of(server, without) == []
    reply = without.run(SEGFAULT)
    assert (reply["status"], reply["kernel_state"]) == ("crashed", "reset")
    assert value_of(without, "'x' in dir()") is False


def test_a_kernel_that_dies_between_cells_loses_no_cell(server, session):
    session.ok("x = 1")
    session.ok("x = 2")
    assert the_twin(server, session)
    kernel = the_process(server, session, "python")
    kill_and_wait(kernel)
    wait_until(lambda: not read_proc(kernel, "stat"), "its end has been noticed")
    reply = session.ok("x")
    assert (reply["result"], reply["kernel_state"]) == ("2", "rolled_back")


def test_a_killed_twin_fails_no_cell_and_is_replaced(server, session):
    session.ok("x = 1")
    kill_and_wait(the_twin(server, session))
    assert session.ok("x = 2")["kernel_state"] == "kept"
    assert crash(session, "x = 3") == []
    assert value_of(session, "x") == 2


def test_a_cell_that_kills_its_twin_and_crashes_is_told_the_truth(session):
    session.ok("x = 1")
    reply = session.run(f"""
import psutil
for process in psutil.process_iter():
    if process.name() == "warmcell-twin":
        process.kill()
{SEGFAULT}""")
    assert (reply["status"], reply["kernel_state"]) == ("crashed", "reset")
    assert value_of(session, "'x' in dir()") is False


@covers("max_rollback_mb")
def test_a_session_too_large_for_a_twin_is_told_so(new_server):
    server = new_server("--pool", 0, "--max-rollback-mb", 128).start()
    session = server.session()
    assert session.ok("x = 1")["stderr"] == ""
    assert crash(session) == []

    notices = session.ok("large = b'x' * (200 << 20)")["stderr"] + session.ok("x = 2")["stderr"]
    assert "roll" in notices
    wait_until(lambda: not twins_of(server, session), "it has no twin")
    reply = session.run(SEGFAULT)
    assert (reply["status"], reply["kernel_state"]) == ("crashed", "reset")

    session.ok("x = 3")
    assert crash(session) == []
    assert value_of(session, "x") == 3


def test_a_kernel_that_dies_before_its_next_twin_is_made_loses_one_cell_and_says_so(session):
    session.ok("import os; x = 1")
    session.ok("x = 2; os.stat = lambda _: os.abort()")  # It is called before each twin is made.
    reply = session.run("x")
    assert reply["kernel_state"] == "rolled_back"
    assert "previous cell" in reply["stderr"]
    reply = session.ok("x")
    assert (reply["result"], reply["kernel_state"], reply["stderr"]) == ("1", "kept", "")


def test_a_handler_that_raises_while_the_twin_is_made_leaves_nothing_locked(session):
    session.ok(
        "import _imp, gc, os; real = os.stat\n"
        "def once(_): os.stat = real; raise TimeoutError\n"
        "os.stat = once"
    )
    assert session.ok("gc.isenabled(), _imp.lock_held()")["result"] == "(True, False)"
    crash(session)
