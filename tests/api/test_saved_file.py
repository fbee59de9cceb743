"""The file of saved variables. Cells write and read it, so that it can be damaged in between."""

import ast
import json
import pickletools
import struct

import pytest

KERNEL = "__import__('warmcell_kernel')"


def save(session, most_bytes=1 << 30, path="saved"):
    reply = session.ok(f"{KERNEL}.saves.saving.save({path!r}, {most_bytes}, 0)['lost']")
    return ast.literal_eval(reply["result"])


def restore(session, content):
    session.upload("saved", bytes(content))
    return session.run(f"{KERNEL}.saves.restoring.restore('saved', 0)['lost']")


def lost_by(session, content):
    reply = restore(session, content)
    assert reply["status"] == "ok", reply["error"]
    return ast.literal_eval(reply["result"])


def damaged(content, marker, find=bytes.index):
    changed = bytearray(content)
    changed[find(bytes(content), marker)] ^= 1
    return changed


@pytest.fixture(scope="module")
def content(server):
    session = server.session()
    session.ok("""
import numpy as np
from os import system
words = ['a shared word']
array = np.full(100_000, 2.0)
other = np.ones(500)
long = [words, b'long' * 100_000]
longer = [words, b'LONG' * 200_000]
def function(): pass
""")
    assert save(session) == []
    yield session.download("saved")
    session.delete()


def test_damage_costs_only_what_it_hit(session, content):
    two = struct.pack("d", 2.0)
    zeroed = content.replace(two * 512, bytes(4096), 1)
    assert lost_by(session, damaged(content, b"longlonglong")) == ["long"]
    session.ok("assert longer[0] is words and array.sum() == 200_000")
    assert lost_by(session, damaged(content, two * 9)) == ["array"]
    assert lost_by(session, damaged(content, two * 9, bytes.rindex)) == ["array"]
    assert lost_by(session, zeroed) == ["array"]


def test_small_pickles_and_the_index_have_a_second_copy(session, content):
    assert lost_by(session, damaged(damaged(content, b"a shared word"), b'"records"')) == []
    session.ok("assert words == ['a shared word']")


def test_a_file_that_is_unusable_is_refused_with_the_reason(session, content):
    newer = content[:16] + struct.pack("<I", 2) + content[20:]
    for bad, reason in (newer, "newer warmcell"), (content[:9999], "damaged"), (b"", "not a file"):
        assert reason in restore(session, bad)["error"]["message"]
    assert lost_by(session, content) == []


def test_pickles_name_only_the_stable_module_of_ours(content):
    offset, length = struct.unpack_from("<QQ", content, 20)
    names = set()
    for *_, extents in json.loads(content[offset : offset + length])["records"]:
        opcodes = pickletools.genops(content[extents[0][0] :])
        names |= {arg for op, arg, _ in opcodes if "UNICODE" in op.name}
    assert {name for name in names if name.startswith("warmcell")} == {"warmcell_kernel.rebuild"}


def test_what_does_not_fit_is_lost_largest_first(session):
    session.ok("""
import numpy as np
huge, large, medium = np.ones(500_000), np.ones(100_000), np.ones(50_000)
huge_text, corner, small = 'x' * 2_000_000, huge[:5], [1]
""")
    assert save(session, 1_000_000) == ["huge", "huge_text", "large"]
    assert len(session.download("saved")) <= 1_000_000
    assert save(session) == []


def test_saving_leaves_the_kernel_as_it_was_whatever_is_in_its_way(session):
    session.ok("""
import os, resource, signal, sys
os.makedirs('/tmp/saved/junk'); os.mkfifo('/tmp/saved.culprits')
resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
signal.signal(signal.SIGALRM, print); signal.alarm(1000)
def state():
    return (resource.getrlimit(resource.RLIMIT_FSIZE), sys.getrecursionlimit(),
            signal.getsignal(signal.SIGALRM), os.listdir('/proc/self/fd'))
numbers, earlier = iter([1, 2]), state()
""")
    assert save(session, path="/tmp/saved") == []
    session.ok("""
assert state() == earlier and signal.alarm(0) > 0 and next(numbers) == 1
assert os.path.getsize('/tmp/saved') > 100 and not os.path.exists('/tmp/saved.culprits')
""")


def test_a_write_that_fails_fails_the_whole_save(session):
    session.ok("import os, resource; data = bytes(1_000_000)")
    assert save(session) == []
    session.ok("resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))")
    assert session.run(f"{KERNEL}.saves.saving.save('saved', 1 << 30, 0)")["status"] != "ok"
    session.ok("assert not os.path.exists('saved')")
