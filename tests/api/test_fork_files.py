"""What a fork copies of a session's files."""

import os
import random

import pytest

from .containment import MIB, refusal, start_on_own_disk, value_of
from .harness import ISOLATION, Session, wait_until
from .lifecycle import folder_of
from .own_disk import serving_on

FURNISH = """
import os, socket
os.makedirs('locked/inner'); open('locked/inner/secret', 'w').write('locked away')
open('script', 'w').write('echo run'); os.chmod('script', 0o755); os.utime('script', (1, 2))
open('/tmp/scratch', 'w').write('notes')
with open('sparse', 'wb') as file: file.seek(1 << 30); file.write(b'end')
os.symlink('/etc/passwd', 'absolute'); os.symlink('nowhere', 'dangling'); os.mkfifo('fifo')
open('shared', 'wb').write(os.urandom(1 << 20))
for n in range(100): os.link('shared', f'locked/{n}')
with socket.socket(socket.AF_UNIX) as listener: listener.bind('socket')
os.chmod('locked/inner/secret', 0); os.chmod('locked/inner', 0)
del file, listener
"""
DESCRIBE = """
import os
{name: (s.st_mode, s.st_size, s.st_nlink, s.st_mtime_ns, os.path.islink(name) and os.readlink(name))
 for name in [*os.listdir(), '/tmp/scratch'] if (s := os.lstat(name)) and name != 'locked'}
"""


def post_fork(session, **fields):
    return session.client.post(f"{session.path}/fork", json=fields)


def fork(session, **fields):
    response = post_fork(session, **fields)
    assert response.status_code == 201, response.text
    return [Session(session.client, child) for child in response.json()["sessions"]]


@pytest.fixture
def forked():
    """Forks, and deletes the children afterwards."""
    made = []

    def make(session, **fields):
        children = fork(session, **fields)
        made.extend(children)
        return children

    yield make
    for child in made:
        child.delete()


def test_a_child_has_every_file_as_it_was_but_sockets(server, session, forked):
    session.ok(FURNISH)
    [child] = forked(session)

    original = value_of(session, DESCRIBE)
    assert original.pop("socket")
    if ISOLATION == "gvisor":  # There a named pipe is no file on the host.
        assert original.pop("fifo")
    assert value_of(child, DESCRIBE) == original
    assert child.download("shared") == session.download("shared")
    assert child.download("locked/inner/secret") == b"locked away"
    assert value_of(child, "os.stat('locked/inner').st_mode & 0o777") == 0
    assert (folder_of(server, child) / "home/sparse").stat().st_blocks * 512 < MIB
    assert value_of(child, "open('/tmp/scratch').read()") == "notes"
    assert child.ok("!./script")["stdout"].strip() == "run"


def test_writing_in_place_changes_nobody_elses_copy(session, forked):
    session.upload("data", b"original")
    session.ok("import os; os.link('data', 'alias')")
    family = [session, *forked(session, count=2)]
    for number, each in enumerate(family):
        each.ok(f"with open('data', 'r+') as file: file.write('{number}')")
    assert [each.download("alias") for each in family] == [b"0riginal", b"1riginal", b"2riginal"]


def test_a_fork_that_does_not_fit_is_refused_and_leaves_nothing(new_server):
    server = start_on_own_disk(new_server, 64, "--min-free-disk-mb", 24)
    session = server.session()
    session.upload("data", bytes(10 * MIB))

    response = post_fork(session, limits={"disk_mb": 8})
    assert "limits.disk_mb" in refusal(response, 413, "disk_limit")
    assert "min_free_disk_mb" in refusal(post_fork(session, count=4), 503, "server_full")
    listed = server.client.get("/v1/sessions").json()["sessions"]
    assert [each["id"] for each in listed] == [session.id]
    used = "import shutil; shutil.disk_usage('.').used >> 20"
    wait_until(lambda: value_of(session, used) < 15, "the copies have gone")
    [child] = fork(session, limits={"disk_mb": 12})
    assert child.download("data") == bytes(10 * MIB)


def test_with_reflinks_a_fork_takes_next_to_no_disk_and_survives_a_loss_of_power(tmp_path):
    def free_bytes():
        status = os.statvfs(server.disk())
        return status.f_bavail * status.f_frsize

    data = random.Random(1).randbytes(16 * MIB)
    with serving_on("xfs", tmp_path) as server:
        parent = server.session()
        parent.upload("data", data)
        before = free_bytes()
        first, *others = fork(parent, count=3)
        assert before - free_bytes() < len(data) / 4
        first.ok("with open('data', 'r+b') as file: file.write(b'changed')")
        assert first.download("data") == b"changed" + data[7:]

        server.lose_power()
        for each in (parent, *others):
            assert Session(server.client, each.description).download("data") == data
