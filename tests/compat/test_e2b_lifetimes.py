"""Timeouts, pausing and resuming."""

import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from e2b import SandboxException, SandboxState, ServiceBusyException, TimeoutException
from e2b_code_interpreter import Sandbox

from tests.api.harness import ADMIN_KEY, Server, finish, wait_until
from tests.api.running_cells import in_background, wait_for_file
from tests.compat.e2b_cells import native, start
from tests.compat.e2b_clients import options, value_of


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def is_paused(sandbox):
    return sandbox.get_info().state == SandboxState.PAUSED


def time_out_and_pause(sandbox):
    sandbox.set_timeout(0)
    wait_until(lambda: is_paused(sandbox), "it has paused")


def test_a_timeout_can_be_moved_and_connecting_never_shortens_it(sandbox):
    assert 200 < seconds_left(sandbox) <= 300
    sandbox.connect(timeout=2000)
    assert 1900 < seconds_left(sandbox) <= 2000
    Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert seconds_left(sandbox) > 1800
    sandbox.set_timeout(500)
    assert 400 < seconds_left(sandbox) <= 500


def test_a_timeout_ends_a_sandbox_however_busy(sandbox):
    sandbox.commands.run("sleep 1000", background=True)
    sandbox.set_timeout(1)
    wait_until(lambda: not sandbox.is_running(), "it has timed out")
    assert not sandbox.kill()


def test_a_pause_keeps_variables_and_files_until_a_connect(sandbox):
    value_of(sandbox, "x = 41; open('kept', 'w').write('yes')")
    assert sandbox.pause()
    assert not sandbox.beta_pause()
    assert is_paused(sandbox)
    assert not sandbox.is_running()
    assert sandbox.get_metrics() == []
    with pytest.raises(TimeoutException, match="it is paused"):
        sandbox.run_code("x")
    with pytest.raises(SandboxException, match="paused"):
        sandbox.set_timeout(60)

    resumed = Sandbox.connect(sandbox.sandbox_id, timeout=150, on_resume={"memory_mb": 900})
    assert 50 < seconds_left(resumed) <= 150
    assert resumed.get_info().memory_mb == 900
    assert value_of(sandbox, "x + 1, open('kept').read()") == "(42, 'yes')"


def test_a_pause_interrupts_a_cell_and_does_not_wait_for_it(server, sandbox):
    value_of(sandbox, "x = 1")
    cell = start(server, sandbox, "time.sleep(1000)")
    assert sandbox.pause()
    assert cell.result().error is not None
    assert value_of(sandbox.connect(), "x") == "1"


def test_a_cell_cannot_undo_a_pause_that_is_waiting_for_another(server, sandbox):
    slow_to_stop = """
import signal
signal.signal(signal.SIGINT, lambda *_: open('stopping', 'w').close())
open('listening', 'w').close()
while not os.path.exists('stopping'):
    time.sleep(0.01)
time.sleep(1)
"""
    session = native(server, sandbox)
    cell = start(server, sandbox, slow_to_stop)
    wait_for_file(session, "listening")
    pause = in_background(sandbox.pause)
    wait_for_file(session, "stopping")
    with pytest.raises(TimeoutException, match="paused"):
        sandbox.run_code("1")
    cell.result()
    assert pause.result() and is_paused(sandbox)


def test_a_connect_during_a_pause_leaves_the_sandbox_running(server, sandbox):
    slow_to_save = """
import os, time
class Slow:
    def __reduce__(self):
        open('saving', 'w').close()
        while not os.path.exists('go'):
            time.sleep(0.01)
        return int, (7,)
slow = Slow()
"""
    value_of(sandbox, slow_to_save)
    files = f"/v1/sessions/{sandbox.sandbox_id}/files"
    with ThreadPoolExecutor() as pool:
        pause = pool.submit(sandbox.pause)
        wait_until(lambda: server.client.get(f"{files}/saving").is_success, "it is being saved")
        connect = pool.submit(sandbox.connect)
        assert not sandbox.is_running()
        server.client.put(f"{files}/go").raise_for_status()
        assert pause.result()
        assert value_of(connect.result(), "slow") == "7"
    assert seconds_left(sandbox) > 200


