"""Several kernels in one session."""

import pytest

from .containment import message_of, value_of
from .executions import fetch, json_of, outcome, printed, submit_cell
from .harness import Session, error_of
from .test_faults_sandbox import LINGER, frame, sending

SEGFAULT = "import ctypes; ctypes.string_at(0)"
UNTIL_GO = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)"


def add_kernel(session, **fields):
    return json_of(session.client.post(f"{session.path}/kernels", json=fields), 201)["id"]


def kernels_of(session):
    return [
        each["id"] for each in json_of(session.client.get(f"{session.path}/kernels"))["kernels"]
    ]


def value_in(session, kernel, code):
    return value_of(session, code, kernel=kernel)


@pytest.fixture
def other(session):
    """A second kernel. Each has an `x` of its own."""
    kernel = add_kernel(session)
    session.ok("x = 'main'")
    session.ok("x = 'other'", kernel=kernel)
    return kernel


def test_kernels_share_files_and_nothing_else_and_run_side_by_side(session, other):
    waiting = submit_cell(session, UNTIL_GO)
    printed(session, waiting)
    reply = session.ok("open('go', 'w').close(); x", kernel=other)
    assert (reply["result"], reply["kernel"], reply["execution_count"]) == ("'other'", other, 2)
    assert outcome(session, waiting)["status"] == "ok"
    assert fetch(session, waiting)["kernel"] == "main"
    assert value_of(session, "x") == "main"
    assert kernels_of(session) == ["main", other]
    listed = session.client.get(f"{session.path}/variables/x", params={"kernel": other})
    assert "other" in listed.text and "main" not in listed.text


def test_a_crash_rolls_back_only_its_own_kernel(session, other):
    waiting = submit_cell(session, UNTIL_GO + "\nx = 'went on'")
    printed(session, waiting)
    assert session.run(f"x = 0\n{SEGFAULT}", kernel=other)["kernel_state"] == "rolled_back"
    assert value_in(session, other, "open('go', 'w').close(); x") == "other"
    assert outcome(session, waiting)["kernel_state"] == "kept"
    assert value_of(session, "x") == "went on"


def test_a_kernel_starts_in_its_folder(session):
    kernel = add_kernel(session, cwd="/home/user/a b/ç")
    assert value_in(session, kernel, "import os; os.getcwd()") == "/home/user/a b/ç"
    misplaced = session.ok("1", kernel=add_kernel(session, cwd="/usr/none"))
    assert "cannot work in /usr/none" in misplaced["stderr"]


def test_restarting_one_kernel_spares_the_rest(session, other):
    session.ok("import subprocess; job = subprocess.Popen(['sleep', '600'])")
    waiting = submit_cell(session, UNTIL_GO, kernel=other)
    printed(session, waiting)
    json_of(session.client.post(f"{session.path}/kernels/{other}/restart"))
    message_of(outcome(session, waiting), "interrupted")
    reply = session.ok("'x' in dir()", kernel=other)
    assert (reply["result"], reply["kernel_state"], reply["execution_count"]) == (
        "False",
        "reset",
        1,
    )
    assert value_of(session, "x, job.poll()") == ("main", None)


def test_restarting_the_session_resets_every_kernel(session, other):
    running = [submit_cell(session, UNTIL_GO, kernel=kernel) for kernel in ("main", other)]
    for each in running:
        printed(session, each)
    json_of(session.client.post(f"{session.path}/restart"))
    for each, kernel in zip(running, ("main", other), strict=True):
        message_of(outcome(session, each), "interrupted")
        assert value_in(session, kernel, "'x' in dir()") is False


def test_a_removed_kernel_leaves_nothing_to_the_next(session, other):
    json_of(session.client.post(f"{session.path}/pause"))
    assert session.client.delete(f"{session.path}/kernels/{other}").status_code == 204
    assert error_of(session.post_cell("x", kernel=other), 404)["code"] == "kernel_not_found"
    for _ in range(3):
        later = add_kernel(session)
        reply = session.ok("found = 'x' in dir(); x = 1; found", kernel=later)
        assert (reply["result"], reply["kernel_state"]) == ("False", "kept")
        assert session.client.delete(f"{session.path}/kernels/{later}").status_code == 204
    assert kernels_of(session) == ["main"]
    error_of(session.client.delete(f"{session.path}/kernels/main"), 409)
    assert value_of(session, "x") == "main"


def test_a_pause_waits_for_every_kernel_and_keeps_them_all(session, other):
    slow = submit_cell(session, "import time; print(1); time.sleep(0.3); x += '!'", kernel=other)
    printed(session, slow)
    for _ in range(2):  # The second save of one must not take the other's with it.
        assert json_of(session.client.post(f"{session.path}/pause"))["state"] == "paused"
        assert value_of(session, "x") == "main"
    reply = session.ok("x", kernel=other)
    assert (reply["result"], reply["kernel_state"]) == ("'other!'", "restored")


def test_a_fork_has_every_kernel(session, other):
    forked = json_of(session.client.post(f"{session.path}/fork"), 201)["sessions"][0]
    child = Session(session.client, forked)
    both = [submit_cell(child, "x += '2'; x", kernel=kernel) for kernel in (other, "main")]
    assert [outcome(child, each)["result"] for each in both] == ["'other2'", "'main2'"]
    assert value_in(session, other, "x") == "other"
    child.delete()


def test_losing_the_sandbox_ends_the_cells_of_every_kernel(session, other):
    waiting = submit_cell(session, UNTIL_GO)
    printed(session, waiting)
    forgery = sending(frame("DISPLAY")) + LINGER
    assert "broke the protocol" in message_of(session.run(forgery, kernel=other), "crashed")
    assert outcome(session, waiting)["kernel_state"] == "reset"
    assert [value_in(session, kernel, "'x' in dir()") for kernel in ("main", other)] == [False] * 2


def test_kernels_outlast_the_server(new_server):
    server = new_server("--pool", 0).start()
    session = server.session()
    kernel = add_kernel(session, cwd="deep")
    session.ok("x = 1")
    session.ok("x = 2", kernel=kernel)
    server.stop()
    session.client = server.start().client
    assert value_in(session, kernel, "import os; x, os.getcwd()") == (2, "/home/user/deep")
    assert value_of(session, "x") == 1


def test_an_unknown_language_is_refused(session):
    refused = session.client.post(f"{session.path}/kernels", json={"language": "r"})
    assert "`language`" in error_of(refused, 400)["message"]
    assert add_kernel(session, language="python")
