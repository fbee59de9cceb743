"""What has been acknowledged survives a loss of power.

A sync commits the whole journal, and so covers for an earlier one that is missing. That is why
each kind of change is the last thing before a cut of its own.
"""

import random

import pytest

from .archives import member, symlink, tar_of, tree_of, unpack
from .containment import MIB, value_of
from .harness import Session
from .own_disk import serving_on
from .running_cells import has_file
from .test_document import read, store
from .test_fork_files import fork


@pytest.fixture(scope="module")
def ext4(tmp_path_factory):
    with serving_on("ext4", tmp_path_factory.mktemp("ext4")) as server:
        yield server


def after_a_cut(server, *sessions):
    server.lose_power()
    return [Session(server.client, session.description) for session in sessions]


def test_uploads_survive_and_so_does_their_session(ext4):
    large = random.Random(1).randbytes(5 * MIB)
    session = ext4.session(metadata={"owner": "ann"})
    session.upload("large", large)
    session.upload("replaced", b"old")
    session.upload("replaced", b"new")
    session.ok("import os; os.makedirs('by/a/cell')")
    session.upload("by/a/cell/and/the/server", b"deep")

    [session] = after_a_cut(ext4, session)
    assert session.get()["metadata"] == {"owner": "ann"}
    assert session.download("large") == large
    assert session.download("replaced") == b"new"
    assert session.download("by/a/cell/and/the/server") == b"deep"


def test_a_document_survives(ext4):
    session = ext4.session()
    etag = store(session, b'{"n": 2}', store(session, b'{"n": 1}'))
    [session] = after_a_cut(ext4, session)
    assert read(session) == (b'{"n": 2}', etag)


@pytest.mark.parametrize("count", [2, 150], ids=["file by file", "all at once"])
def test_an_archive_survives(ext4, count):
    files = {f"{folder}/{n}": f"file {n}".encode() for folder in "ab" for n in range(count)}
    session = ext4.session()
    session.upload("in/a/0", b"old")
    unpack(session, tar_of(*(member(*file) for file in files.items()), symlink("link", "a")))

    ext4.lose_power()
    found = tree_of(ext4.disk() / "sessions" / session.id / "home/in")
    assert found == {**files, "a": None, "b": None, "link": "a"}


@pytest.mark.parametrize("path", ["folder/gone", "folder"])
def test_a_deletion_survives(ext4, path):
    session = ext4.session()
    session.upload("folder/gone", b"gone")
    session.upload("kept", b"kept")
    response = session.client.delete(session.file_url(path), params={"recursive": "true"})
    assert response.status_code == 204

    [session] = after_a_cut(ext4, session)
    assert session.download("kept") == b"kept"
    assert not has_file(session, "folder/gone")


WORK = """
import os
numbers = list(range(1000))
os.makedirs('out')
for n in range({}): open(f'out/{{n}}', 'w').write(str(n))
open('/tmp/scratch', 'w').write('notes')
"""
RECALL = """
(sum(numbers), open('/tmp/scratch').read(),
 sum(open(f'out/{name}').read() == name for name in os.listdir('out')))
"""


def test_a_paused_session_survives_with_its_variables_and_what_its_cells_wrote(ext4):
    session = ext4.session()
    session.ok(WORK.format(300))  # Too many to sync one by one.
    assert session.client.post(f"{session.path}/pause").status_code == 200

    [session] = after_a_cut(ext4, session)
    assert value_of(session, RECALL) == (499500, "notes", 300)


def test_forked_children_survive(ext4):
    parent = ext4.session()
    parent.ok(WORK.format(2))
    for child in after_a_cut(ext4, *fork(parent, count=2)):
        assert child.get()["parent_id"] == parent.id
        assert value_of(child, RECALL) == (499500, "notes", 2)
