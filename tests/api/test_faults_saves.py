"""Saves that cannot be written or read back, and saves as a way round the disk quota."""

import os
from uuid import uuid4

import pytest

from .containment import LINGER, MIB, covers, message_of, refusal, start_on_own_disk
from .executions import fetch, printed, submit_command
from .harness import PATIENCE, wait_until
from .lifecycle import (
    OUTGOING,
    SAVES,
    assert_tidy,
    change,
    fork,
    ids_listed,
    look,
    pause,
    paused_with,
    post,
    saves_of,
    session_with,
    state_of,
    wait_for_pause,
)
from .rollback import twins_of
from .running_cells import in_background

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")

# Unlike a loop in Python, this ignores every signal but SIGKILL.
HANG = "sum(__import__('itertools').repeat(0))"
SLEEP = "__import__('time').sleep(600)"
SEGFAULT = "__import__('ctypes').string_at(0)"
MEMORY_FLOOD = "[b'x' * 2**20 for _ in range(512)]"
FREE_MB = "__import__('shutil').disk_usage('.').free >> 20"
SMALL_DISK = {"limits": {"disk_mb": 4}}


def when_saved(statement):
    """Code for `x` and for `trap`, whose saving runs the statement."""
    return f"""
import os, sys
class Trap:
    def __reduce__(self):
        {statement}
        return int, ()
x, trap = 1, Trap()
"""


def when_restored(expression):
    return when_saved(f"return eval, ({expression!r},)")


def assert_only_the_trap_is_lost(session):
    reply = session.ok("globals().get('x'), 'trap' in dir()")
    assert (reply["result"], reply["kernel_state"]) == ("(1, False)", "restored")
    assert reply["lost_variables"] == ["trap"]


def assert_still_live(session):
    assert state_of(session) != "paused"
    reply = session.ok("x, type(trap).__name__")
    assert (reply["result"], reply["lost_variables"]) == ("(1, 'Trap')", [])
    assert reply["kernel_state"] in ("kept", "rolled_back")


# The disk quota


def test_variables_may_be_larger_than_the_disk_limit_which_still_holds_for_files(server):
    session = session_with(server, "import os; data = os.urandom(24 << 20)", **SMALL_DISK)
    session.upload("file", bytes(3 * MIB))
    [child] = fork(session)
    assert pause(session)["state"] == "paused"
    assert session.get()["usage"]["disk_mb"] < 4
    session.upload("small", b"fits")
    for each in (session, child):
        assert look(each, "len(data)") == (24 * MIB, "restored")
        reply = each.run(f"open('more', 'wb').write(bytes(3 << 20)){LINGER}")
        assert "4 MiB" in message_of(reply, "out_of_disk")
    assert pause(session)["state"] == "paused", "one that is over its limit can still be paused"
    assert look(session, "len(data)") == (24 * MIB, "restored")


def test_a_cell_gains_no_disk_from_the_places_of_saves(server):
    session = session_with(server, "x = 1", **SMALL_DISK)
    fork(session)
    save = f"{SAVES}/{saves_of(server, session)[0].name}"
    session.ok(f"open({save!r}, 'rb').read()")
    for code in (f"import os; os.chmod({save!r}, 0o600)", f"open('{SAVES}/new', 'w')"):
        assert "Read-only" in message_of(session.run(code), "error")

    message_of(session.run("open('large', 'wb').write(bytes(5 << 20))"), "out_of_disk")
    write = "open({!r}, 'wb').write(bytes(3 << 20))".format
    session.ok(write("large"))
    assert "4 MiB" in message_of(session.run(write(OUTGOING) + LINGER), "out_of_disk")


@pytest.mark.parametrize("later_forks", [0, 1], ids=["current", "replaced"])
def test_what_is_added_to_a_save_that_was_kept_open_counts(server, later_forks):
    keep_open = f"sys.kept = getattr(sys, 'kept', None) or open({OUTGOING!r}, 'ab', 0)"
    session = session_with(server, when_saved(keep_open), **SMALL_DISK)
    for _ in range(1 + later_forks):
        fork(session)[0].delete()
    session.ok("open('file', 'wb').write(bytes(3 << 20))")
    reply = session.run(f"sys.kept.write(bytes(3 << 20)){LINGER}")
    assert "4 MiB" in message_of(reply, "out_of_disk")


