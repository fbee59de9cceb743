"""A session's disk quota.

The quota is watched through the free space of the file system, where someone else's deleting can
hide a write for a while. So cells that should be stopped linger until they are.
"""

import pytest

from .containment import (
    LINGER,
    MIB,
    message_of,
    processes_of,
    refusal,
    set_limits,
    the_process,
    value_of,
)
from .harness import ISOLATION, runsc_lets_go, wait_until, wait_until_gone

SERVER_FLAGS = ("--max-files", 300)
pytestmark = pytest.mark.usefixtures("no_trace")


@pytest.fixture
def session(server):
    small = server.session(limits={"disk_mb": 8})
    small.ok("import ctypes, os, subprocess, threading, time; earlier = 1")
    return small


def write(megabytes, name="part"):
    """Code that writes files of 1 MiB."""
    return f"for n in range({megabytes}): open(f'{name}{{n}}', 'wb').write(bytes(1 << 20))\n"


def overfill(session, code):
    reply = session.run(code + LINGER)
    assert "8 MiB (`limits.disk_mb`)" in message_of(reply, "out_of_disk")
    return reply


def test_a_session_may_fill_its_quota_and_usage_says_so(session):
    session.ok(write(4) + write(3, "/tmp/part"))
    usage = session.get()["usage"]
    assert 7 <= usage["disk_mb"] < 7.5
    assert usage["files"] == 7
    assert session.ok("earlier")["stderr"] == ""


FILLERS = {
    "one large file": "open('part', 'wb').write(bytes(12 << 20))",
    "several files": write(12),
    "the workspace and /tmp together": write(6) + write(6, "/tmp/part"),
    "many small files": "for n in range(400): open(f'part{n}', 'w').close()",
    "many folders": "for n in range(400): os.mkdir(f'part{n}')",
    "a folder that nobody may read": (
        "os.mkdir('part'); files = [open(f'part/{n}', 'wb', 0) for n in range(12)]\n"
        "os.chmod('part', 0)\n"
        "for file in files: file.write(bytes(1 << 20)); file.close()"
    ),
    "a child process": (
        "subprocess.run('head -c 12M /dev/zero | split -b 1M - part', shell=True, check=True)"
    ),
    "posix_fallocate": (
        "for n in range(3):\n"
        "    with open(f'part{n}', 'wb') as file: os.posix_fallocate(file.fileno(), 0, 4 << 20)"
    ),
}


@pytest.mark.parametrize("filler", FILLERS)
def test_running_out_of_disk_costs_one_cell_and_a_cell_can_clean_up(session, filler):
    session.upload("input.txt", b"kept")
    assert overfill(session, FILLERS[filler])["kernel_state"] == "kept"
    session.ok("!chmod -R u+rwX .; rm -rf part* /tmp/part*")
    session.ok(write(4))
    assert value_of(session, "earlier, open('input.txt').read()") == (1, "kept")


def test_deleting_through_the_api_makes_room_again(session):
    if ISOLATION == "gvisor" and not runsc_lets_go():
        pytest.skip("an old runsc keeps files open that were deleted from outside")
    overfill(session, "os.mkdir('out')\n" + write(12, "out/part"))
    response = session.client.put(session.file_url("more"), content=bytes(MIB))
    assert "`limits.disk_mb`" in refusal(response, 413, "disk_limit")

    assert session.client.delete(session.file_url("out") + "?recursive=true").status_code == 204
    session.upload("more", bytes(MIB))
    session.ok(write(4))
    overfill(session, write(8, "again"))


def test_a_session_over_its_quota_can_compute_and_download_but_not_grow(session):
    overfill(session, write(12))
    assert value_of(session, "earlier") == 1
    assert len(session.download("part0")) == MIB
    overfill(session, write(6, "more"))


HOLD_DELETED = """
held = [open(f'part{n}', 'wb', 0) for n in range(12)]
for file in held: os.unlink(file.name)
for file in held: file.write(bytes(1 << 20))"""


