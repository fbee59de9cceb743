"""The server's own processes are killed or stopped."""

import os
import signal
from contextlib import suppress

import httpx
import pytest

from .containment import (
    FIRST_PROCESS,
    Bystander,
    in_background,
    message_of,
    start_cell,
    start_upload,
    the_process,
    unfinished_uploads,
    value_of,
)
from .harness import Session, kill_and_wait, wait_until, wait_until_gone
from .rollback import the_twin

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")


def kill(pids):
    [pid] = pids
    kill_and_wait(pid)


@pytest.mark.parametrize("helper", ["warmcell-templ", "warmcell-launch"])
def test_a_killed_helper_is_replaced_and_no_session_notices(server, helper):
    session = server.session()
    running = start_cell(
        session, "import os, time\nwhile not os.path.exists('go'): time.sleep(.01)"
    )
    kill(server.processes(helper))
    assert value_of(server.session(), "1 + 1") == 2
    session.upload("go", b"")
    assert running.result().json()["status"] == "ok"

    assert "status 3" in message_of(session.run("os._exit(3)"), "crashed")
    session.ok("pass")


@pytest.mark.parametrize("helper", ["warmcell-templ", "warmcell-launch"])
def test_creates_that_a_helper_took_to_its_grave_still_succeed(server, helper):
    [pid] = server.processes(helper)
    os.kill(pid, signal.SIGSTOP)
    try:
        creates = [in_background(server.session) for _ in range(3)]
        wait_until(lambda: len(os.listdir(server.state / "sessions")) == 4, "the creates wait")
    finally:
        kill([pid])
    assert [value_of(create.result(), "1 + 1") for create in creates] == [2] * 3


# The twin dies with init.
each_victim = pytest.mark.parametrize(
    ("victim", "state"), [(FIRST_PROCESS, "reset"), ("python", "rolled_back")]
)


@each_victim
def test_a_kill_during_a_cell_is_a_crash_that_keeps_the_files(server, victim, state):
    session = server.session()
    session.upload("data", b"kept")
    session.ok("earlier = 1")
    running = start_cell(session)
    queued = in_background(session.ok, "'earlier' in dir(), open('data').read()")
    kill([the_process(server, session, victim)])
    reply = running.result().json()
    assert state.replace("_", " ") in message_of(reply, "crashed")
    assert reply["kernel_state"] == state
    assert queued.result()["result"] == repr((state != "reset", "kept"))


@each_victim
def test_a_kill_between_cells_is_reported_by_the_next(server, victim, state):
    session = server.session(env={"MINE": "yes"})
    session.ok("earlier = 1")
    the_twin(server, session)
    kernel = the_process(server, session, "python")
    kill([the_process(server, session, victim)])
    wait_until(lambda: kernel not in server.processes(), "the kernel has been reaped")
    reply = session.ok("import os; 'earlier' in dir(), os.environ['MINE']")
    assert (reply["result"], reply["kernel_state"]) == (repr((state != "reset", "yes")), state)
    assert session.ok("1")["kernel_state"] == "kept"


def test_the_server_ends_a_cell_itself_if_init_does_not(server):
    session = server.session()
    session.ok("earlier = 1")
    the_twin(server, session)
    init = the_process(server, session, "warmcell-init")
    os.kill(init, signal.SIGSTOP)
    reply = session.run("1", timeout_s=0.1)
    assert (reply["status"], reply["kernel_state"]) == ("timeout", "reset")
    session.ok("1")


def test_a_pooled_sandbox_that_was_killed_is_not_handed_out(new_server):
    server = new_server("--pool", 2).start()
    wait_until(lambda: server.client.get("/v1/info").json()["pool"]["ready"] == 2, "it is full")
    wait_until(lambda: len(server.processes(FIRST_PROCESS)) == 2, "the trial sandbox has gone")
    for pid in server.processes(FIRST_PROCESS):
        kill([pid])
    wait_until(lambda: server.log().count("the sandbox is lost") == 2, "the server has noticed")
    for _ in range(3):
        assert server.session().ok("1")["kernel_state"] == "kept"


def test_without_its_anchor_the_server_exits_and_leaves_nothing(new_server):
    server = new_server("--pool", 0).start()
    bystander = Bystander(server)
    running = start_cell(bystander.session)
    processes = server.processes()
    kill(server.processes("warmcell-anchor"))
    assert server.process.wait(30) == 1
    assert "anchor" in server.log()
    with suppress(httpx.TransportError):
        assert running.result().json()["status"] != "ok"
    wait_until_gone(processes)
    assert not any(parent.parent.exists() for parent in bystander.cgroup_parents)


def test_a_killed_server_leaves_nothing_running_and_loses_nothing_acknowledged(new_server):
    server = new_server("--pool", 0).start()
    bystander = Bystander(server)
    busy, doomed = bystander.session, server.session()
    assert server.client.patch(busy.path, json={"metadata": {"a": "b"}}).status_code == 200
    doomed.ok("for n in range(3000): open(f'{n}', 'w').close()")
    start_cell(busy, "!setsid sleep 600 >/dev/null 2>&1 &\nwhile True: pass")
    created = []

    def create_some():
        for _ in range(40):
            created.append(server.session())

    with start_upload(server, busy, "notes.txt"):
        creating = in_background(create_some)
        wait_until(lambda: created, "creates are under way")
        doomed.delete()
        assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    creating.exception()
    wait_until(
        lambda: not any(parent.parent.exists() for parent in bystander.cgroup_parents),
        "its cgroups have gone",
    )

    client = server.start().client
    assert client.get(doomed.path).status_code == 410
    busy = Session(client, busy.description)
    assert busy.get()["metadata"] == {"a": "b"}
    reply = busy.ok("open('notes.txt').read()")
    assert (reply["result"], reply["kernel_state"]) == ("'mine'", "reset")

    listed = {found["id"] for found in client.get("/v1/sessions").json()["sessions"]}
    assert listed >= {session.id for session in created}
    wait_until(lambda: set(os.listdir(server.state / "sessions")) == listed, "strays have gone")
    assert unfinished_uploads(server) == []
