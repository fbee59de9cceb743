"""Timeouts, interrupts and crashes end a cell, and the reply says what was lost."""

import pytest

from .containment import the_process
from .harness import PATIENCE, wait_until
from .raw_http import Connection, cell_request
from .rollback import the_twin
from .running_cells import in_background, run_out_of_time, start_cell, until_file

TIMEOUT_S = 0.5 * PATIENCE

PRELUDE = """
import ctypes, itertools, os, signal, subprocess, time
import psutil

def sleepers():
    '''The arguments of the `sleep` processes that are running.'''
    found = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return sorted(int(words[1]) for words in found if words[:1] == ["sleep"])

class Hangs:
    def __repr__(self):
        while True:
            pass
"""

SWALLOW = """
while True:
    try:
        while True:
            time.sleep(1)
    except KeyboardInterrupt:
        pass
"""
C_LOOP = "sum(itertools.repeat(0))"

# Code that never ends, and what becomes of the kernel when it is stopped.
HANGS = {
    "python-loop": ("while True: pass", "kept"),
    "sleep": ("time.sleep(600)", "kept"),
    "await": ("import asyncio\nawait asyncio.sleep(600)", "kept"),
    "child": ("subprocess.run(['sleep', '600'])", "kept"),
    "shell-escape": ("!sleep 600", "kept"),
    "os-system": ("os.system('sleep 600')\nprint('went on')", "kept"),
    "os-system-loop": ("while True: os.system('sleep 600')", "kept"),
    "repr": ("Hangs()", "kept"),
    "c-loop": (C_LOOP, "rolled_back"),
    "swallowed-interrupt": (SWALLOW, "rolled_back"),
    "ignored-sigint": (
        "signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass",
        "rolled_back",
    ),
    "sigstop": ("os.kill(os.getpid(), signal.SIGSTOP)\nwhile True: pass", None),
}

CHILDREN = """
subprocess.Popen(["sleep", "601"])
subprocess.Popen(["sleep", "602"], start_new_session=True)
os.system("setsid sh -c 'trap \\"\\" INT TERM HUP; sleep 603 &' &")
while not {601, 602, 603} <= set(sleepers()):
    time.sleep(0.01)
print(sleepers())
"""

BACKGROUND_JOBS = """
subprocess.Popen(["sleep", "501"])
subprocess.Popen(["sleep", "502"], start_new_session=True)
while sleepers() != [501, 502]:
    time.sleep(0.01)
"""


@pytest.fixture
def session(session):
    session.ok(PRELUDE + "earlier = 1")
    return session


def interrupt(session):
    assert session.client.post(f"{session.path}/interrupt").status_code == 200


def assert_kernel_state_is_true(session, reply):
    said = {"kept": "variables are kept", "rolled_back": "were rolled back", "reset": "are gone"}
    assert said[reply["kernel_state"]] in reply["error"]["message"]
    kept = reply["kernel_state"] != "reset"
    after = session.ok("'earlier' in dir()")
    assert (after["result"], after["kernel_state"]) == (str(kept), "kept")


@pytest.mark.parametrize("hang", HANGS)
def test_a_timeout_ends_any_cell_and_returns_its_output_so_far(session, hang):
    code, state = HANGS[hang]
    reply = run_out_of_time(session, f"print('so far')\nos.write(2, b'raw')\n{code}", "stderr")
    assert (reply["status"], reply["error"]["name"]) == ("timeout", "TimeoutError")
    assert "timeout_s" in reply["error"]["message"]
    assert reply["duration_ms"] >= TIMEOUT_S * 1000 - 1
    assert (reply["stdout"], reply["stderr"]) == ("so far\n", "raw")
    assert state in (None, reply["kernel_state"])
    assert_kernel_state_is_true(session, reply)


def test_a_timeouts_traceback_shows_where_the_cell_was(session):
    traceback = run_out_of_time(session, "print()\ntime.sleep(600)", "stdout")["error"]["traceback"]
    assert "time.sleep(600)" in traceback
    assert "warmcell" not in traceback


def test_a_cell_that_catches_its_timeout_and_ends_still_timed_out(session):
    code = "try:\n    time.sleep(600)\nexcept KeyboardInterrupt:\n    print('tidied')"
    reply = run_out_of_time(session, code, "stdout")
    assert (reply["status"], reply["stdout"]) == ("timeout", "tidied\n")


def test_a_timeout_too_short_for_the_cell_to_start_costs_no_variables(session):
    for _ in range(20):
        reply = session.run("time.sleep(600)", timeout_s=0.001)
        assert (reply["status"], reply["kernel_state"]) == ("timeout", "kept")
    assert session.ok("earlier")["result"] == "1"


def test_a_timeout_of_zero_means_the_ceiling(session):
    assert session.ok("time.sleep(0.1)\nearlier", timeout_s=0)["result"] == "1"