@pytest.mark.parametrize(
    "first",
    [
        pytest.param("", id="ordinarily"),
        pytest.param("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)", id="after PR_SET_DUMPABLE 0"),
    ],
)
def test_deleted_files_that_are_held_open_count(session, first):
    overfill(session, first + HOLD_DELETED)
    assert session.get()["usage"]["disk_mb"] > 8
    session.ok("for file in held: file.close()")
    wait_until(lambda: session.get()["usage"]["disk_mb"] < 1, "the twin has let go of them too")


def test_a_tree_too_deep_to_count_stops_cells_until_it_is_deleted(session):
    session.ok("os.makedirs('d/' * 250)")
    session.get()
    reply = session.run("os.makedirs('d/' * 270)" + LINGER)
    assert "nested too deeply" in message_of(reply, "out_of_disk")
    assert "deep" in refusal(session.post_cell(write(20, "/tmp/part")), 413, "disk_limit")

    assert session.client.delete(session.file_url("d") + "?recursive=true").status_code == 204
    session.ok(write(4))


def test_an_upload_that_just_fits_is_not_held_against_the_next_cell(session):
    session.upload("folder/data", bytes(8 * MIB))
    session.get()
    assert session.ok("earlier")["stderr"] == ""


def test_holes_and_hard_links_cost_only_what_they_take(session):
    session.ok(write(1) + "for n in range(20): os.link('part0', f'link{n}')")
    session.ok("for n in range(4): open(f'hole{n}', 'wb').truncate(7 << 20)")
    assert 0.9 < session.get()["usage"]["disk_mb"] < 1.5


def test_a_background_writer_is_stopped_and_the_next_cell_is_told(server, session):
    script = "until [ -e go ]; do sleep 0.05; done; head -c 12M /dev/zero | split -b 1M; sleep 600"
    session.ok(f"job = subprocess.Popen({script!r}, shell=True)")
    shell = the_process(server, session, "sh")
    session.upload("go", b"")
    wait_until_gone([shell])
    reply = session.ok("earlier")
    assert "no disk left" in reply["stderr"]
    assert reply["kernel_state"] == "kept"


def test_a_thread_that_goes_on_writing_costs_the_kernel(server, session):
    session.ok("""
def scribble():
    while not os.path.exists('go'): time.sleep(0.01)
    for n in range(250):
        open(f'part{n}', 'wb').write(bytes(1 << 20)); time.sleep(0.1)
threading.Thread(target=scribble).start()""")
    session.upload("go", b"")
    wait_until(lambda: not processes_of(server, session), "the writer is stopped")
    reply = session.ok("!rm part*")
    assert reply["kernel_state"] == "reset"
    assert "kept writing" in reply["stderr"]


def test_the_quota_can_be_raised_on_a_live_session(session):
    large = "open('large', 'wb').write(bytes(12 << 20))"
    overfill(session, large)
    set_limits(session, disk_mb=32)
    session.ok(large + "\n" + write(4))


def test_the_quota_can_be_lowered_but_not_below_what_is_held(session):
    set_limits(session, disk_mb=32)
    session.ok(write(12))
    response = session.client.patch(session.path, json={"limits": {"disk_mb": 8}})
    assert "disk_mb" in refusal(response, 409, "conflict")
    session.ok("for n in range(4, 12): os.unlink(f'part{n}')")
    set_limits(session, disk_mb=8)
    overfill(session, write(6, "more"))


@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
@pytest.mark.parametrize("megabytes", [5, 9])
def test_an_upload_past_the_quota_is_refused_and_keeps_the_old_file(session, megabytes, chunked):
    session.upload("data", b"old")
    session.upload("ballast", bytes(4 * MIB))
    body = bytes(megabytes * MIB)
    response = session.client.put(session.file_url("data"), content=[body] if chunked else body)
    assert "8 MiB (`limits.disk_mb`)" in refusal(response, 413, "disk_limit")
    assert session.download("data") == b"old"
    session.upload("data", bytes(3 * MIB))