def test_the_variables_can_be_left_behind(new_sandbox):
    sandbox = new_sandbox(lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}})
    context = sandbox.create_code_context()
    sandbox.files.write("kept", "yes")
    for pause, on_resume in [
        (lambda: sandbox.pause(mode="filesystem"), "restore"),
        (lambda: time_out_and_pause(sandbox), "restore"),
        (sandbox.pause, "reboot"),
    ]:
        value_of(sandbox, "x = 1")
        sandbox.run_code("y = 1", context=context)
        pause()
        sandbox.connect(on_resume=on_resume)
        assert value_of(sandbox, "'x' in dir(), open('kept').read()") == "(False, 'yes')"
        assert sandbox.run_code("'y' in dir()", context=context).text == "False"

    value_of(sandbox, "x = 2")
    assert value_of(sandbox.connect(on_resume="reboot"), "x") == "2"
    sandbox.pause()
    assert value_of(sandbox.connect(), "x") == "2"


def test_traffic_resumes_a_sandbox_that_asked_for_it(new_sandbox):
    sandbox = new_sandbox(timeout=1000, lifecycle={"on_timeout": "pause", "auto_resume": True})
    value_of(sandbox, "x = 5")
    time_out_and_pause(sandbox)
    assert value_of(sandbox, "x") == "5"
    assert not is_paused(sandbox)
    assert 900 < seconds_left(sandbox) <= 1000


def test_a_paused_sandbox_is_deleted_after_its_own_retention(new_sandbox):
    sandbox = new_sandbox(lifecycle={"paused_retention": 7200})
    assert sandbox.get_info().paused_expires_at is None
    sandbox.pause()
    left = sandbox.get_info().paused_expires_at - datetime.now(UTC)
    assert timedelta(seconds=7100) < left <= timedelta(seconds=7200)

    sandbox.set_paused_retention(None)
    assert sandbox.get_info().lifecycle["paused_retention"] == 7 * 86400
    sandbox.set_paused_retention(1)

    def is_listed():
        return sandbox.sandbox_id in [info.sandbox_id for info in Sandbox.list().next_items()]

    wait_until(lambda: not is_listed(), "it has been deleted")


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server that pauses a session as soon as it is idle, and has little room."""
    folder = tmp_path_factory.mktemp("strict")
    (folder / "config").write_text("[template small]\npool = 0\n")
    room = ["--max-sessions", 3, "--max-paused", 2]
    own = Server(folder, "--config", folder / "config", "--pool", 0, "--idle-timeout-s", 0.2, *room)
    try:
        yield own.start()
    finally:
        finish(own)


def test_an_idle_sandbox_keeps_its_processes_until_its_timeout(strict):
    with Sandbox.create(**options(strict, ADMIN_KEY)) as sandbox:
        pid = value_of(sandbox, "import subprocess; subprocess.Popen(['sleep', '1000']).pid")
        later = strict.session()
        wait_until(lambda: later.get()["state"] == "paused", "a session that idled later pauses")
        later.delete()
        assert value_of(sandbox, f"open('/proc/{pid}/comm').read().strip()") == "sleep"


def test_a_template_of_the_operators_goes_by_its_name(strict):
    with Sandbox.create("small", **options(strict, ADMIN_KEY)) as sandbox:
        assert sandbox.get_info().template_id == "small"
        assert native(strict, sandbox).get()["template"] == "small"


def test_sandboxes_and_snapshots_outlast_the_server(strict):
    here = options(strict, ADMIN_KEY) | {"retries": 0}
    lifecycle = {"on_timeout": "pause", "paused_retention": 7200}
    running = Sandbox.create(timeout=1000, lifecycle=lifecycle, idempotency_key="once", **here)
    paused = Sandbox.create(**here)
    value_of(running, "x = 1")
    value_of(paused, "x = 2")
    paused.pause()
    others = running.fork(count=2)

    # The server is now full, which a snapshot does not mind.
    with pytest.raises(ServiceBusyException, match="max_sessions"):
        paused.connect()
    snapshot = running.create_snapshot("kept")
    with pytest.raises(ServiceBusyException, match="max_paused"):
        running.create_snapshot("kept")
    others[0].kill()
    before = [running.get_info(), paused.get_info()]
    others[1].set_timeout(3)

    assert strict.stop(signal.SIGTERM) == 0
    strict.command += ["--listen", f"127.0.0.1:{strict.port}"]
    strict.start()

    wait_until(lambda: not others[1].is_running(), "a timeout from before the restart is over")
    assert running.get_info() == before[0]
    assert paused.get_info().state == SandboxState.PAUSED
    assert value_of(running, "x") == "1"
    assert value_of(paused.connect(), "x") == "2"
    again = Sandbox.create(timeout=1000, lifecycle=lifecycle, idempotency_key="once", **here)
    assert again.sandbox_id == running.sandbox_id
    with running, paused, Sandbox.create(snapshot.snapshot_id, **here) as copy:
        assert value_of(copy, "x") == "1"