def test_time_in_the_queue_does_not_count(session):
    first = start_cell(session, f"ready()\ntime.sleep({3 * TIMEOUT_S})")
    assert session.run("1", timeout_s=2 * TIMEOUT_S)["status"] == "ok"
    assert first.result()["status"] == "ok"


def test_a_cell_that_ignored_sigint_does_not_spoil_the_next_timeout(session):
    session.ok("signal.signal(signal.SIGINT, signal.SIG_IGN)")
    reply = session.run("time.sleep(600)", timeout_s=TIMEOUT_S)
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "kept")


@pytest.mark.parametrize("hang", ["sleep", "c-loop"])
@pytest.mark.parametrize("status", ["timeout", "interrupted"])
def test_stopping_kills_all_that_the_cell_started_and_no_earlier_job(session, status, hang):
    code, state = HANGS[hang]
    session.ok(BACKGROUND_JOBS)
    if status == "timeout":
        reply = session.run(CHILDREN + code, timeout_s=5 * TIMEOUT_S)
    else:
        # A child says "ready", so that the kernel is well into its hang by then.
        announce = "if os.fork() == 0: time.sleep(0.3); ready(); os._exit(0)\n"
        running = start_cell(session, CHILDREN + announce + code)
        interrupt(session)
        reply = running.result()
    assert (reply["status"], reply["kernel_state"]) == (status, state)
    assert reply["stdout"] == "[501, 502, 601, 602, 603]\n"
    assert session.ok(PRELUDE + "sleepers()")["result"] == "[501, 502]"


def test_a_cell_that_merely_fails_leaves_its_children_running(session):
    assert session.run(BACKGROUND_JOBS + "1 / 0")["status"] == "error"
    assert session.ok("sleepers()")["result"] == "[501, 502]"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("ctypes.string_at(0)", "signal 11"),
        ("os.abort()", "signal 6"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        ("os._exit(3)", "status 3"),
        ("os._exit(0)", "status 0"),
    ],
)
def test_a_crash_is_reported_with_its_cause_output_and_files(session, code, cause):
    reply = session.run(f"print('so far')\nopen('made', 'w').close()\n{code}")
    assert (reply["status"], reply["kernel_state"]) == ("crashed", "rolled_back")
    assert cause in reply["error"]["message"]
    assert reply["stdout"] == "so far\n"
    assert [artifact["path"] for artifact in reply["artifacts"]] == ["made"]
    assert_kernel_state_is_true(session, reply)


@pytest.mark.parametrize(("code", "status"), [("os._exit(3)", "crashed"), (C_LOOP, "timeout")])
def test_without_recovery_a_lost_kernel_is_reset(new_session, code, status):
    session = new_session(recover_variables=False)
    session.ok("import itertools, os; earlier = 1")
    code = f"print()\n{code}"
    reply = run_out_of_time(session, code, "stdout") if status == "timeout" else session.run(code)
    assert (reply["status"], reply["kernel_state"]) == (status, "reset")
    assert_kernel_state_is_true(session, reply)


def test_a_crash_is_noticed_although_a_forked_child_holds_the_kernels_descriptors(session):
    reply = session.run("if os.fork() == 0: time.sleep(600)\nos._exit(3)")
    assert reply["status"] == "crashed"
    assert "status 3" in reply["error"]["message"]


def test_a_kernel_that_died_between_cells_is_reported_by_the_next(server, session):
    killer = "until [ -e go ]; do sleep 0.01; done; kill -9 $PPID"
    session.ok(f"subprocess.Popen({killer!r}, shell=True)\nNone")
    the_twin(server, session)
    kernel = the_process(server, session, "python")
    session.upload("go", b"")
    wait_until(lambda: kernel not in server.processes(), "the kernel has died")
    reply = session.ok("'earlier' in dir()")
    assert (reply["result"], reply["kernel_state"]) == ("True", "rolled_back")


def test_an_interrupt_stops_the_running_cell_and_not_the_queued_one(session):
    running = start_cell(session, "print('so far')\nready()\ntime.sleep(600)")
    queued = in_background(session.run, "time.sleep(0.1)\nearlier")
    interrupt(session)
    reply = running.result()
    assert (reply["status"], reply["error"]["name"]) == ("interrupted", "KeyboardInterrupt")
    assert (reply["stdout"], reply["kernel_state"]) == ("so far\n", "kept")
    assert (queued.result()["status"], queued.result()["result"]) == ("ok", "1")


def test_an_interrupt_with_nothing_running_changes_nothing(session):
    interrupt(session)
    assert session.ok("time.sleep(0.05)\nearlier")["result"] == "1"


def test_a_client_that_disconnects_interrupts_its_cell(server, session):
    with Connection(server) as connection:
        connection.send(cell_request(session, until_file("never")))
        wait_until(lambda: session.get()["state"] == "busy", "the cell runs")
    assert session.ok("earlier")["result"] == "1"