def test_files_that_are_written_during_a_save_count(server):
    flood = "[open(f'{n}', 'wb').write(bytes(3 << 20)) for n in range(3)]; time.sleep(25)"
    session = session_with(server, f"import time{when_saved(flood)}", **SMALL_DISK)
    response = post(session, "pause")
    assert "limits.disk_mb" in refusal(response, 413, "disk_limit")
    assert_still_live(session)


# Saving fails


@pytest.mark.parametrize("recovers", [True, False], ids=["recovering", "not-recovering"])
def test_a_variable_whose_saving_kills_the_kernel_costs_only_itself(server, recovers):
    for killer in (SEGFAULT, MEMORY_FLOOD):
        settings = {"recover_variables": recovers, "limits": {"memory_mb": 64}}
        session = session_with(server, when_saved(killer), **settings)
        [child] = fork(session)
        assert_only_the_trap_is_lost(child)
        assert_still_live(session)
        assert pause(session)["lost_variables"] == ["trap"]
        assert_tidy(server, session, saves=1)
        assert_only_the_trap_is_lost(session)


@covers("save_timeout_s")
def test_a_save_or_a_restore_that_hangs_is_given_up(new_server):
    server = new_server("--pool", 0, "--save-timeout-s", 1.5 * PATIENCE, "--grace-s", 0.5).start()
    resuming = paused_with(server, when_restored(HANG))
    stubborn = session_with(server, when_saved(HANG))
    twinless = session_with(server, when_saved(SLEEP), recover_variables=False)
    parent = session_with(server, when_saved(SLEEP))
    job, key = submit_command(twinless, "echo; sleep 600"), uuid4().hex
    printed(twinless, job)

    # A kernel that has to be killed tries again, without the variable that it was at.
    pausing = in_background(pause, stubborn)
    refused = [in_background(post, twinless, "pause", key), in_background(post, parent, "fork")]
    assert_only_the_trap_is_lost(resuming)
    assert pausing.result()["lost_variables"] == ["trap"]
    assert_only_the_trap_is_lost(stubborn)

    for session, request in zip((twinless, parent), refused, strict=True):
        assert "save_timeout_s" in refusal(request.result(), 409, "conflict")
        assert_still_live(session)
        assert_tidy(server, session, saves=0)
        session.ok("del trap")
    assert len(ids_listed(server.client)) == 4
    assert fetch(twinless, job)["status"] == "running"
    wait_until(lambda: not twins_of(server, twinless), "the twin for the save has gone")
    assert pause(twinless, key)["state"] == "paused"
    assert look(twinless, "x") == (1, "restored")


@pytest.mark.parametrize("floor_mb", [0, 8], ids=["full", "at-the-floor"])
def test_with_no_disk_for_its_save_a_session_stays_live(new_server, floor_mb):
    server = start_on_own_disk(new_server, 24, "--min-free-disk-mb", floor_mb)
    sleeper = paused_with(server, "x = 1")
    for recovers in (True, False):
        session = paused_with(server, "import os; x = 1", recover_variables=recovers)
        session.ok("data = os.urandom(32 << 20)")
        for route in ("pause", "fork"):
            assert "disk" in refusal(post(session, route), 503, "server_full")
            assert look(session, "x, len(data) >> 20") == ((1, 32), "kept")
        assert ids_listed(server.client) == [sleeper.id, session.id]

        wait_until(lambda s=session: look(s, FREE_MB)[0] > 16, "the failed save has been removed")
        session.ok("data = data[: 1 << 20]")
        pause(session)
        assert look(session, "x, len(data) >> 20") == ((1, 1), "restored")
        session.delete()

    filler = server.session()
    message_of(filler.run(f"open('all', 'wb').write(bytes(32 << 20)){LINGER}"), "out_of_disk")
    assert look(sleeper, "x") == (1, "restored")


def test_an_idle_session_that_cannot_be_saved_stays_live_and_is_tried_again(server):
    session = session_with(server, when_saved(f"os.path.exists('no') and os.remove({OUTGOING!r})"))
    session.upload("no", b"")
    change(session, idle_timeout_s=0.1)
    complaint = f"session {session.id}: cannot be paused"
    wait_until(lambda: server.log().count(complaint) >= 2, "it has been tried twice")
    assert_still_live(session)
    session.client.delete(session.file_url("no"))
    wait_for_pause(session)
    assert look(session, "x") == (1, "restored")


IMPOSTORS = {
    "link": "os.symlink(target, path)",
    "hard-link": "open('/tmp/mine', 'w').close(); os.link('/tmp/mine', path)",
    "fifo": "os.mkfifo(path)",
    "folder": "os.makedirs(path + '/inner'); os.chmod(path, 0)",
    "nothing": "pass",
}


@pytest.mark.parametrize("impostor", IMPOSTORS)
def test_anything_but_a_file_in_place_of_the_save_is_refused(server, tmp_path, impostor):
    target = tmp_path / "outside"
    target.write_text("the host's")
    before = target.stat()
    swap = f"""
path, target = {OUTGOING!r}, {str(target)!r}
def swap():
    if os.path.exists('armed') and os.path.isfile(path) and not os.path.exists('/tmp/mine'):
        os.remove(path); {IMPOSTORS[impostor]}
"""
    session = paused_with(server, when_saved("swap()") + swap)
    [earlier] = saves_of(server, session)
    session.ok("trap = Trap()")
    session.upload("armed", b"")
    assert "the kernel" in refusal(post(session, "pause"), 409, "conflict")
    assert_still_live(session)
    session.ok("!rm -f /tmp/mine armed")
    assert_tidy(server, session, saves=1)
    assert (saves_of(server, session), target.stat()) == ([earlier], before)
    assert pause(session)["state"] == "paused"


@pytest.mark.parametrize("impostor", ["link", "fifo", "folder"])
def test_what_a_cell_left_in_place_of_the_save_is_no_obstacle(server, impostor):
    code = f"import os; path, target = {OUTGOING!r}, '/home/user/mine'; {IMPOSTORS[impostor]}"
    session = paused_with(server, f"{code}\nx = 1; open(target, 'w').write('kept')")
    assert look(session, "x, open(target).read()") == ((1, "kept"), "restored")
    assert_tidy(server, session, saves=1)


# Restoring fails

DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "noise": lambda path: path.write_bytes(os.urandom(path.stat().st_size)),
    "missing": lambda path: path.unlink(),
}


def damage(server, session, how):
    [save] = saves_of(server, session)
    save.chmod(0o600)
    how(save)


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_ruined_save_is_a_reset_that_says_why_and_keeps_the_files(server, kind):
    session = paused_with(server, "x = list(range(1000)); open('file', 'w').write('kept')")
    damage(server, session, DAMAGE[kind])
    reply = session.ok("'x' in dir(), open('file').read()")
    assert (reply["result"], reply["kernel_state"]) == ("(False, 'kept')", "reset")
    assert "could not be restored" in reply["stderr"]
    assert_tidy(server, session, saves=0)
    session.ok("x = 2")
    pause(session)
    assert look(session, "x") == (2, "restored")


def test_one_changed_byte_never_gives_a_wrong_value(server):
    def change_one(path):
        content = bytearray(path.read_bytes())
        content[content.index(b"a" * 1000) + 500] ^= 1
        path.write_bytes(content)

    session = paused_with(server, "x = 1; trap = b'a' * (1 << 20)")
    damage(server, session, change_one)
    assert_only_the_trap_is_lost(session)


@pytest.mark.parametrize("killer", [SEGFAULT, MEMORY_FLOOD], ids=["segfault", "memory"])
def test_a_variable_whose_restoring_kills_the_kernel_costs_only_itself(server, killer):
    session = paused_with(server, when_restored(killer), limits={"memory_mb": 64})
    assert_only_the_trap_is_lost(session)
    assert_tidy(server, session, saves=1)
